"""Arrays that depend on named parameters, and their gradients."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_sysid.support import Values

_STEP = 1e-30  # its square is lost to rounding beside any value


@dataclass(frozen=True, eq=False)
class Formula:
    """``function(xp, values)``, which reads only the parameters in `names`."""

    function: Callable[[Any, Values], Any]
    names: Sequence[str] = ()
    powers: Mapping[str, int] = field(default_factory=dict)
    """The parameters that merely scale the result, each with its power."""
    entries: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """For a vector of which it reads only a few entries, those."""
    is_copy: bool = False  # whether the result is its one parameter
    is_matrix: bool = False  # for a covariance: whether it is more than its diagonal

    @staticmethod
    def constant(value: Any) -> Formula:
        return Formula(lambda xp, values: value)

    @staticmethod
    def copy(name: str) -> Formula:
        return Formula(lambda xp, values: values[name], (name,), is_copy=True)

    def __call__(self, values: Values) -> Any:
        return self.function(np, values)

    def pull_back(self, values: Values, result: Any, result_bar: Any, free: Container[str], bars: Values) -> None:
        """Add result_bar · ∂result / ∂x to `bars`, for each free parameter x.

        Im f(x + ih) / h is f'(x) to rounding for a tiny h, so there is no second formula to keep in step.
        """

        def slope(name: str, step: Any) -> float:
            return float(np.vdot(result_bar, self(values | {name: values[name] + 1j * step}).imag))

        for name in (name for name in self.names if name in free):
            value = values[name]
            if self.is_copy:
                bar: Any = np.reshape(result_bar, np.shape(value))
            elif name in self.powers:
                bar = self.powers[name] * np.vdot(result_bar, result) / value
            elif isinstance(value, np.ndarray) and value.ndim:
                steps = _STEP * np.eye(len(value))
                bar = np.zeros(len(value))
                for entry in self.entries.get(name, range(len(value))):
                    bar[entry] = slope(name, steps[entry]) / _STEP
            else:
                step = np.float64(_STEP * (abs(value) or 1.0))
                bar = slope(name, step) / step
            bars[name] = bars[name] + bar
