"""Priors on an impulse response: g ~ N(0, K), with K's first row at lag ``nk``."""

from bayes_sysid.kernels.base import Kernel, Sum
from bayes_sysid.kernels.custom import Custom, Fixed, Stable
from bayes_sysid.kernels.library import CS, DC, DI, HF, SS, TC, Gaussian, Laplacian, Oscillating, Ridge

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
    raise ValueError(
        f"Unknown kernel {kernel!r}. Give an instance, such as bs.kernels.TC(), or one of the names {names}."
    )
