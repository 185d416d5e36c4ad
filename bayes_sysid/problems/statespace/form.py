"""How named parameters make a system, for signals in units of their scales."""

from abc import ABC, abstractmethod

from bayes_sysid.data.channels import Channels
from bayes_sysid.inference.problem import Likelihood
from bayes_sysid.lti.matrices import System
from bayes_sysid.posterior.contents import Table
from bayes_sysid.posterior.systems.realisations import Realisations
from bayes_sysid.support.types import Array, Values


class Form(ABC):
    state_scale: Array
    shifts: tuple[int, ...]
    richer: str
    """The remedy for residuals that are not white."""
    settles: bool = True
    """Whether a constant input leads to a steady state."""
    has_noise_std: bool = True
    """Whether the rows of the system's `root` have length one, so that ``noise_std`` scales them."""

    @abstractmethod
    def register(self, likelihood: Likelihood) -> None: ...

    @abstractmethod
    def system(self, values: Values) -> System: ...

    @abstractmethod
    def pull_back(self, values: Values, bar: System, bars: Values) -> None:
        """Add the gradient to `bars`, which has an entry for each free parameter."""

    def admits(self, values: Values) -> bool:
        """Whether the search for a maximum may go here."""
        return True

    def shown(self, system: System) -> System:
        """The equivalent system that the user is given."""
        return system

    def variables(self, drawn: Realisations, channels: Channels) -> dict[str, Table]:
        return {}
