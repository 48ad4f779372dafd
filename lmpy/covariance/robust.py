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
    """Return the residuals in units of σ, √w·e / σ."""
    return weighted_residuals(fit.univariate(PURPOSE), PURPOSE)[:, 0] / (fit.sigma or 1.0)


def row_scores(fit: LeastSquaresFit, residuals: Array, order: Array | None = None) -> Iterator[tuple[slice, Array]]:
    """Yield each row's score, a block at a time, with the rows in the given order."""
    z = solver_matrix(fit, PURPOSE, True, order)
    residuals = residuals if order is None else residuals[order]
    return ((rows, q * residuals[rows, None]) for rows, q in fit.solution.factors(z))


class Sample(NamedTuple):
    """The rows that count towards the small-sample factors, their number n, and n − p."""

    rows: Array
    size: int
    df: float


def _sample(fit: LeastSquaresFit, kind: str, clusters: Clusters) -> Sample:
    """Return what the small-sample factors count, which with absorbed factors leaves out the singletons."""
    rows = positive(fit.frame())
    if not fit.design.absorbed:
        return Sample(rows, fit.nobs, fit.df_residual or np.nan)
    rows = without_singletons(fit.absorbed_codes, rows)
    factors = [codes[rows] for codes in fit.absorbed_codes]
    ways = [factor.codes[rows] for _, factor in clusters]
    size = int(rows.sum())
    parameters = fit.solution.rank + counted_effects(factors, ways)
    if kind == "HC1" and fit.df_residual and size <= parameters:
        raise DataError(
            f"HC1 counts {parameters:,} parameters, and only {count(size, 'row')} are not singletons. "
            "Leave out any absorbed factor that the others determine, or use 'HC0'."
        )
    return Sample(rows, size, size - parameters if fit.df_residual else np.nan)


def _singleton_notes(fit: LeastSquaresFit, sample: Sample) -> tuple[str, ...]:
    """Return the line that says how many singletons were not counted, if any."""
    singletons = fit.nobs - sample.size
    return (f"  ({count(singletons, 'singleton')} left out of the standard errors)",) if singletons else ()


def score_noise(fit: LeastSquaresFit) -> Array:
    """Return the rounding error in each response's scores, over its σ. It grows with y and X's collinearity."""
    with np.errstate(all="ignore"):
        collinearity = fit.solution.collinearity
        response = fit.solution.response_lengths / fit.sigmas
    return np.fmin(1e-7, 1e-14 * collinearity.max(initial=1.0) * response)


def row_deflation(fit: LeastSquaresFit, kind: str) -> Array:
    """Return the power of 1 − h that divides each residual. It is 0 where the fit passes through the row."""
    h, remainder = leverages(fit, f"{kind}, unlike HC1,")
    power: Array | float = INFLATION[kind]
    if kind == "HC4":
        counted = h[_sample(fit, kind, ()).rows]
        if counted.any():
            power = power * np.minimum(4.0, h / counted.mean())
    return np.asarray(remainder**power)


def _why_no_matrix(fit: LeastSquaresFit, kind: str, remainder: Array) -> str:
    """Return the reason that HC2, HC3 or HC4 has no whole matrix, naming the rows whose leverage is 1."""
    lengths = np.concatenate([norms(q, axis=1) for _, q in row_scores(fit, np.ones(len(remainder)))])
    exact = (remainder == 0) & (lengths > 1e-7)  # Not the rows that absorbed factors alone fit.
    return (
        f"{kind} divides by 1 − leverage, and the fit passes exactly through the rows "
        f"{first_few(fit.frame().index[exact])}. Use 'HC1', or leave those rows out."
    )


