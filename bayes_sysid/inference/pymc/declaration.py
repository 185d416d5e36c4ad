"""Hypotheses as a PyMC model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.raise_op import CheckAndRaise

from bayes_sysid.inference.hypotheses import Hypotheses
from bayes_sysid.inference.integral import suffixes
from bayes_sysid.inference.pymc.operation import LogLikelihood, Target
from bayes_sysid.priors import Scope
from bayes_sysid.priors.given import PYTENSOR
from bayes_sysid.support.types import Array

_same_data = CheckAndRaise(ValueError, "This model was reduced for its own data. Call to_pymc again for other data.")


def declare_parameters(targets: Sequence[Target], hold: Callable[[str, Any], Any]) -> Any:
    """Add every parameter to the current model, and return them as one vector."""
    model = pm.modelcontext(None)
    pieces = [pt.zeros(0)]
    for target, suffix in zip(targets, suffixes(len(targets)), strict=True):
        problem = target.problems[0]
        known = dict(problem.fixed)
        for name, prior in problem.priors.items():
            coords = {model.name_for(dim + suffix): labels for dim, labels in problem.coords.get(name, {}).items()}
            model.add_coords(coords)
            known[name] = prior.declare(Scope(name + suffix, tuple(coords), known, hold))
            pieces.append(pt.atleast_1d(known[name]))
    return pt.concatenate(pieces)


def log_likelihood(targets: Sequence[Target], handles: Sequence[Any], vector: Any) -> Any:
    edges = np.cumsum([0, *(target.size for target in targets)])
    parts = zip(handles, edges, edges[1:], strict=False)
    outputs: list[Any] = [LogLikelihood()(handle, vector[start:stop]) for handle, start, stop in parts]
    return sum(value for value, _ in outputs)


def declare(groups: Sequence[Hypotheses], y: Array, name: str | None, marginalize: bool) -> Any:
    """The model, with the observed variable ``y``: inside the user's model if one is open."""
    targets = [Target(hypotheses, marginalize) for hypotheses in groups]
    edges = np.cumsum([target.size for target in targets])

    def replicate(vector: Array, rng: np.random.Generator) -> Array:
        points = [(t, t.values(part)) for t, part in zip(targets, np.split(vector, edges[:-1]), strict=True)]
        return np.concatenate([target.pick(values, rng, False).replicate(values, rng) for target, values in points])

    def random(vector: Array, _: Any, rng: np.random.Generator, size: Any = None) -> Array:
        batch = vector.shape[:-1] if size is None else tuple(size)
        vectors = np.broadcast_to(vector, (*batch, edges[-1]))
        with np.errstate(all="ignore"):
            return np.reshape([replicate(vectors[at], rng) for at in np.ndindex(batch)], (*batch, len(y)))

    with PYTENSOR, pm.Model(name=name or "") as model:
        if model.name_for("y") in model.root.named_vars:
            raise ValueError('Your model has this one\'s variables already. Give each to_pymc its own name="...".')
        handles = [target.variable(model.name_for(f"handle{index}")) for index, target in enumerate(targets)]

        def logp(value: Any, vector: Any, _: Any) -> Any:
            return _same_data(log_likelihood(targets, handles, vector), pt.all(pt.eq(value, y)))

        vector = declare_parameters(targets, lambda _, value: value)
        dim = model.name_for("observation")
        model.add_coord(dim, np.arange(len(y)))
        pm.CustomDist(
            "y", vector, np.zeros(len(y)), logp=logp, random=random, signature="(p),(n)->(n)", observed=y, dims=dim
        )
    return model
