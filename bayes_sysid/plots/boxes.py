"""Box plots of scores."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_sysid.plots.canvas import ALERT, MEASURED, MODEL, grid, label, literal
from bayes_sysid.support.types import Array


class Box(NamedTuple):
    values: Array
    failures: int


def plot_boxes(
    panels: dict[str, dict[str, Box]], quantity: str, floor: float | None, logarithmic: bool, ax: Any = None
) -> Figure:
    """Horizontal boxes, so that long names stay legible. Each name has the same row in every panel."""
    names = list(dict.fromkeys(name for boxes in panels.values() for name in boxes))
    columns = len(panels) if ax is not None else min(len(panels), 2)
    figure, axes = grid(-(-len(panels) // columns), columns, ax, height=1.0 + 0.36 * len(names), sharex=True)
    values = np.concatenate([box.values for boxes in panels.values() for box in boxes.values()])
    floor = floor if floor is not None and (values < floor).any() else None
    for index, (title, boxes) in enumerate(panels.items()):
        panel = axes.flat[index]
        if logarithmic and values.size:
            panel.set_xscale("log")
        for name, box in boxes.items():
            _draw(panel, names.index(name), box, floor)
        panel.set_yticks(range(len(names)), [literal(name) for name in names])
        panel.set_ylim(len(names) - 0.5, -0.7)
        panel.tick_params(labelleft=ax is not None or index % columns == 0, labelbottom=True)
        label(panel, quantity if index + columns >= len(panels) else "", title=title if len(panels) > 1 else "")
        panel.grid(False, axis="y")
        if floor is not None:
            panel.set_xlim(floor, floor + 1.03 * (max(values.max() - floor, 0) or 1))
    for unused in axes.flat[len(panels) :]:
        unused.remove()
    return figure


def _draw(ax: Axes, row: int, box: Box, floor: float | None) -> None:
    if box.values.size:
        ax.boxplot(
            box.values,
            positions=[row],
            widths=0.42,
            orientation="horizontal",
            patch_artist=True,
            manage_ticks=False,
            boxprops={"facecolor": (MODEL, 0.25), "edgecolor": MODEL},
            medianprops={"color": MEASURED, "linewidth": 1.6},
            whiskerprops={"color": MODEL},
            capprops={"color": MODEL},
            flierprops={"marker": ".", "markeredgecolor": "none", "markerfacecolor": MODEL},
        )
    notes = [f"{box.failures} failed"] if box.failures else []
    if floor is not None and (below := np.sum(box.values < floor)):
        notes.append(f"{below} below {floor:g}")
    if notes or not box.values.size:
        height = row - 0.38 if box.values.size else row  # above the box
        style: dict[str, Any] = {"color": ALERT if notes else MEASURED, "fontsize": "x-small", "va": "center"}
        ax.text(0.01, height, ", ".join(notes) or "no values", transform=ax.get_yaxis_transform(), **style)
