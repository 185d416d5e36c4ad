"""What each command does."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import bayes_sysid as bs
from bayes_sysid.cli import choices, outputs
from bayes_sysid.cli.arguments import UsageError
from bayes_sysid.cli.messages import for_the_shell
from bayes_sysid.data.channels import Channels
from bayes_sysid.posterior import summary
from bayes_sysid.report import wording
from bayes_sysid.support.errors import warn
from bayes_sysid.support.text import columns
from bayes_sysid.support.versions import versions

if TYPE_CHECKING:
    import pandas as pd


def _say(options: Namespace, *paragraphs: object) -> None:
    """Words for people give way to JSON on standard output."""
    print(*paragraphs, sep="\n\n", file=sys.stderr if options.json == "-" else sys.stdout, flush=True)


def _check_results(options: Namespace, inputs: Sequence[str], stem: str) -> None:
    figure = None if options.no_figure else outputs.unused_name(stem) if options.figure is None else options.figure
    paths = {"--figure": figure, "--report": options.report, "--save": options.save, "--json": options.json}
    outputs.check_paths(paths, inputs)
    options.stem = stem


def demo(options: Namespace) -> None:
    _check_results(options, [], "bayes-sysid-demo")
    plant, (train, test) = bs.study.EXAMPLE_PLANT, bs.study.example().split(0.7)
    _say(options, "This heater is simulated, so its true response is known. No order or delay is given to the fit.\n")
    post = bs.identify(train)
    low, high = map(float, post.gain().interval(options.prob))
    place = "inside" if low <= plant.gain() <= high else "outside"
    truth = f"The true gain, {plant.gain():.3g} °C / %, lies {place} the {100 * options.prob:g}% interval"
    truth += f" from {low:.4f} to {high:.4f}."
    about = {"simulated": True, "true_gain": plant.gain()}
    _present(options, post, [test], "Simulated heater", about, truth, plant.step, command="bayes-sysid demo")


def identify(options: Namespace) -> None:
    fit, names = choices.fitter(options), [Path(file).name for file in options.files]
    _check_results(options, options.files, Path(names[0]).stem or "figure")
    train, test = [choices.read(file, options, options.input, options.output) for file in options.files], None
    for record in train:
        if options.time_unit and (own := record.channels.named_time_unit) not in (None, options.time_unit):
            raise UsageError(f"The time column counts in {own}, and --time-unit does not convert it. Leave it out.")
        record.channels = replace(record.channels, time_unit=options.time_unit or record.channels.time_unit)
    if options.test_fraction:
        try:
            train, test = map(list, zip(*(record.split(1 - options.test_fraction) for record in train), strict=True))
        except bs.DataError:
            test = []
        if sum(map(len, test)) < 3:
            raise UsageError(f"--test-fraction {options.test_fraction:g} leaves one part almost without samples.")
    _present(options, fit(train), test, names[0], {"files": names}, source=names, command=choices.command_line(options))


def _present(
    options: Namespace,
    post: bs.Posterior,
    test: list[bs.Data] | None,
    title: str,
    about: dict[str, Any],
    remark: str = "",
    true_step: Any = None,
    **page: Any,
) -> None:
    """Print the summary, and write what the options ask for."""
    from bayes_sysid.report.figures import write_overview

    if options.save:  # first, so that no later failure costs the fit
        post.save(options.save)
    prob, channels, records = options.prob, post.channels, test or post.contents.data
    for note in post.notes:
        warn(note, bs.ModelWarning)
    pairs = wording.by_pair(post.characteristics(prob), channels) if channels.inputs else {}
    validation = post.validate(records)
    grids = [wording.characteristics(*pair, table, prob) for pair, table in pairs.items()]
    scores, where = wording.scores(validation.to_dataframe()), "held-out" if test else "the fitted"
    heading = f"Validation on {where} data, {wording.extent(records)}"
    _say(
        options,
        summary.summarise(post.contents, post.gain() if channels.inputs else None, [], prob),
        *("\n".join([grid.caption, *columns([grid.header, *grid.rows])]) for grid in grids),
        "\n".join([heading, *columns([scores.header, *scores.rows]), for_the_shell(validation.verdict)]),
        *[remark] * bool(remark),
    )
    band, figure = {"prob": prob, "simultaneous": options.simultaneous}, None
    if not options.no_figure:
        figure = options.figure or outputs.unused_name(options.stem)
        run = validation.runs[0]
        write_overview(post, figure, run, f"{title}: responses, and validation on {where} data", true_step, **band)
    if options.report:
        post.report(options.report, test, **band, **page, title=title if true_step else None)
    if options.json:
        outputs.write_json(about | _figures(post, pairs, validation, test is not None, prob), options.json)
    if written := [path for path in (figure, options.report, options.save, options.json) if path and path != "-"]:
        _say(options, f"\nWrote {', '.join(written)}")


def _figures(
    post: bs.Posterior,
    pairs: dict[tuple[str, str], pd.DataFrame],
    validation: bs.Validation,
    held_out: bool,
    prob: float,
) -> dict[str, Any]:
    info, channels = post.contents.info, post.channels
    return {
        "model": info.model,
        "method": info.method,
        "settings": info.settings,
        "inputs": channels.inputs,
        "outputs": channels.outputs,
        "samples": sum(map(len, post.contents.data)),
        "dt": channels.dt,
        "time_unit": channels.time_unit,
        "prob": prob,
        "characteristics": [
            {"output": output, "input": source, **row}
            for (output, source), table in pairs.items()
            for row in table.reset_index().to_dict("records")
        ],
        "validation": {
            "held_out": held_out,
            "passed": validation.passed,
            "verdict": for_the_shell(validation.verdict),
            "scores": validation.to_dataframe().reset_index().to_dict("records"),
        },
        "log_evidence": info.log_evidence,
        "criteria": info.criteria,
        "diagnostics": info.diagnostics,
        "candidates": info.candidates,
        "notes": [for_the_shell(note) for record in post.contents.data for note in record.notes]
        + [for_the_shell(note) for note in post.notes],
        "versions": versions(),
    }


def _read_for(channels: Channels, path: str, options: Namespace, measured: Any) -> bs.Data:
    """A record for a saved model, whose columns have the model's names unless the options say otherwise."""
    for option, named, needed in (("input", options.input, channels.inputs), ("output", measured, channels.outputs)):
        if named and len(named) != len(needed):
            raise UsageError(f"--{option} needs one column for each of the model's: {', '.join(needed) or 'none'}.")
    try:
        return choices.read(path, options, options.input or channels.inputs, measured, channels.dt)
    except bs.DataError as error:
        hint = " Name the columns with --input and --output." * ("no column" in str(error))
        raise bs.DataError(f"{error}{hint}") from None


