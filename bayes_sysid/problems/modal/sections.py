"""Modes as second-order sections, and what a posterior shows of them."""

from typing import Any

import numpy as np
import scipy

from bayes_sysid.data.series import Series
from bayes_sysid.lti.polynomials import ONE
from bayes_sysid.posterior.contents import Table
from bayes_sysid.posterior.systems.transfer import Branch, Transfer
from bayes_sysid.problems.transfer.structure import input_suffix
from bayes_sysid.problems.transfer.systems import transfer_of
from bayes_sysid.solvers.modal.likelihood import State, noise_polynomial
from bayes_sysid.support import Array, Offset


def section(radius: Any, angle: Any, is_pair: Any) -> tuple[Array, Array]:
    """For the logits of a pole p: the denominator, and the matrix that takes the weights of Re pᵏ and Im pᵏ to the
    numerator. A real mode's second coefficients are zero. It is analytic, for complex steps."""
    size = 1 / (1 + np.exp(-radius))
    turn = is_pair * np.pi / (1 + np.exp(-angle))
    real = size * np.cos(turn)
    one = 1 + 0 * real
    denominator = np.array([one, -(1 + is_pair) * real, is_pair * size**2])
    return denominator, np.array([[one, 0 * one], [-real * is_pair, size * np.sin(turn)]])


def counts(states: State) -> Array:
    """(draws, inputs): the number of modes."""
    sources = np.arange(states.inputs.shape[1])
    return ((states.modes["order"] > 0)[..., None] & (states.modes["input"][..., None] == sources)).sum(axis=1)


def colours(states: State) -> Array:
    """(draws, 3): the noise's orders, and whether it is summed."""
    return np.column_stack([states.noise[name] for name in ("nd", "nc", "integrated")])


def choices_of(states: State) -> Array:
    """(draws, all that is discrete but the modes' kinds): the counts, the delays and the colour."""
    return np.hstack([counts(states), states.inputs["delay"], colours(states)])


def gains_of(states: State) -> Array:
    """(draws, inputs), for signals of unit size."""
    modes = states.modes
    denominators, weights = section(modes["radius"], modes["angle"], modes["order"] == 2)
    sums = weights[:, 0].sum(axis=0) * modes["amplitude"].real + weights[:, 1].sum(axis=0) * modes["amplitude"].imag
    each = np.where(modes["order"] > 0, sums / denominators.sum(axis=0), 0.0)
    return np.einsum("sm,smi->si", each, modes["input"][..., None] == np.arange(states.inputs.shape[1]))


def modes_of(states: State, source: int) -> Array:
    """(draws, the most that any has): one input's modes, and then empty ones."""
    present = (states.modes["order"] > 0) & (states.modes["input"] == source)
    modes = states.modes.copy()
    modes[~present] = 0
    return np.take_along_axis(modes, np.argsort(~present, axis=1, kind="stable"), 1)[:, : present.sum(axis=1).max()]


def systems_of(states: State, series: Series, offset: Offset, factor: Array, std: Array, nu: Array) -> Transfer:
    """The kept states, in the user's units."""
    branches = []
    for source, scale in enumerate(series.output_scale / series.input_scale):
        for mode in modes_of(states, source).T:
            denominator, weights = section(mode["radius"], mode["angle"], mode["order"] == 2)
            denominator[1:, mode["order"] == 0] = 0.0
            numerator = scale * (weights[:, 0] * mode["amplitude"].real + weights[:, 1] * mode["amplitude"].imag)
            delay = states.inputs["delay"][:, source]
            branches.append(Branch(source, np.arange(2), delay, numerator.T.copy(), denominator.T.copy()))

    def polynomials(logits: Array, orders: Array, sums: Array, factor: Array) -> Array:
        length = (orders + sums).max() + len(factor)
        return np.array([noise_polynomial(*row, factor, length) for row in zip(logits, orders, sums, strict=True)])

    noise = states.noise[:, 0]
    constant = series.output_scale * noise["constant"]
    if free_level := series.has_own_levels(offset):  # the experiments' mean level
        means = series.absolute_inputs().mean(axis=1)
        constant = constant - sum(branch.gain() * means[branch.input] for branch in branches)
    c = polynomials(states.c, noise["nc"], 0 * noise["nc"], ONE)
    d = polynomials(states.d, noise["nd"], noise["integrated"], factor)
    parts = {"a": np.ones((len(c), 1)), "c": c, "d": d, "constant": constant, "noise_std": std, "nu": nu}
    return transfer_of(
        series, series.output_scale * noise["ramp"], free_level=free_level, branches=tuple(branches), **parts
    )


def gains(systems: Transfer) -> Array:
    """(draws, inputs). An integrator's is its slope per sample."""
    return np.where(systems.integrates(), systems.slope(), systems.gain())[:, 0]


def response_variables(systems: Transfer, open_delays: tuple[bool, ...]) -> dict[str, Table]:
    """Modes can swap places, so these are of their sum."""
    found = {}
    for source, is_open in enumerate(open_delays):
        suffix = input_suffix(source, len(open_delays))
        found["gain" + suffix] = Table(gains(systems)[:, source], {})
        if is_open:
            found["nk" + suffix] = Table(systems.delays()[:, 0, source], {})
    return found


def aligned(modes: Array) -> Array:
    """(draws, modes), reordered so that each column follows one mode of a typical draw. The strongest is first."""
    denominators = section(modes["radius"], modes["angle"], modes["order"] == 2)[0]
    energies = np.abs(modes["amplitude"]) ** 2 / (1 - (1 + np.exp(-modes["radius"])) ** -2)
    strongest = np.argsort(-energies, axis=1)
    ranked = np.take_along_axis(denominators, strongest[None], 2)
    typical = np.abs(ranked - np.median(ranked, axis=1, keepdims=True)).sum(axis=(0, 2)).argmin()
    # Two modes match if both are strong and their poles are near, so that a faint one never takes a strong one's place.
    distances = np.abs(ranked[:, typical, None, :, None] - denominators[:, :, None]).sum(axis=0)
    costs = (distances - 1) * np.sqrt(energies[typical, strongest[typical], None] * energies[:, None])
    return np.take_along_axis(modes, np.array([scipy.optimize.linear_sum_assignment(cost)[1] for cost in costs]), 1)
