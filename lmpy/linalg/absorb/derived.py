"""What follows from an absorbed solution without its rows: fits of other columns, and the average of its effects.

Absorbing is linear, so the columns X·M have the within parts X̃·M and the effects A·M.
"""

from dataclasses import replace

import numpy as np

from lmpy.linalg.absorb.solution import AbsorbedSolution
from lmpy.linalg.absorb.solve import absorbed_solution
from lmpy.linalg.blas import Array, matmul, triangulate


def _effects_of_x(solution: AbsorbedSolution) -> tuple[Array, Array]:
    """The effects of [X, Y] − shift, and that shift."""
    effects, shift, p = solution.column_effects.copy(), solution.shift.copy(), solution.predictors
    if solution.basis is not None:
        effects[:, :p] = matmul(effects[:, :p], solution.basis.to_x)
        shift[:p] = shift[:p] @ solution.basis.to_x + solution.constant
    return effects, shift


def proportional_effect(solution: AbsorbedSolution) -> tuple[Array, float]:
    """As `mean_effect`, with each level in proportion to its weight: the means of [X, Y], and 1 / Σw.

    It is always estimable, since it is an average of fitted rows.
    """
    (effects, shift), counts = _effects_of_x(solution), solution.tables.counts
    total = float(counts[solution.tables.places[0]].sum())
    return counts @ effects / total + shift, 1 / total


def recoded_solution(solution: AbsorbedSolution, change: Array, method: str, tol: float) -> AbsorbedSolution:
    """The solution for the columns X·change and one response, beside the same factors."""
    (effects, shift), width = _effects_of_x(solution), change.shape[1]
    both = np.pad(change, (0, 1))
    both[-1, -1] = 1.0
    r = np.zeros((solution.rank + 1, width + 1))
    r[:-1], r[-1, -1] = matmul(np.hstack([solution.r, solution.effects]), both), solution.residual_lengths[0]
    triangle = replace(solution.triangle, r=triangulate(r), shift=np.zeros(width + 1), origins={})
    return absorbed_solution(
        triangle, solution.tables, solution.links, matmul(effects, both), shift @ both, method, tol
    )
