"""The default priors that every family shares, which is what makes their evidence comparable."""

import numpy as np

from bayes_sysid.priors.base import Normal, positive
from bayes_sysid.support import Array, limits

DECAY = Normal(2.0, 2.0, 0, 1, scan=7)  # 95% between 0.13 and 0.997
NU = positive(5.0, 1.0)  # 95% between 0.7 and 35
A_STD = 2.0  # of each coefficient of A, which may be unstable
OFFSET_WIDTH = 10.0  # the offset's standard deviation over the output's


def noise_std(output_scale: float | Array) -> Normal:
    """It reaches from a thousandth of the output's spread to well past all of it."""
    return positive(0.2 * output_scale, 2.5)


def transient_std(output_scale: float) -> Normal:
    """An unknown past usually leaves less than the output's own spread."""
    return positive(0.3 * output_scale, 2.0)


def reflection(order: int) -> Normal:
    """On a stable polynomial's reflection coefficients. It is wide, since a slow pole lies very near ±1."""
    return Normal(0.0, 3.0, -1, 1, (order,))


def delay(samples: int) -> Array:
    """p(nk) ∝ 1 / (nk + 1), so that each decade has the same weight, up to a quarter of the record."""
    weights = 1 / np.arange(1.0, min(samples // 4, limits.INFERRED_DELAY) + 2)
    return weights / weights.sum()
