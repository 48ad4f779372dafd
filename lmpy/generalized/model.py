"""`glm`, and `GeneralizedLinearModel`, which adds to `Model` what is true of a family and a link."""

from functools import partial

from lmpy.common.options import Formula, NaAction, Tolerance, checked
from lmpy.design.model_data import read_formula
from lmpy.fit.fit import Solver
from lmpy.generalized.families import FamilyName, LinkName, family_named
from lmpy.generalized.fit import GeneralizedFit, fit_generalized
from lmpy.generalized.response import read_response
from lmpy.model import Model
from lmpy.report.fits import fit_report
from lmpy.report.layout import Part
from lmpy.typing import ClusterOption, ContrastsOption, Env, RowOption, TableLike, VcovOption


@checked
class GeneralizedLinearModel(Model):
    """A fitted generalised linear model, from `glm`."""

    _fit: GeneralizedFit
    summary = anova = glance = None  # type: ignore[assignment]

    def _report(self, digits: int | None) -> list[Part]:
        return fit_report(self.call, self.coef, digits)


@checked
def glm(
    formula: Formula,
    data: TableLike | None = None,
    family: FamilyName | None = None,
    *,
    link: LinkName | None = None,
    subset: RowOption = None,
    weights: RowOption = None,
    offset: RowOption = None,
    contrasts: ContrastsOption = None,
    na_action: NaAction = "omit",
    singular_ok: bool = True,
    tol: Tolerance = 1e-7,
    env: Env = None,
    vcov: VcovOption = None,
    cluster: ClusterOption = None,
) -> GeneralizedLinearModel:
    """Fit a generalised linear model."""
    assert family
    chosen = family_named(family, link)
    terms, model_data = read_formula(formula, data)
    design, frame, snapshot = model_data.prepare(
        terms,
        subset=subset,
        weights=weights,
        offset=offset,
        contrasts=contrasts,
        na_action=na_action,
        env=env,
        vcov=vcov,
        cluster=cluster,
        function="glm",
        read_response=partial(read_response, chosen),
    )
    return GeneralizedLinearModel(fit_generalized(design, frame, chosen, Solver("auto", tol, singular_ok)), snapshot)
