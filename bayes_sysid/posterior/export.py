"""Single systems, as coefficients and as python-control objects."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from bayes_sysid.data.channels import Channels
from bayes_sysid.lti.polynomials import padded
from bayes_sysid.posterior.contents import Contents
from bayes_sysid.posterior.systems.ensemble import Component, Ensemble, SystemDraws
from bayes_sysid.posterior.systems.transfer import Transfer

_STATES = 3000  # python-control's matrices are dense
_COMPARED = 5000  # lags over which draws are compared, to bound the memory


def point_estimate(contents: Contents) -> list[Ensemble]:
    """One system for each group of outputs.

    It has the mean coefficients, with the most probable integrators and delays. Where draws differ in structure, so
    that coefficients cannot be averaged, it is the draw whose impulse response is nearest to the mean.
    """
    if contents.centres:
        return [centre.systems.take(centre.weights.argmax(keepdims=True)) for centre in contents.centres]
    systems = contents.realised.value.systems
    firsts = sorted({int(component.outputs[0]) for component in systems.components})
    groups = ([component for component in systems.components if component.outputs[0] == first] for first in firsts)
    return [
        (len(group) == 1 and group[0].ensemble.central()) or most_typical(group, min(systems.memory, _COMPARED))
        for group in groups
    ]


def most_typical(components: list[Component], length: int) -> Ensemble:
    own = SystemDraws([replace(each, outputs=np.arange(len(each.outputs))) for each in components])
    pulses = own.pulses(length)
    distance = np.zeros(len(pulses))
    for responses in (pulses, pulses.cumsum(axis=-1)):  # fast and slow behaviour count alike
        squares = ((responses - responses.mean(axis=0)) ** 2).sum(axis=(1, 2, 3))
        distance = distance + squares / (np.median(squares) or 1.0)
    return own.take(np.argmin(distance, keepdims=True)).components[0].ensemble


def coefficients(systems: list[Ensemble], channels: Channels) -> dict[str, Any]:
    found = [system.coefficients() for system in systems]
    if not isinstance(systems[0], Transfer):
        return found[0]
    if not channels.input_axis:
        found = [each | {"B": each["B"][0], "F": each["F"][0]} for each in found]
    return {name: [each[name] for each in found] for name in found[0]} if channels.output_axis else found[0]


def as_control(systems: list[Ensemble], dt: float) -> Any:
    try:
        import control
    except ImportError:
        raise ImportError("to_control needs python-control: pip install control") from None

    first = systems[0]
    if (states := sum(system.reach() for system in systems)) > _STATES:
        raise ValueError(f"This response needs {states} states, and the limit is {_STATES}. Fit a parametric model.")
    if len(systems) == 1 and isinstance(first, Transfer) and len(first.branches) == 1:
        found = first.coefficients()
        fraction = found["B"][0], np.convolve(found["A"], found["F"][0])
        return control.tf(*(padded(part, max(map(len, fraction))) for part in fraction), dt)
    f, b, c, d = zip(*(system.realisation() for system in systems), strict=True)
    return control.ss(block_diag(*f), np.vstack(b), block_diag(*c), np.vstack(d), dt)
