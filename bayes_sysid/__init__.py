"""Bayesian identification of linear dynamic systems."""

from bayes_sysid.data.record import Data
from bayes_sysid.support.errors import DataError, DataWarning, ModelWarning

__all__ = ["Data", "DataError", "DataWarning", "ModelWarning"]
