"""`MixedFit`: the least-squares solution of the whitened rows, with the variances that whiten them."""

import math
from dataclasses import dataclass
from typing import NoReturn, final

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError
from lmpy.covariance.covariance import Covariance
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.fit.fit import Fit, Solver, rows_not_kept
from lmpy.fit.least_squares import fit_frame
from lmpy.fit.residuals import solver_matrix, weighted_residuals
from lmpy.formula.syntax import Node
from lmpy.mixed.optimum import Optimum, find_optimum
from lmpy.mixed.terms import Block, RandomTerm, random_terms


@final
@dataclass(kw_only=True)
class MixedFit(Fit):
    """A linear mixed model. Its design is that of the fixed effects.

    Attributes
    ----------
    written : the random terms as the formula has them.
    covariances, modes : for each of the `random` terms, the covariance of a level's effects, and every level's effects.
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
    blocks: list[Block] | None = None
    optimum: Optimum | None = None

    @property
    def sigmas(self) -> Array:
        return np.array([self.residual_sd])

    @property
    def test_df(self) -> float:
        return self.df_residual

    @property
    def deviances(self) -> Array:
        return -2 * self.logliks

    @property
    def logliks(self) -> Array:
        return np.array([self.loglik])

    @property
    def variance_parameters(self) -> int:
        return 1 + sum(len(each) * (len(each) + 1) // 2 for each in self.covariances)

    @property
    def covariance(self) -> Covariance:
        """The covariance of the fixed effects, with Satterthwaite's degrees of freedom."""
        return Covariance(self.sigma, self.test_df)

    def weighted_step(self, purpose: str) -> NoReturn:
        raise LmpyError(f"{purpose} is not available for a mixed model, whose rows are not independent.")

    def refit(self, design: Design, frame: ModelFrame | None, solver: Solver) -> "MixedFit":
        if frame is None:
            raise rows_not_kept("A refit")
        return fit_mixed(design, frame, self.written, self.reml, solver)


def fit_mixed(design: Design, frame: ModelFrame, written: tuple[Node, ...], reml: bool, solver: Solver) -> MixedFit:
    """Fit the fixed effects of the design beside the random terms that are `written`."""
    terms, blocks = random_terms(written, design, frame)
    ordinary = fit_frame(design, frame, solver)
    length = float(ordinary.residual_lengths[0])
    q = ordinary.solution.q_times(solver_matrix(ordinary, "", weighted=True), np.eye(ordinary.solution.rank))
    qe = np.hstack([q, weighted_residuals(ordinary, "") / length])
    optimum = find_optimum(blocks, qe, frame.root_weights, reml)
    df = optimum.at.likelihood.df
    sigma = length * optimum.at.triangle[-1, -1] / math.sqrt(df)
    log_det_x = 2 * np.log(np.abs(ordinary.solution.r[:, ordinary.solution.kept].diagonal())).sum()
    constant = df * (1 + math.log(2 * math.pi / df) + 2 * math.log(length)) + reml * log_det_x
    return MixedFit(
        design,
        ordinary.solution.whitened(optimum.at.triangle),
        solver,
        frame,
        written=written,
        reml=reml,
        random=terms,
        covariances=[sigma**2 * each for each in optimum.covariances],
        modes=[length * each for each in optimum.modes],
        residual_sd=sigma,
        loglik=-(optimum.at.criterion + constant - ordinary.totals.log_weights) / 2,
        is_singular=optimum.is_singular,
        blocks=blocks,
        optimum=optimum,
    )
