"""How nearly the columns of X repeat one another: variance inflation, aliases and the condition number."""

import numpy as np
import pandas as pd

from lmpy.common.blas import Array, triangulate
from lmpy.common.errors import DataError, LmpyError, first_few, warn
from lmpy.data.labels import labels
from lmpy.fit.fit import Fit
from lmpy.fit.least_squares import problem
from lmpy.inference.coefficients import refuse_diverging
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.rank import condition_number
from lmpy.linalg.solution import Solution
from lmpy.linalg.solve import least_squares


def _log_volume(vectors: Array) -> float:
    """Return ½·log det(AᵀA) for the columns A."""
    return float(np.log(triangulate(vectors).diagonal()).sum())


def _centred_triangle(fit: Fit) -> Array:
    """Return R for the columns of X about their means. With absorbed factors, that takes the rows again."""
    if not fit.design.absorbed:
        return fit.solution.r[int(fit.solution.intercept) :]
    purpose = "vif() with absorbed factors"
    x = problem(fit.design, fit.weighted_step(purpose).frame(purpose))
    with_ones = LazyMatrix([(), *x.terms], x.rows, x.sqrt_weights, names=[(), *x.names])
    return least_squares(with_ones, len(fit.design.responses), True, "auto", 0.0).r[1:, 1:]


def vif(fit: Fit) -> pd.DataFrame:
    """Return Fox and Monette's generalised variance inflation factor: GVIF = det(C)·det(XⱼᵀXⱼ).

    Xⱼ is the term's centred columns and C its block of (XᵀX)⁻¹. For one column this is 1 / (1 − R²), where R² is from
    regressing that column on the others, and on any absorbed factors.
    """
    design = fit.design
    solution = fit.solution
    refuse_diverging(fit, "vif()")
    if solution.rank < solution.predictors:
        names = first_few(design.names[j] for j in solution.aliased)
        advice = "Remove it." if design.absorbed else "fit.alias() shows how."
        raise DataError(f"The inflation is infinite, because {names} is aliased. {advice}")
    if len(design.terms.terms) + bool(design.absorbed) < 2:
        raise LmpyError("Variance inflation compares terms, so it needs at least two.")
    if not solution.has_constant:
        warn("Without an intercept, variance inflation is about zero rather than the means.")
    terms = [set(term) for term in design.terms.terms]
    if any(term < other for term in terms for other in terms):
        warn(
            "With an interaction, the variance inflation of its main effects depends on their contrasts and zeros, and "
            "can be large for unrelated predictors. To judge collinearity, use the fit without its interactions."
        )
    centred = _centred_triangle(fit)
    gvif = np.empty(len(terms))
    for term in range(len(terms)):
        columns = design.columns_of(term)
        gvif[term] = np.exp(2 * (_log_volume(solution.covariance_factor[columns].T) + _log_volume(centred[:, columns])))
    df = np.array(design.widths)
    return pd.DataFrame({"GVIF": gvif, "Df": df, "GVIF^(1/(2*Df))": gvif ** (0.5 / df)}, labels(design.terms.labels))


def alias(fit: Fit) -> pd.DataFrame:
    """Return the matrix A in X_aliased = X_kept·Aᵀ: each aliased column as a combination of the kept ones."""
    solution = fit.solution
    if solution.rank < solution.predictors:
        names = first_few(fit.design.names[j] for j in solution.aliased)
        fit.without_absorbed("alias()", f"their dummies may be part of what determines {names}")
    return pd.DataFrame(solution.aliases.T, fit.names[solution.aliased], fit.names[solution.kept], copy=True)


def kappa(solution: Solution, exact: bool) -> float:
    """Return the condition number of X, its largest singular value over its least; or an estimate unless `exact`."""
    if not solution.predictors:
        raise LmpyError("A matrix with no columns has no condition number.")
    return condition_number(solution.r, exact) if solution.rank == solution.predictors else np.inf
