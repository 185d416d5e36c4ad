"""What to assume of the inputs before a record began."""

import numpy as np

from bayes_sysid.data.record import Data
from bayes_sysid.support.types import Array


def level_before(experiment: Data) -> Array:
    """(inputs,): `u_before` if it is known, else a best guess, around which the unknown past is integrated out.

    An input that moves slowly was probably near its first value, and any other near its mean.
    """
    if experiment.u_before is not None:
        return np.atleast_1d(experiment.u_before)
    u = experiment.inputs
    slow = [len(x) < 2 or np.mean(np.diff(x) ** 2) <= 0.1 * x.var() for x in u.T]
    return np.where(slow, u[0], u.mean(axis=0))
