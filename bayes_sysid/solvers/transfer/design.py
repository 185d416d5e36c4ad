"""The regressors of A y = Σ (B / F) u + constant + transients + (C / D) e, which is linear in all but A, F, C and D."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from bayes_sysid.data.series import Series
from bayes_sysid.lti import knots
from bayes_sysid.lti.filters import denominator_adjoint, filtered, shifted_adjoint
from bayes_sysid.solvers.cholesky import add_down
from bayes_sysid.support.types import Array


class Source(Enum):
    OUTPUT = auto()
    """Minus y, which makes A linear too."""
    CONSTANT = auto()
    LEVEL = auto()
    """A constant in y itself and not in its equation: the plant had settled there before the first sample."""
    PAST = auto()
    """A pulse at the start of each experiment whose past is unknown."""
    NOISE = auto()
    """A pulse at the start of every experiment, for the noise's initial state. It bypasses D."""


CONSTANTS = (Source.CONSTANT, Source.LEVEL)


@dataclass(frozen=True, eq=False)
class Term:
    """One regressor for each lag of a signal, which may first pass through one of the denominators."""

    source: int | Source
    """An input's index, or a `Source`."""
    lags: Array
    denominator: int | None = None
    nested: bool = False
    """Whether the prior is on the steps between consecutive coefficients, the last of which steps down to zero."""


@dataclass(frozen=True, eq=False)
class Design:
    local: Sequence[Term]
    """Terms whose coefficients belong to one experiment."""
    shared: Sequence[Term]

    @cached_property
    def layout(self) -> list[tuple[Term, slice]]:
        """Each term with its rows. The output is the row after them."""
        terms = [*self.local, *self.shared]
        edges = np.cumsum([0] + [len(term.lags) for term in terms]).tolist()
        return [(term, slice(start, stop)) for term, start, stop in zip(terms, edges, edges[1:], strict=False)]

    @cached_property
    def local_size(self) -> int:
        return sum(len(term.lags) for term in self.local)

    @cached_property
    def size(self) -> int:
        """The number of rows, the output's included."""
        return self.local_size + sum(len(term.lags) for term in self.shared) + 1

    @cached_property
    def reach(self) -> int:
        """The longest lag."""
        return max((int(term.lags[-1]) for term, _ in self.layout), default=0)

    def _flags(self, source: Source, output: bool) -> Array:
        return np.array([term.source is source for term, _ in self.layout for _ in term.lags] + [output])

    @cached_property
    def bypasses_noise(self) -> Array:
        """Which rows are `Source.NOISE`."""
        return self._flags(Source.NOISE, False)

    @cached_property
    def at_output(self) -> Array:
        """Which rows pass through A: the output and `Source.LEVEL`."""
        return self._flags(Source.LEVEL, True)

    def rows(self, series: Series, denominators: Sequence[Array] = (), opening: bool = True) -> Array:
        """(size, samples). `opening` is false for a window that begins after its experiment did."""
        out = np.empty((self.size, len(series)))
        out[-1] = series.y
        for term, rows in self.layout:
            if not opening and term.source in (Source.PAST, Source.NOISE):
                out[rows] = 0.0
                continue
            knots.regressors(self._filtered(term, series, denominators), term.lags, series.bounds, out[rows])
            if series.has_levels and isinstance(term.source, int):
                out[rows] += np.outer(knots.areas(term.lags), settled_level(term, series, denominators))
            # With a denominator the transient shares the response's poles, and is no evidence against them.
            if opening and series.past.size and isinstance(term.source, int) and term.denominator is None:
                for past, span in zip(series.past[term.source], series.spans, strict=True):
                    _add_past(out[rows, span], past, term.lags)
        return out

    def accumulated(self, rows: Array) -> Array:
        """Turn, in place, the rows (..., size, samples) of each nested term into those of its steps."""
        for term, span in self.layout:
            if term.nested:
                for block in rows if rows.ndim == 3 else [rows]:
                    add_down(block[span])
        return rows

    def from_steps(self, shared: Array) -> Array:
        """The shared coefficients, along the first axis, where those of nested terms are given as steps."""
        out = shared.copy()
        for own in self._nested:
            out[own] = shared[own][::-1].cumsum(axis=0)[::-1]
        return out

    def to_steps(self, shared: Array) -> Array:
        """The inverse of `from_steps`."""
        out = shared.copy()
        for own in self._nested:
            out[own] = -np.diff(shared[own], axis=0, append=0)
        return out

    @cached_property
    def _nested(self) -> list[slice]:
        """Among the shared coefficients."""
        spans = (span for term, span in self.layout[len(self.local) :] if term.nested)
        return [slice(span.start - self.local_size, span.stop - self.local_size) for span in spans]

    def pullback(self, series: Series, denominators: Sequence[Array], rows_bar: Array) -> list[Array]:
        """The gradient with respect to each denominator, from that with respect to the rows."""
        bars = [np.zeros(len(denominator)) for denominator in denominators]
        for term, rows in self.layout:
            if term.denominator is not None:
                denominator, signal_bar = (
                    denominators[term.denominator],
                    shifted_adjoint(rows_bar[rows], term.lags, series.bounds),
                )
                signal = self._filtered(term, series, denominators)
                bars[term.denominator] += denominator_adjoint(signal, denominator, series.bounds, signal_bar)
                if series.has_levels and isinstance(term.source, int):
                    level = settled_level(term, series, denominators)
                    bars[term.denominator] -= rows_bar[rows].sum(axis=0) @ level / denominator.sum()
        return bars

    @staticmethod
    def _filtered(term: Term, series: Series, denominators: Sequence[Array]) -> Array:
        signal = source_signal(term.source, series)
        if term.denominator is None:
            return signal
        return filtered(signal, None, denominators[term.denominator], series.bounds)


def _add_past(rows: Array, past: Array, lags: Array) -> None:
    """Add to the rows of one experiment what the input before it contributes."""
    lead, reached = min(lags[-1] + 1, len(past)), min(lags[-1], rows.shape[1])
    signal = np.append(past[-lead:], np.zeros(reached))
    rows[:, :reached] += knots.regressors(signal, lags, np.array([0, len(signal)]))[:, lead:]


def source_signal(source: int | Source, series: Series) -> Array:
    if isinstance(source, int):
        return series.inputs[source]
    if source is Source.OUTPUT:
        return -series.y
    if source in CONSTANTS:
        return np.ones(len(series))
    pulses = np.zeros(len(series))
    pulses[series.bounds[:-1]] = 1.0 if source is Source.NOISE else ~series.settled
    return pulses


def settled_level(term: Term, series: Series, denominators: Sequence[Array]) -> Array:
    """What an input's term had settled at before each experiment, along time."""
    assert isinstance(term.source, int)
    gain = 1.0 if term.denominator is None else 1 / denominators[term.denominator].sum()
    return series.along_time(gain * series.levels[term.source])
