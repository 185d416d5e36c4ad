"""Arrays that depend on named parameters, and their gradients."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_sysid.support.types import Array, Values

_STEP = 1e-30


@dataclass(frozen=True, eq=False)
class Formula:
    """``function(xp, values)``, which reads only the parameters in `names`."""

    function: Callable[[Any, Values], Any]
    names: Sequence[str] = ()
    powers: Mapping[str, int] = field(default_factory=dict)
    """The parameters that merely scale the result, each with its power."""
    is_copy: bool = False
    """Whether the result is its one parameter."""
    is_matrix: bool = False
    """For a covariance: whether it is more than its diagonal."""

    @staticmethod
    def constant(value: Any) -> Formula:
        return Formula(lambda xp, values: value)

    @staticmethod
    def copy(name: str) -> Formula:
        return Formula(lambda xp, values: values[name], (name,), is_copy=True)

    def __call__(self, values: Values) -> Any:
        return self.function(np, values)

    def pull_back(self, values: Values, result: Any, result_bar: Any, free: Container[str], bars: Values) -> None:
        """Add the gradient for each free parameter to `bars`.

        A tiny imaginary step gives a derivative that is exact to rounding, with no second formula to keep in step.
        """
        for name in self.names:
            if name not in free:
                continue
            value = values[name]
            if self.is_copy:
                bars[name] = bars[name] + np.reshape(result_bar, np.shape(value))
            elif name in self.powers:
                bars[name] = bars[name] + self.powers[name] * np.vdot(result_bar, result) / value
            elif isinstance(value, np.ndarray) and value.ndim:
                steps = value + 1j * _STEP * np.eye(len(value))
                bars[name] = bars[name] + np.array([self._slope(values | {name: s}, result_bar) for s in steps]) / _STEP
            else:
                step = _STEP * (abs(value) or 1.0)
                bars[name] = bars[name] + self._slope(values | {name: np.complex128(value, step)}, result_bar) / step

    def _slope(self, stepped: Values, result_bar: Array) -> float:
        return float(np.vdot(result_bar, self(stepped).imag))
