"""`fit`, `sample` and `to_pymc`, for every model family."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bayes_sysid import noise as noises
from bayes_sysid import priors
from bayes_sysid.data.record import Data, Experiments, as_experiments, own_samples
from bayes_sysid.inference.mixture import Drawn, Mixture, Plan, suffixes
from bayes_sysid.models.methods import CV, IV, PEM, Method, as_method
from bayes_sysid.posterior.contents import DRAWS, Contents, FitInfo, Realised, Table
from bayes_sysid.posterior.systems.ensemble import Component, SystemDraws
from bayes_sysid.result import Posterior
from bayes_sysid.support import limits
from bayes_sysid.support.errors import ModelWarning, warn
from bayes_sysid.support.lazy import Lazy
from bayes_sysid.support.progress import Clock, waiting
from bayes_sysid.support.threads import one_blas_thread
from bayes_sysid.support.types import Array

if TYPE_CHECKING:
    import pymc as pm

type Offset = bool | Literal["each"]
FEWEST_EFFECTIVE = 25


@contextmanager
def working(description: str, show: bool = True) -> Iterator[Clock]:
    """The setting for numerical work. Overflow at a poor trial point is expected, and shows as a density of zero."""
    with one_blas_thread(), np.errstate(all="ignore"), waiting(description, show) as clock:
        yield clock


def announce(contents: Contents) -> Posterior:
    for note in contents.info.notes:
        warn(note, ModelWarning)
    return Posterior(contents)


class Model(ABC):
    """A declaration of what is believed about a system. Every family has these three calls.

    Examples
    --------
    >>> isinstance(bs.FIR(), bs.Model)
    True
    """

    def __init__(self, noise: noises.Noise | None, offset: Offset) -> None:
        noises.split(noise)
        if not isinstance(offset, bool | np.bool_) and offset != "each":
            raise ValueError(f'offset must be True, False or "each" (one for each experiment), not {offset!r}.')
        self.noise, self.offset = noise, offset

    @abstractmethod
    def plans(self, experiments: list[Data]) -> list[Plan]:
        """The problem for each group of outputs, with the lengths, orders and delays that were left open found."""

    @abstractmethod
    def _estimate(self, experiments: list[Data], method: PEM | IV) -> Contents:
        """The estimate without a prior."""

    def _cross_validate(self, plan: Plan, method: CV) -> tuple[Mixture, float]:
        raise ValueError(
            'method="cv" chooses a kernel\'s hyperparameters: use it with FIR, or with ARX and its kernels.'
        )

    @abstractmethod
    def _arguments(self) -> dict[str, Any]:
        """The constructor's arguments that `repr` shows, unless they are None."""

    def __repr__(self) -> str:
        def shown(value: Any) -> str:
            if isinstance(value, dict):
                return "{" + ", ".join(f"{name!r}: {priors.describe(given)}" for name, given in value.items()) + "}"
            return getattr(value, "__name__", None) or repr(value)

        arguments = self._arguments() | {"noise": self.noise, "offset": None if self.offset is True else self.offset}
        listed = (f"{name}={shown(value)}" for name, value in arguments.items() if value is not None)
        return f"{type(self).__name__}({', '.join(listed)})"

    def _own_plans(self, experiments: list[Data]) -> list[Plan]:
        plans = self.plans(experiments)
        for plan in plans:
            owners = [plan.alternatives[0].problem, *([plan.tails.space.likelihood] if plan.tails else [])]
            for name, prior in (item for owner in owners for item in owner.priors.items()):
                if isinstance(prior, priors.Linked):
                    raise ValueError(
                        f"{name} is a variable of your own PyMC model. Add this model to yours with to_pymc and call "
                        "pm.sample, or give a distribution such as pm.Beta.dist(8, 2)."
                    )
        return plans

    def fit(self, data: Experiments, method: Method = "bayes") -> Posterior:
        """The posterior without MCMC. The same data always give the same result.

        Parameters
        ----------
        data : Data or list of Data
        method : str, CV, PEM or IV, default "bayes"
            ``"bayes"`` integrates the hyperparameters out. ``"evidence"`` fixes them at the maximum of the marginal
            likelihood, and ``"cv"`` by cross-validation. ``"pem"`` and ``"iv"`` use no prior.

        Returns
        -------
        Posterior

        Examples
        --------
        >>> post = bs.FIR().fit(bs.study.example())
        >>> round(float(post.gain().median), 1)
        0.5
        """
        experiments, chosen = as_experiments(data), as_method(method)
        with working(f"Fitting {type(self).__name__}"):
            if isinstance(chosen, PEM | IV):
                contents = self._estimate(experiments, chosen)
            else:
                contents = self._infer(experiments, chosen)
        return announce(contents)

    def _infer(self, experiments: list[Data], method: str | CV) -> Contents:
        plans = self._own_plans(experiments)
        if isinstance(method, CV):
            mixtures, losses = zip(*(self._cross_validate(plan, method) for plan in plans), strict=True)
            info = FitInfo(repr(self), "cv", criteria={"cv": sum(losses)}, settings={"method": repr(method)})
        else:
            mixtures = tuple(map(Mixture.integrated if method == "bayes" else Mixture.maximised, plans))
            info = FitInfo(repr(self), method)
        if np.isfinite(effective := min(mixture.effective for mixture in mixtures)):
            info = replace(info, diagnostics={"effective_points": effective})
        if effective < FEWEST_EFFECTIVE:
            failed = (
                f"The check on the approximation failed: importance sampling left {effective:.0f} effective points, "
                "so the bands and the evidence are rough. Use model.sample(data), or lower the orders."
            )
            info = replace(info, notes=[failed])

        def draw(group: int, rng: np.random.Generator) -> Drawn:
            return Drawn.at(mixtures[group].points(DRAWS), rng, shuffle=True, tails=plans[group].tails)

        contents = _assemble(experiments, info, mixtures, draw, 0)
        centres = [centre for mixture in mixtures if (centre := mixture.centre())]
        exact_terms = not any(plan.tails for plan in plans)  # fixed weights would vouch for their own samples
        return replace(
            contents,
            centres=centres if len(centres) == len(plans) else (),
            pointwise=contents.pointwise if exact_terms else None,
        )

    def sample(
        self,
        data: Experiments,
        draws: int = 1000,
        tune: int = 500,
        chains: int = 4,
        random_seed: Any = None,
        progressbar: bool = True,
        target_accept: float = 0.9,
    ) -> Posterior:
        """NUTS over the hyperparameters, with the linear coefficients integrated out and then drawn exactly.

        It warns of divergences, a high R-hat or too few effective draws, and gives those figures in ``diagnostics``.

        Parameters
        ----------
        data : Data or list of Data
        draws, tune : int
            Kept and tuning draws of each chain.
        chains : int
        random_seed : int, optional
        progressbar : bool
        target_accept : float
            Raise it towards 1 against divergences.

        Returns
        -------
        Posterior

        Examples
        --------
        >>> post = bs.FIR(nb=30, nk=2).sample(bs.study.example(), chains=2, random_seed=1, progressbar=False)
        >>> post.idata.posterior["g"].shape
        (2, 1000, 30)
        """
        experiments = as_experiments(data)
        chains, tune = limits.whole_number("chains", chains, 1, 64), limits.whole_number("tune", tune, 20, limits.DRAWS)
        draws = limits.whole_number("draws", draws, 4, limits.DRAWS // chains)
        if not 0 < target_accept < 1:
            raise ValueError(f"target_accept must lie between 0 and 1, not {target_accept!r}.")
        known = isinstance(random_seed, int | np.integer)
        seed = int(random_seed) if known else int(np.random.default_rng(random_seed).integers(2**31))
        with working("Preparing to sample", progressbar):
            mixtures = [Mixture.integrated(plan) for plan in self._own_plans(experiments)]
            from bayes_sysid.inference.pymc import nuts
        with one_blas_thread():
            run = nuts.run(mixtures, draws, tune, chains, target_accept, np.random.default_rng(seed), progressbar)
        settings = {"draws": draws, "tune": tune, "chains": chains, "random_seed": seed, "target_accept": target_accept}
        diagnostics = run.diagnostics | {"effective_points": min(mixture.effective for mixture in mixtures)}
        finite = {name: value for name, value in diagnostics.items() if np.isfinite(value)}
        info = FitInfo(repr(self), "nuts", diagnostics=finite, settings=settings, notes=run.notes, chains=chains)

        def draw(group: int, rng: np.random.Generator) -> Drawn:
            return Drawn.at(run.points(group, rng), rng, shuffle=False, show=progressbar)

        with working("Checking the fit", progressbar):
            contents = _assemble(experiments, info, mixtures, draw, seed)
        return announce(replace(contents, sample_stats=run.stats, draws=draws * chains))

    def to_pymc(self, data: Experiments, name: str | None = None, marginalize: bool = True) -> pm.Model:
        """The PyMC model, with the measured samples as the observed variable ``y``.

        Inside a ``with pm.Model():`` block it adds itself to that model.

        Parameters
        ----------
        data : Data or list of Data
        name : str, optional
            Its variables are then called ``name::decay`` and so on.
        marginalize : bool, default True
            Integrate the linear coefficients out, so that a predictive draw is of a new plant with the same
            hyperparameters. False declares them (``g`` or ``B``, and ``level``), and predictive draws are of this
            plant.

        Returns
        -------
        pymc.Model

        Examples
        --------
        >>> model = bs.FIR(nb=30, nk=2).to_pymc(bs.study.example())
        >>> sorted(variable.name for variable in model.free_RVs)
        ['decay', 'noise_std', 'transient_decay', 'transient_std', 'variance']
        """
        from bayes_sysid.inference.pymc.declaration import declare
        from bayes_sysid.posterior.tree import scored_outputs

        experiments = as_experiments(data)
        with working("Declaring the model"):
            return declare(self.plans(experiments), scored_outputs(experiments), name, marginalize)


def _assemble(
    experiments: list[Data],
    info: FitInfo,
    mixtures: Sequence[Mixture],
    draw: Callable[[int, np.random.Generator], Drawn],
    seed: int,
) -> Contents:
    plans = [mixture.plan for mixture in mixtures]
    drawn = Lazy(lambda: [draw(group, np.random.default_rng([seed, group])) for group in range(len(plans))])

    def realise() -> Realised:
        components, variables = [], {}
        for plan, own, suffix in zip(plans, drawn.value, suffixes(len(plans)), strict=True):
            components.append(Component(own.systems, np.arange(len(own.systems)), plan.outputs))
            for name, table in own.variables.items():
                if name != "weights":  # their mean is a table of its own
                    variables[name + suffix] = table.renamed(suffix)
        return Realised(SystemDraws(components), variables)

    def pointwise() -> Array:
        return np.hstack([own.pointwise() for own in drawn.value])

    notes = [note for mixture in mixtures for note in mixture.plan.advise(*mixture.heaviest)]
    info = replace(info, log_evidence=sum(m.log_evidence for m in mixtures), notes=[*dict.fromkeys(notes), *info.notes])
    tables = weights_table(experiments, [plan.tails.weights for plan in plans if plan.tails])
    return Contents(experiments, info, Lazy(realise), tables=tables, pointwise=Lazy(pointwise))


def weights_table(experiments: list[Data], weights: Sequence[Array]) -> dict[str, Table]:
    """Each output's Student-t weights, if there are any, without those of the history."""
    if not len(weights):
        return {}
    own = own_samples(experiments)
    outputs = list(experiments[0].output_names)
    values = np.reshape(weights, (len(outputs), -1))[:, own]
    return {"weights": Table(values, {"output": outputs, "sample": np.arange(own.sum())})}
