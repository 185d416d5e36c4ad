"""What `StateSpace` and `GreyBox` share: one Kalman filter on all the outputs."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from bayes_sysid import noise as noises
from bayes_sysid.data.record import Data
from bayes_sysid.data.series import SEARCHED
from bayes_sysid.inference.mixture import Drawn, Plan, Point
from bayes_sysid.inference.peaks import NO_LIKELIHOOD
from bayes_sysid.inference.problem import Alternative, Problem, Space
from bayes_sysid.inference.reweighting import Reweighting
from bayes_sysid.models.base import Model, Offset, weights_table
from bayes_sysid.models.methods import IV, PEM
from bayes_sysid.posterior.contents import DRAWS, Centre, Contents, FitInfo, Realised, Table
from bayes_sysid.posterior.systems.ensemble import Component, SystemDraws
from bayes_sysid.priors import Linked
from bayes_sysid.problems import advice
from bayes_sysid.problems.preparation import prepare
from bayes_sysid.problems.statespace.problem import Frame, StateSpaceProblem
from bayes_sysid.problems.statespace.scoring import Optimum, Scoring, maximise, with_tails
from bayes_sysid.problems.transfer import terms
from bayes_sysid.solvers.descent import inverse_root
from bayes_sysid.solvers.statespace.multiseries import MultiSeries
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.lazy import Lazy
from bayes_sysid.support.linalg import factor
from bayes_sysid.support.types import Array, Values

_FILTERED = SEARCHED // 4  # each step of this search runs a Kalman filter for every parameter


class JointModel(Model):
    _remedy: str
    """For residuals that are not white."""

    def __init__(self, noise: noises.Noise | None, offset: Offset) -> None:
        super().__init__(noise, offset)
        if isinstance(noise, noises.ARMA | noises.Known):
            raise ValueError(
                f"{type(self).__name__} has a noise model of its own, so noise must be White or StudentT. "
                "Add states for the noise's colour, or give the coloured noise to OE or FIR."
            )
        self.innovations = noises.split(noise)[1]

    @abstractmethod
    def _frame(self, experiments: list[Data]) -> Frame: ...

    @abstractmethod
    def _search(self, frame: Frame) -> tuple[Optimum, float]:
        """The best form and values, with the log prior weight of whatever was chosen."""

    def _framed(self, experiments: list[Data], unknowns: int, centred: bool, given: terms.Given) -> Frame:
        """For a model with that many parameters for each output."""
        channels = experiments[0].channels
        unknowns += len(experiments) if self.offset == "each" else bool(self.offset)
        series = (
            prepare(experiments, output, self.offset, self.innovations, unknowns, centred)
            for output in range(len(channels.outputs))
        )
        return Frame(MultiSeries(tuple(series)), channels, self.innovations, self.offset, given)

    def _located(self, frame: Frame) -> tuple[Optimum, float, Reweighting | None]:
        def search(panel: MultiSeries) -> tuple[Optimum, float]:
            found, log_prior = self._search(replace(frame, panel=panel.excerpt(_FILTERED)))
            if not np.isfinite(found.height):
                raise DataError(NO_LIKELIHOOD)
            if found.problem.panel is not panel:
                found = maximise(found.problem.changed(panel=panel), found.values, 10)
            return found, log_prior

        found, log_prior = search(frame.panel)
        if not isinstance(self.innovations, noises.StudentT):
            return found, log_prior, None
        first = with_tails(found, rounds=6)[1]  # outliers can mislead the search itself
        found, log_prior = search(frame.panel.weighted(first.weights))
        found, tails = with_tails(found, rounds=25)
        return found, log_prior, tails

    def plans(self, experiments: list[Data]) -> list[Plan]:
        found, log_prior, tails = self._located(self._frame(experiments))
        outputs = np.arange(len(found.problem.panel.series))
        return [Plan(outputs, [Alternative(found.problem, log_prior, [found.values])], tails, self._advise)]

    def _advise(self, problem: Problem, values: Values) -> list[str]:
        assert isinstance(problem, StateSpaceProblem)
        panel, channels, heavy = problem.panel, problem.frame.channels, isinstance(self.innovations, noises.StudentT)
        white, scale = (filtered := problem.filtered(values)).residuals()
        errors = np.where(panel.scored, white / np.sqrt(panel.weights if heavy else 1.0), np.nan)
        system, notes = problem.systems(values, filtered.offsets()[0].reshape(1, -1)), []
        for output, (series, name) in enumerate(zip(panel.series, channels.outputs, strict=True)):
            own = replace(system, c=system.c[:, [output]], d=system.d[:, [output]], output_scale=panel.scale[[output]])
            notes += advice.on_settling(own, series, name) if problem.form.settles else []
            part = series.window(0, min(len(series), SEARCHED))
            if part.samples and np.median(scale[series.scored, output]) < 1e6:  # else the residuals are rounding
                own_errors = errors[: len(part), output]
                notes += advice.on_residuals(
                    own_errors, part, name, channels, system.delays()[0, output], True, heavy, self._remedy
                )
        return notes + advice.on_inputs(panel.first.excerpt(), channels)

    def _estimate(self, experiments: list[Data], method: PEM | IV) -> Contents:
        if isinstance(method, IV):
            raise ValueError('method="iv" is for ARX with na of at least 1. Use method="pem" for this model.')
        if method.prefilter is not None or (method.criterion == "trace" and len(experiments[0].output_names) > 1):
            raise ValueError(
                f'{type(self).__name__} is estimated by maximum likelihood, with no prefilter or criterion="trace". '
                "To weight a band of frequencies, fit to data.filter(low=..., high=...)."
            )
        found, _, tails = self._located(replace(self._frame(experiments), flat=True))
        problem, space = found.problem, Space(found.problem)
        if linked := [name for name, prior in problem.priors.items() if isinstance(prior, Linked)]:
            raise ValueError(f"{linked[0]} is a variable of your own PyMC model. Use to_pymc, or give a distribution.")
        # The search itself is by Gauss-Newton. The chosen algorithm repeats it from the start that won.
        if method.algorithm != "gauss-newton" or method.iterations < len(found.path):
            found = replace(found, values=space.values(found.path[0]), path=found.path[:1])
        found = found.continued(method.iterations + 1 - len(found.path), 1e-4, method.algorithm)
        position, outputs = found.path[-1], np.arange(len(problem.panel.series))
        root = inverse_root(factor(Scoring(problem).information(position)))[0] if space.size else np.empty((0, 0))
        criteria, covariance = _criteria(found, tails)
        names = [
            f"{name}[{index}]" if prior.shape else name
            for name, prior in problem.priors.items()
            for index in range(prior.shape[0] if prior.shape else 1)
        ]
        slopes = (_flat(space, position + 1e-5 * space.spread) - _flat(space, position - 1e-5 * space.spread)) / 2e-5
        spread, labels = (slopes / space.spread)[:, None] * root, list(problem.frame.channels.outputs)
        history = [[np.linalg.det(_error_covariance(problem, space.values(x))), *_flat(space, x)] for x in found.path]
        tables = {
            "covariance": Table(spread @ spread.T, {"parameter": names, "other_parameter": names}),
            "innovation_covariance": Table(covariance, {"output": labels, "other_output": labels}),
            "history": Table(np.array(history), {"iteration": np.arange(len(history)), "quantity": ["loss", *names]}),
            **weights_table(experiments, [tails.weights] if tails else []),
        }
        notes = self._advise(problem, found.values)
        # Without noise the likelihood has no top to converge to.
        if not found.converged and (covariance.diagonal() > (1e-6 * problem.panel.scale) ** 2).any():
            notes.append("The search stopped before it converged. Raise bs.PEM(iterations=...), or lower the order.")
        settings = {key: repr(value) for key, value in vars(method).items()}
        info = FitInfo(repr(self), "pem", criteria=criteria, settings=settings, notes=list(dict.fromkeys(notes)))

        def realise() -> Realised:
            rng = np.random.default_rng(0)
            with np.errstate(all="ignore"):
                drawn = (space.values(x) for x in position + rng.standard_normal((DRAWS, space.size)) @ root.T)
                points = [Point(problem, values, 1) for values in drawn]
                own = Drawn.at(points, rng, shuffle=False, tails=tails)
            return Realised(SystemDraws([Component(own.systems, np.arange(DRAWS), outputs)]), own.variables)

        estimate = problem.systems(
            found.values | ({"nu": tails.nu} if tails else {}), problem.evaluate(found.values)[1][None]
        )
        return Contents(experiments, info, Lazy(realise), [Centre(outputs, estimate, np.ones(1))], tables)


def _flat(space: Space, position: Array) -> Array:
    return np.hstack([np.empty(0), *space.values(position).values()])


def _error_covariance(problem: StateSpaceProblem, values: Values) -> Array:
    """Λ: the mean product of the one-step errors, in the user's units."""
    filtered, panel, parts = problem.filtered(values), problem.panel, []
    white, scale = filtered.residuals()
    for each in filtered.passes:
        # The filter takes the outputs in turn. Give each error back the part that those before it explained.
        rows, (steps, gain, _, _) = each.stretch.rows, each.gains
        mixing = np.tril(filtered.matrices[1] @ gain.mT, -1) + np.eye(len(panel.series))
        own = np.divide(white[rows], scale[rows], out=np.zeros(each.scale.shape), where=each.stretch.scored)
        parts.append(np.einsum("tij,tj->ti", mixing[steps], own))
    errors = np.concatenate(parts) * np.sqrt(panel.weights / panel.scored.sum(axis=0)) * panel.scored * panel.scale
    return errors.T @ errors


