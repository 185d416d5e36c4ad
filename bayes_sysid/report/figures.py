"""The plots of the page and of the command. They never pass through pyplot, so no window or backend is involved."""

import base64
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_sysid.data.channels import split_unit
from bayes_sysid.data.record import Data
from bayes_sysid.plots.canvas import ALERT, literal
from bayes_sysid.plots.panels import plot_correlations, plot_signals
from bayes_sysid.posterior.analysis import Analysis
from bayes_sysid.posterior.response import Response
from bayes_sysid.posterior.validation import Validation
from bayes_sysid.support import Array, PathLike, ignoring, replacing

PANELS = 16  # the most that are drawn of one kind, to keep the page small
RECORDS = 4  # the most experiments that are drawn, likewise
_NARROW = 4.4  # inches: legible at a phone's width
_WIDE = 9.0  # inches: the page's column
_HEIGHT = 2.9  # inches
_DENSE = 1500  # points, past which a curve is smaller as pixels
_STYLE = {
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.framealpha": 0.85,
    "svg.fonttype": "none",  # the browser has the letters that Matplotlib's font lacks
    "svg.hashsalt": "",
}


class Picture(NamedTuple):
    """Data URIs. A plot against time also has a `wide` form, for all but small screens."""

    description: str
    narrow: str
    wide: str | None


@contextmanager
def house_style() -> Iterator[None]:
    """The same look whatever the user's settings. They are the process's, so `ignoring` makes threads take turns."""
    with ignoring("Glyph .* missing from font"), matplotlib.style.context(["default", _STYLE]):  # type: ignore[arg-type]
        yield


def _panel() -> Axes:
    return Figure((_NARROW, _HEIGHT), layout="constrained").add_subplot()


def _uri(figure: Any) -> str:
    for panel in figure.axes:
        if max((len(line.get_xdata()) for line in panel.lines), default=0) > _DENSE:
            for artist in (*panel.lines, *panel.collections):
                artist.set_rasterized(True)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=170, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _picture(description: str, figure: Any, stretched: bool = False) -> Picture:
    narrow = _uri(figure)
    figure.set_figwidth(_WIDE)
    return Picture(description, narrow, _uri(figure) if stretched else None)


def _draw(response: Response, panels: Sequence[Axes], **band: Any) -> None:
    """Draw as many pairs of signals as there are panels."""
    left_out = len(response.layout.panels()) - len(panels)
    response.plot([*panels, *[_panel()] * left_out], **band)


def bands(response: Response, stretched: bool = False, **band: Any) -> list[Picture]:
    """A picture for each pair of signals, so that they can flow with the page's width."""
    titles = [title for _, title, _ in response.layout.panels()][:PANELS]
    panels = [_panel() for _ in titles]
    _draw(response, panels, **band)
    name = response.layout.name.capitalize()
    return [_picture(f"{name}: {t}", panel.figure, stretched) for t, panel in zip(titles, panels, strict=True)]


def signals(record: Data, description: str, held_out: Data | None = None) -> Picture:
    """The record, continued by the held-out one if that is its sequel."""
    shown = record if held_out is None else held_out.with_history()[len(record.with_history()) - len(record) :]
    time = shown.time
    u = shown.inputs
    y = shown.outputs
    if shown.u_before is not None:  # else a step at the first sample would look like a constant
        time = np.append(-0.03 * time[-1], time)  # a lead that is just visible
        u = np.vstack([shown.u_before, u])
        y = np.vstack([np.full(y.shape[1], np.nan), y])
    outputs = list(zip(shown.output_names, y.T, strict=True))[:PANELS]
    inputs = list(zip(shown.input_names, u.T, strict=True))[:PANELS]
    rows = len(outputs) + len(inputs)
    figure = Figure((_NARROW, 0.5 + 1.5 * rows), layout="constrained")
    panels = figure.subplots(rows, sharex=True, squeeze=False)
    plot_signals(time, outputs, inputs, shown.channels.time_label, panels)
    if held_out is not None:
        for panel in panels.flat:
            panel.axvspan(held_out.time[0], held_out.time[-1], color="0.9", zorder=0)
    figure.align_ylabels()
    return _picture(description, figure, stretched=True)


def residuals(validation: Validation, record: Data) -> list[Picture]:
    pictures = []
    for output, own, cross in zip(record.output_names[:PANELS], validation.auto, validation.cross, strict=False):
        subject = f"Residuals of {split_unit(output)[0]}" if len(record.output_names) > 1 else "Residuals"
        for tests, names in [([own], ()), (cross, record.input_names)] if cross else [([own], ())]:
            plot_correlations(panel := _panel(), tests, names, subject)
            pictures.append(_picture(f"Correlation of the residuals of {output}", panel.figure))
    return pictures


def write_overview(
    post: Analysis,
    path: PathLike,
    simulation: Response,
    title: str,
    true_step: Callable[[int], Array] | None = None,
    **band: Any,
) -> None:
    """One figure, of the kind that the suffix names: a row of responses for each pair of signals, and `simulation`."""
    if post.channels.inputs:
        bode = post.frequency_response()
        responses = [post.step(), post.impulse(), bode.magnitude, bode.phase]
    else:
        responses = [post.noise_spectrum()]
    pairs = min(len(responses[0].layout.panels()), PANELS)
    outputs = min(len(post.channels.outputs), PANELS)
    across = 2 if pairs == 1 and len(responses) > 1 else len(responses)
    rows = pairs * len(responses) // across
    with house_style(), replacing(path) as draft:
        figure = Figure((max(_WIDE, 3.8 * across), 0.3 + _HEIGHT * (rows + outputs)), layout="constrained")
        cells = figure.add_gridspec(rows + outputs, across)
        panels = [figure.add_subplot(cells[divmod(index, across)]) for index in range(rows * across)]
        for index, response in enumerate(responses):
            _draw(response, panels[index :: len(responses)], **band)
        _draw(simulation, [figure.add_subplot(cells[rows + index, :]) for index in range(outputs)], **band)
        if true_step:
            time = np.asarray(responses[0].layout.values)
            panels[0].plot(time, true_step(len(time)), "--", color=ALERT, linewidth=1, label="true plant")
            panels[0].legend(fontsize="small")
        figure.suptitle(literal(title), wrap=True)
        figure.savefig(draft, format=Path(path).suffix[1:].lower(), dpi=130)
