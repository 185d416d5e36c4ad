"""Monte Carlo comparisons: every estimator on the same simulated records, and summaries of the scores."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_sysid.data.record import Data
from bayes_sysid.study.checkpoint import Checkpoint
from bayes_sysid.study.jobs import as_function, attempt, work
from bayes_sysid.study.scenario import Scenario
from bayes_sysid.support import Array, ModelWarning, PathLike, limits, warn

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TRIAL = ("scenario", "record", "estimator")
_SCORES = {"fit": "fit, 1 − ‖g₀ − ĝ‖ / ‖g₀‖", "coverage": "share of g₀ inside the band", "time": "time (s)"}
_ENERGY = 0.9999  # past this share, the truth is so near zero that holding it says nothing about a band


def run(
    estimators: Mapping[str, Any],
    scenarios: Scenario | Mapping[str, Scenario],
    records: int = 50,
    *,
    seed: int = 0,
    lags: int = 100,
    prob: float = 0.95,
    executor: Executor | None = None,
    checkpoint: PathLike | None = None,
    key: Any = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Apply each estimator to the same simulated records, and score its impulse response against the truth.

    An estimator's failure is recorded in its row. Ctrl-C returns the finished rows, with a warning.

    Parameters
    ----------
    estimators : dict
        By name: a model with ``.fit``, or a function from `Data` to a `Posterior` or to an impulse response of
        shape (n,), which starts at lag 0 and counts as zero past its end.
    scenarios : Scenario, or dict of Scenario by name
    records : int, default 50
        For each scenario.
    seed : int, default 0
        Record ``i`` of every scenario is ``scenario.draw([seed, i])``, whatever else the study holds.
    lags : int, default 100
        The responses are compared at lags 0..lags-1.
    prob : float, default 0.95
        The probability of the bands.
    executor : concurrent.futures.Executor, optional
        Where the fits run, such as Dask's ``client.get_executor()``. By default here, one after another.
    checkpoint : path, optional
        A file that gets each row as it is finished. The same call resumes from it; only `records`, `executor` and
        `progressbar` may change. A function is known by its name and the values bound to it, not by its code.
    key : str, number, or list or dict of them, optional
        What else defines the study, such as a version of your functions. A checkpoint with another key is refused.
    progressbar : bool, default True

    Returns
    -------
    DataFrame
        A row for each ``scenario``, ``record`` and ``estimator``, with ``fit`` = 1 - ‖g0 - ĝ‖/‖g0‖; ``coverage``,
        the share of g0 inside the band, over the first lags that hold 99.99% of its energy (NaN without a band);
        the ``time`` of the estimator in seconds; and ``error``, which is empty unless it failed.
        ``.attrs["complete"]`` is False after Ctrl-C.

    Examples
    --------
    >>> def correlation(data):
    ...     return np.correlate(data.y, data.u, "full")[len(data) - 1 :][:30] / (data.u @ data.u)
    >>> table = bs.study.run({"correlation": correlation}, bs.study.Scenario(plant=2, samples=2000), records=5)
    >>> list(table.columns)
    ['scenario', 'record', 'estimator', 'fit', 'coverage', 'time', 'error']
    >>> print(table["fit"].median().round(1))
    0.9
    """
    scenarios = {"study": scenarios} if isinstance(scenarios, Scenario) else scenarios
    for role, given, sample in (("estimators", estimators, "FIR"), ("scenarios", scenarios, "study.Scenario")):
        if not isinstance(given, Mapping) or not given or not all(isinstance(name, str) for name in given):
            raise TypeError(f"{role} must be a dict with strings as keys, and not empty, as in {{'a': bs.{sample}()}}.")
    if strangers := [name for name, scenario in scenarios.items() if not isinstance(scenario, Scenario)]:
        raise TypeError(f"The scenario {strangers[0]!r} must be a bs.study.Scenario.")
    fits = {name: as_function(estimator, f"The estimator {name!r}") for name, estimator in estimators.items()}
    records = limits.whole_number("records", records, 1, 10**6)
    seed = limits.whole_number("seed", seed, 0, 2**64)
    lags = limits.whole_number("lags", lags, 1, limits.RESPONSE_LENGTH)
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, not {prob!r}.")

    settings: dict[str, Any] = {"seed": seed, "lags": lags, "prob": prob, "key": key}
    settings |= {f"estimator {name!r}": estimator for name, estimator in estimators.items()}
    settings |= {f"scenario {name!r}": scenario for name, scenario in scenarios.items()}
    file = None if checkpoint is None else Checkpoint(checkpoint, settings)
    rows = {tuple(row[name] for name in _TRIAL): row for row in (file.rows if file else [])}

    def keep(trial: tuple[str, int, str], scores: dict[str, Any]) -> None:
        rows[trial] = dict(zip(_TRIAL, trial, strict=True)) | scores
        if file:
            file.append(rows[trial])

    trials = [(scenario, record, name) for scenario in scenarios for record in range(records) for name in estimators]
    jobs = {
        (scenario, record, name): partial(_trial, fits[name], scenarios[scenario], [seed, record], lags, prob)
        for scenario, record, name in trials
        if (scenario, record, name) not in rows
    }
    complete = work(jobs, keep, executor, "Study", progressbar)

    table = pd.DataFrame([rows[trial] for trial in trials if trial in rows], columns=[*_TRIAL, *_SCORES, "error"])
    table = table.astype({"record": int} | dict.fromkeys(_SCORES, float))
    table.attrs["complete"] = complete
    if not complete:
        remedy = "The same call resumes." if file else "With checkpoint=, a study can be resumed."
        warn(f"Interrupted: {len(table)} of {len(trials)} fits are finished. {remedy}", UserWarning)
    if len(failed := table[table["error"] != ""]):
        name, error = failed.iloc[0][["estimator", "error"]]
        count = f"{len(failed)} of {len(table)}"
        warn(f"{count} fits failed; see the column 'error'. First {name!r}: {error}", ModelWarning)
    return table


