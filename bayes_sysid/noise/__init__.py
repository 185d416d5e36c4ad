"""Noise models: what is believed about the part of the output that the inputs do not explain."""

from bayes_sysid.noise.colour import ARMA, Drift, Noise, split
from bayes_sysid.noise.innovations import FLOOR, Innovations, Known, StudentT, White

__all__ = ["ARMA", "Drift", "Known", "StudentT", "White"]
