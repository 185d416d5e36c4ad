"""`fit`, `sample` and `to_pymc`, for every model family."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from bayes_sysid import noise as noises
from bayes_sysid import priors
from bayes_sysid.data.record import Experiments, as_experiments
from bayes_sysid.methods import NUTS, Method, MethodName, as_method, working
from bayes_sysid.problems.family import Family
from bayes_sysid.result import Posterior, announced
from bayes_sysid.support import ModelWarning, Offset, pm, warn


@dataclass(kw_only=True, repr=False, eq=False)
class Model(ABC):
    """A declaration of what is believed about a system. Every family has these three calls.

    Examples
    --------
    >>> isinstance(bs.FIR(), bs.Model)
    True
    """

    noise: noises.Noise | None = None
    offset: Offset = True

    def __post_init__(self) -> None:
        noises.split(self.noise)
        if not isinstance(self.offset, bool | np.bool_) and self.offset != "each":
            raise ValueError(f'offset must be True, False or "each" (one for each experiment), not {self.offset!r}.')

    @abstractmethod
    def family(self, inputs: int) -> Family:
        """The declaration as the methods take it, for records with that many inputs."""

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords that declare this model again."""
        noise, offset, *own = fields(self)
        return {field.name: getattr(self, field.name) for field in (*own, noise, offset) if field.init}

    def replace(self, **changes: Any) -> Self:
        """The same model with some arguments changed.

        Examples
        --------
        >>> bs.OE(nb=2, nf=2).replace(nk=3)
        OE(nb=2, nf=2, nk=3)
        """
        return type(self)(**self.arguments | changes)

    def __repr__(self) -> str:
        def shown(value: Any) -> str:
            if isinstance(value, dict):
                return "{" + ", ".join(f"{name!r}: {priors.describe(given)}" for name, given in value.items()) + "}"
            return getattr(value, "__name__", None) or repr(value)

        defaults = {field.name: repr(field.default) for field in fields(self)}
        given = {name: shown(value) for name, value in self.arguments.items()}
        listed = (f"{name}={text}" for name, text in given.items() if text not in (defaults[name], "{}"))
        return f"{type(self).__name__}({', '.join(listed)})"

    def _run(self, method: Method, data: Experiments, description: str, show: bool = True) -> Posterior:
        experiments = as_experiments(data)
        with working(f"{description} {type(self).__name__}", show):
            contents = method.run(self.family(len(experiments[0].input_names)), experiments)
        return announced(replace(contents, model=self))

    def fit(self, data: Experiments, method: MethodName | Method = "bayes") -> Posterior:
        """The posterior without NUTS. The same data always give the same result.

        Parameters
        ----------
        data : Data or list of Data
        method : str, CV, PEM or IV, default "bayes"
            ``"bayes"`` integrates the hyperparameters out. ``"evidence"`` fixes them at the maximum of the marginal
            likelihood, and ``"cv"`` by cross-validation. ``"pem"`` and ``"iv"`` use no prior.

        Examples
        --------
        >>> post = bs.FIR().fit(bs.study.example())
        >>> round(float(post.gain().median), 1)
        0.5
        """
        return self._run(as_method(method), data, "Fitting")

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

        Examples
        --------
        >>> post = bs.FIR(nb=30, nk=2).sample(bs.study.example(), chains=2, random_seed=1, progressbar=False)
        >>> post.idata.posterior["g"].shape
        (2, 1000, 30)
        """
        is_seed = isinstance(random_seed, int | np.integer)
        seed = int(random_seed if is_seed else np.random.default_rng(random_seed).integers(2**31))
        method = NUTS(draws=draws, tune=tune, chains=chains, random_seed=seed, target_accept=target_accept)
        return self._run(method, data, "Sampling", progressbar)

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

        Examples
        --------
        >>> model = bs.FIR(nb=30, nk=2).to_pymc(bs.study.example())
        >>> sorted(variable.name for variable in model.free_RVs)
        ['decay', 'noise_std', 'transient_decay', 'transient_std', 'variance']
        """
        from bayes_sysid.inference.pymc.declaration import declare
        from bayes_sysid.posterior.tree import scored_outputs

        experiments = as_experiments(data)
        family = self.family(len(experiments[0].input_names))
        family.check_continuous()
        with working("Declaring the model"):
            groups = [family.weigh(group, mix=False) for group in family.groups(experiments)]
            model = declare(groups, scored_outputs(experiments), name, marginalize)
        for group in groups:
            for note in (*group.taken, *(n for own in group.alternatives[0].problem.findings for n in own.notes)):
                warn(note, ModelWarning)
        return model
