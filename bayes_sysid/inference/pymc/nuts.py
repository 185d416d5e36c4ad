"""NUTS over the hyperparameters, and the checks on it."""

import os
import timeit
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import arviz_stats
import numpy as np
import nutpie
import pymc as pm

from bayes_sysid.inference.mixture import Mixture, Point, suffixes
from bayes_sysid.inference.pymc.declaration import declare_parameters, log_likelihood, target_of
from bayes_sysid.inference.pymc.operation import Target
from bayes_sysid.support.progress import progress, waiting
from bayes_sysid.support.types import Array, Values

_COMPILED: dict[Any, Any] = {}
_KEPT = 16
_WORTH_THREADS = 1e-3  # seconds; a shorter gradient is mostly Python, and threads would only queue for its lock


@dataclass(frozen=True, eq=False)
class Chains:
    targets: list[Target]
    values: list[list[Values]]
    """For each group of outputs, the parameters of each draw, chain after chain."""
    stats: dict[str, Array]
    diagnostics: dict[str, float]
    notes: list[str]

    def points(self, group: int, rng: np.random.Generator) -> list[Point]:
        return [Point(self.targets[group].pick(values, rng, True), values, 1) for values in self.values[group]]


def _named(targets: Sequence[Target]) -> dict[str, Any]:
    pairs = zip(targets, suffixes(len(targets)), strict=True)
    return {name + suffix: prior for target, suffix in pairs for name, prior in target.problems[0].priors.items()}


def _compile(targets: Sequence[Target], show: bool) -> Any:
    """The compiled model for these priors. Whatever depends on the data is swapped in afterwards."""
    priors = _named(targets)
    key = (
        tuple((name, prior.signature()) for name, prior in priors.items()),
        tuple(t.problems[0].fixed.get("nu") for t in targets),
    )
    if key not in _COMPILED:
        with waiting("Compiling the model", show), pm.Model(model=None) as model:
            handles = [target.variable(f"handle{index}") for index, target in enumerate(targets)]
            for handle in handles:
                del handle.tag.target  # the compiled model outlives these data
            pm.Potential("y", log_likelihood(targets, handles, declare_parameters(targets, pm.Data)))
            if len(_COMPILED) >= _KEPT:
                del _COMPILED[next(iter(_COMPILED))]
            _COMPILED[key] = nutpie.compile_pymc_model(model, var_names=list(priors))
    held = {f"{name}_{key}": value for name, prior in priors.items() for key, value in prior.held().items()}
    return _COMPILED[key].with_data(**held, **{f"handle{i}": target.handle for i, target in enumerate(targets)})


def _starts(mixtures: Sequence[Mixture], targets: Sequence[Target]) -> Array:
    """Positions drawn from the posterior that `fit` found, so that no chain starts at a poor local maximum."""
    columns = []
    for mixture, target in zip(mixtures, targets, strict=True):
        tails = mixture.plan.tails
        # An unscored sample's weight has no gradient at 1, and nutpie refuses such a start.
        shared = (
            {"noise_std": tails.std, "nu": tails.nu, "weights": np.nan_to_num(tails.weights, nan=0.9)} if tails else {}
        )
        points = [point.values for point in mixture.points(32) for _ in range(point.repeats)]
        for name, prior in target.problems[0].priors.items():
            columns.append([np.ravel(prior.position((values | shared)[name])) for values in points])
    return np.hstack(columns)


def _seconds(mixture: Mixture) -> float:
    """Of one gradient. It decides only how chains are scheduled, never what they draw."""
    problem, values = mixture.plan.best
    return min(timeit.repeat(lambda: problem.gradient(values), number=1, repeat=3))


def run(
    mixtures: Sequence[Mixture],
    draws: int,
    tune: int,
    chains: int,
    target_accept: float,
    rng: np.random.Generator,
    show: bool,
) -> Chains:
    targets = [target_of(mixture.plan) for mixture in mixtures]
    if not any(target.size for target in targets):
        raise ValueError("Every hyperparameter is fixed, so there is nothing to sample. fit gives the exact posterior.")
    starts = _starts(mixtures, targets)

    def start(seed: int) -> Array:
        return starts[np.random.default_rng(seed).integers(len(starts))].copy()

    compiled = replace(_compile(targets, show), initial_point_func=start)
    bar = progress("Sampling", total=chains * (draws + tune), show=show)  # nutpie's own needs a terminal or a notebook

    def advance(states: list[Any]) -> None:
        bar.update(sum(state.finished_draws for state in states) - bar.n)

    sampler = nutpie.sample(
        compiled,
        draws=draws,
        tune=tune,
        chains=chains,
        cores=min(chains, os.cpu_count() or 1) if _seconds(mixtures[0]) > _WORTH_THREADS else 1,
        seed=int(rng.integers(2**62)),
        target_accept=target_accept,
        adaptation="low_rank" if starts.shape[1] < 50 else "diag",
        save_warmup=False,
        progress_bar=False,
        progress_callback=advance if show else None,
        progress_rate=500,
        blocking=False,
    )
    try:
        trace = sampler.wait()
    except BaseException:  # nutpie's blocking call would answer Ctrl-C with half a posterior
        sampler.cancel()
        raise
    finally:
        bar.close()
    posterior = trace["posterior"].to_dataset()[list(_named(targets))]
    values = []
    for target, suffix in zip(targets, suffixes(len(targets)), strict=True):
        own = {name: posterior[name + suffix].values.reshape(-1, *shape) for name, shape in target.shapes.items()}
        values.append([{name: drawn[index] for name, drawn in own.items()} for index in range(draws * chains)])
    found = trace["sample_stats"]
    stats = {name: found[name].values for name in ("diverging", "energy", "depth", "n_steps", "step_size", "logp")}
    checked = posterior[[name for name in posterior if not str(name).startswith("weights")] or list(posterior)]
    return Chains(targets, values, stats, *_check(checked, stats, chains))


def _check(posterior: Any, stats: dict[str, Array], chains: int) -> tuple[dict[str, float], list[str]]:
    def across(statistic: Any) -> Array:
        return np.concatenate([np.ravel(values) for values in statistic.values()])

    figures = {
        "divergences": float(stats["diverging"].sum()),
        "ess_bulk": float(across(arviz_stats.ess(posterior)).min()),
        "ess_tail": float(across(arviz_stats.ess(posterior, method="tail", prob=(0.05, 0.95))).min()),
    }
    if chains > 1:
        figures["r_hat"] = float(across(arviz_stats.rhat(posterior)).max())
    notes = []
    if figures["divergences"]:
        notes.append(
            f"NUTS had {figures['divergences']:.0f} divergences, so it may have missed part of the posterior. "
            "Sample again with target_accept=0.99, or lower the orders."
        )
    if not figures.get("r_hat", 1.0) <= 1.01:
        notes.append(f"The chains disagree (R-hat {figures['r_hat']:.3f}). Raise tune and draws, or lower the orders.")
    if not (fewest := min(figures["ess_bulk"], figures["ess_tail"])) >= 100 * chains:
        notes.append(f"Only {fewest:.0f} of the draws are effective, so the bands are rough. Raise draws.")
    return {name: value for name, value in figures.items() if np.isfinite(value)}, notes
