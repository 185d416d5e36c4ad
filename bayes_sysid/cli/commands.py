"""What each command does."""

import io
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import bayes_sysid as bs
from bayes_sysid.cli import choices, outputs
from bayes_sysid.cli.arguments import build_parser
from bayes_sysid.cli.messages import UsageError, Warner, complain, for_the_shell, say
from bayes_sysid.data.channels import Channels
from bayes_sysid.posterior import features
from bayes_sysid.posterior.summary import summarise
from bayes_sysid.report import wording
from bayes_sysid.report.figures import write_overview
from bayes_sysid.support import as_note, printable, warn
from bayes_sysid.support.versions import versions

_FEWEST_HELD_OUT = 3  # samples, which a validation needs


def run(argv: Sequence[str] | None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # not every terminal has ° and →
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = Warner()
            options = build_parser().parse_args(argv)
            {"demo": demo, "identify": identify, "compare": compare, "simulate": simulate}[options.command](options)
    except SystemExit:  # after --help or --version, which remain to be flushed
        say("", end="")
    except (ValueError, OSError, MemoryError) as error:
        complain(error)
        return 2 if isinstance(error, UsageError) else 1
    return 0


def _say(options: Namespace, *paragraphs: str) -> None:
    """Words for people give way to JSON on standard output."""
    say(printable("\n\n".join(filter(None, paragraphs))), sys.stderr if options.json == "-" else sys.stdout)


def _check_results(options: Namespace, inputs: Sequence[str], stem: str) -> None:
    figure = None if options.no_figure else outputs.unused_name(stem) if options.figure is None else options.figure
    paths = {"--figure": figure, "--report": options.report, "--save": options.save, "--json": options.json}
    outputs.check_paths(paths, inputs)
    options.stem = stem


def demo(options: Namespace) -> None:
    _check_results(options, [], "bayes-sysid-demo")
    plant = bs.study.EXAMPLE_PLANT
    train, test = bs.study.example().split(0.7)
    _say(options, "This heater is simulated, so its true response is known. No order or delay is given to the fit.\n")
    post = bs.identify(train)
    low, high = map(float, post.gain().interval(options.prob))
    place = "inside" if low <= plant.gain() <= high else "outside"
    truth = f"The true gain, {plant.gain():.3g} °C / %, lies {place} the {100 * options.prob:g}% interval"
    truth += f" from {low:.4f} to {high:.4f}."
    about = {"simulated": True, "true_gain": plant.gain()}
    _present(options, post, [test], "Simulated heater", about, truth, plant.step, command="bayes-sysid demo")


def identify(options: Namespace) -> None:
    fit = choices.fitter(options)
    names = [Path(file).name for file in options.files]
    _check_results(options, options.files, Path(names[0]).stem or "figure")
    train = [choices.read(file, options, options.input, options.output) for file in options.files]
    test = None
    for record in train:
        if options.time_unit and (own := record.channels.named_time_unit) not in (None, options.time_unit):
            raise UsageError(f"The time column counts in {own}, and --time-unit does not convert it. Leave it out.")
        record.channels = replace(record.channels, time_unit=options.time_unit or record.channels.time_unit)
    if options.test_fraction:
        try:
            train, test = map(list, zip(*(record.split(1 - options.test_fraction) for record in train), strict=True))
        except bs.DataError:
            test = []
        if sum(map(len, test)) < _FEWEST_HELD_OUT:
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
    if options.save:  # first, so that no later failure costs the fit
        post.save(options.save)
    for note in post.notes:
        warn(note, bs.ModelWarning)
    records = test or post.contents.data
    pairs = wording.by_pair(post, options.prob)
    validation = post.validate(records)
    grids = [wording.characteristics(*pair, table, options.prob).as_text() for pair, table in pairs.items()]
    heading = f"on {'held-out' if test else 'the fitted'} data"
    scores = wording.scores(validation.to_dataframe(), f"Validation {heading}, {wording.extent(records)}")
    summary = summarise(post, [], options.prob, with_delays=False)
    _say(options, summary, *grids, f"{scores.as_text()}\n{_verdict(post, validation)}", remark)
    band = {"prob": options.prob, "simultaneous": options.simultaneous}
    figure = None if options.no_figure else options.figure or outputs.unused_name(options.stem)
    if figure:
        caption = f"{title}: responses, and validation {heading}"
        write_overview(post, figure, validation.runs[0], caption, true_step, **band)
    if options.report:
        post.report(options.report, test, **band, **page, title=title if true_step else None)
    if options.json:
        outputs.write_json(about | _figures(post, pairs, validation, bool(test), options.prob), options.json)
    if written := [path for path in (figure, options.report, options.save, options.json) if path and path != "-"]:
        _say(options, f"\nWrote {', '.join(written)}")


def _verdict(post: bs.Posterior, validation: bs.Validation) -> str:
    return " ".join(filter(None, [wording.doubt(post), *map(for_the_shell, validation.sentences)]))


def _figures(post: bs.Posterior, pairs: wording.Pairs, validation: bs.Validation, held_out: bool, prob: float) -> Any:
    info = post.contents.info
    mends = [note for record in post.contents.data for note in record.notes]
    return {
        "model": str(post.model),
        "method": info.method,
        "settings": info.settings,
        "inputs": post.channels.inputs,
        "outputs": post.channels.outputs,
        "samples": sum(map(len, post.contents.data)),
        "dt": post.channels.dt,
        "time_unit": post.channels.time_unit,
        "prob": prob,
        "characteristics": [
            {"output": output, "input": source, **row}
            for (output, source), table in pairs.items()
            for row in table.reset_index().to_dict("records")
        ],
        "validation": {
            "held_out": held_out,
            "passed": validation.passed and not wording.doubt(post),
            "verdict": _verdict(post, validation),
            "scores": validation.to_dataframe().reset_index().to_dict("records"),
        },
        "found": features.found(post.contents),
        "log_evidence": info.log_evidence,
        "criteria": info.criteria,
        "diagnostics": info.diagnostics,
        "candidates": info.candidates,
        "notes": [for_the_shell(note) for note in (*mends, *post.notes)],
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
        if (note := as_note(error)).kind != "no_column":
            raise
        raise bs.DataError(f"{for_the_shell(note)} Name the columns with --input and --output.") from None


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
    _say(options, wording.comparison(table).as_text())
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
        unit = record.channels.named_time_unit or post.channels.time_unit
        channels = replace(post.channels, inputs=record.input_names, dt=record.dt, time_unit=unit)
        record = bs.Data(u=record.u, y=unmeasured, dt=record.dt, u_before=record.u_before)
        record.channels = channels
        if record.u_before is None:
            advice = "The input before the table is unknown, so the first bands are wide. Give --u-before or --output."
            warn(advice, bs.DataWarning)
    outputs.write_csv(post.simulate(record), options.csv, options.prob, options.simultaneous)
    if options.csv != "-":
        say(f"Wrote {options.csv}")
