"""Saving a whole fit, and loading it.

Every kind of fit has the fields of `fit_record`, and adds its own. A new kind declares its record in its own folder,
as `LEAST_SQUARES` is declared at the end of this file. Its `save` calls `save_record`, and `loading.KINDS` lists it.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from lmpy.common.errors import LmpyError
from lmpy.covariance.covariance import Covariance
from lmpy.design.design import Design
from lmpy.design.snapshot import is_same
from lmpy.fit.fit import Fit, Solver
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.totals import ResidualSummary
from lmpy.formula.evaluate import capture
from lmpy.formula.syntax import spell_name
from lmpy.storage import files
from lmpy.storage.covariances import COVARIANCE, Written, loaded_covariance
from lmpy.storage.designs import DESIGN
from lmpy.storage.fields import (
    FLAG,
    NUMBER,
    TEXT,
    Field,
    Kind,
    Reading,
    TooLarge,
    choice,
    instance,
    list_of,
    present_if,
    record,
    refuse_too_many,
)
from lmpy.storage.functions import FUNCTION_VALUE, function_values
from lmpy.storage.needed import identifiers, modelled_labels, needed_design, without_unused_labels
from lmpy.storage.solutions import EFFECTS, SOLUTION, effects_of, size_of
from lmpy.storage.totals import RESIDUALS, TOTALS, totals_of


class Saved(NamedTuple):
    """What a fit's fields are taken from. `design` is the part that is needed, and `hidden` columns list no labels."""

    fitted_by: str
    fit: Fit
    covariance: Covariance
    design: Design
    hidden: set[str]


class Loaded(NamedTuple):
    """A fit from a file. Its `covariance` is None if that is the one that the model itself implies."""

    fitted_by: str
    fit: Fit
    covariance: Covariance | None


SOLVER = record(
    Field("method", choice(["auto", "qr", "cholesky", "svd", "inverse"])),
    Field("tol", NUMBER.where(lambda tol, r: 0 <= tol < 1, "from 0 up to 1")),
    Field("singular_ok", FLAG),
    build=instance(Solver),
)


def fit_record(solution: Sequence[Field], more: Sequence[Field], build: Callable[[Reading], Fit]) -> Kind:
    """Declare the file of one kind of fit.

    Parameters
    ----------
    solution : the fields that hold its coefficients. That named "solution" must be read as a `Solution`.
    more : any other fields of its own. Every field is taken from a `Saved`.
    build : makes the fit from those, and from `r.design`, `r.solver` and `r.rows`.
    """

    def loaded(r: Reading) -> Loaded:
        r.design.specification.function = r.fitted_by
        fit = build(r)
        return Loaded(r.fitted_by, fit, None if r.covariance is None else loaded_covariance(r.covariance, fit))

    return record(
        Field("fitted_by", TEXT),
        Field("design", DESIGN),
        Field(
            "function_values",
            list_of(FUNCTION_VALUE),
            lambda saved: function_values(saved.fit, saved.design, modelled_labels(saved.fit, saved.hidden)),
            since=2,
        ),
        Field("solver", SOLVER, "fit.solver"),
        *solution,
        Field(
            "covariance",
            present_if(lambda r: r.design.specification.is_robust, COVARIANCE, "for a classical fit"),
            lambda saved: Written.of(saved.fit, saved.covariance),
        ),
        Field("rows", TOTALS, lambda saved: totals_of(saved.fit, saved.hidden)),
        *more,
        build=loaded,
    )


def save_record(path: Path, kind: Kind, fitted_by: str, fit: Fit, covariance: Covariance) -> None:
    """Write a fit of any kind. The text is read back first, so that no file is written which could not be loaded."""
    try:
        # The solution alone shows that most large fits are too large, before any time goes on writing them.
        refuse_too_many(size_of(fit.solution))
        hidden = identifiers(fit)
        design = without_unused_labels(fit, needed_design(fit), hidden)
        content = files.encode(kind.write(Saved(fitted_by, fit, covariance, design, hidden)))
        kind.read(files.decode(content), SimpleNamespace(env=fit.design.specification.env))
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


def load_fit(path: Path, env: Mapping[str, object], kinds: Mapping[str, Kind]) -> Loaded:
    """Read a file. `kinds` gives the record for each function whose fits can be saved."""
    name = repr(str(path))
    try:
        entry = files.decode(files.read_file(path))
        kind = kinds[choice(kinds).read(entry["fitted_by"], None)]
        loaded: Loaded = kind.read(entry, SimpleNamespace(env=env))
    except TooLarge as error:
        raise LmpyError(f"{name} is too large to be a saved fit: {error}.") from None
    except files.Unreadable as error:
        raise LmpyError(f"{name} {error}") from None
    except LmpyError as error:
        raise LmpyError(f"{name} is damaged, or was edited into nonsense. Copy or save it again. {error}") from None
    saved = {key: value for key, value in loaded.fit.design.specification.env.items() if not callable(value)}
    for key, given in capture(env, saved).items():
        if not is_same(saved[key], given):
            raise LmpyError(f"{name} holds the {key} that was fitted, and env has another. Leave {key!r} out of env.")
    _restore_withheld(loaded.fit.design, env)
    return loaded


# Least squares.


def _least_squares_fit(r: Reading) -> LeastSquaresFit:
    if r.fitted_by == "aov":
        r.require("fitted_by", not r.design.absorbed, "a function that absorbs")
        r.design.specification.function = "lm"  # It is the model that prints the call as aov().
    residuals = r.residuals
    summary = ResidualSummary(residuals.quartiles, residuals.weighted, residuals.triangle)
    fit = LeastSquaresFit(r.design, r.absorbed or r.solution, r.solver, r.rows, summary)
    residuals.require("quartiles", summary.quartiles is None or not 0 < fit.df_residual <= 5, "null for so small a fit")
    return fit


SOLUTION_FIELDS = (
    Field("solution", SOLUTION, "fit"),
    Field(
        "absorbed",
        present_if(lambda r: r.design.absorbed, EFFECTS, "where nothing is absorbed"),
        lambda saved: effects_of(saved.fit),
    ),
)
LEAST_SQUARES = fit_record(SOLUTION_FIELDS, [Field("residuals", RESIDUALS, "fit")], _least_squares_fit)


def save_fit(path: Path, fit: LeastSquaresFit, covariance: Covariance, is_aov: bool) -> None:
    """Write a least-squares fit."""
    save_record(path, LEAST_SQUARES, "aov" if is_aov else fit.design.specification.function, fit, covariance)
