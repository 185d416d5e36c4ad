"""Priors on an impulse response: g ~ N(0, K), with K's first row at lag ``nk``."""

from bayes_sysid.kernels.base import Kernel, Sum
from bayes_sysid.kernels.custom import Custom, Fixed, Stable
from bayes_sysid.kernels.library import CS, DC, DI, HF, SS, TC, Gaussian, Laplacian, Oscillating, Ridge
from bayes_sysid.support import Note

__all__ = [
    "CS",
    "DC",
    "DI",
    "HF",
    "SS",
    "TC",
    "Custom",
    "Fixed",
    "Gaussian",
    "Kernel",
    "Laplacian",
    "Oscillating",
    "Ridge",
    "Stable",
    "Sum",
]

_NAMED = (TC, DC, SS, DI, HF, CS, Ridge, Gaussian, Laplacian, Oscillating)


def as_kernel(kernel: Kernel | str) -> Kernel:
    """The kernel itself, or the one of that name with its default priors."""
    if isinstance(kernel, Kernel):
        return kernel
    for kind in _NAMED:
        if isinstance(kernel, str) and kernel.lower() == kind.__name__.lower():
            return kind()
    names = ", ".join(kind.__name__ for kind in _NAMED)
    remedy = "Give one of them, or an instance such as bs.kernels.TC()."
    raise ValueError(Note("unknown_kernel", f"Unknown kernel {kernel!r}. The names are {names}.", remedy))
