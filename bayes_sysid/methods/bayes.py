"""The posterior, with the hyperparameters integrated out."""

from bayes_sysid.data.record import Data
from bayes_sysid.methods.base import Method, from_integrals
from bayes_sysid.posterior.contents import Contents, FitInfo
from bayes_sysid.problems.family import Family
from bayes_sysid.support import Note


class Bayes(Method):
    def run(self, family: Family, experiments: list[Data]) -> Contents:
        integrals = [family.integrate(group) for group in family.groups(experiments)]
        text = "The check on the approximation failed: {}, so the bands and the evidence are rough."
        remedy = "Use model.sample(data), or lower the orders."
        notes = [Note("rough", text.format(each.roughness), remedy) for each in integrals if each.roughness][:1]
        return from_integrals(experiments, FitInfo("bayes", notes=notes), integrals)
