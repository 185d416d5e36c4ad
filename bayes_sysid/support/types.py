"""Type aliases."""

from typing import Any, Literal

from numpy.typing import NDArray

type Array = NDArray[Any]
type Values = dict[str, Any]  # parameter values by name: floats, arrays, or their complex or symbolic counterparts
type Offset = bool | Literal["each"]
"""Whether the output has a constant of its own: one for all experiments, or one for each."""
