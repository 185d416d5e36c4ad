"""All that inference knows of a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayes_sysid import priors
from bayes_sysid.noise import Innovations, StudentT
from bayes_sysid.posterior.contents import Table
from bayes_sysid.posterior.systems.ensemble import Ensemble
from bayes_sysid.priors import Hyperparameter, Normal, Prior
from bayes_sysid.support.notes import Note
from bayes_sysid.support.types import Array, Values

NO_KERNEL = 'method="cv" chooses a kernel\'s hyperparameters: use it with FIR, or with ARX and its kernels.'
_AFFORDABLE = 2_000_000  # points times samples, which takes a fraction of a second
_MOST_POINTS = 600  # enough for a band's edges


def sampling_effort(samples: int) -> int:
    """The `effort` where the response depends on the points alone, and each point costs a pass over the samples."""
    return int(np.clip(_AFFORDABLE // samples, Likelihood.effort, _MOST_POINTS))


class Likelihood(ABC):
    """A log likelihood of named parameters. `values` hold the free ones, in the user's units."""

    effort: int = 128
    """How many points importance sampling should take at a time."""

    def __init__(self) -> None:
        self.priors: dict[str, Prior] = {}
        self.fixed: Values = {}
        self.coords: dict[str, dict[str, Any]] = {}
        """For each parameter that is a vector, its dim and labels."""

    def parameter(self, name: str, given: Hyperparameter, default: Normal, dim: str | None = None) -> str:
        """Register a parameter as the user gave it, and return its name."""
        resolved = priors.resolve(name, given, default)
        if isinstance(resolved, Prior):
            self.priors[name] = resolved
        else:
            self.fixed[name] = resolved
        if default.shape:
            self.coords[name] = {dim or f"{name}_index": 1 + np.arange(default.shape[0])}
        return name

    def add_weights(self, innovations: Innovations, count: int) -> None:
        """Make heavy tails exact, with a weight to sample for each innovation."""
        if heavy := innovations.heavy:
            self.parameter("nu", heavy.nu, priors.NU)
            self.priors["weights"] = priors.Mixing("nu", (count,))
            self.coords["weights"] = {"innovation": np.arange(count)}

    def refuse_linked(self) -> None:
        for name, prior in self.priors.items():
            priors.refuse_linked(name, prior)

    @abstractmethod
    def evaluate(self, values: Values) -> tuple[float, Array]:
        """The log likelihood, and the mean of the coefficients that were integrated out."""

    @abstractmethod
    def gradient(self, values: Values) -> tuple[float, Values]:
        """The log likelihood and its gradient."""

    def complete(self, guess: Values) -> Values:
        """A starting point, with whatever is cheap to work out added."""
        return guess


class Weights(NamedTuple):
    """The Gaussian noise that stands for a heavy-tailed one."""

    precisions: Array
    """Of each innovation, output by output."""
    std: float
    """Zero leaves it to be estimated."""


class Shocks(NamedTuple):
    """What reweighting needs to know of a model's innovations."""

    noise: StudentT
    scale: float = 1.0
    """The output's, in the innovations' units."""
    resolution: float = 0.0
    """The sensor's step."""
    memory: int = 0
    """How many earlier samples the noise model mainly predicts from."""


class Problem(Likelihood):
    """A model on one group of outputs, at one delay. Its linear Gaussian coefficients are integrated out."""

    outputs: Array
    is_linear: bool = False
    """Whether the response is linear in those coefficients and depends on nothing else."""
    watched: tuple[str, ...] = ()
    """Those of its `variables` that show whether NUTS has mixed, in place of parameters that are not shown."""

    @abstractmethod
    def conditional(self, values: Values) -> tuple[Array, Array]:
        """The coefficients' mean and a root of their covariance."""

    @abstractmethod
    def systems(self, values: Values, coefficients: Array) -> Ensemble:
        """A system for each row of coefficients. ``noise_std`` and ``nu`` may be given with an entry for each."""

    @abstractmethod
    def variables(self, systems: Any, coefficients: Array) -> dict[str, Table]:
        """What to show beside the parameters."""

    @abstractmethod
    def leave_one_out(self, values: Values, coefficients: Array, integrate: bool) -> Array:
        """log p(y_t | the other samples) at the scored samples, output by output: one row, or one for each draw.

        Without `integrate`, it may also be given each draw's coefficients.
        """

    @abstractmethod
    def replicate(self, values: Values, rng: np.random.Generator) -> Array:
        """The scored samples, output by output, drawn with fresh coefficients from their prior."""

    @abstractmethod
    def exact(self, marginalize: bool) -> Problem:
        """The same model as PyMC declares it: with a latent weight for each Student-t innovation."""

    @property
    @abstractmethod
    def shocks(self) -> Shocks:
        """Only a problem with heavy tails has them."""

    @abstractmethod
    def reweighted(self, weights: Weights) -> Problem:
        """The same problem under this noise."""

    @abstractmethod
    def expected_squares(self, values: Values) -> Array:
        """Of the innovations, with no weights in them: output by output, and NaN where they are not scored."""

    @abstractmethod
    def notes(self, values: Values) -> list[Note]:
        """What the data hold against the model at these values."""

    def regularisers(self) -> list[str]:
        """The free parameters that cross-validation can choose."""
        raise ValueError(NO_KERNEL)

    def held_out_loss(self, folds: int | str | None, fraction: float) -> Callable[[Values], float]:
        """The mean squared error of prediction for samples that the fit has not seen. See `CV` for the options."""
        raise ValueError(NO_KERNEL)


class Alternative(NamedTuple):
    """One term of the sum over delays."""

    problem: Problem
    log_prior: float = 0.0
    guesses: Sequence[Values] = ({},)


class Moved[State](NamedTuple):
    state: State
    log_likelihood: Callable[[float], float]
    """For a power: the log of likelihood ** power, integrated over the coefficients."""
    kept: State
    """States from along the way, on a leading axis, with their coefficients drawn."""


class JumpProblem[State](ABC):
    """A model whose number of parameters is itself unknown, so that only a Markov chain can explore it."""

    samples: int
    slack: float
    """How far the log likelihood of a chain in the posterior's bulk may lie below that of another."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> State:
        """From the prior."""

    @abstractmethod
    def steps(self, states: Sequence[State]) -> float:
        """How many steps take such states about as far as one stage of tempering needs, if that is affordable."""

    @abstractmethod
    def advance(self, state: State, power: float, steps: int, rng: np.random.Generator, keep: int = 0) -> Moved[State]:
        """Steps that leave prior × likelihood ** power invariant."""
