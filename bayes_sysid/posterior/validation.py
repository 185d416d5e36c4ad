"""How well a posterior accounts for a record."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from bayes_sysid.data.channels import split_unit
from bayes_sysid.data.record import Data
from bayes_sysid.posterior.analysis import Analysis
from bayes_sysid.posterior.simulation import Run
from bayes_sysid.posterior.spread import chunks
from bayes_sysid.posterior.systems.ensemble import Component, SystemDraws
from bayes_sysid.solvers import residuals
from bayes_sysid.support import Array, DataError, Note, Text, as_note, columns, pd, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HORIZONS = 1, 10  # of the prediction fits, unless others are asked for
_DRAWS = 400  # enough for means and probabilities
_LEVEL = 0.01  # of the tests: a right model seldom fails
_CROSS_SIZE = 0.05  # a weaker correlation with the input is no fault, however certain
_AUTO_SIZE = 0.1  # nor is a weaker one with the residuals' own past
_BAND = 0.95  # the probability of the band whose coverage is scored
_SHORTFALL = 0.02  # a smaller lack of coverage misleads no one
_GAUSSIAN = 1e7  # degrees of freedom that stand in for infinity
_GAP = 30  # missing samples between experiments, so that no tested lag reaches across
_CLIP = 4  # scales, past which one outlier would decide a test
_RUNAWAY = 100.0  # the growth over a record past which an error in the start swamps a simulation


def _one_step(systems: SystemDraws, data: Data, horizons: Sequence[int]) -> Array:
    """Averages over the draws, each (outputs, samples): the predictive density and distribution function at the
    measured value, the prediction's scale, and the prediction for each horizon."""
    run = Run(data, systems)
    total = np.zeros(1)
    count = 0
    y = run.y[:, run.first :]

    def terms(component: Component, rng: np.random.Generator) -> Array:
        simulated = run.simulate(component, rng)
        predictions = [run.predict(component, horizon, simulated) for horizon in horizons]
        mean, scale = predictions[0]
        nu = np.minimum(component.ensemble.nu, _GAUSSIAN)[:, None, None]
        z = (y[component.outputs] - mean) / scale
        log_density = -special.betaln(0.5, nu / 2) - np.log(np.sqrt(nu) * scale) - (nu + 1) / 2 * np.log1p(z**2 / nu)
        below = special.ndtr(z) if (nu == _GAUSSIAN).all() else special.stdtr(nu, z)
        return np.stack([np.exp(log_density), below, scale, *(mean for mean, _ in predictions)], axis=2)

    for rows in chunks(min(systems.size, _DRAWS), run.cost * systems.outputs * (3 + len(horizons)), "Validating"):
        total = total + systems.take(rows).assemble(partial(terms, rng=np.random.default_rng(rows[0]))).sum(axis=0)
        count += len(rows)
    return (total / count).swapaxes(0, 1)


def _smallest_p(tests: list[residuals.Correlation]) -> float:
    """With Bonferroni's correction. A constant input tests nothing."""
    found = [test.p_value for test in tests if test.values.any()]
    return min(len(found) * min(found), 1.0) if found else np.nan


