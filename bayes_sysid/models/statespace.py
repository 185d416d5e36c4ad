"""The black-box state-space model."""

from dataclasses import dataclass, field

from bayes_sysid.models.arguments import PerInput, check_colourless, checked, checked_priors, per_input
from bayes_sysid.models.base import Model
from bayes_sysid.priors import Given
from bayes_sysid.problems.statespace.family import BlackBoxFamily
from bayes_sysid.support import limits


@dataclass(kw_only=True, repr=False, eq=False)
class StateSpace(Model):
    """x(t+1) = F x + B u + K e and y = offset + C x + D u + e, on all the inputs and outputs jointly.

    The search starts from subspace estimates, and the likelihood is the Kalman filter's.

    Parameters
    ----------
    order : int, optional
        The number of states. By default the one up to 10 with the best BIC.
    nk : int, list of int or None
        The lag, in samples, at which each input first acts. 0 has a D, 1 has none, and more delays the input by
        ``nk − 1``. By default the likeliest.
    noise : White or StudentT, optional
        The distribution of e. Its ``std`` may be one for each output.
    offset : bool or "each", default True
        Estimate a constant in each output: one for all experiments, or one for each.
    priors : dict, optional
        Numbers or PyMC distributions for the free entries of "F", "B", "D" and "K" and for "noise_mixing" and
        "transient_scale", all for signals divided by their standard deviations; and for "offset", in y's units.

    Examples
    --------
    >>> post = bs.StateSpace(order=2, nk=2).fit(bs.study.example())
    >>> post.coefficients["F"].round(1)
    array([[ 0. ,  1. ],
           [-0.6,  1.5]])
    """

    _stored_as = "models.StateSpace"
    order: int | None = None
    nk: PerInput = None
    priors: Given = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.order = None if self.order is None else limits.whole_number("order", self.order, 1, limits.ORDER)
        self.nk = checked("nk", self.nk, 0, limits.EXACT_LENGTH)
        self.priors = checked_priors(self, (*"FBDK", "noise_mixing", "transient_scale", "offset"))
        check_colourless(self, "Add states for the noise's colour")

    def family(self, inputs: int) -> BlackBoxFamily:
        nk = per_input("nk", self.nk, inputs)
        return BlackBoxFamily(order=self.order, nk=nk, noise=self.noise, offset=self.offset, priors=self.priors)
