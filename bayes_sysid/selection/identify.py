"""One posterior averaged over models."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from bayes_sysid.data.channels import Channels
from bayes_sysid.data.record import Experiments, as_experiments
from bayes_sysid.inference.importance import log_sum, normalised, resample
from bayes_sysid.models.base import Offset, announce, weights_table, working
from bayes_sysid.models.polynomial import Polynomial
from bayes_sysid.posterior.contents import DRAWS, Contents, FitInfo, Realised, Table
from bayes_sysid.posterior.export import most_typical
from bayes_sysid.posterior.systems.ensemble import Component, Ensemble, SystemDraws
from bayes_sysid.problems import advice
from bayes_sysid.result import Posterior
from bayes_sysid.selection.candidates import Candidate, Search
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.lazy import Lazy
from bayes_sysid.support.types import Array

_WORST = {"effective_points": min}  # of any other diagnostic, the largest
_LISTED = 1e-3  # the least weight of a sum of modes that is listed under its own name


def identify(data: Experiments, offset: Offset = True, progressbar: bool = True) -> Posterior:
    """A posterior averaged over structures, orders, kernels, delays and noise models, with nothing to choose.

    Each output is treated on its own. The same data always give the same result.

    Parameters
    ----------
    data : Data or list of Data
    offset : bool or "each", default True
        Estimate a constant in the output: one for all experiments, or one for each.
    progressbar : bool, default True

    Returns
    -------
    Posterior
        Its ``candidates`` list what was tried, with weights and models.

    Examples
    --------
    >>> post = bs.identify(bs.study.example())
    >>> round(float(post.gain().median), 1), int(post.delay.idxmax())
    (0.5, 2)
    >>> post.candidates["model"][0]
    OE(nb=..., nk=2)
    """
    experiments = as_experiments(data)
    channels, simplest = experiments[0].channels, Polynomial(offset=offset)
    series = [simplest.series(experiments, output) for output in range(len(channels.outputs))]
    components: list[Component] = []
    checks: list[tuple[str, float]] = []
    rows, models, notes, weights, log_evidence = [], [], [], [], 0.0
    with working("Identifying", progressbar) as clock:
        for output, own in enumerate(series):
            clock.description = f"Identifying output {output + 1} of {len(series)}"
            search = Search(own, output, channels, offset, clock.tick)
            ranked, shares, total = _weigh(search)
            found = _tiles(ranked, shares, output)
            components, log_evidence = components + found, log_evidence + total
            for rank, (candidate, share) in enumerate(_listed(ranked, shares), 1):
                rows.append(_row(candidate, channels.outputs[output], rank, share))
                models.append(candidate.model)
            checks += _checks(ranked, shares)
            notes += _advise(search, ranked[0], most_typical(found, 500), channels)
            weights.append(ranked[0].tails.weights if ranked[0].tails else np.where(own.scored, 1.0, np.nan))
    info = FitInfo(
        "identify",
        "average",
        log_evidence,
        diagnostics={name: _WORST.get(name, max)(v for own, v in checks if own == name) for name, _ in checks},
        settings={"offset": offset},
        notes=list(dict.fromkeys(notes)),
        candidates=rows,
    )
    systems = SystemDraws(components)
    realised = Lazy(lambda: Realised(systems, _variables(systems, channels)))
    return announce(Contents(experiments, info, realised, tables=weights_table(experiments, weights), models=models))


def _weigh(search: Search) -> tuple[list[Candidate], Array, float]:
    """The candidates, best first; their weights; and the log evidence of the average."""
    ranked = sorted(search.candidates, key=lambda each: (each.draw is None, -search.log_weight(each)))
    if ranked[0].draw is None:
        reasons = "; ".join(dict.fromkeys(each.status for each in ranked if ":" in each.status))
        raise DataError(f"No model could be fitted to {search.channels.outputs[search.output]!r}: {reasons}")
    masses = np.array([each.log_mass if each.draw else -np.inf for each in ranked])
    weights = np.array([search.log_weight(each) if each.draw else -np.inf for each in ranked])
    return ranked, normalised(weights), log_sum(masses)


def _listed(ranked: list[Candidate], shares: Array) -> list[tuple[Candidate, float]]:
    """With the many light sums of modes as one last entry."""
    listed: list[tuple[Candidate, float]] = []
    light: list[tuple[Candidate, float]] = []
    for place, (candidate, share) in enumerate(zip(ranked, shares, strict=True)):
        is_light = candidate.description and share < _LISTED and place >= 20 and "failed" not in candidate.status
        (light if is_light else listed).append((candidate, share))
    if not light:
        return listed
    rest = Candidate(light[0][0].model, light[0][0].status, description=f"{len(light)} other sums of modes")
    return [*listed, (rest, sum(share for _, share in light))]


def _checks(ranked: list[Candidate], shares: Array) -> list[tuple[str, float]]:
    """The diagnostics of the leading candidate, and of all whose method carries a tenth of the weight."""
    carried: dict[tuple[tuple[str, float], ...], float] = defaultdict(float)
    for candidate, share in zip(ranked, shares, strict=True):
        carried[tuple(candidate.diagnostics.items())] += share  # sums of modes from the same chains have the same
    kept = [own for place, (own, share) in enumerate(carried.items()) if place == 0 or share >= 0.1]
    return [(name, value) for own in kept for name, value in own if np.isfinite(value)]


def _row(candidate: Candidate, output: str, rank: int, weight: float) -> dict:
    return {
        "output": output,
        "rank": rank,
        "description": candidate.description or repr(candidate.model),
        "weight": float(weight),
        "log_evidence": candidate.log_evidence,
        "order": candidate.order,
        "status": candidate.status + f", without {candidate.unstable:.1%} unstable draws" * (candidate.unstable > 0),
    }


def _tiles(ranked: list[Candidate], shares: Array, output: int) -> list[Component]:
    """Draws from each candidate by its weight, in random order. Those of one shape share a component."""
    rng, groups = np.random.default_rng(output), defaultdict(list)
    for index, count in zip(*np.unique(resample(shares, DRAWS), return_counts=True), strict=True):
        candidate = ranked[index]
        assert candidate.draw is not None
        groups[id(candidate.plan or candidate.tails)].append(candidate.draw(count, rng))
    ensembles: list[Ensemble] = [group[0].join(group) for group in groups.values()]
    places = np.split(rng.permutation(DRAWS), np.cumsum([len(ensemble) for ensemble in ensembles]))
    return [Component(ensemble, own, np.array([output])) for ensemble, own in zip(ensembles, places, strict=False)]


def _advise(search: Search, best: Candidate, typical: Ensemble, channels: Channels) -> list[str]:
    name, part = channels.outputs[search.output], search.series.excerpt()
    failed = [each for each in search.candidates if each.status.startswith("failed")]
    notes = [f"The candidate {each.description or each.model} {each.status}" for each in failed]
    if best.status.endswith("roughly"):
        notes.append(
            f"The posterior of {best.model!r}, the leading candidate, was integrated only roughly, and so are the "
            'bands. Check them with post.candidates["model"][0].sample(data).'
        )
    if best.unstable > 0.01:
        notes.append(
            f"The plant is taken to be stable, so {best.unstable:.0%} of the draws of {best.model!r}, the leading "
            "candidate, are left out. If it may be unstable, fit that model on its own."
        )
    notes += [
        f"{channels.inputs[index]!r} reacts to earlier disturbances of {name!r}, so the record is taken to be logged "
        "under feedback, and a response within the same sample to be the controller's. Lag 0 is ruled out."
        for index in np.flatnonzero(search.fed_back)
    ]
    if best.plan is not None:
        notes += best.plan.advise(*best.plan.best)
    else:
        notes += advice.on_settling(typical, search.series, name) + advice.on_inputs(part, channels)
        delays = typical.delays()[0, 0]
        notes += advice.on_delays(delays, [None] * len(delays), part, channels)
        if search.errors is not None:
            richer = "Try bs.BJ with high orders of the noise model"
            notes += advice.on_residuals(search.errors, part, name, channels, delays, True, True, richer)
    return [note.replace(advice.OR_IDENTIFY, "") for note in notes]


def _variables(systems: SystemDraws, channels: Channels) -> dict[str, Table]:
    """What all the candidates have in common."""
    outputs = {"output": list(channels.outputs)} if channels.output_axis else {}
    pairs = outputs | ({"input": list(channels.inputs)} if channels.input_axis else {})
    found = {"noise_std": (systems.map(lambda e: e.noise_impulse(1)[..., 0, 0]), outputs)}
    if channels.inputs:
        found["gain"] = systems.map(lambda e: e.frequency(np.zeros(1))[..., 0].real), pairs
        found["nk"] = systems.map(lambda e: e.delays()).astype(int), pairs
    return {
        name: Table(values.reshape(DRAWS, *map(len, coords.values())), coords)
        for name, (values, coords) in found.items()
    }
