"""Values that are computed when they are first needed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from bayes_sysid.support.threads import one_blas_thread


class Lazy[T]:
    """Holds a function until `value` is read. It is pickled as its value, so results can cross processes."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make

    @staticmethod
    def of[V](value: V) -> "Lazy[V]":
        return Lazy(lambda: value)

    @cached_property
    def value(self) -> T:
        with one_blas_thread(), np.errstate(all="ignore"):  # an unstable draw overflows; those are counted elsewhere
            return self._make()

    def __reduce__(self) -> tuple[Any, ...]:
        return Lazy.of, (self.value,)