def _criteria(found: Optimum, tails: Reweighting | None) -> tuple[dict[str, float], Array]:
    """With Λ made unbiased. AIC and BIC count the offsets and the initial state, as those of other families do."""
    problem, outputs = found.problem, len(found.problem.panel.series)
    passes, samples = problem.filtered(found.values).passes, problem.panel.samples / outputs
    linear = sum(each.local for each in passes) + len(passes[0].columns) - 1 - passes[0].local
    count = len(found.path[-1]) + linear + (tails.space.size if tails else 0)
    of_noise = sum(np.size(found.values.get(name, ())) for name in ("noise_std", "noise_mixing"))
    if (each := (len(found.path[-1]) + linear - of_noise) / outputs) >= samples:
        raise DataError(
            f"{samples:.0f} samples are too few for {count} parameters without a prior. "
            "Lower the order, or leave method out."
        )
    covariance, deviance = _error_covariance(problem, found.values), -2 * problem.evaluate(found.values)[0]
    deviance -= 2 * tails.correction if tails else 0.0
    loss = float(np.linalg.det(covariance))
    criteria = {"loss": loss, "fpe": loss * ((samples + each) / (samples - each)) ** outputs}
    criteria |= {"aic": float(deviance + 2 * count), "bic": float(deviance + np.log(samples) * count)}
    return criteria, covariance * samples / (samples - each)
