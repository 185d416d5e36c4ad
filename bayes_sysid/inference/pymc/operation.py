"""A likelihood as a PyTensor operation.

The operation takes a handle and the parameters as one vector. Its Numba form is a short call into the solvers, whose
loops are compiled and cached on their own. So PyTensor compiles in seconds, and a compiled model serves any data.
"""

from __future__ import annotations

import uuid
import weakref
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bayes_sysid.inference.hypotheses import Hypotheses
from bayes_sysid.inference.importance import log_sum, normalised
from bayes_sysid.inference.problem import Problem
from bayes_sysid.inference.space import OVERFLOW, places
from bayes_sysid.support.threads import one_blas_thread
from bayes_sysid.support.types import Array, Values

_TARGETS: weakref.WeakValueDictionary[int, Target] = weakref.WeakValueDictionary()


class Target:
    """The likelihood of one group of outputs, summed over the plausible alternatives."""

    def __init__(self, hypotheses: Hypotheses, marginalize: bool = True) -> None:
        alternatives = hypotheses.plausible()
        self.problems = [alternative.problem.exact(marginalize) for alternative in alternatives]
        self.log_priors = np.array([alternative.log_prior for alternative in alternatives])
        self.priors = self.problems[0].priors
        self._places, self.size = places(self.priors)
        self.handle = uuid.uuid4().int >> 66  # fits an int64
        _TARGETS[self.handle] = self

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        _TARGETS.setdefault(self.handle, self)

    def values(self, vector: Array) -> Values:
        return {name: vector[place] for name, place in self._places.items()}

    def pick(self, values: Values, rng: np.random.Generator, given_data: bool) -> Problem:
        """Draw the alternative."""
        if len(self.problems) == 1:
            return self.problems[0]
        logs = self.log_priors + ([problem.evaluate(values)[0] for problem in self.problems] if given_data else 0.0)
        return self.problems[rng.choice(len(logs), p=normalised(logs))]

    def gradient(self, vector: Array) -> tuple[float, Array]:
        """log Σ p_k L_k, whose gradient is the mean of those of log L_k under the shares p_k L_k."""
        values = self.values(vector)
        logs = self.log_priors.copy()
        gradients = np.zeros((len(self.problems), self.size))
        with np.errstate(all="ignore"), one_blas_thread():
            for index, problem in enumerate(self.problems):
                try:
                    value, bars = problem.gradient(values)
                except OVERFLOW:
                    return -np.inf, gradients[-1]
                logs[index] += value
                for name, place in self._places.items():
                    gradients[index, place] = bars[name]
            return (float(logs[0]), gradients[0]) if len(logs) == 1 else (log_sum(logs), normalised(logs) @ gradients)

    def variable(self, name: str) -> Any:
        """The handle as a shared variable, which also keeps this object alive."""
        shared = pytensor.shared(np.array(self.handle), name=name)
        shared.tag.target = self
        return shared


def _call(handle: Any, vector: Array) -> tuple[float, Array]:
    return _TARGETS[int(handle)].gradient(vector)


class LogLikelihood(Op):
    """(handle, parameters) to (log likelihood, its gradient)."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        vector = pt.as_tensor(inputs[1]).astype("float64")
        return Apply(self, [pt.as_tensor(inputs[0]), vector], [pt.dscalar(), vector.type()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        value, output_storage[1][0] = _call(*inputs)
        output_storage[0][0] = np.array(value)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False, False], [True, True]]

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        if not isinstance(cotangents[1].type, DisconnectedType):
            return [DisconnectedType()(), grad_not_implemented(self, 1, inputs[1], "No second derivatives.")]
        return [DisconnectedType()(), cotangents[0] * outputs[1]]


@register_funcify_default_op_cache_key(LogLikelihood)
def _numba_form(op: Op, node: Apply, **_: Any) -> tuple[Any, int]:
    @numba_njit
    def log_likelihood(handle: Any, vector: Array) -> tuple[Array, Array]:
        with numba.objmode(value="float64", gradient="float64[::1]"):
            value, gradient = _call(handle, vector)
        return np.array(value), gradient

    return log_likelihood, 1  # the version of the compiled form that PyTensor keeps on disk
