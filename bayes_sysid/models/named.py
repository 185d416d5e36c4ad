"""The named cases of the polynomial model. `Polynomial` describes the arguments that they share."""

from typing import TypedDict, Unpack

from bayes_sysid.kernels import Kernel, as_kernel
from bayes_sysid.models.arguments import Kernels, PerInput
from bayes_sysid.models.polynomial import Polynomial
from bayes_sysid.noise import Noise
from bayes_sysid.priors import Given
from bayes_sysid.support.types import Offset


class _Options(TypedDict, total=False):
    kernel: Kernels | None
    noise: Noise | None
    offset: Offset
    priors: Given | None


def _only(options: _Options) -> _Options:
    if unknown := sorted(set(options) - set(_Options.__annotations__)):
        raise TypeError(f"This model takes no {unknown[0]!r}. bs.Polynomial has every order.")
    return options


class ARX(Polynomial):
    """A y = B u + e. A and B are Gaussian, so the posterior and the evidence have a closed form. A may be unstable.

    Parameters
    ----------
    na, nb, nk : int or None
        As for `Polynomial`. `nb` and `nk` may be lists.
    kernel_a : Kernel or str, optional
        A kernel prior on A. With `kernel` on B too, this is the predictor form of kernel identification: the noise
        model is then nonparametric, and open orders are 30.
    **options
        ``kernel``, ``noise``, ``offset`` and ``priors``, as for `Polynomial`.

    Examples
    --------
    >>> post = bs.ARX(nk=2, kernel="TC", kernel_a="TC").fit(bs.study.example())
    >>> round(float(post.gain().median), 1)
    0.5
    """

    _stored_as = "models.ARX"
    _shown = ("na", "nb", "nk", "kernel", "kernel_a")

    def __init__(
        self,
        *,
        na: int | None = None,
        nb: PerInput = None,
        nk: PerInput = None,
        kernel_a: Kernel | str | None = None,
        **options: Unpack[_Options],
    ) -> None:
        super().__init__(na=na, nb=nb, nk=nk, **_only(options))
        self.kernel_a = None if kernel_a is None else as_kernel(kernel_a)
        if self.kernel_a is not None and {"A", "offset"} & set(self.priors):
            raise ValueError("kernel_a needs A and the offset to stay Gaussian. Leave out either it or their priors.")


class OE(Polynomial):
    """Output error: y = (B / F) u + noise, with F stable.

    Parameters
    ----------
    nb, nf, nk : int, list of int or None
        As for `Polynomial`.
    **options
        ``kernel``, ``noise`` (which may be coloured), ``offset`` and ``priors``, as for `Polynomial`.

    Examples
    --------
    >>> int(bs.OE(nb=2, nf=2).fit(bs.study.example()).delay.idxmax())
    2
    """

    _stored_as = "models.OE"
    _shown = ("nb", "nf", "nk", "kernel")

    def __init__(
        self, *, nb: PerInput = None, nf: PerInput = None, nk: PerInput = None, **options: Unpack[_Options]
    ) -> None:
        super().__init__(nb=nb, nf=nf, nk=nk, **_only(options))


class ARMAX(Polynomial):
    """A y = B u + C e, with C stable. A may be unstable.

    Parameters
    ----------
    na, nb, nc, nk : int or None
        As for `Polynomial`. `nb` and `nk` may be lists.
    **options
        ``kernel``, ``noise``, ``offset`` and ``priors``, as for `Polynomial`.

    Examples
    --------
    >>> bs.ARMAX(na=2, nb=2, nc=2, nk=2).fit(bs.study.example(), method="pem").coefficients["A"].round(1)
    array([ 1. , -1.5,  0.6])
    """

    _stored_as = "models.ARMAX"
    _shown = ("na", "nb", "nc", "nk", "kernel")

    def __init__(
        self,
        *,
        na: int | None = None,
        nb: PerInput = None,
        nc: int | None = None,
        nk: PerInput = None,
        **options: Unpack[_Options],
    ) -> None:
        super().__init__(na=na, nb=nb, nc=nc, nk=nk, **_only(options))


class BJ(Polynomial):
    """Box–Jenkins: y = (B / F) u + (C / D) e, with F, C and D stable.

    Parameters
    ----------
    nb, nc, nd, nf, nk : int or None
        As for `Polynomial`. `nb`, `nf` and `nk` may be lists.
    **options
        ``kernel``, ``noise``, ``offset`` and ``priors``, as for `Polynomial`.

    Examples
    --------
    >>> ax = bs.BJ(nb=2, nc=0, nd=1, nf=2, nk=2).fit(bs.study.example()).noise_spectrum().plot()
    """

    _stored_as = "models.BJ"
    _shown = ("nb", "nc", "nd", "nf", "nk", "kernel")

    def __init__(
        self,
        *,
        nb: PerInput = None,
        nc: int | None = None,
        nd: int | None = None,
        nf: PerInput = None,
        nk: PerInput = None,
        **options: Unpack[_Options],
    ) -> None:
        super().__init__(nb=nb, nc=nc, nd=nd, nf=nf, nk=nk, **_only(options))


class ARMA(Polynomial):
    """A y = C e, for a time series without an input.

    Parameters
    ----------
    na, nc : int or None
        As for `Polynomial`.
    **options
        ``noise``, ``offset`` and ``priors``, as for `Polynomial`.

    Examples
    --------
    >>> series = bs.Data(y=bs.study.example().y)
    >>> bs.ARMA(na=2, nc=2).fit(series).forecast(series, steps=20).median.shape
    (20,)
    """

    _stored_as = "models.ARMA"
    _shown = ("na", "nc", "kernel")

    def __init__(self, *, na: int | None = None, nc: int | None = None, **options: Unpack[_Options]) -> None:
        super().__init__(na=na, nb=0, nc=nc, **_only(options))


class AR(Polynomial):
    """A y = e, for a time series without an input.

    Parameters
    ----------
    na : int or None
        As for `Polynomial`.
    **options
        ``noise``, ``offset`` and ``priors``, as for `Polynomial`.

    Examples
    --------
    >>> bs.AR(na=4).fit(bs.Data(y=bs.study.example().y)).coefficients["A"].shape
    (5,)
    """

    _stored_as = "models.AR"
    _shown = ("na", "kernel")

    def __init__(self, *, na: int | None = None, **options: Unpack[_Options]) -> None:
        super().__init__(na=na, nb=0, **_only(options))