def _trial(fit: Callable[[Data], Any], scenario: Scenario, seed: list[int], lags: int, prob: float) -> dict[str, Any]:
    """One row's scores. The record is drawn where the job runs, so no samples travel."""
    plant, data = scenario.draw(seed)
    truth = plant.impulse(lags)
    if not truth.any():
        raise ValueError(f"The plant does not respond within lags={lags}. Raise it.")
    start = time.perf_counter()
    result, error = attempt(partial(fit, data))
    row = {"fit": np.nan, "coverage": np.nan, "time": time.perf_counter() - start}
    if not error:
        scores, error = attempt(partial(_score, result, truth, prob))
        row |= scores or {}
    return row | {"error": error}


def _score(result: Any, truth: Array, prob: float) -> dict[str, float]:
    lags = len(truth)
    coverage = np.nan
    if hasattr(result, "impulse"):
        result = result.impulse(lags)
    if hasattr(result, "interval"):
        lower, upper = (_response(edge, lags) for edge in result.interval(prob))
        energy = np.cumsum(truth**2)
        alive = np.searchsorted(energy, _ENERGY * energy[-1]) + 1
        coverage = float(np.mean(((lower <= truth) & (truth <= upper))[:alive]))
        result = result.mean
    estimate = _response(result, lags)
    if not np.isfinite(estimate).all():
        raise ValueError("The estimated impulse response is NaN or infinite.")
    return {"fit": float(1 - np.linalg.norm(truth - estimate) / np.linalg.norm(truth)), "coverage": coverage}


def _response(values: Any, lags: int) -> Array:
    if np.ndim(values) != 1:
        found = f"{type(values).__name__} of shape {np.shape(values)}"
        raise TypeError(f"An estimator must return a Posterior or a 1-D impulse response, not a {found}.")
    response = np.asarray(values, dtype=float)[:lags]
    return np.pad(response, (0, lags - len(response)))


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each scenario and estimator in a table from `run`.

    It holds the mean, median and worst fit, the mean coverage, the median time in seconds, and the numbers of records
    and of failures. Failed fits count in the last three only.

    Examples
    --------
    >>> table = bs.study.run({"zero": lambda data: [0.0]}, bs.study.Scenario(), records=3)
    >>> bs.study.summary(table)[["median_fit", "records", "failures"]]
                        median_fit  records  failures
    scenario estimator
    study    zero              0.0        3         0
    """
    groups = table.assign(failed=_failed(table)).groupby(["scenario", "estimator"], sort=False)
    return groups.agg(
        mean_fit=("fit", "mean"),
        median_fit=("fit", "median"),
        worst_fit=("fit", "min"),
        coverage=("coverage", "mean"),
        time=("time", "median"),
        records=("record", "size"),
        failures=("failed", "sum"),
    )


def boxplot(table: pd.DataFrame, score: str = "fit", *, floor: float | None = 0.0, ax: Any = None) -> "Figure":
    """Box plots of a study: a panel for each scenario, and in it a box for each estimator.

    Parameters
    ----------
    table : DataFrame
        As `run` returns it.
    score : {"fit", "coverage", "time"}, default "fit"
    floor : float or None, default 0
        Where the axis ends if values lie below. They are counted beside the box, as failures are.
    ax : Axes or array of Axes, optional
        One for each scenario.

    Returns
    -------
    Figure

    Examples
    --------
    >>> table = bs.study.run({"zero": lambda data: [0.0]}, bs.study.Scenario(), records=3)
    >>> figure = bs.study.boxplot(table, "time")
    """
    from bayes_sysid.plots.panels import Box, plot_boxes

    if score not in list(_SCORES):
        raise ValueError(f"score must be one of {list(_SCORES)}, not {score!r}.")
    if table.empty:
        raise ValueError("The table has no rows to plot.")
    panels: dict[str, dict[str, Box]] = {}
    for (scenario, estimator), rows in table.groupby(["scenario", "estimator"], sort=False):
        failed = _failed(rows)
        box = Box(rows.loc[~failed, score].dropna().to_numpy(), int(failed.sum()))
        panels.setdefault(str(scenario), {})[str(estimator)] = box
    return plot_boxes(panels, _SCORES[score], floor, logarithmic=score == "time", ax=ax)


def _failed(table: pd.DataFrame) -> pd.Series:
    return table["error"].fillna("") != ""  # a CSV file reads empty text back as NaN
