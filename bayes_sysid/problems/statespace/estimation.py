"""The maximum likelihood of a state-space model, as an `Estimate`."""

from dataclasses import replace

import numpy as np

from bayes_sysid.inference.estimate import Estimate, Estimates, Minimiser
from bayes_sysid.inference.integral import Drawn, Point, draw_at
from bayes_sysid.inference.reweighting import Reweighting
from bayes_sysid.inference.space import Space
from bayes_sysid.posterior.contents import Centre
from bayes_sysid.problems import advice
from bayes_sysid.problems.statespace.problem import StateSpaceProblem
from bayes_sysid.problems.statespace.scoring import Optimum, Scoring
from bayes_sysid.solvers.descent import inverse_root
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.linalg import factor
from bayes_sysid.support.types import Array, Values

_TOLERANCE = 1e-4  # of -2 log likelihood
_STEP = 1e-5  # in prior spreads, for central differences


def estimate(found: Optimum, tails: Reweighting | None, options: Minimiser) -> Estimates:
    problem = found.problem
    problem.refuse_linked()
    space = Space(problem)
    # The search itself is by Gauss-Newton. The chosen algorithm repeats it from the start that won.
    if options.algorithm != "gauss-newton" or options.iterations < len(found.path):
        found = replace(found, values=space.values(found.path[0]), path=found.path[:1])
    found = found.continued(options.iterations + 1 - len(found.path), _TOLERANCE, options.algorithm)
    position = found.path[-1]
    log_likelihood, offsets = problem.evaluate(found.values)
    of_noise = sum(np.size(found.values.get(name, ())) for name in ("noise_std", "noise_mixing"))
    samples = problem.data.samples / len(problem.outputs)
    count = space.size + problem.filtered(found.values).linear_unknowns
    if (unknowns := (count - of_noise) / len(problem.outputs)) >= samples:
        raise DataError(
            f"{samples:.0f} samples are too few for {count} parameters without a prior. "
            "Lower the order, or leave method out."
        )

    def flat(position: Array) -> Array:
        return np.hstack([np.empty(0), *space.values(position).values()])

    def draw(steps: Array, rng: np.random.Generator) -> Drawn:
        return draw_at([Point(problem, space.values(position + step)) for step in steps], rng, tails=tails)

    covariances = [_covariance(_errors(problem, space.values(point))) for point in found.path]
    variances = covariances[-1].diagonal()
    is_exact = (variances <= (advice.ROUNDING * problem.data.scale) ** 2).all()  # then the likelihood has no top
    best = problem.systems(found.values | ({"nu": tails.nu} if tails else {}), offsets[None])
    own = Estimate(
        names=[
            name + "".join(f"[{i}]" for i in at) for name, p in problem.priors.items() for at in np.ndindex(p.shape)
        ],
        history=np.array([[np.linalg.det(own), *flat(x)] for own, x in zip(covariances, found.path, strict=True)]),
        slopes=(flat(position + _STEP * space.spread) - flat(position - _STEP * space.spread))
        / (2 * _STEP * space.spread),
        errors=_errors(problem, found.values),
        losses=variances,
        variances=variances * samples / (samples - unknowns),
        samples=samples,
        unknowns=unknowns,
        noise_parameters=of_noise + (tails.space.size if tails else 0),
        log_likelihood=log_likelihood + (tails.correction if tails else 0.0),
        converged=bool(found.converged or is_exact),
        tails=tails,
        centre=Centre(problem.outputs, best, np.ones(1)),
        draw=draw,
        notes=problem.notes(found.values),
    )
    root = inverse_root(factor(Scoring(problem).information(position)))[0] if space.size else np.empty((0, 0))
    return Estimates([own], root)


def _errors(problem: StateSpaceProblem, values: Values) -> Array:
    """(outputs, samples): the weighted one-step errors, in the user's units, and NaN where they are not scored."""
    data = problem.data
    return np.where(data.scored, problem.filtered(values).errors() * np.sqrt(data.weights) * data.scale, np.nan).T


def _covariance(errors: Array) -> Array:
    scaled = np.nan_to_num(errors) / np.sqrt((~np.isnan(errors)).sum(axis=1, keepdims=True))
    return scaled @ scaled.T