def compare(options: Namespace) -> None:
    if len(set(options.saved)) < max(len(options.saved), 2):
        raise UsageError("Give two or more saved models, each once.")
    if not options.test and (idle := choices.given(options, choices.DATA)):
        raise UsageError(f"{choices.flag(next(iter(idle)))} describes the files of --test, and there are none.")
    outputs.check_paths({"--json": options.json}, [*options.saved, *(options.test or [])])
    stems = [Path(path).stem for path in options.saved]
    names = stems if len(set(stems)) == len(stems) else options.saved
    posts = {name: bs.load(path) for name, path in zip(names, options.saved, strict=True)}
    inputs = tuple(dict.fromkeys(name for post in posts.values() for name in post.channels.inputs))
    channels = replace(posts[names[0]].channels, inputs=inputs)
    test = [_read_for(channels, path, options, options.output or channels.outputs) for path in options.test or []]
    for record in test:
        record.channels = replace(record.channels, inputs=inputs)
    table = bs.compare(posts, test=test or None, criterion=options.criterion)
    grid = wording.comparison(table)
    _say(options, "\n".join([grid.caption, *columns([grid.header, *grid.rows])]))
    if options.json:
        outputs.write_json(table.rename_axis("name").reset_index().to_dict("records"), options.json)


def simulate(options: Namespace) -> None:
    outputs.check_paths({"--csv": options.csv}, [options.saved, options.file])
    post = bs.load(options.saved)
    if not post.channels.inputs:
        raise bs.DataError(f"{Path(options.saved).name} is a model of a time series. It has no input to simulate.")
    record = _read_for(post.channels, options.file, options, options.output)
    if not options.output:
        unmeasured = np.full((len(record), len(post.channels.outputs)), np.nan)
        read, record = record.channels, bs.Data(u=record.u, y=unmeasured, dt=record.dt, u_before=record.u_before)
        unit = read.named_time_unit or post.channels.time_unit
        record.channels = replace(post.channels, inputs=read.inputs, dt=record.dt, time_unit=unit)
        if record.u_before is None:
            advice = "The input before the table is unknown, so the first bands are wide. Give --u-before or --output."
            warn(advice, bs.DataWarning)
    outputs.write_csv(post.simulate(record), options.csv, options.prob, options.simultaneous)
    if options.csv != "-":
        print(f"Wrote {options.csv}")
