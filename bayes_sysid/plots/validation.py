"""A simulation above the correlations of its residuals."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayes_sysid.plots.canvas import MEASURED, label, literal


def plot_validation(
    draw_simulation: Callable[[list[Axes]], Any], auto: Sequence[Any], cross: Sequence[Any], inputs: Sequence[str]
) -> Figure:
    """`auto` and `cross` hold objects with `lags`, `values` and `bound`, for each output and each input."""
    import matplotlib.pyplot as plt

    figure = plt.figure(figsize=(7.5, 5.2 * len(auto)), layout="constrained")
    cells = figure.add_gridspec(2 * len(auto), 2 if inputs else 1)
    draw_simulation([figure.add_subplot(cells[2 * row, :]) for row in range(len(auto))])
    for row, (own, with_inputs) in enumerate(zip(auto, cross, strict=True)):
        plot_correlations(figure.add_subplot(cells[2 * row + 1, 0]), [own], [])
        if inputs:
            plot_correlations(figure.add_subplot(cells[2 * row + 1, 1]), with_inputs, inputs)
    return figure


def plot_correlations(panel: Axes, tests: Sequence[Any], names: Sequence[str], subject: str = "Residuals") -> None:
    """With the inputs of those names or, without names, with the residuals' own past."""
    chance = panel.axhspan(-tests[0].bound, tests[0].bound, color=MEASURED, alpha=0.12, linewidth=0)
    lines = [panel.plot(test.lags, test.values, ".-", linewidth=0.8)[0] for test in tests]
    named = dict(zip(lines, map(literal, names), strict=False)) if len(tests) > 1 else {}
    panel.legend([chance, *named], ["chance (99%)", *named.values()], fontsize="small")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.axhline(0, color=MEASURED, linewidth=0.6)
    edge = max(1.8 * tests[0].bound, *(1.25 * abs(test.values).max() for test in tests))
    panel.set_ylim(-edge, edge)
    label(panel, "lag (samples)", "correlation", f"{subject} with {'past inputs' if names else 'their own past'}")
