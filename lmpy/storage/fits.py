"""Saving a whole fit, and loading it."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmpy.common.errors import LmpyError, first_few
from lmpy.covariance.covariance import Covariance, classical
from lmpy.design.design import Design
from lmpy.design.snapshot import is_same
from lmpy.fit.fit import Solver
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.formula.evaluate import capture
from lmpy.formula.syntax import spell_name
from lmpy.linalg.state import state_of
from lmpy.storage import files
from lmpy.storage.designs import read_design, write_design
from lmpy.storage.effects import read_effects, write_effects
from lmpy.storage.fields import Field, Record, TooLarge, refuse_too_many
from lmpy.storage.functions import check_functions, write_function_values
from lmpy.storage.labels import identifiers, modelled_labels, without_unused_labels
from lmpy.storage.needed import needed_design
from lmpy.storage.sandwiches import read_covariance, write_covariance
from lmpy.storage.solutions import read_solution, write_solution
from lmpy.storage.totals import read_residuals, read_totals, write_residuals, write_totals


class Loaded(NamedTuple):
    fit: LeastSquaresFit
    covariance: Covariance
    is_aov: bool


def _write_fit(fit: LeastSquaresFit, covariance: Covariance, is_aov: bool) -> Record:
    # The solution alone shows that most large fits are too large, before any time goes on writing them.
    refuse_too_many(sum(each.size for each in state_of(fit.solution).values() if isinstance(each, np.ndarray)))
    solver = fit.solver
    hidden = identifiers(fit)
    design = without_unused_labels(fit, needed_design(fit), hidden)
    return {
        "fitted_by": "aov" if is_aov else fit.design.specification.function,
        "design": write_design(design),
        "function_values": write_function_values(fit, design, modelled_labels(fit, hidden)),
        "solver": {"method": solver.method, "tol": float(solver.tol), "singular_ok": bool(solver.singular_ok)},
        "solution": write_solution(fit.solution, fit.design),
        "absorbed": write_effects(fit),
        "covariance": write_covariance(fit, covariance),
        "rows": write_totals(fit, hidden),
        "residuals": write_residuals(fit),
    }


def _read_fit(field: Field, env: Mapping[str, object]) -> Loaded:
    if absent := [name for name in field["design"]["functions"].texts() if not callable(env.get(name))]:
        raise files.Unreadable(
            f"needs your own functions, which a file cannot hold: {first_few(absent, 50)}. "
            f"Pass them as in load(path, env={{{absent[0]!r}: {absent[0]}}})."
        )
    design, function = read_design(field["design"], env), field["fitted_by"].choice(["lm", "biglm", "aov"])
    check_functions(field.since(2, "function_values", []), design)
    design.specification.function = "biglm" if function == "biglm" else "lm"
    method = field["solver"]["method"].choice(["auto", "qr", "cholesky", "svd", "inverse"])
    solver = Solver(method, field["solver"]["tol"].number(), field["solver"]["singular_ok"].flag())
    field["solver"]["tol"].require(0 <= solver.tol < 1, "from 0 up to 1")
    solution = read_solution(field["solution"], design, solver.tol)
    if design.absorbed:
        field["fitted_by"].require(function != "aov", "a function that absorbs")
        solution = read_effects(field["absorbed"], design, solution, method)
        is_enough = solution.nobs >= solution.rank + solution.absorbed_rank or not solution.rank_is_exact
        field["solution"]["observations"].require(is_enough, "at least the rank, with that of the absorbed factors")
    fit = LeastSquaresFit(design, solution, solver, read_totals(field["rows"], design, solution.nobs))
    fit.residual_summary = read_residuals(field["residuals"], len(design.responses), fit.df_residual)
    is_robust = design.specification.is_robust
    field["absorbed"].require(design.absorbed or field["absorbed"].value is None, "null where nothing is absorbed")
    field["covariance"].require(is_robust or field["covariance"].value is None, "null for a classical fit")
    return Loaded(fit, read_covariance(field["covariance"], fit) if is_robust else classical(fit), function == "aov")


def save_fit(path: Path, fit: LeastSquaresFit, covariance: Covariance, is_aov: bool) -> None:
    """The text is read back first, so that no file is written which could not be loaded."""
    try:
        content = files.encode(_write_fit(fit, covariance, is_aov))
        _read_fit(files.decode(content), fit.design.specification.env)
    except TooLarge as error:
        raise LmpyError(f"This fit is too large to save: {error}. Fit fewer columns, responses or levels.") from None
    except LmpyError as error:
        raise LmpyError(f"This fit cannot be saved. {error}") from None
    files.replace_file(path, content)


def _restore_withheld(design: Design, env: Mapping[str, object]) -> None:
    """Take from `env` any list that the file left out, so that the fit can take more rows."""
    fitted_only = design.learned.fitted_only
    names = [name for name in design.specification.names if fitted_only.get(spell_name(name)) == "withheld"]
    for name, value in capture(env, names).items():
        design.specification.env[name] = value
        del fitted_only[spell_name(name)]


def load_fit(path: Path, env: Mapping[str, object]) -> Loaded:
    name = repr(str(path))
    try:
        loaded = _read_fit(files.decode(files.read_file(path)), env)
    except TooLarge as error:
        raise LmpyError(f"{name} is too large to be a saved fit: {error}.") from None
    except files.Unreadable as error:
        raise LmpyError(f"{name} {error}") from None
    except LmpyError as error:
        raise LmpyError(f"{name} is damaged, or was edited into nonsense. Copy or save it again. {error}") from None
    saved = {key: each for key, each in loaded.fit.design.specification.env.items() if not callable(each)}
    for key, given in capture(env, saved).items():
        if not is_same(saved[key], given):
            raise LmpyError(f"{name} holds the {key} that was fitted, and env has another. Leave {key!r} out of env.")
    _restore_withheld(loaded.fit.design, env)
    return loaded