def heteroskedastic(fit: LeastSquaresFit, kind: str, df: float) -> Sandwich:
    """Estimate M = Σ ωᵢ·eᵢ²·qᵢqᵢᵀ, for tests with these `df`.

    ω is 1 for HC0 and n / (n − p) for HC1. It is 1 / (1 − h) for HC2, the square of that for HC3, and its power
    min(4, n·h / p) for HC4.
    """
    residuals = unit_residuals(fit)
    support = row_support(fit, residuals)
    why_no_matrix = None
    if INFLATION[kind]:
        remainder = row_deflation(fit, kind)
        residuals = residuals / np.where(remainder == 0, np.inf, remainder)  # A row of leverage 1 has no score.
        if support.lone is not None:
            why_no_matrix = _why_no_matrix(fit, kind, remainder)
    triangle = triangulate_blocks((block for _, block in row_scores(fit, residuals)), fit.solution.rank)
    sample = _sample(fit, kind, ())
    weight = sample.size / sample.df if kind == "HC1" else 1.0
    return Sandwich(
        fit.sigma,
        df,
        (f"Standard errors: heteroskedasticity-consistent ({kind})", *_singleton_notes(fit, sample)),
        parts=((weight, triangle),),
        noise=score_noise(fit)[0],
        support=support,
        why_no_matrix=why_no_matrix,
    )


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
    """Yield each cluster's total score, with residuals inflated by (I − Hg) to the power −½ for HC2 or −1 for HC3.

    The clusters' axes, leverages and stretches are added to `kept`.
    """
    for batch, scores in cluster_axes(fit, groups, residuals):
        axes = batch.axes[:, :, : fit.solution.rank]  # The rest is along the absorbed factors.
        stretch = batch.stretch(INFLATION[kind])
        kept.append((batch.axes, batch.leverage, stretch))
        yield np.einsum("gk,gkj->gj", scores * stretch, axes)


def crossings(clusters: Clusters) -> Iterator[tuple[Factor, ...]]:
    """Yield each way of clustering, then each pair of ways, and so on. Each gives the middle one term."""
    for number in range(1, len(clusters) + 1):
        yield from combinations([factor for _, factor in clusters], number)


def _intersection(factors: Iterable[Factor]) -> Array:
    """Return a number from 0 for each row's combination of the factors' levels."""
    groups = np.zeros(1, int)
    for factor in factors:
        groups = pd.factorize(groups * (len(factor.levels) + 1) + factor.codes)[0]
    return groups


def clustered(fit: LeastSquaresFit, kind: str, clusters: Clusters) -> Sandwich:
    """Estimate M = Σ sg·sgᵀ from the clusters' total scores sg. Tests have G − 1 degrees of freedom, for G clusters.

    HC0 multiplies M by G / (G − 1), and HC1 by (n − 1) / (n − p) too. Several ways combine by inclusion and
    exclusion, and have the least G. With absorbed factors, the least G is in every multiplier too.
    """
    residuals = unit_residuals(fit)
    sample = _sample(fit, kind, clusters)
    rank = fit.solution.rank
    numbers = [count_levels(factor.codes[sample.rows]) for _, factor in clusters]
    least = min(numbers)
    if least < 2:
        ending = ", without singletons." if fit.design.absorbed else "."
        raise DataError(f"Clustered standard errors need at least two clusters{ending}")

    parts: list[tuple[float, Array]] = []
    groupings: list[Grouping] = []
    for ways in crossings(clusters):
        groups = _intersection(ways)
        weight = (-1.0) ** (len(ways) + 1)
        grouping = Grouping(fit, groups) if len(ways) == 1 else None
        batches: list[tuple[Array, Array, Array]] = []
        if INFLATION[kind] and rank:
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

    support = cluster_support(fit, groupings, kind == "HC2")
    is_cr2 = kind == "HC2" and len(clusters) == 1 and rank > 0
    notes = _cluster_notes(kind, clusters, numbers, is_cr2, _singleton_notes(fit, sample))
    fields: dict[str, Any] = {"parts": tuple(parts), "noise": score_noise(fit)[0], "support": support}
    if kind == "HC3" and support.lone is not None:
        fields["why_no_matrix"] = "HC3 is undefined here, because some coefficient rests on one cluster. Use 'HC2'."
    if is_cr2:
        return BellMcCaffrey(fit.sigma, least - 1, notes, least, batches=tuple(batches), **fields)
    return Sandwich(fit.sigma, least - 1, notes, least, **fields)


def _cluster_notes(
    kind: str, clusters: Clusters, numbers: list[int], is_cr2: bool, singletons: tuple[str, ...]
) -> tuple[str, ...]:
    """Return the lines that name a clustered covariance and its df, given the number of clusters in each way."""
    by = " and ".join(f"{name} ({count(number, 'cluster')})" for (name, _), number in zip(clusters, numbers))
    df = min(numbers) - 1
    if is_cr2:
        tests = f"t tests on Bell-McCaffrey df; joint tests on {df} df"
        return f"Standard errors: clustered by {by}, CR2", *singletons, tests
    notes = (f"Standard errors: clustered by {by}, {kind}; tests on {df} df", *singletons)
    if min(numbers) < FEW_CLUSTERS and kind != "HC2":
        return *notes, f'With fewer than {FEW_CLUSTERS} clusters, vcov="HC2" (CR2) gives more reliable tests.'
    return notes
