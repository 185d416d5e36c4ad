"""The general polynomial model, A y = (B / F) u + (C / D) e."""

from typing import Any

from bayes_sysid import noise as noises
from bayes_sysid.kernels import Kernel, Ridge
from bayes_sysid.models.arguments import (
    TRANSFER_PRIORS,
    Kernels,
    PerInput,
    check_colourless,
    check_inputs,
    checked,
    checked_kernels,
    checked_priors,
    per_input,
)
from bayes_sysid.models.base import Model
from bayes_sysid.priors import Given
from bayes_sysid.problems.transfer.polynomial import PolynomialFamily
from bayes_sysid.support import limits
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.types import Offset


class Polynomial(Model):
    """A y = (B / F) u + (C / D) e, with MATLAB's orders. `ARX`, `OE`, `ARMAX`, `BJ`, `AR` and `ARMA` are cases of it.

    Parameters
    ----------
    na, nc, nd : int or None, default 0
        Orders of A, C and D.
    nb : int, list of int or None
        How many coefficients B has, for all inputs or for each.
    nf : int, list of int or None, default 0
        The order of F. All the orders that are None take one value, chosen by BIC.
    nk : int, list of int or None
        The lag of B's first coefficient, which may be 0. By default it is inferred.
    kernel : Kernel, str or list, optional
        The prior on B. By default `kernels.Ridge`, with its variance integrated out.
    noise : noise model, optional
        The distribution of e. Only a model without A, C and D takes a coloured one.
    offset : bool or "each", default True
        Estimate a constant in the output: one for all experiments, or one for each.
    priors : dict, optional
        Numbers or PyMC distributions for the coefficients "A" and "B"; for the reflection coefficients, between −1
        and 1, of "F", "C" and "D"; and for "offset" and "transient_std". "B_u2" or "F_u2" is for one input.

    Examples
    --------
    >>> post = bs.Polynomial(nb=2, nf=2, nd=1, nk=2).fit(bs.study.example(), method="pem")
    >>> post.coefficients["B"][:3].round(2)
    array([0.  , 0.  , 0.04])
    """

    _stored_as = "models.Polynomial"
    _shown: tuple[str, ...] = ("na", "nb", "nc", "nd", "nf", "nk", "kernel")
    kernel_a: Kernel | None = None

    def __init__(
        self,
        *,
        na: int | None = 0,
        nb: PerInput = None,
        nc: int | None = 0,
        nd: int | None = 0,
        nf: PerInput = 0,
        nk: PerInput = None,
        kernel: Kernels | None = None,
        noise: noises.Noise | None = None,
        offset: Offset = True,
        priors: Given | None = None,
    ) -> None:
        super().__init__(noise, offset)
        self.na, self.nc, self.nd = (
            None if order is None else limits.whole_number(name, order, 0, limits.ORDER)
            for name, order in (("na", na), ("nc", nc), ("nd", nd))
        )
        self.nb = checked("nb", nb, 0, limits.EXACT_LENGTH)
        self.nf = checked("nf", nf, 0, limits.ORDER)
        self.nk = checked("nk", nk, 0, limits.RESPONSE_LENGTH)
        self.kernel = checked_kernels(kernel)
        self.priors = checked_priors(priors, (*"ABF", *TRANSFER_PRIORS), offset, for_each="BF")
        if (self.na, self.nc, self.nd) != (0, 0, 0):
            check_colourless(self, "Raise its orders")
        colour = noises.split(noise)[0]
        for letter, order in {"A": self.na, "C": colour.nc or self.nc, "D": colour.nd or self.nd, "F": self.nf}.items():
            if order == 0 and letter in self.priors:
                raise ValueError(f"This model has no {letter}, so it takes no prior on it.")

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._shown} | {"priors": self.priors or None}

    def family(self, inputs: int) -> PolynomialFamily:
        if self.nb or self.nf or ("nb" in self._shown and type(self) is not Polynomial):
            check_inputs(self, inputs)
        kernels = per_input("kernel", self.kernel or Ridge(), inputs)
        nb = [kernel.length(order) for kernel, order in zip(kernels, per_input("nb", self.nb, inputs), strict=True)]
        if 0 in nb:
            raise DataError("nb is 0, but the data have an input. Leave it out of the data, as in bs.Data(y=y).")
        return PolynomialFamily(
            na=self.na,
            nb=nb,
            nc=self.nc,
            nd=self.nd,
            nf=per_input("nf", self.nf, inputs),
            nk=per_input("nk", self.nk, inputs),
            kernels=kernels,
            kernel_a=self.kernel_a,
            is_regularised=self.kernel is not None,
            noise=self.noise,
            offset=self.offset,
            priors=self.priors,
        )
