"""Tests of whether every row's error has the same variance, once any weights are allowed for."""

from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from lmpy.assumptions.auxiliary import Residuals, f_ratio
from lmpy.assumptions.results import HypothesisTest, LeveneTest
from lmpy.common.blas import Array
from lmpy.common.errors import DataError, LmpyError, first_few
from lmpy.design.recode import variable_names
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.solve import least_squares

Center: TypeAlias = Literal["median", "mean"]


def breusch_pagan(fit: LeastSquaresFit, studentize: bool) -> HypothesisTest:
    """Regress u = w·e² / mean(w·e²) on a constant and X. BP is n·R², or if not studentized, half the explained SS."""
    residuals = Residuals.of(fit, "bptest()")
    fit.without_absorbed("bptest()", "the residuals of small groups differ in variance even when the errors do not")
    residuals.require_df(2, "bptest()")
    design = fit.design
    used = residuals.used
    u = np.zeros((len(used), 1))
    u[used, 0] = residuals.values**2 / np.mean(residuals.values**2) - 1
    products = design.products(design.encode(fit.frame().variables))
    names = variable_names(design)
    if not design.terms.intercept:  # A variance is never zero on average, whatever the model says of the mean.
        products = [(), *products]
        names = ((), *names)
    matrix = LazyMatrix([*products, (u,)], len(used), None if used.all() else used.astype(float), names=names)
    auxiliary = least_squares(matrix, 1, True, "auto", fit.solver.tol)
    df = auxiliary.rank - 1
    if not df:
        raise LmpyError("bptest() asks whether the variance depends on the predictors, and this model has none.")
    explained = float(np.sum(auxiliary.effects[1:] ** 2))
    variance = float(np.mean(u[used] ** 2))
    if studentize and variance < 1e-20:
        raise DataError("bptest() has nothing to explain, because all the residuals are of one size.")
    statistic = explained / (variance if studentize else 2)
    method = "studentized Breusch-Pagan test" if studentize else "Breusch-Pagan test"
    return HypothesisTest(method, statistic, (df,), float(special.chdtrc(df, statistic)), "BP", design.terms.text)


def _cells(fit: LeastSquaresFit, used: Array) -> Array:
    """Return a number for each combination of the factors' levels that occurs."""
    design = fit.without_absorbed("levene_test()", "it compares the cells of the factors before the bar").design
    numeric = [text for text in design.variables if text not in design.factors]
    if numeric:
        raise LmpyError(
            f"levene_test() compares groups, so every predictor must be a factor, unlike {first_few(numeric)}. "
            "Use factor() if the numbers are labels, or else use bptest()."
        )
    cells = np.zeros(fit.nobs, int)
    for codes in design.encode(fit.frame().variables).values():
        cells = pd.factorize(cells * (int(codes.max()) + 1) + codes[used])[0]
    if not cells.any():
        raise LmpyError("levene_test() compares groups, and this model has only one. Add a factor.")
    return cells


def levene(fit: LeastSquaresFit, center: Center) -> LeveneTest:
    """Test by a one-way analysis of |r − the centre of r in its cell|, where r = √w·(y − the cell's mean)."""
    residuals = Residuals.of(fit, "levene_test()")
    cells = _cells(fit, residuals.used)
    roots = residuals.roots[residuals.used]
    sizes = np.bincount(cells)
    # A cell's rows share a fitted value, so their residuals differ as their responses do.
    means = np.bincount(cells, roots * residuals.values) / np.bincount(cells, roots**2)
    r = pd.Series(residuals.values - roots * means[cells])
    distances = np.abs((r - r.groupby(cells).transform(center)).to_numpy())
    spreads = np.bincount(cells, distances) / sizes
    between = sizes @ (spreads - distances.mean()) ** 2
    within = np.sum((distances - spreads[cells]) ** 2)
    if sizes.max() < 3 or within <= 1e-20 * np.sum(distances**2):
        raise DataError(
            "levene_test() needs a cell whose rows lie at different distances from its centre, which takes three "
            "rows or more. Use fewer factors, or use bptest()."
        )
    df = len(sizes) - 1, fit.nobs - len(sizes)
    f = f_ratio(float(between), float(within), *df)
    method = f"Levene's Test for Homogeneity of Variance (center = {center})"
    return LeveneTest(method, f, df, float(special.fdtrc(*df, f)), "F", fit.design.terms.text)
