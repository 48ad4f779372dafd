"""How nearly the columns of X repeat one another: variance inflation, aliases and the condition number."""

import numpy as np
import pandas as pd

from lmpy.columns.labels import labels
from lmpy.errors import DataError, LmpyError, first_few, warn
from lmpy.fit.fit import Fit
from lmpy.linalg.blas import Array, triangulate
from lmpy.linalg.rank import condition_number
from lmpy.linalg.solution import Solution


def _log_volume(vectors: Array) -> float:
    """½·log det(AᵀA) for the columns A."""
    return float(np.log(triangulate(vectors).diagonal()).sum())


def vif(fit: Fit) -> pd.DataFrame:
    """Fox and Monette's generalised variance inflation factor: GVIF = det(C)·det(XⱼᵀXⱼ).

    Xⱼ is the term's centred columns and C its block of (XᵀX)⁻¹. For one column this is 1 / (1 − R²), where R² is from
    regressing that column on the others.
    """
    design, solution = fit.design, fit.solution
    if solution.rank < solution.predictors:
        names = first_few(design.names[j] for j in solution.aliased)
        raise DataError(f"The inflation is infinite, because {names} is aliased. fit.alias() shows how.")
    if len(design.terms.terms) < 2:
        raise LmpyError("Variance inflation compares terms, so it needs at least two.")
    if not fit.solution.intercept:
        warn("Without an intercept, variance inflation is about zero rather than the means.")
    centred = solution.r[int(fit.solution.intercept) :]
    columns = [design.columns_of(term) for term in range(len(design.terms.terms))]
    gvif = np.exp(
        [2 * (_log_volume(solution.covariance_factor[each].T) + _log_volume(centred[:, each])) for each in columns]
    )
    df = np.array(design.widths)
    return pd.DataFrame({"GVIF": gvif, "Df": df, "GVIF^(1/(2*Df))": gvif ** (0.5 / df)}, labels(design.terms.labels))


def alias(fit: Fit) -> pd.DataFrame:
    """The matrix A in X_aliased = X_kept·Aᵀ: each aliased column as a combination of the kept ones."""
    solution = fit.solution
    return pd.DataFrame(solution.aliases.T, fit.names[solution.aliased], fit.names[solution.kept], copy=True)


def kappa(solution: Solution, exact: bool) -> float:
    """The condition number of X: its largest singular value over its smallest, or an estimate unless `exact`."""
    if not solution.predictors:
        raise LmpyError("A matrix with no columns has no condition number.")
    return condition_number(solution.r, exact) if solution.rank == solution.predictors else np.inf
