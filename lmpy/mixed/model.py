"""`lmer`, and `MixedModel`, which adds to `Model` what is true of a mixed model."""

from functools import cached_property

from lmpy.common.options import Formula, NaAction, checked
from lmpy.covariance.covariance import Covariance
from lmpy.design.model_data import read_formula
from lmpy.fit.fit import Solver
from lmpy.mixed.fit import MixedFit, fit_mixed
from lmpy.model import Model
from lmpy.report.fits import fit_report
from lmpy.report.layout import Part
from lmpy.typing import ContrastsOption, Env, RowOption, TableLike


@checked
class MixedModel(Model):
    """A fitted linear mixed model, from `lmer`."""

    _fit: MixedFit
    summary = anova = glance = None  # type: ignore[assignment]

    def _report(self, digits: int | None) -> list[Part]:
        return fit_report(self.call, self.coef, digits)

    @cached_property
    def _default_covariance(self) -> Covariance:
        return self._fit.covariance


@checked
def lmer(
    formula: Formula,
    data: TableLike | None = None,
    *,
    reml: bool = True,
    subset: RowOption = None,
    weights: RowOption = None,
    offset: RowOption = None,
    contrasts: ContrastsOption = None,
    na_action: NaAction = "omit",
    env: Env = None,
) -> MixedModel:
    """Fit a linear mixed model."""
    terms, model_data = read_formula(formula, data)
    design, frame, snapshot = model_data.prepare(
        terms.without_random,
        subset=subset,
        weights=weights,
        offset=offset,
        contrasts=contrasts,
        na_action=na_action,
        env=env,
        function="lmer",
    )
    return MixedModel(fit_mixed(design, frame, terms.random, reml, Solver()), snapshot)
