"""The impulse response under a kernel prior."""

from dataclasses import dataclass, field

from bayes_sysid.kernels import TC
from bayes_sysid.models import arguments
from bayes_sysid.models.arguments import Kernels, PerInput, checked, per_input
from bayes_sysid.models.base import Model
from bayes_sysid.priors import Given
from bayes_sysid.problems.transfer.fir import FIRFamily
from bayes_sysid.support import limits


@dataclass(kw_only=True, repr=False, eq=False)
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
        By default it is found from the data, as are integrators and faults of the sensor. ``noise.White()`` is the
        textbook model.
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
    nb: PerInput = None
    nk: PerInput = None
    kernel: Kernels | None = None
    priors: Given = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.nb = checked("nb", self.nb, 1, limits.RESPONSE_LENGTH)
        self.nk = checked("nk", self.nk, 0, limits.RESPONSE_LENGTH)
        self.kernel = arguments.checked_kernels(self.kernel)
        self.priors = arguments.checked_priors(self, arguments.TRANSFER_PRIORS)

    def family(self, inputs: int) -> FIRFamily:
        arguments.check_inputs(self, inputs)
        kernels = per_input("kernel", self.kernel or TC(), inputs)
        lengths = [kernel.length(nb) for kernel, nb in zip(kernels, per_input("nb", self.nb, inputs), strict=True)]
        for kernel, length in zip(kernels, lengths, strict=True):
            if length and length > limits.EXACT_LENGTH and not kernel.is_smooth:
                raise ValueError(
                    f"With {kernel!r}, nb may be at most {limits.EXACT_LENGTH}. Use TC, DC or SS, or resample."
                )
        nk = per_input("nk", self.nk, inputs)
        return FIRFamily(nb=lengths, nk=nk, kernels=kernels, noise=self.noise, offset=self.offset, priors=self.priors)
