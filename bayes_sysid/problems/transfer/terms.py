"""The parts that transfer-function models are put together from, each with its default prior."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_sysid import noise, priors
from bayes_sysid.kernels import TC, Kernel
from bayes_sysid.lti.knots import spaced_knots
from bayes_sysid.lti.polynomials import DIFFERENCE, from_reflection, monic, padded
from bayes_sysid.priors import Hyperparameter, Normal
from bayes_sysid.problems.formulas import Formula
from bayes_sysid.problems.transfer.problem import Block, TransferProblem
from bayes_sysid.problems.transfer.systems import input_suffix
from bayes_sysid.solvers.transfer.design import Source, Term
from bayes_sysid.solvers.transfer.whitening import stationary_covariance
from bayes_sysid.support.types import Array, Values

type Given = Mapping[str, Hyperparameter]

A_STD = 2.0
"""Of each coefficient of A, which may be unstable."""
OFFSET_WIDTH = 10.0
"""The offset's standard deviation over the output's."""
_FADE = TC()


def transient_prior(output_scale: float) -> Normal:
    return priors.positive(0.3 * output_scale, 2.0)


def _kernel_block(structure: TransferProblem, term: Term, kernel: Kernel, indices: Array, own: Formula) -> Block:
    """The term under the kernel, whose hyperparameters `own` gives. Where it can, the prior is made diagonal."""
    nested = kernel.form == "nested" and not any(structure.setting.orders["F"])
    if (nested or kernel.form == "diagonal") and not structure.setting.explicit:
        variances = replace(own, function=lambda xp, values: kernel.variances(indices, own(values)))
        return Block(replace(term, nested=nested), variances)
    return Block(term, replace(own, function=lambda xp, v: kernel.covariance(xp, indices, own(v)), is_matrix=True))


def _hyperparameters(
    structure: TransferProblem, kernel: Kernel, indices: Array, energy: float, pattern: str
) -> Formula:
    """Register the kernel's hyperparameters, named by `pattern`. The formula gives them back their own names."""
    defaults = kernel.default_priors(indices, energy)
    names = {own: pattern.format(own) for own in kernel.hyperparameters}
    for own, name in names.items():
        structure.parameter(name, kernel.hyperparameters[own], defaults[own])
    powers = {names["variance"]: 1} if "variance" in names else {}
    return Formula(lambda xp, values: {own: values[name] for own, name in names.items()}, tuple(names.values()), powers)


def stable_polynomial(structure: TransferProblem, letter: str, order: int, given: Given, suffix: str = "") -> Formula:
    if not order:
        return Formula.constant(np.ones(1))
    own = given.get(letter + suffix, given.get(letter))
    name = structure.parameter(f"{letter}{suffix}_reflection", own, priors.reflection(order), f"{letter}{suffix}_order")
    return Formula(lambda xp, values: from_reflection(values[name]), (name,))


def add_input(structure: TransferProblem, index: int, kernel: Kernel, given: Given) -> None:
    """B / F of one input."""
    setting, series = structure.setting, structure.series
    suffix, knots = input_suffix(index, len(series.inputs)), setting.knots[index]
    denominator, name = None, structure.response + suffix
    if order := setting.orders["F"][index]:
        denominator = len(structure.denominators)
        structure.denominators.append(stable_polynomial(structure, "F", order, given, suffix))
    term = Term(index, knots + setting.delays[index], denominator)
    if (own := given.get(name, given.get(structure.response))) is not None:
        structure.parameter(name, own, Normal(0.0, 1.0, shape=knots.shape), f"{name}_order")
        structure.coords[name] = {f"{name}_order": knots}
        structure.shared.append(Block(term, None, Formula.copy(name)))
        return
    energy = (series.output_scale / series.input_scale[index]) ** 2 / len(series.inputs)
    own = _hyperparameters(structure, kernel, knots + 1, energy, "{}" + suffix)
    block = _kernel_block(structure, term, kernel, knots + 1, own)
    if setting.explicit and block.covariance:
        structure.priors[name] = priors.Coefficients(block.covariance.function, knots.shape)
        structure.coords[name] = {"lag" + suffix: term.lags} if structure.response == "g" else {f"{name}_order": knots}
        block = Block(term, None, Formula.copy(name))
    structure.shared.append(block)


def add_autoregression(structure: TransferProblem, kernel: Kernel | None, given: Given, linear: bool) -> None:
    """A: as regressors on the lagged output where that is exact, else as parameters of the predictor."""
    order, root = structure.setting.orders["A"], structure.setting.a_root
    lags = 1 + np.arange(order)
    if linear and kernel:
        own = _hyperparameters(structure, kernel, lags, 1.0, "a_{}")
        structure.shared.append(_kernel_block(structure, Term(Source.OUTPUT, lags), kernel, lags, own))
    elif linear:
        structure.shared.append(Block(Term(Source.OUTPUT, lags), Formula.constant(A_STD**2)))
    elif root is None:
        structure.parameter("A", given.get("A"), Normal(0.0, A_STD, shape=(order,)), "A_order")
        structure.a = Formula(lambda xp, values: monic(values["A"]), ("A",))
    else:
        structure.parameter("A_standard", None, Normal(0.0, 1.0, shape=root.shape[1:]), "A_standard_order")
        structure.a = Formula(lambda xp, values: monic(root @ values["A_standard"]), ("A_standard",))


