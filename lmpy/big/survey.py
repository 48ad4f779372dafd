"""The first pass, which learns from chunks what `lm` would learn from the whole table.

Means, ranges and orthogonal polynomials are statistics that merge. Factor levels depend only on which values occur,
so the first pass keeps one example row for each level. `lm`'s own code then runs on those few rows, and gives the
design that it would have given on all of them. Here the level "a" comes late, and is still the reference level:

>>> import lmpy
>>> chunks = [{"y": [5, 7], "g": ["b", "b"]}, {"y": [1, 3], "g": ["a", "a"]}]
>>> lmpy.biglm("y ~ g", chunks).coef.round(9).to_dict()
{'(Intercept)': 2.0, 'gb': 4.0}
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmpy.common.blas import Array, all_finite
from lmpy.common.errors import DataError, first_few
from lmpy.common.limits import MAX_COLUMNS
from lmpy.data.table import Columns, Table
from lmpy.data.values import Factor, Numbers, Value, concatenate
from lmpy.design.absorbed import AbsorbedFactor, absorbed_variables
from lmpy.design.design import Design
from lmpy.design.frame import evaluate_all, model_frame, select_rows
from lmpy.design.learning import learn_design, refuse_too_many_levels, template_of
from lmpy.design.newdata import conform, refuse_other_kind
from lmpy.design.specification import Specification
from lmpy.formula.evaluate import Scope
from lmpy.formula.learned import Key, Learned, Stage
from lmpy.formula.statistics import Statistic

# What a row is an example of: a variable, one of its levels, and whether the row is among those fitted.
ExampleOf = tuple[str, str, bool]
ANY_ROW = ("", "", False)
FITTED_ROW = ("", "", True)


@dataclass
class ChunkReader:
    """Reads a formula's `columns` from each chunk. `known` has the names of all the source's columns."""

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
        """Where to evaluate the formula. Each chunk gets its own copy of what is learned, so workers share nothing."""
        learned = Learned(dict(self.learned.statistics))
        return Scope(columns.values, columns.size, self.specification.env, learned, stage, self.known)


@dataclass
class Survey:
    """What the first pass found in some chunks.

    Attributes
    ----------
    size, dropped : the rows read, and those with a missing value.
    statistics : what the formula's functions asked for. While there are any, some variables are not yet known.
    examples, positions : a few rows, and the position among them of the example of each level.
    blank : the columns that have had only missing values, so that their type is not known yet.
    """

    size: int
    dropped: int
    statistics: dict[Key, Statistic]
    examples: Columns
    positions: dict[ExampleOf, int]
    blank: set[str]

    @property
    def factors(self) -> set[str]:
        return {variable for variable, _, _ in self.positions if variable}

    def merge(self, other: "Survey") -> "Survey":
        if not (self.size and other.size):
            return self if self.size else other
        new = {key: row for key, row in other.positions.items() if key not in self.positions}
        rows, places = np.unique(np.array(list(new.values()), int), return_inverse=True)
        added = other.examples.take(rows)
        values = {}
        for name, mine in self.examples.values.items():
            theirs = added.values[name]
            if name in self.blank:
                mine = conform(name, mine, template_of(theirs))
            elif name in other.blank:
                theirs = conform(name, theirs, template_of(mine))
            else:
                refuse_other_kind(name, other.examples.values[name], mine)
            try:
                values[name] = _without_unused_text(concatenate([mine, theirs]))
            except DataError as error:
                raise DataError(f"The column {name!r} cannot be used. {error}") from None
        examples = Columns(values, self.examples.size + added.size)
        positions = self.positions | dict(zip(new, (self.examples.size + places).tolist()))
        for variable, levels in Counter(variable for variable, _, fitted in positions if fitted).items():
            refuse_too_many_levels(variable, levels)
        statistics = dict(self.statistics)
        for key, statistic in other.statistics.items():
            statistics[key] = _merged(statistics[key], statistic) if key in statistics else statistic
        size = self.size + other.size
        dropped = self.dropped + other.dropped
        return Survey(size, dropped, statistics, examples, positions, self.blank & other.blank)


def _merged(a: Any, b: Any) -> Any:
    return tuple(map(_merged, a, b)) if isinstance(a, tuple) else a.merge(b)


def _without_unused_text(value: Value) -> Value:
    return value.without_unused() if isinstance(value, Factor) and value.text else value


def _is_blank(value: Value) -> bool:
    if isinstance(value, Factor):
        return not value.levels
    return not all_finite(value.values[:1]) and bool(value.missing().all())


def _first_rows(factor: Factor) -> dict[str, int]:
    first = np.full(len(factor.levels) + 1, -1)
    first[factor.codes[::-1]] = np.arange(len(factor))[::-1]
    return {level: row for level, row in zip(factor.levels, first.tolist()) if row >= 0}


def survey_chunk(reader: ChunkReader, stage: Stage, chunk: Any) -> Survey:
    columns = chunk if isinstance(chunk, Columns) else reader.read(chunk)
    if not columns.size:
        return Survey(0, 0, {}, columns, {}, set())
    blank = {name for name, value in columns.values.items() if _is_blank(value)}
    untyped = {
        name: Numbers(np.full(columns.size, np.nan)) for name in blank if isinstance(columns.values[name], Factor)
    }
    columns = replace(columns, values=columns.values | untyped)
    scope = reader.scope(columns, stage)
    values, subset = evaluate_all(reader.specification, scope)
    frame = select_rows(reader.specification, columns, values, subset, required=False)
    if stage is Stage.FIRST and frame.size:
        reader.learned.statistics |= scope.learned.statistics

    kept: Array = np.arange(columns.size) if frame.kept is None else frame.kept
    positions = {ANY_ROW: 0} | ({FITTED_ROW: int(kept[0])} if frame.size else {})
    for text in reader.specification.terms.predictors:
        value = values.get(text)
        fitted = frame.variables.get(text)
        if isinstance(value, Factor) and isinstance(fitted, Factor):
            refuse_too_many_levels(text, int(fitted.present().sum()))
            # Rows that are not fitted count too, where a function goes by the position of a level.
            if len(value.levels) <= MAX_COLUMNS and text not in columns.values:
                positions |= {(text, level, False): row for level, row in _first_rows(value).items()}
            positions |= {(text, level, True): int(kept[row]) for level, row in _first_rows(fitted).items()}
    for text in reader.specification.terms.groupings.keys() - columns.values.keys():
        # A function such as relevel() must see every level to put them in order. A plain column needs no examples.
        if isinstance(value := values.get(text), Factor) and len(value.levels) <= MAX_COLUMNS:
            positions |= {(text, level, False): row for level, row in _first_rows(value).items()}
    chosen, places = np.unique(list(positions.values()), return_inverse=True)
    examples = columns.take(chosen)
    examples.values = {name: _without_unused_text(value) for name, value in examples.values.items()}
    return Survey(
        columns.size, frame.dropped, scope.learned.of_chunk, examples, dict(zip(positions, places.tolist())), blank
    )


def design_from(reader: ChunkReader, survey: Survey, stage: Stage) -> Design:
    """The design, from the example rows. For a source that is read only once, every declared level is kept."""
    if FITTED_ROW not in survey.positions:
        raise no_rows_in_chunks(survey.size)
    scope = reader.scope(survey.examples, stage)
    frame = model_frame(reader.specification, survey.examples, scope)
    for text in reader.specification.terms.predictors if stage is Stage.FIRST else ():
        if isinstance(value := frame.variables[text], Factor) and value.order != "declared":
            raise DataError(
                f"The levels of {text} cannot be learned from a source that can be read only once, since some may "
                "come late. Declare them, as in factor(x, levels = c(...)) or with a pd.CategoricalDtype. "
                "Or pass a function that returns the chunks anew."
            )
    design = learn_design(
        reader.specification, frame, scope.learned, drop_unused=stage is Stage.ALL, known=reader.known
    )
    variables = absorbed_variables(design.terms, frame.variables)
    design.absorbed = tuple(AbsorbedFactor.of(*each)[0] for each in variables.items())  # Only for their levels' order.
    return design


def no_rows_in_chunks(size: int) -> DataError:
    cause = "the subset or missing values take them all" if size else "the source has none"
    return DataError(f"No rows are left to fit: {cause}.")
