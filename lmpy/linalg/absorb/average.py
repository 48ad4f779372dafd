"""The average of the absorbed effects over the fitted rows."""

from lmpy.common.blas import Array
from lmpy.linalg.absorb.solution import AbsorbedSolution


def proportional_effect(solution: AbsorbedSolution) -> tuple[Array, float]:
    """As `mean_effect`, with each level in proportion to its weight: the means of [X, Y], and 1 / Σw.

    It is always estimable, since it is an average of fitted rows.
    """
    total, p = solution.tables.total_weight, solution.predictors
    means = solution.tables.counts @ solution.column_effects / total + solution.shift
    if solution.basis is not None:
        means[:p] = means[:p] @ solution.basis.to_x + solution.constant
    return means, 1 / total
