"""Bayesian identification of linear dynamic systems."""

from bayes_sysid import kernels, noise, study
from bayes_sysid.data.io.read import read
from bayes_sysid.data.record import Data
from bayes_sysid.models.base import Model
from bayes_sysid.models.families import AR, ARMA, ARMAX, ARX, BJ, OE
from bayes_sysid.models.fir import FIR
from bayes_sysid.models.greybox import GreyBox
from bayes_sysid.models.methods import CV, IV, PEM
from bayes_sysid.models.polynomial import Polynomial
from bayes_sysid.models.statespace import StateSpace
from bayes_sysid.posterior.response import FrequencyResponse, Response
from bayes_sysid.posterior.roots import Roots
from bayes_sysid.posterior.validation import Validation
from bayes_sysid.result import Posterior
from bayes_sysid.selection.compare import compare
from bayes_sysid.selection.identify import identify
from bayes_sysid.solvers import regression
from bayes_sysid.solvers.excitation import excitation_order
from bayes_sysid.storage import load
from bayes_sysid.support.errors import DataError, DataWarning, ModelWarning
from bayes_sysid.support.notes import Note

__all__ = [
    "AR",
    "ARMA",
    "ARMAX",
    "ARX",
    "BJ",
    "CV",
    "FIR",
    "IV",
    "OE",
    "PEM",
    "Data",
    "DataError",
    "DataWarning",
    "FrequencyResponse",
    "GreyBox",
    "Model",
    "ModelWarning",
    "Note",
    "Polynomial",
    "Posterior",
    "Response",
    "Roots",
    "StateSpace",
    "Validation",
    "compare",
    "excitation_order",
    "identify",
    "kernels",
    "load",
    "noise",
    "read",
    "regression",
    "study",
]
