"""The absorbed effects as results report them: with other levels as the baselines, or averaged over the rows."""

from collections.abc import Sequence

import numpy as np

from lmpy.common.blas import Array
from lmpy.linalg.absorb.normalise import as_treatment
from lmpy.linalg.absorb.solution import AbsorbedSolution


def effects_in_order(solution: AbsorbedSolution, orders: Sequence[Array]) -> list[Array]:
    """Return each factor's effects, as from treatment dummies for its levels in the given order."""
    tables = solution.tables
    order = np.concatenate([place.start + levels for place, levels in zip(tables.places, orders)])
    effects = np.nan_to_num(np.vstack(solution.factor_effects))[order]
    effects = as_treatment(effects, solution.links.null.tocsr()[order], tables.sizes)
    effects[tables.counts[order] == 0] = np.nan
    return [effects[place] for place in tables.places]


def proportional_effect(solution: AbsorbedSolution) -> tuple[Array, float]:
    """Return the weighted means of [X, Y], and 1 / Σw: `mean_effect` with each level in proportion to its weight.

    It is always estimable, since it is an average of fitted rows.
    """
    total = solution.tables.total_weight
    p = solution.predictors
    means = solution.tables.counts @ solution.column_effects / total + solution.shift
    if solution.basis is not None:
        means[:p] = means[:p] @ solution.basis.to_x + solution.constant
    return means, 1 / total
