"""Summaries of a study's table."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from bayes_sysid.study.runner import SCORES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LABELS = {"fit": "fit, 1 − ‖g₀ − ĝ‖ / ‖g₀‖", "coverage": "share of g₀ inside the band", "time": "time (s)"}


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each scenario and estimator of a study.

    Parameters
    ----------
    table : DataFrame
        As `run` returns it.

    Returns
    -------
    DataFrame
        The mean, median and worst fit, the mean coverage, the median time in seconds, and the numbers of records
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
    from bayes_sysid.plots.boxes import Box, plot_boxes

    if score not in SCORES:
        raise ValueError(f"score must be one of {list(SCORES)}, not {score!r}.")
    if table.empty:
        raise ValueError("The table has no rows to plot.")
    panels: dict[str, dict[str, Box]] = {}
    for (scenario, estimator), rows in table.groupby(["scenario", "estimator"], sort=False):
        failed = _failed(rows)
        box = Box(rows.loc[~failed, score].dropna().to_numpy(), int(failed.sum()))
        panels.setdefault(str(scenario), {})[str(estimator)] = box
    return plot_boxes(panels, _LABELS[score], floor, logarithmic=score == "time", ax=ax)


def _failed(table: pd.DataFrame) -> pd.Series:
    return table["error"].fillna("") != ""  # a CSV file reads empty text back as NaN
