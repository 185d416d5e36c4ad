"""The one predictor: the Kalman filter of a(q) v = c(q) e, applied to the output and to every regressor.

Without gaps it is the plain filter a / c. A gap leaves the filter's state uncertain, and its denominator then moves
from a, during the gap, back to c.
"""

from typing import NamedTuple

import numpy as np

from bayes_sysid.data.series import Series
from bayes_sysid.lti.filters import recursion, recursion_adjoint
from bayes_sysid.lti.matrices import lyapunov
from bayes_sysid.lti.polynomials import padded
from bayes_sysid.solvers.transfer.design import Design
from bayes_sysid.support import Array
from bayes_sysid.support.compiled import jit

_DOUBLINGS = 10  # the noise began 1024 samples ago, so that an integrator has a covariance too
_CERTAIN = 1e-15  # a state's variance, over the noise's, that is lost to rounding
_AT_REST = np.empty((0, 0))  # for `gains`: no initial covariance


class Gains(NamedTuple):
    feedback: Array
    spreads: Array
    states: Array


@jit
def stationary_covariance(a: Array, c: Array) -> Array:
    """Of the filter's state under unit noise. `a` and `c` are as for `gains`, and may be complex."""
    companion = np.empty((len(a), len(a)), a.dtype)
    source = np.empty_like(companion)
    for i in range(len(a)):
        for j in range(len(a)):
            companion[i, j] = -a[i] if j == 0 else 1.0 * (j == i + 1)
            source[i, j] = (c[i] - a[i]) * (c[j] - a[j])
    return lyapunov(companion, source, _DOUBLINGS)[0]


@jit
def gains(
    a: Array, c: Array, observed: Array, variances: Array, bounds: Array, initial: Array, added: Array, keep: bool
) -> Gains:
    """The filter's denominator (samples, order), the innovations' variances and, on request, the state covariances.

    `a` and `c` are of one length and lack the leading 1. `variances` v are those of e, `initial` is the state's
    covariance P at the start of an experiment, and `added` is independent noise r on each sample. Either may be empty.

        spread = P₀₀ + v + r,   gain = c + (P[1:, 0] − c P₀₀ − (c − a) r) / spread, or a in a gap,
        P′ = L P Lᵀ + v (gain − c)(gain − c)ᵀ + r (gain − a)(gain − a)ᵀ, with L the companion matrix of the gain.
    """
    order = len(a)
    feedback = np.empty((len(observed), order))
    spreads = np.empty(len(observed))
    kept = np.zeros((len(observed) if keep else 0, order + 1, order + 1))
    state = np.zeros((order + 1, order + 1))  # a spare zero row and column
    ahead = np.zeros_like(state)
    for e in range(len(bounds) - 1):
        state[:] = 0.0
        for i in range(len(initial)):
            for j in range(len(initial)):
                state[i, j] = initial[i, j]
        uncertain = len(initial) > 0
        for t in range(bounds[e], bounds[e + 1]):
            extra = added[t] if len(added) else 0.0
            spread = spreads[t] = state[0, 0] + variances[t] + extra
            if observed[t] and extra == 0 and not uncertain:
                for i in range(order):
                    feedback[t, i] = c[i]
                continue
            for i in range(order):
                correction = state[i + 1, 0] - c[i] * state[0, 0] - (c[i] - a[i]) * extra
                feedback[t, i] = c[i] + correction / spread if observed[t] else a[i]
            gain = feedback[t]
            size = 0.0
            for i in range(order):  # Joseph's form, which stays positive
                for j in range(order):
                    value = state[i + 1, j + 1] - gain[i] * state[0, j + 1] - gain[j] * state[i + 1, 0]
                    value += gain[i] * gain[j] * state[0, 0] + (gain[i] - c[i]) * (gain[j] - c[j]) * variances[t]
                    ahead[i, j] = value + (gain[i] - a[i]) * (gain[j] - a[j]) * extra
                    if keep:
                        kept[t, i, j] = state[i, j]
                size += ahead[i, i]
            uncertain = size > _CERTAIN * variances[t]
            for i in range(order):
                for j in range(order):
                    state[i, j] = ahead[i, j] if uncertain else 0.0
    return Gains(feedback, spreads, kept)


