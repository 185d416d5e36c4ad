"""The gain of each pair of signals, which for a pair that probably integrates is a slope."""

import numpy as np

from bayes_sysid.posterior.contents import Contents
from bayes_sysid.posterior.features import PROBABLE
from bayes_sysid.posterior.systems.ensemble import Component, Ensemble
from bayes_sysid.support import Array


def integrating_share(contents: Contents) -> Array:
    """(outputs, inputs): of the draws. They need not be made where the exact mean shows that none integrates."""
    if contents.centres and not any(centre.systems.integrates().any() for centre in contents.centres):
        channels = contents.data[0].channels
        return np.zeros((len(channels.outputs), len(channels.inputs)))
    return contents.realised.value.systems.map(lambda ensemble: ensemble.integrates()).mean(axis=0)


def gain_or_slope(ensemble: Ensemble, dt: float) -> Array:
    """(draws, outputs, inputs): whichever of the two each draw has."""
    return np.where(ensemble.integrates(), ensemble.slope() / dt, ensemble.gain())


def as_most_draws(component: Component, share: Array, length: int, dt: float) -> Array:
    """The same, but of one kind for all the draws of a pair: the kind that most have, by `integrating_share`.

    A draw that settles has for its slope the steepest in `length` lags. It is taken in the direction of its gain, so
    that an inverse response does not give it the wrong sign.
    """
    ensemble = component.ensemble
    gain = ensemble.gain()
    if not (is_slope := share[component.outputs] > PROBABLE).any():
        return gain
    steepest = np.sign(gain) * (np.sign(gain)[..., None] * ensemble.impulse(length)).max(axis=-1)
    return np.where(is_slope, np.where(ensemble.integrates(), ensemble.slope(), steepest) / dt, gain)
