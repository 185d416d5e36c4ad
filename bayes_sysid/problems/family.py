"""What the methods know of a model: how it turns records into problems."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from bayes_sysid import noise as noises
from bayes_sysid import priors
from bayes_sysid.data.record import Data
from bayes_sysid.data.series import MultiSeries, Series
from bayes_sysid.inference.delays import DelayScan
from bayes_sysid.inference.estimate import Estimates, Minimiser
from bayes_sysid.inference.hypotheses import Hypotheses, Search
from bayes_sysid.inference.integral import Integral, Mixture
from bayes_sysid.inference.reweighting import Reweighting, search_robustly
from bayes_sysid.solvers.transfer.starts import likely_delays
from bayes_sysid.support import Note, Offset

NO_INSTRUMENTS = Note("no_instruments", "This method is for ARX with na of at least 1.", 'Use method="pem".')
_PATIENCE = 2  # orders that may fail to lower the criterion, since an odd order gains little on a complex pair


@dataclass(frozen=True, eq=False, kw_only=True)
class Family[Group: (Series, MultiSeries)](ABC):
    """A model's declaration, with an entry for each of a record's inputs wherever it takes one."""

    noise: noises.Noise | None
    offset: Offset

    @property
    def colour(self) -> noises.ARMA:
        return noises.split(self.noise)[0]

    @property
    def innovations(self) -> noises.Innovations:
        return noises.split(self.noise)[1]

    @abstractmethod
    def groups(self, experiments: list[Data]) -> list[Group]:
        """The outputs that are modelled together, or an error if the model could not learn from them."""

    @abstractmethod
    def search(self, group: Group) -> Search:
        """Find the lengths, orders and delays that were left open, taking the noise to be Gaussian."""

    @abstractmethod
    def minimise(self, groups: list[Group], options: Minimiser) -> Estimates:
        """The least prediction errors."""

    def instrument(self, groups: list[Group], instruments: Any) -> Estimates:
        """By instrumental variables: None for the four-step method, "inputs", or (signals, samples)."""
        raise ValueError(NO_INSTRUMENTS)

    def hypotheses(self, group: Group, tails: Reweighting | None = None) -> Hypotheses:
        """`tails` are Student-t weights found with another model, to use in place of this one's own."""
        if tails:
            found = self.search(group.weighted(tails.gaussian.precisions))
        elif self.innovations.heavy:
            found, tails = search_robustly(lambda weights: self.search(group.weighted(weights)), group.spike_weights)
        else:
            found = self.search(group)
        return Hypotheses(found.under(tails), tails)

    def integrate(self, group: Group) -> Integral:
        return Mixture.integrated(self.hypotheses(group))

    def check_continuous(self) -> None:  # noqa: B027
        """Refuse a model that has no fixed list of parameters for PyMC."""


def scan_delays(outputs: Sequence[Series], given: Sequence[int | None]) -> DelayScan:
    """The start of the search for the delays that are None."""
    prior = priors.delay(outputs[0].longest)
    likely = [likely_delays(series, len(prior) - 1) for series in outputs] if None in given else []
    hints = {i: [delay for own in likely for delay in own[i]] for i in range(len(given)) if given[i] is None}
    return DelayScan(tuple(delay or 0 for delay in given), prior, hints)


def best_order(criterion: Callable[[int], float], orders: Iterable[int]) -> int:
    """Raise the order while that lowers the criterion."""
    found: dict[int, float] = {}
    for order in orders:
        found[order] = criterion(order)
        if order >= min(found, key=found.__getitem__) + _PATIENCE:
            break
    return min(found, key=found.__getitem__)