@jit
def _gains_adjoint(
    a: Array,
    c: Array,
    observed: Array,
    variances: Array,
    added: Array,
    bounds: Array,
    forward: Gains,
    feedback_bar: Array,
    spreads_bar: Array,
) -> tuple[Array, Array, Array, Array]:
    """Gradients for a, c, v and r. Backwards in time, with later = P̄′ and miss = later (gain − c),

    P̄ = Lᵀ later L,   c̄ −= 2 v miss,   v̄ = miss · (gain − c);
    in a gap,  ā += gain_bar + 2 (v miss − later L P[:, 0]);
    else, with share = gain_bar / spread,  c̄ += gain_bar − share P₀₀,  P̄[1:, 0] += share (half on each side),
    P̄₀₀ −= share · c,  spread_bar −= share · (gain − c);  and at last P̄₀₀, v̄ and r̄ all gain spread_bar.
    For r, with leak = later (gain − a):  r̄ = leak · (gain − a) − share · (c − a),  ā += r (share − 2 leak),
    c̄ −= r share.
    """
    feedback, spreads, states = forward
    order = len(c)
    a_bar = np.zeros(order)
    c_bar = np.zeros(order)
    variances_bar = np.zeros(len(observed))
    added_bar = np.zeros(len(observed))
    state_bar = np.zeros((order + 1, order + 1))
    for e in range(len(bounds) - 1):
        later = np.zeros_like(state_bar)
        for t in range(bounds[e + 1] - 1, bounds[e] - 1, -1):
            gain = feedback[t]
            state = states[t]
            spread_bar = spreads_bar[t]
            _pull_back(later, gain, state_bar)
            for i in range(order):
                miss = moved = leak = 0.0
                for j in range(order):
                    leak += later[i, j] * (gain[j] - a[j])
                    miss += later[i, j] * (gain[j] - c[j])
                    moved += later[i, j] * (state[j + 1, 0] - gain[j] * state[0, 0])
                c_bar[i] -= 2 * miss * variances[t]
                variances_bar[t] += miss * (gain[i] - c[i])
                if observed[t]:  # the next covariance is stationary in the optimal gain
                    share = feedback_bar[t, i] / spreads[t]
                    c_bar[i] += feedback_bar[t, i] - share * (state[0, 0] + added[t])
                    a_bar[i] += added[t] * (share - 2 * leak)
                    added_bar[t] += leak * (gain[i] - a[i]) - share * (c[i] - a[i])
                    state_bar[i + 1, 0] += share / 2
                    state_bar[0, i + 1] += share / 2
                    state_bar[0, 0] -= share * c[i]
                    spread_bar -= share * (gain[i] - c[i])
                else:
                    a_bar[i] += feedback_bar[t, i] + 2 * (miss * variances[t] - moved)
            state_bar[0, 0] += spread_bar
            variances_bar[t] += spread_bar
            added_bar[t] += spread_bar
            later, state_bar = state_bar, later
    return a_bar, c_bar, variances_bar, added_bar


@jit
def _pull_back(later: Array, gain: Array, out: Array) -> None:
    """out = Lᵀ later L, for the companion matrix L of `gain`."""
    out[0, 0] = 0.0
    for i in range(len(gain)):
        along = 0.0
        for j in range(len(gain)):
            out[i + 1, j + 1] = later[i, j]
            along += later[i, j] * gain[j]
        out[i + 1, 0] = out[0, i + 1] = -along
        out[0, 0] += along * gain[i]


@jit
def _precisions(a: Array, feedback: Array, scale: Array, bounds: Array) -> Array:
    """scale² + (gain − a)ᵀ later (gain − a), where `later` steps back as Lᵀ later L, plus scale² in its corner."""
    out = scale * scale
    earlier = np.zeros((len(a) + 1, len(a) + 1))
    for e in range(len(bounds) - 1):
        later = np.zeros_like(earlier)
        for t in range(bounds[e + 1] - 1, bounds[e] - 1, -1):
            gain = feedback[min(t, len(feedback) - 1)]
            for i in range(len(a)):
                for j in range(len(a)):
                    out[t] += (gain[i] - a[i]) * later[i, j] * (gain[j] - a[j])
            _pull_back(later, gain, earlier)
            earlier[0, 0] += scale[t] * scale[t]
            later, earlier = earlier, later
    return out


