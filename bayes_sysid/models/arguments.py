"""Checks on the arguments that several models take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_sysid import noise as noises
from bayes_sysid.kernels import Kernel, as_kernel
from bayes_sysid.support import DataError, Note, limits

type PerInput = int | Sequence[int | None] | None
type Kernels = Kernel | str | Sequence[Kernel | str]

TRANSFER_PRIORS = "C", "D", "offset", "transient_std", "transient_decay"


def checked(name: str, given: PerInput, lowest: int, highest: int) -> Any:
    """An order or a delay, or a tuple with one for each input. None stays."""
    if isinstance(given, list | tuple | np.ndarray):
        return tuple(None if each is None else limits.whole_number(name, each, lowest, highest) for each in given)
    return None if given is None else limits.whole_number(name, given, lowest, highest)


def per_input(name: str, given: Any, inputs: int) -> list[Any]:
    if isinstance(given, tuple) and len(given) != inputs:
        raise ValueError(f"{name} has {len(given)} entries, and the data {inputs} inputs. Give one, or one for each.")
    return list(given) if isinstance(given, tuple) else [given] * inputs


def checked_kernels(given: Kernels | None) -> Kernel | tuple[Kernel, ...] | None:
    if isinstance(given, Sequence) and not isinstance(given, str):
        return tuple(map(as_kernel, given))
    return None if given is None else as_kernel(given)


def checked_priors(model: Any, names: Sequence[str], for_each: str = "") -> dict[str, Any]:
    """The letters in `for_each` may also be given for one input, as in "B_u2"."""
    names = [name for name in names if name != "offset" or model.offset is True]
    for name in model.priors or {}:
        letter, _, source = name.partition("_u")
        if name not in names and not (letter in list(for_each) and source.isdigit()):
            raise ValueError(f"This model has no prior named {name!r}. It has {names}.")
    return dict(model.priors or {})


def check_colourless(model: Any, remedy: str) -> None:
    if isinstance(model.noise, noises.ARMA | noises.Known):
        raise ValueError(
            f"{type(model).__name__} has a noise model of its own, so noise must be White or StudentT. "
            f"{remedy}, or give the coloured noise to OE or FIR."
        )


def check_inputs(model: Any, inputs: int) -> None:
    if not inputs:
        text = f"{type(model).__name__} needs an input, and these data have none."
        raise DataError(Note("needs_input", text, "For a time series use bs.AR or bs.ARMA."))
