"""What a survey has done to a record, in plain words."""

from collections.abc import Sequence

import numpy as np

from bayes_sysid.data.series import Series
from bayes_sysid.problems.transfer.survey.feedback import Loop
from bayes_sysid.support import Note

_OPEN = "If there was no feedback, give closed_loop=False."


def on_loops(series: Series, loops: Sequence[Loop], controlled: Sequence[int]) -> list[Note]:
    notes = []
    for index, (source, loop) in enumerate(zip(series.channels.inputs, loops, strict=True)):
        if not loop.is_excited:
            text = (
                f"{source!r} follows {series.name!r} by a controller's law, and nothing else moves it. Such a record "
                "can hardly tell the plant from its disturbances, so the bands rest on the prior."
            )
            remedy = "Log a few steps of the set point, or a test in manual mode. " + _OPEN
            notes.append(Note("unexcited_loop", text, remedy))
        elif index in controlled and not series.closed_loop:
            text = f"{source!r} reacts to {series.name!r}, so a move within the sample is taken for the controller's."
            notes.append(Note("lag_zero", text, _OPEN))
    return notes


def on_noisy_inputs(series: Series, cleaned: Series) -> list[Note]:
    stds = (series.inputs - cleaned.inputs).std(axis=1)
    text = "{!r} was logged with a noise of {:.2g} that the plant did not feel. It is fitted without that."
    pairs = zip(series.channels.inputs, stds, strict=True)
    return [Note("noisy_input", text.format(source, std)) for source, std in pairs if std]


def on_rise(series: Series) -> Note:
    return Note("load_change", f"The level of {series.name!r} moves at a steady rate, with no cause among the inputs.")


def on_levels(series: Series, shifts: Sequence[int]) -> list[Note]:
    notes = []
    if series.findings.own_levels:
        notes.append(
            Note("own_levels", f"The experiments differ in the level of {series.name!r}, so each has its own.")
        )
    if shifts:
        times = ", ".join(f"{series.channels.dt * series.age[time]:g}" for time in np.sort(shifts))
        text = f"The level of {series.name!r} changes suddenly, with no cause among the inputs, at the time {times}."
        notes.append(Note("load_change", text))
    return notes
