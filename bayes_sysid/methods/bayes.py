"""The posterior, with the hyperparameters integrated out."""

from bayes_sysid.data.record import Data
from bayes_sysid.methods.base import Method, from_integrals
from bayes_sysid.posterior.contents import Contents, FitInfo
from bayes_sysid.problems.family import Family
from bayes_sysid.support import Note


class Bayes(Method):
    def run(self, family: Family, experiments: list[Data]) -> Contents:
        integrals = [family.integrate(group) for group in family.groups(experiments)]
        notes = []
        if rough := [integral.diagnostics["effective_points"] for integral in integrals if integral.is_rough]:
            text = (
                f"The check on the approximation failed: importance sampling left {min(rough):.0f} effective points, "
                "so the bands and the evidence are rough."
            )
            notes.append(Note("rough", text, "Use model.sample(data), or lower the orders."))
        return from_integrals(experiments, FitInfo("bayes", notes=notes), integrals)
