"""A solution in a file: the triangle, the decision on its rank, and the coefficients.

Nothing is solved again at loading. Another machine could round differently, and even set aside another column.
"""

import math

import numpy as np

from lmpy.common.blas import Array
from lmpy.design.design import Covariate, Design
from lmpy.design.recode import variable_names
from lmpy.linalg.origin import Derivative, Origin, Origins
from lmpy.linalg.solution import Solution
from lmpy.linalg.state import State, from_state, state_of
from lmpy.storage.fields import Field, Record, unless_none, write_matrix, write_number, write_vector


def _write_origins(origins: Origins, design: Design) -> list[Record]:
    variables = list(design.terms.predictors)
    return [
        {
            "variable": variables.index(text),
            "column": int(j),
            "value": write_number(origin.value),
            "columns_of_x": origin.derivative.columns.tolist(),
            "margins": write_matrix(origin.derivative.margins),
            "on_dummies": bool(origin.on_dummies),
        }
        for (text, j), origin in origins.items()
    ]


def _read_origins(field: Field, design: Design) -> Origins:
    variables, p, origins = list(design.variables.items()), len(design.assign), {}
    for entry in field.items():
        text, variable = variables[entry["variable"].integer(0, len(variables) - 1)]
        j = entry["column"].integer(0, len(variable.suffixes) - 1 if isinstance(variable, Covariate) else -1)
        columns = entry["columns_of_x"].indices(p)
        derivative = Derivative(columns, entry["margins"].matrix(p, len(columns)))
        origins[text, j] = Origin(entry["value"].number(), derivative, entry["on_dummies"].flag())
    return origins


def _is_invertible_triangle(a: Array) -> bool:
    return bool(a.diagonal().all() and not np.tril(a, -1).any())


def _write_basis(basis: tuple[Array | None, Array]) -> Record:
    transform, to_x = basis
    return {"transform": unless_none(write_matrix, transform), "to_x": write_matrix(to_x)}


def _read_basis(field: Field, p: int) -> tuple[Array | None, Array]:
    transform, to_x = field["transform"].optional(Field.matrix, p, p), field["to_x"].matrix(p, p)
    field["to_x"].require(_is_invertible_triangle(to_x), "an invertible triangle")
    field["transform"].require(transform is None or np.linalg.slogdet(transform)[0], "invertible")
    return transform, to_x


def write_solution(solution: Solution, design: Design) -> Record:
    state = state_of(solution)
    return {
        "observations": state["observations"],
        "coefficients": write_matrix(state["coefficients"]),
        "kept": state["kept"].tolist(),
        "shift": write_vector(state["shift"]),
        "origins": _write_origins(state["origins"], design),
        "basis": unless_none(_write_basis, state["basis"]),
        "triangle": write_matrix(state["triangle"]),
        "kept_rows": write_matrix(state["kept_rows"]),
        "residual_triangle": write_matrix(state["residual_triangle"]),
        "ignored_lengths": write_vector(state["ignored_lengths"]),
        "centred_coefficients": write_matrix(state["centred_coefficients"]),
        "covariance_factor": write_matrix(state["covariance_factor"]),
    }


def read_solution(field: Field, design: Design, tol: float) -> Solution:
    p, m, intercept = len(design.assign), len(design.responses), design.terms.intercept
    kept, r = field["kept"].indices(p), field["triangle"].matrix(None, p + m)
    field["kept"].require(np.all(np.diff(kept) > 0) and (not intercept or 0 in kept), "in order, with any intercept")
    field["triangle"].require(len(r) in (p + m, p + 1) and not np.tril(r, -1).any(), "a triangle")
    rank, origins = len(kept), _read_origins(field["origins"], design)
    nobs, shift = field["observations"].integer(max(rank, 1)), field["shift"].vector(p + m)
    field["shift"].require(not shift[: 1 if intercept else None].any(), "zero for the intercept, or all zero with none")
    sizes = [*shift.tolist(), *(origin.value for origin in origins.values()), float(np.abs(r).max(initial=0.0))]
    field.require(math.isfinite(max(map(abs, sizes)) * math.sqrt(nobs)), "of columns whose lengths do not overflow")
    field["triangle"].require(rank < p or r.diagonal()[:p].all(), "invertible where no column is aliased")
    residual, ignored = field["residual_triangle"].matrix(len(r) - p, m), field["ignored_lengths"].lengths(p)
    kept_rows = field["kept_rows"].matrix(rank, p + m)
    field["kept_rows"].require(
        _is_invertible_triangle(kept_rows[:, kept]), "an invertible triangle in the kept columns"
    )
    basis = field["basis"].optional(_read_basis, p)
    field["basis"].require((basis is None) == (not origins), "given just where there are origins")
    state = State(
        observations=nobs,
        coefficients=field["coefficients"].matrix(rank, m),
        kept=kept,
        shift=shift,
        origins=origins,
        basis=basis,
        triangle=r,
        kept_rows=kept_rows,
        residual_triangle=residual,
        ignored_lengths=ignored,
        centred_coefficients=field["centred_coefficients"].matrix(rank, m),
        covariance_factor=field["covariance_factor"].matrix(rank, rank),
    )
    return from_state(state, intercept, tol, variable_names(design))
