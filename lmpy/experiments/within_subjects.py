"""Errors for repeated measures that do not assume sphericity: each mean and each contrast has its own.

An estimate is a sum Σ aₛ·yₛ over the subjects, where yₛ holds a subject's cells. The subjects are independent and share
one covariance Σ of the cells, so its variance is Σ aₛ'·Σ·aₛ. Pooled errors take Σ to be spherical. Here it is the
covariance of the subjects' residuals, which makes the difference between two times a paired t test:

>>> import lmpy
>>> scores = {"y": [1, 2, 30, 4, 6, 7, 2, 5, 90], "subject": sorted("abc" * 3), "time": list("xyz" * 3)}
>>> pairs = lmpy.aov("y ~ time + Error(subject/time)", scores).emmeans("time").pairs()
>>> pairs.table.loc[0, ["estimate", "SE", "df"]].astype(float).round(3).tolist()
[-2.0, 0.577, 2.0]
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import scipy.linalg

from lmpy.common.blas import Array, matmul, norms, solve_triangle, triangulate
from lmpy.common.errors import count, first_few, warn
from lmpy.covariance.covariance import Covariance, Sandwich
from lmpy.data.values import Factor, as_numbers
from lmpy.experiments.across_strata import StrataCovariance, estimating_maps, strata_estimator
from lmpy.experiments.strata import INTERCEPT, WITHIN, Strata, grouped, positive_rows, stratify
from lmpy.experiments.subjects import Subjects
from lmpy.experiments.unbalanced import pooled_estimator
from lmpy.fit.least_squares import LeastSquaresFit, fit_frame, problem
from lmpy.linalg.solution import Solution

OWN_ERRORS = "Each estimate has its own error, so sphericity is not assumed "


@dataclass(frozen=True, kw_only=True)
class UnstructuredCovariance(Sandwich):
    """A sandwich that lets the cells of a subject have any variances and correlations.

    Attributes
    ----------
    pooled : the covariance under sphericity, which knows the strata that an estimate draws on.
    contrast_df : for each of its strata, the residual df of one contrast of the cells.
    """

    pooled: StrataCovariance
    contrast_df: Array
    df_varies: ClassVar[bool] = True

    def standard_errors(self, factor: Array) -> Array:
        """Return each estimate's √Σ aₛ'·Σ·aₛ, or NaN where the pooled error is unknown too."""
        variances = sum(weight * norms(matmul(root, factor.T)) ** 2 for weight, root in self.parts)
        is_known = ~np.isnan(self.pooled.standard_errors(factor)) & (variances >= 0)
        return self.sigma * np.sqrt(np.where(is_known, variances, np.nan))

    def degrees_of_freedom(self, factor: Array) -> Array:
        """Return the least df among the strata that each estimate draws on."""
        needs = self.pooled.shares(factor)[1]
        df = np.where(needs, self.contrast_df[:, None], np.inf).min(axis=0)
        return np.where((df > 0) & needs.any(axis=0), df, np.nan)


def follow_up_estimator(strata: Strata, pooled: bool) -> tuple[LeastSquaresFit, Solution, Covariance]:
    """Return the fit, coefficients and covariance for marginal means, with their own errors for repeated measures."""
    strata.fit.univariate("emmeans()")
    subjects = Subjects.of(strata)
    if pooled or not _are_repeated_measures(subjects):
        return strata.fit, *pooled_estimator(strata)

    name = subjects.stratum.name
    is_complete = np.bincount(subjects.codes) == subjects.width
    if is_complete.sum() < 2 or not subjects.have_one_weight:
        warn(
            f"These errors are pooled, and assume sphericity. For each estimate to have its own, two or more levels of "
            f'{name} need every cell, and each needs one weight for all its rows. vcov="iid" pools without a warning.'
        )
        return strata.fit, *pooled_estimator(strata)

    notes = [OWN_ERRORS]
    if names := subjects.names(~is_complete):
        left_out = f"Left out for lacking a cell: {count(len(names), 'level')} of {name} ({first_few(names, 10)})"
        warn(f'{left_out}. vcov="iid" uses all the rows, but assumes sphericity.')
        notes.append(f"{left_out} ")
        subjects = Subjects.of(_on_rows(strata, is_complete[subjects.codes]))
    solution, covariance = strata_estimator(subjects.strata)
    return subjects.strata.fit, solution, replace(_unstructured(subjects, covariance), notes=tuple(notes))


def _are_repeated_measures(subjects: Subjects) -> bool:
    """Tell whether every within factor is in Error(subject/...), and no subject has two rows in a cell."""
    errors = subjects.strata.variables
    terms = [set(each.variables) for each in subjects.within if each.name != WITHIN]
    return (
        bool(terms)
        and all(term > set(subjects.stratum.variables) for term in terms)
        and all(any(text in term for term in terms) for text in subjects.factors)
        and all(isinstance(value, Factor) for value in errors.values())
        and subjects.filled_cells()[1].max() == 1
    )


def _on_rows(strata: Strata, chosen: Array) -> Strata:
    """Fit again to the chosen ones among the rows that count."""
    fit = strata.fit
    frame = fit.frame()
    rows = np.arange(frame.size)[positive_rows(fit)][chosen]
    smaller = replace(
        frame,
        variables={text: value.take(rows) for text, value in frame.variables.items()},
        size=len(rows),
        kept=rows if frame.kept is None else frame.kept[rows],
        complete=None,
        response=None if frame.response is None else as_numbers(frame.response.take(rows)),
        weights=None if frame.weights is None else frame.weights[rows],
        offset=None if frame.offset is None else frame.offset[rows],
    )
    return stratify(fit_frame(fit.design, smaller, fit.solver), strata.terms)


def _projections(subjects: Subjects) -> Iterator[Array]:
    """Yield √w·[X, y] projected on each stratum, with the rows in order of subject and then of cell."""
    fit = subjects.strata.fit
    order = np.lexsort([subjects.cells, subjects.codes])
    rows = np.arange(fit.frame().size)[positive_rows(fit)][order]
    root_weights = fit.frame().root_weights[rows, None]
    z = problem(fit.design, fit.frame()).dense()[rows]
    for stratum in subjects.between:  # These are nested, so each is the group means of what the others leave.
        groups = grouped([subjects.values[text].take(order) for text in stratum.variables], len(z)).codes
        totals = np.column_stack([np.bincount(groups, column) for column in (root_weights * z).T])
        means = totals / np.bincount(groups, root_weights[:, 0] ** 2)[:, None]
        part = root_weights * means[groups]
        z = z - part
        yield part
    for contrasts in subjects.contrasts():
        yield (contrasts @ (contrasts.T @ z.reshape(subjects.size, subjects.width, -1))).reshape(z.shape)


def _unstructured(subjects: Subjects, pooled: StrataCovariance) -> UnstructuredCovariance:
    """Estimate Σ aₛ'·Σ·aₛ, from each stratum's share of the weights aₛ and of the residuals."""
    strata = subjects.strata
    size = subjects.size
    width = subjects.width
    outer = [each.name for each in subjects.between[:-1] if each.name != INTERCEPT]
    df = {each.name: float(each.residual_df) for each in subjects.between if each.name != INTERCEPT}
    df |= {each.name: each.residual_df * size / each.dimension for each in subjects.within}

    weights = np.zeros((size * width, strata.fit.solution.rank))
    residuals = np.zeros((size * width, 1))
    for stratum, z, estimating in zip(strata.strata, _projections(subjects), estimating_maps(strata)):
        residual = z[:, -1:]
        if len(stratum.kept):
            q, r = scipy.linalg.qr(stratum.triangle[:, stratum.kept], mode="economic")
            basis = solve_triangle(r, z[:, stratum.kept].T, transpose=True).T
            weights += matmul(basis, matmul(estimating, q).T)
            residual = residual - matmul(basis, matmul(q.T, stratum.triangle[:, -1:]))
        if stratum.residual_df and stratum.name not in (INTERCEPT, *outer):
            residuals += residual / (pooled.sigma * np.sqrt(df[stratum.name]))
    root = triangulate(residuals.reshape(size, width))  # Σ = σ²·rootᵀ·root.
    parts = [(1.0, triangulate((root @ weights.reshape(size, width, -1)).reshape(-1, weights.shape[1])))]

    # Where subjects are grouped, as in schools, the groups' own mean square takes the place of the subjects'.
    subject_square = np.sum(root.sum(axis=1) ** 2) / width
    for source, (weight, estimating) in zip(pooled.sources, pooled.parts):
        if source < len(outer):
            parts.append((weight - subject_square, estimating))
    return UnstructuredCovariance(
        pooled.sigma,
        subjects.stratum.residual_df,
        parts=tuple(parts),
        pooled=pooled,
        contrast_df=np.array(list(df.values())),
    )
