"""Covariances that are robust to unequal variances, or to errors that are correlated within clusters.

Row i's score is qᵢeᵢ: its row of Q = √w·X·R⁻¹ times its residual. The middle of each sandwich is a sum of squares
of scores, taken a row at a time or after adding them up in each cluster. With absorbed factors, X is what they leave
of the columns, and `singletons.py` says what the small-sample factors count.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from lmpy.common.blas import Array, norms
from lmpy.common.errors import DataError, count, first_few
from lmpy.covariance.concentration import Grouping, cluster_support, row_support, whole_clusters
from lmpy.covariance.covariance import Sandwich
from lmpy.covariance.cr2 import BellMcCaffrey, cluster_axes
from lmpy.covariance.singletons import count_levels, counted_effects, without_singletons
from lmpy.data.values import Factor
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.leverage import leverages
from lmpy.fit.residuals import positive, solver_matrix, weighted_residuals
from lmpy.linalg.reduce import triangulate_blocks

Clusters: TypeAlias = Sequence[tuple[str, Factor]]

# The power of 1 / (1 − leverage) by which each kind inflates a residual. That of HC4 grows with the leverage.
INFLATION = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0, "HC4": 0.5}

# With fewer, tests on G − 1 degrees of freedom still reject too often.
FEW_CLUSTERS = 20

PURPOSE = "A robust covariance"


def unit_residuals(fit: LeastSquaresFit) -> Array:
    """√w·e / σ."""
    return weighted_residuals(fit.univariate(PURPOSE), PURPOSE)[:, 0] / (fit.sigma or 1.0)


def row_scores(fit: LeastSquaresFit, residuals: Array, order: Array | None = None) -> Iterator[tuple[slice, Array]]:
    """Each row's score, a block at a time, with the rows in the given order."""
    z, residuals = solver_matrix(fit, PURPOSE, True, order), residuals if order is None else residuals[order]
    return ((rows, q * residuals[rows, None]) for rows, q in fit.solution.factors(z))


class Sample(NamedTuple):
    """The rows that count towards the small-sample factors, their number n, and n − p."""

    rows: Array
    size: int
    df: float


def _sample(fit: LeastSquaresFit, kind: str, clusters: Clusters) -> Sample:
    rows = positive(fit.frame())
    if not fit.design.absorbed:
        return Sample(rows, fit.nobs, fit.df_residual or np.nan)
    rows = without_singletons(fit.absorbed_codes, rows)
    factors, ways = [codes[rows] for codes in fit.absorbed_codes], [factor.codes[rows] for _, factor in clusters]
    size, parameters = int(rows.sum()), fit.solution.rank + counted_effects(factors, ways)
    if kind == "HC1" and fit.df_residual and size <= parameters:
        raise DataError(
            f"HC1 counts {parameters:,} parameters, and only {count(size, 'row')} are not singletons. "
            "Leave out any absorbed factor that the others determine, or use 'HC0'."
        )
    return Sample(rows, size, size - parameters if fit.df_residual else np.nan)


def _singleton_notes(fit: LeastSquaresFit, sample: Sample) -> tuple[str, ...]:
    singletons = fit.nobs - sample.size
    return (f"  ({count(singletons, 'singleton')} left out of the standard errors)",) if singletons else ()


def score_noise(fit: LeastSquaresFit) -> Array:
    """The rounding error in each response's scores, over its σ. It grows with the response and X's collinearity."""
    with np.errstate(all="ignore"):
        collinearity, response = fit.solution.collinearity, fit.solution.response_lengths / fit.sigmas
    return np.fmin(1e-7, 1e-14 * collinearity.max(initial=1.0) * response)


def row_deflation(fit: LeastSquaresFit, kind: str) -> Array:
    """What each residual is divided by: a power of 1 − h. It is 0 where the fit passes through the row."""
    h, remainder = leverages(fit, f"{kind}, unlike HC1,")
    power: Array | float = INFLATION[kind]
    if kind == "HC4" and (counted := h[_sample(fit, kind, ()).rows]).any():
        power = power * np.minimum(4.0, h / counted.mean())
    return np.asarray(remainder**power)


def heteroskedastic(fit: LeastSquaresFit, kind: str) -> Sandwich:
    """M = Σ ωᵢ·eᵢ²·qᵢqᵢᵀ, where ω is 1 for HC0, n / (n − p) for HC1, 1 / (1 − h) for HC2 and its square for HC3.

    HC4 has 1 / (1 − h) to the power min(4, n·h / p).
    """
    residuals = unit_residuals(fit)
    support = row_support(fit, residuals)
    why_no_matrix = None
    if INFLATION[kind]:
        remainder = row_deflation(fit, kind)
        if support.lone is not None:
            lengths = np.concatenate([norms(q, axis=1) for _, q in row_scores(fit, np.ones(len(residuals)))])
            exact = (remainder == 0) & (lengths > 1e-7)  # Not the rows that absorbed factors alone fit.
            why_no_matrix = (
                f"{kind} divides by 1 − leverage, and the fit passes exactly through the rows "
                f"{first_few(fit.frame().index[exact])}. Use 'HC1', or leave those rows out."
            )
        residuals = residuals / np.where(remainder == 0, np.inf, remainder)  # Such a row has no score.
    triangle = triangulate_blocks((block for _, block in row_scores(fit, residuals)), fit.solution.rank)
    sample = _sample(fit, kind, ())
    weight = sample.size / sample.df if kind == "HC1" else 1.0
    notes = (f"Standard errors: heteroskedasticity-consistent ({kind})", *_singleton_notes(fit, sample))
    middle: dict[str, Any] = {"parts": ((weight, triangle),), "noise": score_noise(fit)[0]}
    return Sandwich(fit.sigma, fit.df_residual, notes, support=support, why_no_matrix=why_no_matrix, **middle)


