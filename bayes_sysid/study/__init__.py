"""Simulated plants and records, exact risks, and Monte Carlo comparisons of estimators."""

from bayes_sysid.study.heater import EXAMPLE_PLANT, example
from bayes_sysid.study.plant import Plant

__all__ = ["EXAMPLE_PLANT", "Plant", "example"]
