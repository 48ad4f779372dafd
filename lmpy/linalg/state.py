"""A solution as plain arrays, and back.

A saved fit must keep the solver's working, which no other code reads. This is the one way for it to leave linalg. The
keys are those of docs/file-format.md, so the classes behind them can change while the files stay the same.
"""

from typing import TypedDict

from lmpy.common.blas import Array
from lmpy.linalg.absorb.solution import AbsorbedSolution
from lmpy.linalg.origin import Basis, Origins
from lmpy.linalg.products import Names
from lmpy.linalg.rank import Pivoted
from lmpy.linalg.solution import Solution
from lmpy.linalg.triangle import Triangle


class State(TypedDict):
    observations: int
    coefficients: Array
    kept: Array
    shift: Array
    origins: Origins
    basis: tuple[Array | None, Array] | None
    triangle: Array
    kept_rows: Array
    residual_triangle: Array
    ignored_lengths: Array
    centred_coefficients: Array
    covariance_factor: Array


def state_of(solution: Solution) -> State:
    triangle, pivoted = solution.triangle, solution.pivoted
    return State(
        observations=int(triangle.nobs),
        coefficients=solution.coef,
        kept=pivoted.kept,
        shift=triangle.shift,
        origins=triangle.origins,
        basis=solution.basis,
        triangle=triangle.r,
        kept_rows=pivoted.r,
        residual_triangle=pivoted.residual,
        ignored_lengths=pivoted.ignored_length,
        centred_coefficients=solution.z_coef,
        covariance_factor=solution.r_inverse,
    )


def from_state(state: State, intercept: bool, tol: float, names: Names) -> Solution:
    coef, basis = state["coefficients"], state["basis"]
    return Solution(
        Triangle(state["triangle"], state["shift"], state["observations"], coef.shape[1], intercept, state["origins"]),
        tol,
        Pivoted(state["kept"], state["kept_rows"], state["residual_triangle"], state["ignored_lengths"]),
        state["covariance_factor"],
        state["centred_coefficients"],
        coef,
        None if basis is None else Basis(*basis),
        names,
    )


def absorbed_state_of(solution: AbsorbedSolution) -> dict[str, Array]:
    """What absorbed factors add to the state, beside their tables."""
    return {
        "effects": solution.column_effects,
        "shift": solution.shift,
        "constant": solution.constant,
        "column_lengths": solution.x_lengths,
        "response_lengths": solution.total_lengths,
    }
