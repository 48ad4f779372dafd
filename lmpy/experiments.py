"""`aov`, for designed experiments, and the fits that it returns."""

from lmpy.design.clusters import cluster_options
from lmpy.design.learning import design_and_frame
from lmpy.design.snapshot import Snapshot
from lmpy.design.specification import read, specify, terms_for
from lmpy.fit.fit import Solver
from lmpy.fit.fitting import fit_frame
from lmpy.linear_model import LinearModel
from lmpy.options import Formula, Method, NaAction, Tolerance, checked
from lmpy.typing import ClusterOption, ContrastsOption, Env, RowOption, TableLike, VcovOption
from lmpy.variance.strata import Strata, stratify


class AovModel(LinearModel):
    """A fit from `aov` without `Error()`."""


class StrataModel:
    """A fit from `aov` with `Error()`."""

    def __init__(self, strata: Strata, snapshot: Snapshot) -> None:
        self._strata, self._snapshot = strata, snapshot


@checked
def aov(
    formula: Formula,
    data: TableLike,
    *,
    subset: RowOption = None,
    weights: RowOption = None,
    offset: RowOption = None,
    contrasts: ContrastsOption = None,
    na_action: NaAction = "omit",
    method: Method = "auto",
    singular_ok: bool = True,
    tol: Tolerance = 1e-7,
    env: Env = None,
    vcov: VcovOption = None,
    cluster: ClusterOption = None,
) -> AovModel | StrataModel:
    """Fit the analysis of variance of a designed experiment."""
    row_options = {"subset": subset, "weights": weights, "offset": offset} | cluster_options(cluster)
    terms, table = terms_for(formula, data)
    specification = specify(terms.fixed, table, row_options, contrasts, na_action, env, vcov)
    columns = read(specification, table, row_options).copied()
    design, frame = design_and_frame(specification, columns, table.names)
    fit, snapshot = fit_frame(design, frame, Solver(method, tol, singular_ok)), Snapshot.of(data, env, columns)
    return StrataModel(stratify(fit, terms), snapshot) if terms.error else AovModel(fit, snapshot)
