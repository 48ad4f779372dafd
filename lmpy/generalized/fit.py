"""`GeneralizedFit`: the last weighted step of a generalised linear model, with its family."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, final

import numpy as np

from lmpy.common.blas import Array
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.fit.fit import Fit, Solver, rows_not_kept
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import positive
from lmpy.fit.scale import Scale
from lmpy.generalized.families import Family
from lmpy.generalized.irls import irls


class Misfit(NamedTuple):
    """What a fit knows of its misfit, even without its rows.

    Attributes
    ----------
    pearson, pearson_df : the sum of the squared Pearson residuals, and its degrees of freedom.
    """

    deviance: float
    loglik: float
    pearson: float
    pearson_df: int
    iterations: int


class WorkingRows(NamedTuple):
    """The last weighted step, and the linear predictor η of each fitted row."""

    step: LeastSquaresFit
    eta: Array


@final
@dataclass(kw_only=True)
class GeneralizedFit(Fit):
    """The fit that makes a family's deviance least. Its frame has the response and the prior weights.

    Attributes
    ----------
    working : None if the rows were not kept.
    known_null_deviance : for a fit that has no rows to find it from.
    event : what a binomial model counts, in words.
    """

    family: Family
    misfit: Misfit
    working: WorkingRows | None = None
    known_null_deviance: float | None = None
    event: str | None = None

    @property
    def dispersion(self) -> float:
        """φ, which is 1 or else Pearson's statistic over its degrees of freedom."""
        return self.misfit.pearson / (self.misfit.pearson_df or math.nan) if self.family.has_dispersion else 1.0

    @property
    def sigmas(self) -> Array:
        return np.sqrt([self.dispersion])

    @property
    def test_df(self) -> float:
        return self.misfit.pearson_df if self.family.has_dispersion else math.inf

    @property
    def deviances(self) -> Array:
        return np.array([self.misfit.deviance])

    @property
    def logliks(self) -> Array:
        return np.array([self.misfit.loglik])

    @property
    def variance_parameters(self) -> int:
        return int(self.family.has_dispersion)

    @property
    def scale(self) -> Scale | None:
        link = self.family.link
        return Scale(link.name, link.steps) if link.steps else super().scale

    @property
    def scale_name(self) -> str | None:
        return self.family.link.name if self.family.link.steps else super().scale_name

    @cached_property
    def null_deviance(self) -> float:
        """The deviance of the model with only the offset and any intercept."""
        if self.known_null_deviance is not None:
            return self.known_null_deviance
        terms = replace(self.design.terms, terms=(), absorbed=(), intercept=self.solution.has_constant)
        design = replace(self.design.with_terms(terms), absorbed=())
        return self.refit(design, replace(self.frame(), absorbed_codes=()), Solver()).misfit.deviance

    def eta(self, purpose: str) -> Array:
        """Return the linear predictor of each fitted row."""
        return self._working(purpose).eta

    def weighted_step(self, purpose: str) -> LeastSquaresFit:
        return self._working(purpose).step

    def _working(self, purpose: str) -> WorkingRows:
        if self.working is None:
            raise rows_not_kept(purpose)
        return self.working

    def refit(self, design: Design, frame: ModelFrame | None, solver: Solver) -> "GeneralizedFit":
        if frame is None:
            raise rows_not_kept("A refit")
        return fit_generalized(design, frame, self.family, solver)


def fit_generalized(design: Design, frame: ModelFrame, family: Family, solver: Solver) -> GeneralizedFit:
    """Find the β that makes the family's deviance least."""
    assert frame.response is not None
    step, eta, iterations = irls(design, frame, family, solver)
    used = positive(frame)
    y = frame.response.values[used]
    mu = family.link.inverse(eta[used])
    weights = frame.root_weights[used] ** 2
    misfit = Misfit(
        deviance=float(weights @ family.deviance(y, mu)),
        loglik=family.loglik(y, mu, weights) if family.loglik else math.nan,
        pearson=float(weights @ ((y - mu) ** 2 / family.variance(mu))),
        pearson_df=step.df_residual,
        iterations=iterations,
    )
    return GeneralizedFit(
        design, step.solution, solver, frame, family=family, misfit=misfit, working=WorkingRows(step, eta)
    )
