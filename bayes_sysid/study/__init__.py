"""Simulated plants and records, exact risks, and Monte Carlo comparisons of estimators."""

from bayes_sysid.study.jobs import fit_fleet
from bayes_sysid.study.plant import Plant
from bayes_sysid.study.risk import Risk, risk
from bayes_sysid.study.runner import boxplot, run, summary
from bayes_sysid.study.scenario import EXAMPLE_PLANT, Scenario, example, random_plant
from bayes_sysid.study.signals import add_noise, chirp, low_pass, multisine, prbs, white

__all__ = [
    "EXAMPLE_PLANT",
    "Plant",
    "Risk",
    "Scenario",
    "add_noise",
    "boxplot",
    "chirp",
    "example",
    "fit_fleet",
    "low_pass",
    "multisine",
    "prbs",
    "random_plant",
    "risk",
    "run",
    "summary",
    "white",
]