class Validation:
    """Fits, band coverage and residual tests on a record, with a verdict. Print it, or call `plot`.

    Each score is a float, or an array over the outputs where the data have that axis.

    Attributes
    ----------
    simulation_fit : float
        100 (1 − ‖y − ŷ‖ / ‖y − mean y‖), in percent, with ŷ from the input alone. NaN for a model that has no input
        or runs away without its controller.
    prediction_fit : dict
        The same for each horizon, with ŷ from the outputs that many samples back too.
    coverage : float
        The share of samples inside the 95% one-step band.
    log_score : float
        The log one-step predictive density, summed over the samples.
    whiteness, independence : float
        p-values: of the residuals being white, and of their being uncorrelated with past inputs.
    runs : list of Response
        For each record its simulation or, where there is no simulation fit, its one-step prediction.
    auto, cross : list
        For each output, the residuals' correlation with their own past, and a list of those with each input.
    passed : bool
    notes : list of Note
        What speaks against the model. With several outputs, each begins with the output's name.
    verdict : str
        The fit and those findings, output by output. `sentences` holds it as a list.

    Examples
    --------
    >>> train, test = bs.study.example().split(0.7)
    >>> result = bs.OE(nb=2, nf=2, nk=2).fit(train).validate(test)
    >>> result.passed, result.simulation_fit > 90
    (True, True)
    >>> figure = result.plot()
    """

    def __init__(self, post: Analysis, records: list[Data], horizons: Sequence[int]) -> None:
        systems = post.contents.realised.value.systems
        self._channels = records[0].channels
        self._is_average = post.contents.info.method == "average"  # then no other model is left to advise
        longest = max(len(record.with_history()) for record in records)
        self._runs_away = bool(np.median(systems.radius) > _RUNAWAY ** (1 / longest))
        simulates = bool(self._channels.inputs) and not self._runs_away
        self.runs = [(post.simulate if simulates else post.predict)(record) for record in records]
        horizons = sorted({1, *horizons})

        def joined(parts: list[Array]) -> Array:
            gap = np.full((*parts[0].shape[:-1], _GAP), np.nan)
            return np.concatenate([piece for part in parts for piece in (part, gap)][:-1], axis=-1)

        y = joined([record.outputs.T for record in records])
        if ((~np.isnan(y)).sum(axis=1) < 3).any():
            raise DataError("Validation needs at least 3 measured samples of each output. Use simulate without them.")
        density, below, scale, *predicted = joined([_one_step(systems, record, horizons) for record in records])
        simulated = np.full(y.shape, np.nan)
        if simulates:
            simulated = joined([np.asarray(run.median).reshape(-1, len(y)).T for run in self.runs])
        seen = ~np.isnan(y)

        def fit(estimate: Array) -> Array:
            spread = np.nanstd(y, axis=1)
            error = np.sqrt(np.mean((y - estimate) ** 2, axis=1, where=seen))
            return 100 * (1 - error / np.where(spread > 0, spread, np.nan))

        # Normal scores make the tests valid under heavy tails too; far out, the plain error keeps the order.
        errors = np.where(np.abs(below - 0.5) < 0.4999, special.ndtri(below), (y - predicted[0]) / scale)
        limit = _CLIP * np.maximum(np.nanmedian(np.abs(errors), axis=1, keepdims=True), 1)
        errors = errors.clip(-limit, limit)
        inputs = joined([record.inputs.T for record in records])
        self.auto = [residuals.whiteness(error) for error in errors]
        self.cross = [[residuals.InputTests(error, u).past() for u in inputs] for error in errors]
        self._counts = seen.sum(axis=1)
        self._scores = {
            "simulation fit (%)": fit(simulated),
            **{f"{k}-step prediction fit (%)": fit(mean) for k, mean in zip(horizons, predicted, strict=True)},
            "coverage of the 95% band": (np.abs(below - 0.5) <= _BAND / 2).sum(axis=1) / self._counts,
            "log score": np.where(seen, np.log(np.maximum(density, 1e-300)), 0.0).sum(axis=1),
            "whiteness (p)": np.array([test.p_value for test in self.auto]),
            "independence of the inputs (p)": np.array([_smallest_p(row) for row in self.cross]),
        }
        own = [values if self._channels.output_axis else float(values[0]) for values in self._scores.values()]
        self.simulation_fit, *fits, self.coverage, self.log_score, self.whiteness, self.independence = own
        self.prediction_fit: dict[int, Any] = dict(zip(horizons, fits, strict=True))
        self.notes: list[Note] = []
        self.sentences: list[str] = []
        for output, label in enumerate(self._channels.outputs):
            name = split_unit(label)[0]
            found = list(self._findings(output))
            self.notes += [as_note(note, f"{name}: " if len(y) > 1 else "") for note in found]
            self.sentences.append(self._opening(name, output))
            self.sentences += found or ["Nothing in the residuals contradicts the model."]
        self.passed = not self.notes
        self.verdict = " ".join(self.sentences)

    def _findings(self, output: int) -> Iterator[Note]:
        tests = self.cross[output]
        if failed := [test for test in tests if test.exceeds(_LEVEL / len(tests), _CROSS_SIZE)]:
            text = "The residuals still follow the input, so part of the response is missed."
            own = Note("missed_response", text, "Try a higher order, another delay or bs.identify.")
            yield Note(own.kind, f"{text} The plant may be nonlinear, or have changed.") if self._is_average else own
            if failed[0].is_instant:
                yield Note("instant_correlation", residuals.UNLESS_CONTROLLED.strip())
        if self.auto[output].exceeds(_LEVEL, _AUTO_SIZE):
            text = "The residuals are not white, so the bands may be too narrow."
            own = Note("coloured", text, "Try a richer noise model, such as noise=bs.noise.ARMA(2, 1).")
            yield Note(own.kind, f"{text} The disturbances may have changed.") if self._is_average else own
        if self._scores["simulation fit (%)"][output] < 0:
            text = "That is worse than a constant: the output drifts, or the plant has changed, or the model is wrong."
            yield Note("worse_than_constant", text)
        coverage = self._scores["coverage of the 95% band"][output]
        if coverage < _BAND - max(3 * np.sqrt(_BAND * (1 - _BAND) / self._counts[output]), _SHORTFALL):
            yield Note("low_coverage", f"The 95% band holds only {coverage:.0%} of the samples.")

    def _opening(self, name: str, output: int) -> str:
        if self._runs_away:
            return f"{name}: the model is unstable, so it is judged by its predictions alone."
        fit = self._scores["simulation fit (%)"][output]
        return f"{name}: the simulation fit is {fit:.0f}%." if np.isfinite(fit) else f"{name}:"

    def to_dataframe(self) -> "pd.DataFrame":
        """The scores, with a row for each output."""
        return pd.DataFrame(self._scores, index=pd.Index(self._channels.outputs, name="output"))

    def plot(self) -> "Figure":
        """For each output, the first of the `runs` over the measurements, and the residual correlations."""
        from bayes_sysid.plots.panels import plot_validation

        return plot_validation(self.runs[0].plot, self.auto, self.cross, self._channels.inputs)

    def __repr__(self) -> str:
        scores = {name: values for name, values in self._scores.items() if not np.isnan(values).all()}
        rows = [[name, *(f"{value:.4g}" for value in values)] for name, values in scores.items()]
        return printable("\n".join([self.verdict, *columns([["", *self._channels.outputs], *rows])]))

    def _repr_html_(self) -> str:
        return Text(repr(self))._repr_html_()
