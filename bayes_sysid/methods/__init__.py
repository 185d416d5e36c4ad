"""The ways of learning from a record. Each sees a model only as a `Family`."""

from typing import Literal

from bayes_sysid.methods.base import Method, working
from bayes_sysid.methods.bayes import Bayes
from bayes_sysid.methods.cv import CV
from bayes_sysid.methods.evidence import Evidence
from bayes_sysid.methods.iv import IV
from bayes_sysid.methods.nuts import NUTS
from bayes_sysid.methods.pem import PEM

type MethodName = Literal["bayes", "evidence", "cv", "pem", "iv"]

_NAMED = {"bayes": Bayes(), "evidence": Evidence(), "cv": CV(), "pem": PEM(), "iv": IV()}


def as_method(method: MethodName | Method) -> Method:
    if isinstance(method, Method):
        return method
    if not isinstance(method, str) or method not in _NAMED:
        raise ValueError(f"Unknown method {method!r}. Choose one of {list(_NAMED)}, or bs.CV(), bs.PEM() or bs.IV().")
    return _NAMED[method]
