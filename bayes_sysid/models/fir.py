"""The impulse response under a kernel prior."""

from typing import Any

from bayes_sysid.kernels import TC
from bayes_sysid.models.arguments import (
    TRANSFER_PRIORS,
    Kernels,
    PerInput,
    check_inputs,
    checked,
    checked_kernels,
    checked_priors,
    per_input,
)
from bayes_sysid.models.base import Model
from bayes_sysid.noise import Noise
from bayes_sysid.priors import Given
from bayes_sysid.problems.transfer.fir import FIRFamily
from bayes_sysid.support import limits
from bayes_sysid.support.types import Offset


class FIR(Model):
    """y = offset + Σ g(k) u(t − k) + noise, with g ~ N(0, K) for each input.

    Parameters
    ----------
    nb : int, list of int or None
        The number of coefficients. By default, enough for the response to die out.
    nk : int, list of int or None
        The lag of the first one, which may be 0. By default it is inferred.
    kernel : Kernel, str, list or None
        K, for all inputs or for each. By default `kernels.TC`. Each input has its own hyperparameters.
    noise : noise model, optional
        White by default.
    offset : bool or "each", default True
        Estimate a constant in the output: one for all experiments, or one for each.
    priors : dict, optional
        Numbers or PyMC distributions for "offset", for the reflection coefficients "C" and "D" of coloured noise,
        and for "transient_std" and "transient_decay" of the unknown past.

    Examples
    --------
    >>> post = bs.FIR(kernel=bs.kernels.DC()).fit(bs.study.example())
    >>> int(post.delay.idxmax())
    2
    """

    _stored_as = "models.FIR"

    def __init__(
        self,
        *,
        nb: PerInput = None,
        nk: PerInput = None,
        kernel: Kernels | None = None,
        noise: Noise | None = None,
        offset: Offset = True,
        priors: Given | None = None,
    ) -> None:
        super().__init__(noise, offset)
        self.nb = checked("nb", nb, 1, limits.RESPONSE_LENGTH)
        self.nk = checked("nk", nk, 0, limits.RESPONSE_LENGTH)
        self.kernel = checked_kernels(kernel)
        self.priors = checked_priors(priors, TRANSFER_PRIORS, offset)

    def _arguments(self) -> dict[str, Any]:
        return {"nb": self.nb, "nk": self.nk, "kernel": self.kernel, "priors": self.priors or None}

    def family(self, inputs: int) -> FIRFamily:
        check_inputs(self, inputs)
        kernels = per_input("kernel", self.kernel or TC(), inputs)
        lengths = [kernel.length(nb) for kernel, nb in zip(kernels, per_input("nb", self.nb, inputs), strict=True)]
        for kernel, length in zip(kernels, lengths, strict=True):
            if length and length > limits.EXACT_LENGTH and not kernel.is_smooth:
                raise ValueError(
                    f"With {kernel!r}, nb may be at most {limits.EXACT_LENGTH}. Use TC, DC or SS, or resample."
                )
        nk = per_input("nk", self.nk, inputs)
        return FIRFamily(nb=lengths, nk=nk, kernels=kernels, noise=self.noise, offset=self.offset, priors=self.priors)
