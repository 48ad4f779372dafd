"""The first pass, which learns from chunks what `lm` would learn from the whole table.

Means, ranges and orthogonal polynomials are statistics that merge. Levels are learned another way: they depend
only on which values occur, so the survey keeps one row as a witness of each. `lm`'s own code then runs on the
witnesses, and gives the design that it would have given on all the rows.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmpy.columns.concatenate import concatenate
from lmpy.columns.table import Columns, Table
from lmpy.columns.values import Factor, Numbers, Value
from lmpy.design.design import Design, refuse_too_many_levels
from lmpy.design.frame import evaluate_all, model_frame, select_rows
from lmpy.design.learning import learn_design, template_of
from lmpy.design.newdata import conform, refuse_other_kind
from lmpy.design.specification import Specification
from lmpy.errors import DataError, first_few
from lmpy.formula.evaluate import Scope
from lmpy.formula.learned import Key, Learned, Stage
from lmpy.formula.statistics import Statistic
from lmpy.limits import MAX_COLUMNS
from lmpy.linalg.blas import Array, all_finite

# What a row is a witness of: a variable, one of its levels, and whether the row is among those fitted.
Claim = tuple[str, str, bool]
ANY_ROW, FITTED_ROW = ("", "", False), ("", "", True)


@dataclass
class Plan:
    """What is known before a pass. `columns` are those to read from each chunk, of all the `known`."""

    specification: Specification
    columns: list[str]
    learned: Learned
    known: tuple[str, ...]

    def read(self, chunk: Any) -> Columns:
        table = Table(chunk)
        columns = table.read(self.columns)
        if columns.size and (absent := [name for name in self.columns if name not in table]):
            raise DataError(
                f"A chunk has no column named {first_few(absent)}. Every chunk needs the formula's columns."
            )
        return columns

    def scope(self, columns: Columns, stage: Stage) -> Scope:
        """Each chunk gathers for itself, so that threads and workers share nothing that changes."""
        learned = Learned(dict(self.learned.statistics))
        return Scope(columns.values, columns.size, self.specification.env, learned, stage, self.known)


@dataclass
class Survey:
    """
    Attributes
    ----------
    size, dropped : the rows read, and those with a missing value.
    statistics : what the formula's functions asked for. While there are any, some variables are not yet known.
    witnesses, claims : a few rows, and which of them is a witness of what.
    blank : the columns that have had nothing but NA, and so no kind.
    """

    size: int
    dropped: int
    statistics: dict[Key, Statistic]
    witnesses: Columns
    claims: dict[Claim, int]
    blank: set[str]

    @property
    def factors(self) -> set[str]:
        return {variable for variable, _, _ in self.claims if variable}

    def merge(self, other: "Survey") -> "Survey":
        if not (self.size and other.size):
            return self if self.size else other
        new = {claim: row for claim, row in other.claims.items() if claim not in self.claims}
        rows, places = np.unique(np.array(list(new.values()), int), return_inverse=True)
        added, values = other.witnesses.take(rows), {}
        for name, mine in self.witnesses.values.items():
            theirs = added.values[name]
            if name in self.blank:
                mine = conform(name, mine, template_of(theirs))
            elif name in other.blank:
                theirs = conform(name, theirs, template_of(mine))
            else:
                refuse_other_kind(name, other.witnesses.values[name], mine)
            try:
                values[name] = _trimmed(concatenate([mine, theirs]))
            except DataError as error:
                raise DataError(f"The column {name!r} cannot be used. {error}") from None
        witnesses = Columns(values, self.witnesses.size + added.size)
        claims = self.claims | dict(zip(new, (self.witnesses.size + places).tolist()))
        for variable, levels in Counter(variable for variable, _, fitted in claims if fitted).items():
            refuse_too_many_levels(variable, levels)
        statistics = dict(self.statistics)
        for key, statistic in other.statistics.items():
            statistics[key] = _merged(statistics[key], statistic) if key in statistics else statistic
        return Survey(
            self.size + other.size,
            self.dropped + other.dropped,
            statistics,
            witnesses,
            claims,
            self.blank & other.blank,
        )


def _merged(a: Any, b: Any) -> Any:
    return tuple(map(_merged, a, b)) if isinstance(a, tuple) else a.merge(b)


def _trimmed(value: Value) -> Value:
    return value.without_unused() if isinstance(value, Factor) and value.text else value


def _is_blank(value: Value) -> bool:
    if isinstance(value, Factor):
        return not value.levels
    return not all_finite(value.values[:1]) and bool(value.missing().all())


def _first_rows(factor: Factor) -> dict[str, int]:
    first = np.full(len(factor.levels) + 1, -1)
    first[factor.codes[::-1]] = np.arange(len(factor))[::-1]
    return {level: row for level, row in zip(factor.levels, first.tolist()) if row >= 0}


def survey_chunk(plan: Plan, stage: Stage, chunk: Any) -> Survey:
    columns = chunk if isinstance(chunk, Columns) else plan.read(chunk)
    if not columns.size:
        return Survey(0, 0, {}, columns, {}, set())
    blank = {name for name, value in columns.values.items() if _is_blank(value)}
    untyped = {
        name: Numbers(np.full(columns.size, np.nan)) for name in blank if isinstance(columns.values[name], Factor)
    }
    columns = replace(columns, values=columns.values | untyped)
    scope = plan.scope(columns, stage)
    values, subset = evaluate_all(plan.specification, scope)
    frame = select_rows(plan.specification, columns, values, subset, required=False)
    if stage is Stage.FIRST and frame.size:
        plan.learned.statistics |= scope.learned.statistics

    kept: Array = np.arange(columns.size) if frame.kept is None else frame.kept
    claims = {ANY_ROW: 0} | ({FITTED_ROW: int(kept[0])} if frame.size else {})
    for text in plan.specification.terms.predictors:
        value, fitted = values.get(text), frame.variables.get(text)
        if isinstance(value, Factor) and isinstance(fitted, Factor):
            refuse_too_many_levels(text, int(fitted.present().sum()))
            # Rows that are not fitted count too, where a function goes by the position of a level.
            if len(value.levels) <= MAX_COLUMNS and text not in columns.values:
                claims |= {(text, level, False): row for level, row in _first_rows(value).items()}
            claims |= {(text, level, True): int(kept[row]) for level, row in _first_rows(fitted).items()}
    chosen, places = np.unique(list(claims.values()), return_inverse=True)
    witnesses = columns.take(chosen)
    witnesses.values = {name: _trimmed(value) for name, value in witnesses.values.items()}
    return Survey(
        columns.size, frame.dropped, scope.learned.of_chunk, witnesses, dict(zip(claims, places.tolist())), blank
    )


def design_from(plan: Plan, survey: Survey, stage: Stage) -> Design:
    """For the one chunk of a source that is read only once, every declared level is kept."""
    if FITTED_ROW not in survey.claims:
        raise no_rows_in_chunks(survey.size)
    scope = plan.scope(survey.witnesses, stage)
    frame = model_frame(plan.specification, survey.witnesses, scope)
    for text in plan.specification.terms.predictors if stage is Stage.FIRST else ():
        if isinstance(value := frame.variables[text], Factor) and value.order != "declared":
            raise DataError(
                f"The levels of {text} cannot be learned from a source that can be read only once, since some may "
                "come late. Declare them, as in factor(x, levels = c(...)) or with a pd.CategoricalDtype. "
                "Or pass a function that returns the chunks anew."
            )
    return learn_design(plan.specification, frame, scope.learned, drop_unused=stage is Stage.ALL, known=plan.known)


def no_rows_in_chunks(size: int) -> DataError:
    cause = "the subset or missing values take them all" if size else "the source has none"
    return DataError(f"No rows are left to fit: {cause}.")
