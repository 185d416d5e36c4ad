"""The sum over what a model leaves open about a plant's kind: the colour of its noise, and its integrators."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol, Self

from bayes_sysid import priors
from bayes_sysid.data.series import Series
from bayes_sysid.inference.hypotheses import Hypotheses
from bayes_sysid.inference.problem import Alternative
from bayes_sysid.problems.transfer import colours, misfit
from bayes_sysid.problems.transfer.colours import WHITE, Colour, Flags
from bayes_sysid.problems.transfer.problem import TransferProblem
from bayes_sysid.problems.transfer.survey.survey import Survey
from bayes_sysid.problems.transfer.trial import Trial
from bayes_sysid.support import Note, Values

LONG = 5000  # samples, past which one kind is clear, and each costs too much to try
_WORTH_A_CLIMB = 4.0  # in log evidence on the disturbances, behind the best colour
_RIVALS = 3  # colours that are climbed to
WORTH_INTEGRATING = 3.5  # further behind, a kind would get under 3% of the draws
_MISLEADING = 10.0  # a search under a colour that is this far behind may have found the wrong lengths or delays


class Open(Protocol):
    """A family whose kind is open."""

    def of_kind(self, series: Series, colour: Colour | None, flags: Flags) -> tuple[Self, Series]: ...

    def hypotheses(self, group: Series) -> Hypotheses: ...

    def guesses(self, problem: TransferProblem) -> list[Values]: ...

    def rival(self, problem: TransferProblem) -> Trial: ...


class _Recoloured(NamedTuple):
    found: Hypotheses
    first: Trial  # the best of its alternatives
    trials: list[Trial]  # that one under each plausible colour, the best first

    @property
    def log_posterior(self) -> float:
        return colours.log_posterior(self.trials[0])


def _searched(family: Open, series: Series, colour: Colour | None, flags: Flags) -> Hypotheses:
    own, group = family.of_kind(series, colour, flags)
    log_prior = priors.log_integrators(flags) + (colour.log_prior if colour else 0.0)
    return replace(own.hypotheses(group), log_prior=log_prior)


def likeliest(family: Open, series: Series, colour: Colour | None, choices: Sequence[Flags]) -> Hypotheses:
    """Of the choices of integrators, under this colour or the family's own."""
    found = [_searched(family, series, colour, flags) for flags in choices]
    return max(found, key=lambda each: each.log_evidence) if len(found) > 1 else found[0]


def weighed(family: Open, survey: Survey, mix: bool) -> Hypotheses:
    """With every plausible kind or, without `mix`, the likeliest."""
    if len(survey.series) > LONG and survey.pilot:
        survey = survey.under(survey.check(survey.pilot.trial))
    series = survey.series
    if series.findings.misfit:
        return _widened(family, series, survey.integrators)
    if len(series) > LONG:
        return likeliest(family, series, survey.colour, survey.integrators[:1])
    flags = min(survey.integrators, key=sum)  # a response that must stand in for an integrator needs the most lags

    found, first, trials = _explored(family, survey, flags)
    for other in (other for other in survey.integrators if other != flags):
        base = first if other == survey.integrators[0] else trials[0]  # then the pilot's colour is that one's own
        problem = colours.integrating(base.problem, series, other)
        trials.append(Trial.searched(problem, family.guesses(problem)))
    trials.sort(key=lambda trial: -colours.log_posterior(trial))
    best = trials[0].problem
    check = misfit.Check(series, survey.conceivable, lambda *kind: family.rival(colours.whitened(best, *kind)))
    if verdict := check(trials[0]):
        return _widened(family, verdict.on(series), [verdict.integrators])
    return replace(_mixed(found, first, trials if mix else trials[:1], family.guesses), taken=taken(best))


def _explored(family: Open, survey: Survey, flags: Flags) -> _Recoloured:
    """Lengths and delays are searched under the pilot's colour, and again if that was far from the best."""

    def under(colour: Colour) -> _Recoloured:
        return _recoloured(_searched(family, survey.series, colour, flags))

    # Ringing that the pilot cannot follow passes for colour. It is none if no colour helps a finer model.
    may_ring = survey.colour != WHITE and survey.pilot and survey.pilot.is_outrun
    if may_ring and (white := under(WHITE)).trials[0] is white.first:
        return white
    own = under(survey.colour)
    if own.log_posterior < colours.log_posterior(own.first) + _MISLEADING:
        return own
    return max(own, under(Colour.of(own.trials[0].problem.structure)), key=lambda each: each.log_posterior)


def taken(problem: TransferProblem) -> list[Note]:
    """For PyMC, which cannot sum over kinds."""
    structure = problem.structure
    colour = Colour(structure.nd, structure.nc, problem.colour.integrated)
    parts = [f"noise={colour.noise!r}"] * (colour != WHITE) + ["an integrator"] * bool(problem.series.sums)
    text = f"For {problem.series.name!r}, PyMC takes the likeliest kind of plant and noise: {' and '.join(parts)}."
    return [Note("likeliest_kind", text)] if parts else []


def _widened(family: Open, series: Series, choices: Sequence[Flags]) -> Hypotheses:
    white = likeliest(family, series, WHITE, choices)
    return replace(white, log_prior=white.log_prior - WHITE.log_prior)  # the misfit has its own colour's


def _recoloured(found: Hypotheses) -> _Recoloured:
    located = found.likeliest
    first = Trial(located.alternative.problem, located.peaks[0])  # type: ignore[arg-type]
    trials = {Colour.of(trial.problem.structure): trial for trial in (first, *colours.drifting(first))}
    if WHITE not in trials or not colours.is_white(first):
        fits = colours.ranked_on(first)
        logs = {colour: fit.log_mass + colour.log_prior for colour, fit in fits.items()}
        chosen = [colour for colour, log in logs.items() if log > max(logs.values()) - _WORTH_A_CLIMB][:_RIVALS]
        trials |= {colour: colours.under(first, colour, fits[colour]) for colour in chosen if colour not in trials}
    return _Recoloured(found, first, sorted(trials.values(), key=lambda trial: -colours.log_posterior(trial)))


def _mixed(
    found: Hypotheses, first: Trial, trials: list[Trial], guesses: Callable[[TransferProblem], list[Values]]
) -> Hypotheses:
    """The best kind takes every delay. Each other takes the best, which stands for them all."""
    best, *others = trials
    structure = best.problem.structure
    kind = {name: getattr(structure, name) for name in ("series", "nf", *Colour._fields)}

    def log_prior(trial: Trial) -> float:
        return colours.log_posterior(trial) - trial.log_mass

    def moved(own: Alternative) -> Alternative:
        if best is first:
            return own._replace(log_prior=own.log_prior + log_prior(best))
        problem = own.problem.changed(**kind)  # type: ignore[attr-defined]
        starts = [{**own.guesses[0], **best.values}] + ([] if problem.is_linear else guesses(problem))
        return Alternative(problem, own.log_prior + log_prior(best), starts)

    alternatives = [moved(located.alternative) for located, _ in found.shares()]
    all_delays = found.log_evidence - found.correction - first.log_mass
    for trial in others:
        if colours.log_posterior(trial) > colours.log_posterior(best) - WORTH_INTEGRATING:
            alternatives.append(Alternative(trial.problem, all_delays + log_prior(trial), [trial.values]))
    if best is first and len(alternatives) == len(found.shares()):  # their peaks are known already
        return replace(found, log_prior=log_prior(best))
    return Hypotheses(alternatives)
