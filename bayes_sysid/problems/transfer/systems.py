"""The coefficients of a design, as transfer functions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_sysid.data.series import Series
from bayes_sysid.posterior.contents import Table
from bayes_sysid.posterior.systems.transfer import Branch, Transfer
from bayes_sysid.solvers.transfer.design import CONSTANTS, Design, Source
from bayes_sysid.support.types import Array


def own_offset(design: Design) -> int | None:
    """The row of each experiment's own constant, if there is one."""
    return next((rows.start for t, rows in design.layout[: len(design.local)] if t.source in CONSTANTS), None)


def as_transfer(
    series: Series, design: Design, coefficients: Array, denominators: Sequence[Array], noise: Sequence[Any]
) -> Transfer:
    """`coefficients` are (draws, shared ones and then any offsets of the experiments).

    `noise` holds A, C, D, the noise level and the degrees of freedom. Each of them, and each denominator, is one for
    all the draws or has a row for each.
    """
    count, first = len(coefficients), design.local_size

    def rows(value: Array) -> Array:
        return np.full((count, value.shape[-1]), value)

    (a, c, d, std, nu), branches, constant = noise, [], np.zeros(count)
    for term, span in design.layout[len(design.local) :]:
        own = coefficients[:, span.start - first : span.stop - first]
        if isinstance(term.source, int):
            denominator = np.ones(1) if term.denominator is None else denominators[term.denominator]
            delay = np.full(count, term.lags[0])
            branches.append(Branch(term.source, term.lags - term.lags[0], delay, own, rows(denominator)))
        elif term.source is Source.OUTPUT:
            a = np.column_stack([np.ones(count), own])
        else:
            constant = own[:, 0]
    if free_level := own_offset(design) is not None:
        constant = coefficients[:, design.size - first - 1 :].mean(axis=1)
    if design.at_output[:-1].any():
        constant = constant * a.sum(axis=-1)
    scales = (series.input_scale, free_level, series.input_origin, series.output_origin, series.output_scale)
    return Transfer(
        *scales, tuple(branches), rows(a), rows(c), rows(d), constant, np.full(count, std), np.full(count, nu)
    )


def input_suffix(index: int, inputs: int) -> str:
    """What tells apart the variables of several inputs."""
    return f"_u{index + 1}" if inputs > 1 else ""


def variables(
    systems: Transfer, design: Design, levels: Array, response: str, with_offset: bool, open_delays: Sequence[bool]
) -> dict[str, Table]:
    """The polynomials, the offset and the delays, by name. `levels` are the experiments' own constants, if any."""
    found, at_output = {}, design.at_output[:-1].any()
    for branch in systems.branches:
        suffix = input_suffix(branch.input, len(systems.branches))
        if response == "g":  # on a common axis of lags, whatever each draw's delay
            last = branch.knots[-1] + branch.delay.max()
            lags = np.union1d(
                branch.knots + branch.delay.min(), np.arange(branch.knots[-1] + branch.delay.min(), last + 1)
            )
            parts = np.array_split(np.arange(len(systems)), 1 + len(systems) * last // 2_000_000)
            pieces = [(part := branch.take(rows)).finish(part.expanded(last + 1))[:, lags] for rows in parts]
            found["g" + suffix] = Table(np.concatenate(pieces), {"lag" + suffix: lags})
        else:
            found["B" + suffix] = Table(branch.numerator, {f"B{suffix}_order": branch.knots})
        if open_delays[branch.input]:
            found["nk" + suffix] = Table(branch.delay, {})
    polynomials = {"F" + input_suffix(b.input, len(systems.branches)): b.denominator for b in systems.branches}
    for name, values in (polynomials | {"A": systems.a, "C": systems.c, "D": systems.d}).items():
        if values.shape[1] > 1:
            found[name] = Table(values[:, 1:], {f"{name}_order": np.arange(1, values.shape[1])})
    if levels.size:
        own = (levels - levels.mean(axis=1, keepdims=True)) / (1 if at_output else systems.a.sum(axis=1, keepdims=True))
        found["offset"] = Table(systems.offset()[:, None] + own, {"experiment": np.arange(levels.shape[1])})
    elif with_offset:
        found["offset"] = Table(systems.offset(), {})
    return found
