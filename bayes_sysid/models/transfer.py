"""What FIR and the polynomial models share: one structure, built for each output and each delay."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_sysid import noise as noises
from bayes_sysid.data.channels import Channels
from bayes_sysid.data.record import Data
from bayes_sysid.data.series import Series
from bayes_sysid.inference.mixture import Mixture, Plan
from bayes_sysid.inference.peaks import climb, find_peaks
from bayes_sysid.inference.problem import Alternative, Problem, Space, sampling_effort
from bayes_sysid.inference.reweighting import Reweighting, fit_tails
from bayes_sysid.kernels import Kernel, as_kernel
from bayes_sysid.lti.knots import areas
from bayes_sysid.models.base import Model, Offset
from bayes_sysid.models.estimation import Start, estimate
from bayes_sysid.models.methods import CV, IV, PEM
from bayes_sysid.posterior.contents import Contents
from bayes_sysid.priors import Hyperparameter, is_symbolic
from bayes_sysid.problems import advice
from bayes_sysid.problems.preparation import check_delays, prepare
from bayes_sysid.problems.transfer import terms
from bayes_sysid.problems.transfer.crossvalidation import cross_validate
from bayes_sysid.problems.transfer.problem import Structure, TransferProblem
from bayes_sysid.support import limits
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.lazy import Lazy
from bayes_sysid.support.types import Array, Values

type PerInput = int | Sequence[int | None] | None
type Kernels = Kernel | str | Sequence[Kernel | str]


def checked(name: str, given: PerInput, lowest: int, highest: int) -> Any:
    """An order or a delay, or a tuple with one for each input. None stays."""
    if isinstance(given, list | tuple | np.ndarray):
        return tuple(None if each is None else limits.whole_number(name, each, lowest, highest) for each in given)
    return None if given is None else limits.whole_number(name, given, lowest, highest)


def per_input(name: str, given: Any, inputs: int) -> list[Any]:
    if isinstance(given, tuple) and len(given) != inputs:
        raise ValueError(
            f"{name} has {len(given)} entries, and the data have {inputs} inputs. Give one, or one for each."
        )
    return list(given) if isinstance(given, tuple) else [given] * inputs


class TransferModel(Model):
    response = "B"
    """What the numerator's coefficients are called."""
    kernel_a: Kernel | None = None

    def __init__(
        self,
        nk: PerInput,
        kernel: Kernels | None,
        noise: noises.Noise | None,
        offset: Offset,
        priors: Mapping[str, Hyperparameter] | None,
        letters: str,
    ) -> None:
        super().__init__(noise, offset)
        self.nk = checked("nk", nk, 0, limits.RESPONSE_LENGTH)
        self.kernel: Kernel | tuple[Kernel, ...] | None = None
        if isinstance(kernel, Sequence) and not isinstance(kernel, str):
            self.kernel = tuple(map(as_kernel, kernel))
        elif kernel is not None:
            self.kernel = as_kernel(kernel)
        self.priors = dict(priors or {})
        self.colour, self.innovations = noises.split(noise)
        names = [*letters, "C", "D", *["offset"] * (offset is True), "transient_std", "transient_decay"]
        for name in self.priors:
            if name not in names and not (name[:3] in ("B_u", "F_u") and name[0] in names and name[3:].isdigit()):
                raise ValueError(f"This model has no prior named {name!r}. It has {names}.")

    @abstractmethod
    def _kernels(self, inputs: int) -> list[Kernel]: ...

    @abstractmethod
    def unknowns(self, inputs: int) -> int:
        """How many parameters have only a weak prior."""

    @abstractmethod
    def explore(self, series: Series) -> list[Alternative]:
        """The structures that are worth integrating, with starting points."""

    @abstractmethod
    def _start(self, series: Series, method: PEM | IV) -> Start:
        """The structure, and the polynomials to start from, for an estimate without a prior."""

    def series(self, experiments: list[Data], output: int) -> Series:
        inputs = len(experiments[0].input_names)
        unknowns = self.unknowns(inputs) + (len(experiments) if self.offset == "each" else bool(self.offset))
        series = prepare(experiments, output, self.offset, self.innovations, unknowns, "offset" not in self.priors)
        check_delays(delays := per_input("nk", self.nk, inputs), series)
        for delay in delays:
            if delay is not None and delay > limits.EXACT_LENGTH and not series.settled.all():
                raise ValueError(
                    f"With an unknown past nk may be at most {limits.EXACT_LENGTH}. "
                    "Give u_before, or resample the record."
                )
        return series

    def structure(self, setting: Structure) -> TransferProblem:
        series, orders = setting.series, setting.orders
        if (count := sum(map(len, setting.knots))) > limits.COEFFICIENTS:
            raise ValueError(
                f"The inputs need {count} coefficients in all, and the limit is {limits.COEFFICIENTS}. Lower nb."
            )
        structure = TransferProblem(setting, self.structure)
        structure.response = self.response
        structure.open_delays = [delay is None for delay in per_input("nk", self.nk, len(series.inputs))]
        for index, kernel in enumerate(self._kernels(len(series.inputs))):
            terms.add_input(structure, index, kernel, self.priors)
        if orders["A"]:
            terms.add_autoregression(structure, self.kernel_a, self.priors, self.is_a_linear(setting))
        terms.add_noise(structure, self.innovations, self.colour.integrated, self.priors)
        if self.offset:
            terms.add_offset(structure, self.offset == "each", self.priors)
        terms.add_transients(
            structure, max(orders["A"] + orders["D"] + self.colour.integrated, orders["C"]), self.priors
        )
        structure.is_linear = not (orders["A"] or any(orders["F"]) or any(block.mean for block in structure.shared))
        if structure.denominators or structure.a.names or any(block.mean for block in structure.shared):
            structure.effort = sampling_effort(len(series))
        if not structure.marginal.is_reduced and structure.design.size * len(series) > limits.REGRESSOR_VALUES:
            raise DataError(
                f"This model needs {structure.design.size} regressors of {len(series)} samples in memory, and "
                f"the limit is {limits.REGRESSOR_VALUES:.0e} values. Resample the record, or use FIR with white or AR "
                "noise."
            )
        return structure

    def is_a_linear(self, setting: Structure) -> bool:
        """Whether the lagged output can serve as a regressor, which makes A Gaussian."""
        orders = setting.orders
        plain = not (orders["C"] or orders["D"] or any(orders["F"]) or setting.series.has_gaps)
        plain = plain and not (setting.starts_settled and self.offset)
        return plain and not (setting.explicit or setting.explicit_a or {"A", "offset"} & set(self.priors))

    def plans(self, experiments: list[Data]) -> list[Plan]:
        channels = experiments[0].channels
        return [
            self.plan(self.series(experiments, output), output, channels) for output in range(len(channels.outputs))
        ]

    def plan(self, series: Series, output: int, channels: Channels, tails: Reweighting | None = None) -> Plan:
        """`tails` are Student-t weights found with another model, to use in place of this one's own."""
        if isinstance(self.innovations, noises.StudentT) and tails is None:
            first = self._tails(self.explore(series)[0], rounds=4)[0]  # outliers can mislead the search itself
            alternatives = self.explore(replace(series, weights=np.nan_to_num(first.weights, nan=1.0)))
            tails, values = self._tails(alternatives[0], rounds=25)
            alternatives[0] = replace(alternatives[0], guesses=[values, *alternatives[0].guesses[1:]])
        else:
            alternatives = self.explore(replace(series, weights=tails.gaussian_weights) if tails else series)
        if tails:
            changes = {"series": replace(series, weights=tails.gaussian_weights), "std": tails.std}
            alternatives = [
                replace(each, problem=as_structure(each.problem).changed(**changes)) for each in alternatives
            ]
        return Plan(np.array([output]), alternatives, tails, partial(self._advise, channels, output))

    def _tails(self, alternative: Alternative, rounds: int) -> tuple[Reweighting, Values]:
        structure = as_structure(alternative.problem)
        space = Space(structure)
        values, root = space.values(find_peaks(space, alternative.guesses, 0.05)[0].position), None

        def refit(weights: Array, std: float) -> Array:
            nonlocal values, root
            weighted = structure.changed(series=replace(structure.series, weights=weights), std=std)
            space = Space(weighted)
            peak = climb(space, space.position(values), root, rounds=1, tolerance=0.05)
            values, root = space.values(peak.position), peak.root
            return weighted.expected_squares(values)

        assert isinstance(self.innovations, noises.StudentT)
        squares = structure.expected_squares(values)
        series, memory = structure.series, structure.setting.memory
        tails = fit_tails(self.innovations, series.output_scale, squares, refit, rounds, series.resolution, memory)
        return tails, values

    def _advise(self, channels: Channels, output: int, problem: Problem, values: Values) -> list[str]:
        structure, name = as_structure(problem), channels.outputs[output]
        series, mean = structure.series, structure.evaluate(values)[1]
        conditional = Lazy(partial(structure.conditional, values))

        def root(rows: slice) -> Array:
            return conditional.value[1][rows]

        notes = advice.on_settling(structure.systems(values, mean[None]), series, name)
        edges = np.cumsum([0, *map(len, structure.setting.knots)])
        for knots, start, stop in zip(structure.setting.knots, edges, edges[1:], strict=False):
            if self.response == "g" and not notes:
                notes += advice.on_truncation(mean[start:stop], partial(root, slice(start, stop)), areas(knots), name)
        part = series.excerpt()
        if structure.std(structure.fixed | values) > 1e-6 * series.output_scale:  # else the residuals are rounding
            examined = structure if part is series else structure.changed(series=part)
            errors = examined.innovations(values)
            notes += self.advise_on_residuals(errors, part, name, channels, structure.setting)
        return notes + advice.on_inputs(part, channels)

    def advise_on_residuals(
        self, errors: Array, series: Series, name: str, channels: Channels, setting: Structure
    ) -> list[str]:
        coloured = any(setting.orders[letter] for letter in "ACD") or self.colour.integrated
        heavy, given = isinstance(self.innovations, noises.StudentT), per_input("nk", self.nk, len(series.inputs))
        notes = advice.on_delays(setting.delays, given, series, channels)
        return notes + advice.on_residuals(errors, series, name, channels, setting.delays, coloured, heavy)

    def _cross_validate(self, plan: Plan, method: CV) -> tuple[Mixture, float]:
        structure = as_structure(plan.alternatives[0].problem)
        if structure.denominators or structure.a.names:
            return super()._cross_validate(plan, method)
        problem, values = Mixture.maximised(plan).heaviest
        values, loss = cross_validate(as_structure(problem), values, method)
        return Mixture.at(plan, problem, values), loss

    def _estimate(self, experiments: list[Data], method: PEM | IV) -> Contents:
        if fixed := [name for name, given in self.priors.items() if given is not None and not is_symbolic(given)]:
            raise ValueError(f"This method estimates {fixed[0]}, which priors= fixes. Leave out either it or method.")
        series = [self.series(experiments, output) for output in range(len(experiments[0].output_names))]
        return estimate(self, experiments, series, method, self._start)


def as_structure(problem: Problem) -> TransferProblem:
    assert isinstance(problem, TransferProblem)
    return problem
