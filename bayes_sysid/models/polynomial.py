"""The general polynomial model, A y = (B / F) u + (C / D) e, and its named cases."""

from dataclasses import dataclass, field
from typing import Any

from bayes_sysid import noise
from bayes_sysid.kernels import Kernel, Ridge, as_kernel
from bayes_sysid.models import arguments
from bayes_sysid.models.arguments import Kernels, PerInput, checked, per_input
from bayes_sysid.models.base import Model
from bayes_sysid.priors import Given
from bayes_sysid.problems.transfer.polynomial import PolynomialFamily
from bayes_sysid.support import DataError, limits


@dataclass(kw_only=True, repr=False, eq=False)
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
        The distribution of e. Only a model without A, C and D takes a coloured one, and by default finds it from
        the data. ``noise.White()`` is the textbook model, which takes the record as it stands.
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
    na: int | None = 0
    nb: PerInput = None
    nc: int | None = 0
    nd: int | None = 0
    nf: PerInput = 0
    nk: PerInput = None
    kernel: Kernels | None = None
    kernel_a: Any = field(default=None, init=False)
    priors: Given = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("na", "nc", "nd"):
            if (order := getattr(self, name)) is not None:
                setattr(self, name, limits.whole_number(name, order, 0, limits.ORDER))
        self.nb = checked("nb", self.nb, 0, limits.EXACT_LENGTH)
        self.nf = checked("nf", self.nf, 0, limits.ORDER)
        self.nk = checked("nk", self.nk, 0, limits.RESPONSE_LENGTH)
        self.kernel = arguments.checked_kernels(self.kernel)
        self.kernel_a = None if self.kernel_a is None else as_kernel(self.kernel_a)
        self.priors = arguments.checked_priors(self, (*"ABF", *arguments.TRANSFER_PRIORS), for_each="BF")
        if self.kernel_a is not None and {"A", "offset"} & set(self.priors):
            raise ValueError("kernel_a needs A and the offset to stay Gaussian. Leave out either it or their priors.")
        if (self.na, self.nc, self.nd) != (0, 0, 0):
            arguments.check_colourless(self, "Raise its orders")
        colour = noise.split(self.noise)[0]
        for letter, order in {"A": self.na, "C": colour.nc or self.nc, "D": colour.nd or self.nd, "F": self.nf}.items():
            if order == 0 and letter in self.priors:
                raise ValueError(f"This model has no {letter}, so it takes no prior on it.")

    def family(self, inputs: int) -> PolynomialFamily:
        if self.nb or self.nf or ("nb" in self.arguments and type(self) is not Polynomial):
            arguments.check_inputs(self, inputs)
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


def _absent(value: int | None = 0) -> Any:
    """An argument of `Polynomial` that a named case does not take."""
    return field(default=value, init=False)


@dataclass(kw_only=True, repr=False, eq=False)
class ARX(Polynomial):
    """A y = B u + e. A and B are Gaussian, so the posterior and the evidence have a closed form. A may be unstable.

    Parameters
    ----------
    na, nb, nk, kernel, noise, offset, priors
        As for `Polynomial`. The orders are open by default.
    kernel_a : Kernel or str, optional
        A kernel prior on A. With `kernel` on B too, this is the predictor form of kernel identification: the noise
        model is then nonparametric, and open orders are 30.

    Examples
    --------
    >>> post = bs.ARX(nk=2, kernel="TC", kernel_a="TC").fit(bs.study.example())
    >>> round(float(post.gain().median), 1)
    0.5
    """

    _stored_as = "models.ARX"
    na: int | None = None
    nc: int = _absent()
    nd: int = _absent()
    nf: int = _absent()
    kernel_a: Kernel | str | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class OE(Polynomial):
    """Output error: y = (B / F) u + noise, with F stable.

    Parameters
    ----------
    nb, nf, nk, kernel, noise, offset, priors
        As for `Polynomial`. The orders are open by default, and the noise is found from the data.

    Examples
    --------
    >>> int(bs.OE(nb=2, nf=2).fit(bs.study.example()).delay.idxmax())
    2
    """

    _stored_as = "models.OE"
    nf: PerInput = None
    na: int = _absent()
    nc: int = _absent()
    nd: int = _absent()


@dataclass(kw_only=True, repr=False, eq=False)
class ARMAX(Polynomial):
    """A y = B u + C e, with C stable. A may be unstable.

    Parameters
    ----------
    na, nb, nc, nk, kernel, noise, offset, priors
        As for `Polynomial`. The orders are open by default.

    Examples
    --------
    >>> bs.ARMAX(na=2, nb=2, nc=2, nk=2).fit(bs.study.example(), method="pem").coefficients["A"].round(1)
    array([ 1. , -1.5,  0.6])
    """

    _stored_as = "models.ARMAX"
    na: int | None = None
    nc: int | None = None
    nd: int = _absent()
    nf: int = _absent()


@dataclass(kw_only=True, repr=False, eq=False)
class BJ(Polynomial):
    """Box–Jenkins: y = (B / F) u + (C / D) e, with F, C and D stable.

    Parameters
    ----------
    nb, nc, nd, nf, nk, kernel, noise, offset, priors
        As for `Polynomial`. The orders are open by default.

    Examples
    --------
    >>> ax = bs.BJ(nb=2, nc=0, nd=1, nf=2, nk=2).fit(bs.study.example()).noise_spectrum().plot()
    """

    _stored_as = "models.BJ"
    nc: int | None = None
    nd: int | None = None
    nf: PerInput = None
    na: int = _absent()


@dataclass(kw_only=True, repr=False, eq=False)
class ARMA(Polynomial):
    """A y = C e, for a time series without an input.

    Parameters
    ----------
    na, nc, noise, offset, priors
        As for `Polynomial`. The orders are open by default.

    Examples
    --------
    >>> series = bs.Data(y=bs.study.example().y)
    >>> bs.ARMA(na=2, nc=2).fit(series).forecast(series, steps=20).median.shape
    (20,)
    """

    _stored_as = "models.ARMA"
    na: int | None = None
    nc: int | None = None
    nb: int = _absent()
    nd: int = _absent()
    nf: int = _absent()
    nk: None = _absent(None)


@dataclass(kw_only=True, repr=False, eq=False)
class AR(Polynomial):
    """A y = e, for a time series without an input.

    Parameters
    ----------
    na, noise, offset, priors
        As for `Polynomial`. The orders are open by default.

    Examples
    --------
    >>> bs.AR(na=4).fit(bs.Data(y=bs.study.example().y)).coefficients["A"].shape
    (5,)
    """

    _stored_as = "models.AR"
    na: int | None = None
    nb: int = _absent()
    nc: int = _absent()
    nd: int = _absent()
    nf: int = _absent()
    nk: None = _absent(None)
