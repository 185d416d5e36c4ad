"""The simulated record that the examples and the demo use."""

import numpy as np
import pandas as pd

from bayes_sysid.data.record import Data
from bayes_sysid.study.plant import Plant
from bayes_sysid.study.signals import as_length

EXAMPLE_PLANT = Plant(B=[0, 0, 0.04, 0.024], F=[1, -1.5, 0.628], dt=0.5)
"""The system behind `example`: gain 0.5 °C per %, first response at lag 2."""

_HOLD = 4  # samples
_RUN_IN = 100  # samples; the plant forgets its start to 1e-10 in that time


def example(samples: int = 400, seed: int = 0) -> Data:
    """A simulated heater, to try the package on.

    The temperature is 20 °C + G (u - 50 %) plus white noise of standard deviation 0.1 °C, where G is
    `EXAMPLE_PLANT`. The heater is set to 45 or 55 % at random every four samples, and was running before the
    record begins.

    Parameters
    ----------
    samples : int, default 400
        Length of the record. Samples are 0.5 s apart. A longer record of the same seed continues a shorter one.
    seed : int, default 0
        Of the input and the noise.

    Returns
    -------
    Data
        One input and one output, each of shape (samples,).

    Examples
    --------
    >>> bs.study.example()
    Data(400 samples, dt=0.5, inputs=['Heater (%)'], outputs=['Temperature (°C)'])
    >>> bs.study.EXAMPLE_PLANT.impulse(4)
    array([0.   , 0.   , 0.04 , 0.084])
    """
    total = _RUN_IN + as_length(samples, 2)
    switching, noise = np.random.default_rng(seed).spawn(2)
    swing = np.repeat(np.where(switching.random(-(-total // _HOLD)) < 0.5, -5.0, 5.0), _HOLD)[:total]
    temperature = 20 + EXAMPLE_PLANT.simulate(swing)[_RUN_IN:] + noise.normal(0, 0.1, samples)
    return Data(
        u=pd.Series(50 + swing[_RUN_IN:], name="Heater (%)"),
        y=pd.Series(temperature, name="Temperature (°C)"),
        dt=EXAMPLE_PLANT.dt,
        time_unit="s",
    )
