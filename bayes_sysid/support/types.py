"""Type aliases."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Values = dict[str, Any]
"""Parameter values by name: floats, arrays, or their complex or symbolic counterparts."""