def _cluster_totals(
    fit: LeastSquaresFit, residuals: Array, groups: Array, grouping: Grouping | None
) -> Iterator[Array]:
    """Yield each cluster's total score. A `grouping` examines the rows of Q while they are at hand."""
    for rows, q, starts in whole_clusters(fit, groups):
        if grouping is not None:
            grouping.examine(rows, q, starts)
        q *= residuals[rows, None]
        yield np.add.reduceat(q, starts)


def _corrected_totals(
    fit: LeastSquaresFit, residuals: Array, groups: Array, kind: str, kept: list[tuple[Array, Array, Array]]
) -> Iterator[Array]:
    """The same, with the residuals inflated by (I − Hg) to the power −½ for HC2, and −1 for HC3."""
    for batch, scores in cluster_axes(fit, groups, residuals):
        axes = batch.axes[:, :, : fit.solution.rank]  # The rest is along the absorbed factors.
        stretch = batch.stretch(INFLATION[kind])
        kept.append((batch.axes, batch.leverage, stretch))
        yield np.einsum("gk,gkj->gj", scores * stretch, axes)


def _intersection(factors: Iterable[Factor]) -> Array:
    groups = np.zeros(1, int)
    for factor in factors:
        groups = pd.factorize(groups * (len(factor.levels) + 1) + factor.codes)[0]
    return groups


def clustered(fit: LeastSquaresFit, kind: str, clusters: Clusters) -> Sandwich:
    """M = Σ sg·sgᵀ over the clusters' total scores sg. Tests have G − 1 degrees of freedom, for G clusters.

    HC0 multiplies M by G / (G − 1), and HC1 by (n − 1) / (n − p) too. Several ways combine by inclusion and
    exclusion, and have the least G. With absorbed factors, the least G is in every multiplier too.
    """
    residuals, sample, rank = unit_residuals(fit), _sample(fit, kind, clusters), fit.solution.rank
    numbers = [count_levels(factor.codes[sample.rows]) for _, factor in clusters]
    if (least := min(numbers)) < 2:
        raise DataError(
            "Clustered standard errors need at least two clusters"
            + (", without singletons." if fit.design.absorbed else ".")
        )
    parts: list[tuple[float, Array]] = []
    batches: list[tuple[Array, Array, Array]] = []
    groupings: list[Grouping] = []
    for ways in range(1, len(clusters) + 1):
        for chosen in combinations(clusters, ways):
            groups, weight = _intersection(factor for _, factor in chosen), (-1.0) ** (ways + 1)
            grouping = Grouping(fit, groups) if ways == 1 else None
            if INFLATION[kind] and rank:
                batches.clear()
                totals = _corrected_totals(fit, residuals, groups, kind, batches)
            else:
                totals = _cluster_totals(fit, residuals, groups, grouping)
                number = least if fit.design.absorbed else count_levels(groups[sample.rows])
                weight *= number / (number - 1) * ((sample.size - 1) / sample.df if kind == "HC1" else 1)
            parts.append((weight, triangulate_blocks(totals, rank)))
            if grouping is not None:
                groupings.append(grouping)
                if batches:
                    grouping.take_axes(batches)

    by = " and ".join(f"{name} ({count(number, 'cluster')})" for (name, _), number in zip(clusters, numbers))
    middle: dict[str, Any] = {"parts": tuple(parts), "noise": score_noise(fit)[0], "clusters": least}
    middle["support"] = cluster_support(fit, groupings, kind == "HC2")
    if kind == "HC3" and middle["support"].lone is not None:
        middle["why_no_matrix"] = "HC3 is undefined here, because some coefficient rests on one cluster. Use 'HC2'."
    if kind == "HC2" and len(clusters) == 1 and rank:
        notes = [
            f"Standard errors: clustered by {by}, CR2",
            *_singleton_notes(fit, sample),
            f"t tests on Bell-McCaffrey df; joint tests on {least - 1} df",
        ]
        return BellMcCaffrey(fit.sigma, least - 1, tuple(notes), batches=tuple(batches), **middle)
    notes = [f"Standard errors: clustered by {by}, {kind}; tests on {least - 1} df", *_singleton_notes(fit, sample)]
    if least < FEW_CLUSTERS and kind != "HC2":
        notes.append(f'With fewer than {FEW_CLUSTERS} clusters, vcov="HC2" (CR2) gives more reliable tests.')
    return Sandwich(fit.sigma, least - 1, tuple(notes), **middle)