def add_noise(structure: TransferProblem, innovations: noise.Innovations, integrated: bool, given: Given) -> None:
    setting, series = structure.setting, structure.series
    structure.c = stable_polynomial(structure, "C", setting.orders["C"], given)
    structure.d = d = stable_polynomial(structure, "D", setting.orders["D"], given)
    structure.integrated = integrated
    if integrated:
        structure.d = Formula(lambda xp, values: np.convolve(d(values), DIFFERENCE), d.names)
    structure.parameter("noise_std", setting.std or innovations.std, noise.std_prior(series.output_scale))
    floor = max(noise.FLOOR * series.output_scale, series.rounding) * ("noise_std" in structure.priors)
    structure.std = Formula(lambda xp, values: np.sqrt(values["noise_std"] ** 2 + floor**2), ("noise_std",))
    if setting.latent and isinstance(innovations, noise.StudentT):
        structure.parameter("nu", innovations.nu, noise.NU)
        structure.priors["weights"] = priors.Mixing("nu", (len(series),))
        structure.coords["weights"] = {"innovation": np.arange(len(series))}
    reducible = not (
        setting.orders["C"] or structure.a.names or "weights" in structure.priors or "A" in structure.fixed
    )
    structure.depth = setting.orders["D"] + integrated if reducible else None


def add_offset(structure: TransferProblem, each: bool, given: Given) -> None:
    series, settled = structure.series, structure.setting.starts_settled
    term = Term(Source.LEVEL if settled else Source.CONSTANT, np.zeros(1, int))
    width = OFFSET_WIDTH * series.output_scale * (1.0 if settled else structure.setting.a_gain)
    structure.has_offset, a = True, Formula.constant(np.ones(1)) if settled else structure.a
    if each:
        structure.local.append(Block(term, Formula.constant(width**2)))
    elif given.get("offset") is not None:
        structure.parameter("offset", given["offset"], Normal(series.output_origin, width))
        mean = Formula(lambda xp, v: a(v).sum() * (v["offset"] - series.output_origin), ("offset", *a.names))
        structure.shared.append(Block(term, None, mean))
    elif structure.setting.explicit:
        structure.parameter("level", None, Normal(series.output_origin, width))
        structure.shared.append(Block(term, None, Formula(lambda xp, v: v["level"] - series.output_origin, ("level",))))
    else:
        structure.shared.append(Block(term, Formula.constant(width**2)))


def _stationary(structure: TransferProblem, order: int) -> Formula:
    a, c, std = structure.ad, structure.c, structure.std

    def covariance(xp: Any, values: Values) -> Array:
        tails = np.stack([padded(polynomial(values)[1:], order) for polynomial in (a, c)])
        return std(values) ** 2 * stationary_covariance(*tails)

    return Formula(covariance, tuple(dict.fromkeys([*a.names, *c.names, *std.names])), is_matrix=True)


def add_transients(structure: TransferProblem, noise_order: int, given: Given) -> None:
    """The initial state of each experiment, as Gaussian responses to a pulse at its start."""
    setting, series = structure.setting, structure.series
    unknown_past = len(series.inputs) > 0 and not series.settled.all()
    if noise_order and (
        not setting.orders["A"] or (setting.starts_settled and not series.has_levels and structure.a.names)
    ):
        structure.local.append(Block(Term(Source.NOISE, np.arange(noise_order)), _stationary(structure, noise_order)))
        noise_order = 0
    if not unknown_past and not noise_order:
        return
    structure.parameter("transient_std", given.get("transient_std"), transient_prior(series.output_scale))

    def add_independent(source: Source, first: int, count: int, denominator: int | None = None) -> None:
        if count := max(min(count, series.longest - first), 0):
            ones = np.ones(count)
            formula = Formula(lambda xp, v: v["transient_std"] ** 2 * ones, ("transient_std",), {"transient_std": 2})
            structure.local.append(Block(Term(source, first + np.arange(count), denominator), formula))

    add_independent(Source.NOISE, 0, noise_order)
    if not unknown_past:
        return
    ends = [delay + int(knots[-1]) for delay, knots in zip(setting.delays, setting.knots, strict=True)]
    # Until its delay has passed an input's past acts in full. After that a long B lets it fade, and an F lets it ring.
    fading = structure.response == "g" or max(len(knots) for knots in setting.knots) > 12
    head = (
        max(setting.delays)
        if fading
        else max(0, *(end - nf for end, nf in zip(ends, setting.orders["F"], strict=True)))
    )
    for index, order in enumerate(order for order in setting.orders["F"] if order):
        add_independent(Source.PAST, head, order, index)
    if not fading or structure.denominators:
        add_independent(Source.PAST, 0, max(head, max(ends)) if fading else head)
        return
    # Under sines the transient is the best witness of the response's decay, so the two are one.
    if series.past.size and "decay" in structure.priors and given.get("transient_decay") is None:
        decay = "decay"
    else:
        decay = structure.parameter("transient_decay", given.get("transient_decay"), priors.DECAY)
    count = max(len(knots) for knots in setting.knots) + head - min(setting.delays)
    tail = spaced_knots(max(min(max(ends), series.longest) - head, 1), count)

    def steps(xp: Any, values: Values) -> Array:
        """Those of the TC kernel, after a random walk with its first step's variance."""
        own = _FADE.variances(tail, {"variance": values["transient_std"] ** 2, "decay": values[decay]})
        return np.append(np.full(head, own[0]), own)

    term = Term(Source.PAST, np.append(np.arange(head), head + tail), nested=True)
    structure.local.append(Block(term, Formula(steps, ("transient_std", decay), {"transient_std": 2})))
