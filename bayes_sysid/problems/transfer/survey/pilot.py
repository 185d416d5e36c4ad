"""A quick model that can follow any plant: a coarse impulse response under the TC kernel, with an open noise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_sysid.data.series import Series
from bayes_sysid.inference.delays import Reach
from bayes_sysid.inference.problem import Space
from bayes_sysid.kernels import TC
from bayes_sysid.lti.knots import spaced_knots
from bayes_sysid.lti.polynomials import roots
from bayes_sysid.problems.family import scan_delays
from bayes_sysid.problems.transfer import colours, terms
from bayes_sysid.problems.transfer.colours import WHITE, Colour, Flags
from bayes_sysid.problems.transfer.structure import Naming, Structure
from bayes_sysid.problems.transfer.trial import Trial
from bayes_sysid.solvers import residuals
from bayes_sysid.support import Array, Offset, Values

_KNOTS = 60  # for one input, and fewer for each of several
_FEWEST_KNOTS = 24
_BEYOND = 2  # lengths of the record that the response may last
_LATE = 1 / 8  # of the record. A response with much of its area after that may never settle
_RINGING = 0.9  # the modulus of a pole
_MUCH = 0.05


@dataclass(frozen=True, eq=False)
class Pilot:
    series: Series  # before any input is summed
    trial: Trial
    given: Sequence[int | None]  # delays
    flags: Flags

    @staticmethod
    def of(series: Series, offset: Offset, given: Sequence[int | None]) -> Pilot:
        count = len(given)
        knots = spaced_knots(_BEYOND * series.longest, max(int(_KNOTS / np.sqrt(count or 1)), _FEWEST_KNOTS))
        structure = Structure(series, scan_delays([series], given).best, (knots,) * count, (0,) * count, tied=True)
        naming = Naming(True, bool(offset), (False,) * count)
        trial = Trial.searched(terms.assemble(structure, None, naming, offset, [TC()] * count))
        return Pilot(series, trial, given, (False,) * count).rescanned()

    @property
    def colour(self) -> Colour:
        return Colour.of(self.trial.problem.structure)

    @property
    def reflections(self) -> Values:
        return {name: value for name, value in self.trial.values.items() if name.endswith("_reflection")}

    @property
    def rings(self) -> bool:
        """Whether its noise does. After a step that may well be the plant's ringing, set off by a seeming upset."""
        poles = roots(self.trial.predictor.d)
        return bool(((np.abs(poles) > _RINGING) & (np.abs(np.angle(poles)) > 2 * np.pi / _KNOTS)).any())

    @property
    def is_outrun(self) -> bool:
        """Whether the plant rings between the knots, which leaves residuals that still follow the input."""
        return self.rings or residuals.follow(self.trial.innovations, self.trial.series.inputs)

    @property
    def is_doubtful(self) -> bool:
        """Whether an integrator's impulse response fades, so that it may only stand in for a slow, smooth plant."""
        sizes = np.abs(self.trial.impulse(self.series.longest))[np.array(self.flags, bool)]
        return bool((sizes[:, -1] < sizes.max(axis=1) / 2).any())

    def on(self, series: Series, follow: bool = True, **fixed: float) -> Pilot:
        return replace(self, series=series, trial=self.trial.on(series.summed(self.flags), follow, **fixed))

    def refitted(self, series: Series, **changes: Any) -> Pilot:
        """On samples that differ more than `on` can follow."""
        return replace(self, series=series, trial=self.trial.changed(series=series.summed(self.flags), **changes))

    def rescanned(self) -> Pilot:
        """With the best delays at the present hyperparameters."""
        trial = self.trial
        now = trial.problem.structure.delays
        scan = scan_delays([self.series], self.given, now)
        best = scan.swept(
            lambda delays: Space(trial.problem.changed(delays=delays)).height(trial.values), Reach.WIDE
        ).best
        return self if best == now else replace(self, trial=trial.changed(delays=best))

    def recoloured(self, anyway: bool = False) -> Pilot:
        """Under the likeliest colour. With `anyway`, one is tried even if the noise looks white."""
        trial = self.trial
        trials = [trial, *colours.drifting(trial)]
        if anyway or self.colour != WHITE or not colours.is_white(trial):
            best = max(trials, key=colours.log_posterior)
            trials.append(colours.under(trial, *colours.likeliest_on(best, but_white=anyway)))
        if self.colour == WHITE and self._are_slow().any():
            trials.append(self._from_a_brief_response())
        return replace(self, trial=max(trials, key=colours.log_posterior))

    def _from_a_brief_response(self) -> Trial:
        """Under the colour of what that leaves. A slow response can take up a drift or a cycle, and so hide it."""
        problem = self.trial.problem
        knots = spaced_knots(max(int(_LATE * self.series.longest), 1), _FEWEST_KNOTS)
        brief = self.trial.changed(knots=(knots,) * len(self.flags))
        for _ in range(2):  # under white noise, even this one takes up some of it
            brief = colours.under(brief, *colours.likeliest_on(brief, but_white=True))
        return Trial.searched(problem.changed(**Colour.of(brief.problem.structure)._asdict()), [brief.values])

    def _are_slow(self) -> Array:
        """For each input, whether its response lasts much of the record. One sine cannot show that."""
        length = self.series.longest
        areas = np.abs(self.trial.impulse(length))
        is_late = areas[:, int(_LATE * length) :].sum(axis=1) > _MUCH * areas.sum(axis=1)
        return is_late & ~np.array(self.series.single_sines, bool)

    def having(self, series: Series, flags: Flags) -> Pilot:
        """Other integrators, under which only the noise is known."""
        kept = self.reflections | {"noise_std": self.trial.std}
        trial = Trial.searched(self.trial.problem.changed(series=series.summed(flags)), [kept])
        return replace(self, series=series, trial=trial, flags=flags)

    def integrating(self) -> list[Pilot]:
        """With the two best choices of integrators. One input after another is tried."""
        found = [self]
        for index in np.flatnonzero(self._are_slow() | np.array(self.flags, bool)):
            best = found[0]
            flags = tuple(flag != bool(i == index) for i, flag in enumerate(best.flags))
            rival = best.having(self.series, flags)
            found.append(rival.recoloured() if best.colour == WHITE else rival)  # a slow response may have hidden drift
            found.sort(key=lambda pilot: -colours.log_posterior(pilot.trial))
        return found[:2]
