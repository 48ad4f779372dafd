"""`MixedFit`: the least-squares solution of the whitened rows, with the variances that whiten them."""

import math
from dataclasses import dataclass
from typing import NoReturn, final

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, LmpyError
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.fit.fit import Fit, Solver, rows_not_kept
from lmpy.fit.least_squares import LeastSquaresFit, fit_frame
from lmpy.fit.residuals import solver_matrix, weighted_residuals
from lmpy.formula.syntax import Node
from lmpy.mixed.identification import refuse_unidentified
from lmpy.mixed.optimum import Optimum, find_optimum
from lmpy.mixed.satterthwaite import Satterthwaite
from lmpy.mixed.terms import Block, RandomTerm, random_terms


@final
@dataclass(kw_only=True)
class MixedFit(Fit):
    """A linear mixed model. Its design is that of the fixed effects.

    Attributes
    ----------
    written : the random terms as the formula has them.
    covariances, modes : for each of the `random` terms, the covariance of a level's effects, and every level's effects.
    covariance : that of the fixed effects, which gives each test its df.
    blocks, optimum : None if the rows were not kept.
    """

    written: tuple[Node, ...]
    reml: bool
    random: list[RandomTerm]
    covariances: list[Array]
    modes: list[Array]
    residual_sd: float
    loglik: float
    is_singular: bool
    covariance: Satterthwaite
    blocks: list[Block] | None = None
    optimum: Optimum | None = None

    @property
    def sigmas(self) -> Array:
        """The standard deviation σ of the errors within levels."""
        return np.array([self.residual_sd])

    @property
    def test_df(self) -> float:
        """n − p, which no test uses: each has its own df, from `covariance`."""
        return self.df_residual

    @property
    def deviances(self) -> Array:
        """−2·loglik, which under REML is the REML criterion."""
        return -2 * self.logliks

    @property
    def logliks(self) -> Array:
        """The log-likelihood at its maximum, which under REML is the restricted one."""
        return np.array([self.loglik])

    @property
    def variance_parameters(self) -> int:
        """The number of variances and covariances, with σ²."""
        return 1 + sum(len(each) * (len(each) + 1) // 2 for each in self.covariances)

    def weighted_step(self, purpose: str) -> NoReturn:
        """Refuse what needs independent rows."""
        raise LmpyError(f"{purpose} is not available for a mixed model, whose rows are not independent.")

    def refit(self, design: Design, frame: ModelFrame | None, solver: Solver) -> "MixedFit":
        """Fit other fixed effects beside the same random terms."""
        if frame is None:
            raise rows_not_kept("A refit")
        return fit_mixed(design, frame, self.written, self.reml, solver)


def fit_mixed(design: Design, frame: ModelFrame, written: tuple[Node, ...], reml: bool, solver: Solver) -> MixedFit:
    """Fit the fixed effects of the design beside the random terms that are `written`.

    Least squares comes first. It decides the rank, and turns [X, y] into orthonormal columns [Q, e], so that the search
    for the variances sees no units, origins or collinearity.
    """
    terms, blocks = random_terms(written, design, frame)
    ordinary = _least_squares(design, frame, solver)
    solution = ordinary.solution
    length = float(solution.residual_lengths[0])
    q = solution.q_times(solver_matrix(ordinary, "lmer()", weighted=True), np.eye(solution.rank))
    refuse_unidentified(terms, blocks, q, frame.weights)
    qe = np.hstack([q, weighted_residuals(ordinary, "lmer()") / length])

    optimum = find_optimum(blocks, qe, frame.root_weights, reml)
    triangle = optimum.at.triangle
    sigma = float(length * triangle[-1, -1] / math.sqrt(optimum.at.likelihood.df))
    return MixedFit(
        design,
        solution.whitened(triangle),
        solver,
        frame,
        written=written,
        reml=reml,
        random=terms,
        covariances=[sigma**2 * each for each in optimum.covariances],
        modes=[length * each for each in optimum.modes],
        residual_sd=sigma,
        loglik=-(optimum.at.criterion + _constant(ordinary, reml)) / 2,
        is_singular=optimum.is_singular,
        covariance=Satterthwaite.at(optimum, sigma),
        blocks=blocks,
        optimum=optimum,
    )


def _least_squares(design: Design, frame: ModelFrame, solver: Solver) -> LeastSquaresFit:
    """Return the fit of the fixed effects alone, after refusing one that leaves no residuals."""
    ordinary = fit_frame(design, frame, solver)
    if not ordinary.df_residual or ordinary.is_perfect:
        raise DataError(
            f"The fixed effects fit {design.responses[0]} exactly, so no variance is left to estimate. "
            "Check that the response varies, and that no term is a copy of it."
        )
    return ordinary


def _constant(ordinary: LeastSquaresFit, reml: bool) -> float:
    """Return the part of −2·loglik that the variances do not change, which is all of it where they are zero."""
    solution = ordinary.solution
    df = ordinary.df_residual if reml else ordinary.nobs
    log_rss = 2 * math.log(solution.residual_lengths[0])
    log_det = 2 * np.log(np.abs(solution.r[:, solution.kept].diagonal())).sum() if reml else 0.0  # Of X'WX.
    return float(df * (1 + math.log(2 * math.pi / df) + log_rss) + log_det - ordinary.totals.log_weights)