class Whitener:
    """Turns the rows of a design into rows whose noise is white with unit variance, and zero where not scored.

    The model is a y = d (regressors) + c e, where `a` is the product of the model's A and D. `weights` are the
    relative precisions of e. Its level `std` matters only beside the readings' own errors.
    """

    def __init__(
        self, series: Series, a: Array, c: Array, d: Array, weights: Array | None, keep: bool = False, std: float = 0.0
    ) -> None:
        self.series = series
        self.order = max(len(a), len(c)) - 1
        self._lengths = [len(a), len(c), len(d)]
        self._a, self._c, self.d = (padded(polynomial[1:], self.order) for polynomial in (a, c, d))
        self._gains = None
        self.feedback = self._c[None]
        self.spreads = None if weights is None else 1 / weights
        self._variances = np.ones(len(series)) if self.spreads is None else self.spreads
        self._std = std or series.findings.noise_std
        if series.added is not None or (self.order and series.has_gaps):
            self._added = np.zeros(len(series)) if series.added is None else series.added / self._std**2
            self._gains = gains(
                self._a, self._c, series.observed, self._variances, series.bounds, _AT_REST, self._added, keep
            )
            self.feedback, self.spreads, _ = self._gains
        self.scale: Array | None = None if series.samples == len(series) else series.scored.astype(float)
        self.log_determinant = 0.0  # of the noise's covariance
        if self.spreads is not None:
            self.scale = np.where(series.scored, self.spreads**-0.5, 0.0)
            self.log_determinant = float(np.log(self.spreads[series.scored]).sum())
        if series.mixing is not None:
            self.log_determinant = -2 * float(np.log(series.mixing.diagonal()[series.scored]).sum())

    def numerators(self, design: Design) -> Array:
        """For its rows: d for a regressor, 1 for one that bypasses it, and a for the output and the level."""
        numerators = np.where(design.bypasses_noise[:, None], 0.0, self.d)
        numerators[design.at_output] = self._a
        return numerators

    def innovations(self, rows: Array, numerators: Array) -> Array:
        """In the output's units. In a gap the output's own row holds minus its prediction."""
        return recursion(rows, numerators, self.feedback[None], self.series.bounds) if self.order else rows

    def standardise(self, innovations: Array) -> Array:
        if self.series.mixing is not None:
            return innovations @ self.series.mixing.T
        return innovations if self.scale is None else innovations * self.scale

    def _unstandardise(self, white_bar: Array) -> Array:
        return self.standardise(white_bar) if self.series.mixing is None else white_bar @ self.series.mixing

    def pullback(
        self, rows: Array, design: Design, innovations: Array, white_bar: Array
    ) -> tuple[Array, list[Array], Array | None, float]:
        """Gradients for the rows, for a, c and d, for the weights and for `std`, of f(white) - log_determinant / 2.

        As white = innovations / √spreads,  spreads_bar = −(Σ innovations_bar innovations + scored) / (2 spreads).
        Without gaps the feedback is c and the spreads are the variances. weights_bar = −variances_bar variances².
        The readings' errors count as r = added / std², so  std_bar = −2 r̄ · r / std.
        """
        series = self.series
        rows_bar = innovations_bar = self._unstandardise(white_bar)
        a_bar, c_bar, d_bar = np.zeros((3, self.order))
        variances_bar = np.empty(0)
        if self.spreads is not None:
            variances_bar = -0.5 * (np.einsum("it,it->t", innovations_bar, innovations) + series.scored) / self.spreads
        feedback_bar = np.empty((len(series), 0))
        if self.order:
            rows_bar, numerators_bar, feedback_bar = recursion_adjoint(
                rows, self.numerators(design), self.feedback[None], series.bounds, innovations, innovations_bar
            )
            c_bar = feedback_bar[0]
            a_bar = numerators_bar[design.at_output].sum(axis=0)
            d_bar = numerators_bar[~(design.at_output | design.bypasses_noise)].sum(axis=0)
        std_bar = 0.0
        if self._gains is not None:
            forward = self._a, self._c, series.observed, self._variances, self._added, series.bounds, self._gains
            through, c_bar, variances_bar, added_bar = _gains_adjoint(*forward, feedback_bar, variances_bar)
            a_bar = a_bar + through
            std_bar = -2 * float(added_bar @ self._added) / self._std
        bars = [np.append(0.0, bar[: n - 1]) for bar, n in zip((a_bar, c_bar, d_bar), self._lengths, strict=True)]
        return rows_bar, bars, None if self.spreads is None else -variances_bar * self._variances**2, std_bar

    def applied(self, signals: Array) -> Array:
        """W applied to each row, where W whitens the output."""
        return self.standardise(self.innovations(signals, self._a[None]))

    def transposed(self, white: Array) -> Array:
        """Wᵀ applied to each row."""
        bar = self._unstandardise(white)
        if not self.order:
            return bar
        return recursion_adjoint(bar, self._a[None], self.feedback[None], self.series.bounds, bar, bar)[0]

    def precisions(self) -> Array:
        """The diagonal of Wᵀ W."""
        if self.series.mixing is not None:
            return (self.series.mixing**2).sum(axis=0)
        scale = np.ones(len(self.series)) if self.scale is None else self.scale
        return _precisions(self._a, self.feedback, scale, self.series.bounds) if self.order else scale**2
