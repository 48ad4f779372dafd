"""Learning the design from chunks, as `lm` would learn it from the whole table.

Means, ranges and orthogonal polynomials are statistics that merge. Factor levels depend only on which values occur,
so a survey pass keeps one example row for each level. `lm`'s own code then runs on those few rows, and gives the
design that it would have given on all of them. Here the level "a" comes late, and is still the reference level:

>>> import lmpy
>>> chunks = [{"y": [5, 7], "g": ["b", "b"]}, {"y": [1, 3], "g": ["a", "a"]}]
>>> lmpy.biglm("y ~ g", chunks).coef.round(9).to_dict()
{'(Intercept)': 2.0, 'gb': 4.0}

`learn_from_source` gives the design. `ChunkReader.frame` then gives each chunk's model frame under it, on as many
passes as a model needs.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from lmpy.big.sources import Source
from lmpy.common.blas import Array, all_finite
from lmpy.common.errors import DataError, LmpyError, first_few
from lmpy.common.limits import MAX_COLUMNS
from lmpy.data.table import Columns, Table
from lmpy.data.values import Factor, Numbers, Value, concatenate
from lmpy.design.absorbed import absorbed_factors
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame, evaluate_all, model_frame, select_rows
from lmpy.design.learning import learn_design, refuse_too_many_levels, template_of
from lmpy.design.newdata import conform, refuse_other_kind
from lmpy.design.specification import Specification
from lmpy.formula.evaluate import Scope
from lmpy.formula.functions.calendar import CALENDAR
from lmpy.formula.learned import Key, Learned, Stage
from lmpy.formula.statistics import Statistic
from lmpy.formula.syntax import Call, names_in, walk
from lmpy.formula.terms import Terms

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

    @classmethod
    def of(cls, specification: Specification, source: Source) -> "ChunkReader":
        """Return a reader that has learned nothing yet."""
        known = (*source.names, *source.index_names)
        columns = [name for name in specification.names if name in known and name not in specification.env]
        return cls(specification, columns, Learned(), known)

    def read(self, chunk: Any) -> Columns:
        """Read the formula's columns from a chunk, which must have them all unless it is empty."""
        table = Table(chunk)
        columns = table.read(self.columns)
        if columns.size and (absent := [name for name in self.columns if name not in table]):
            raise DataError(
                f"A chunk has no column named {first_few(absent)}. Every chunk needs the formula's columns."
            )
        return columns

    def scope(self, columns: Columns, stage: Stage) -> Scope:
        """Return a scope for one chunk. It has its own copy of what is learned, so that workers share nothing."""
        learned = Learned(dict(self.learned.statistics))
        return Scope(columns.values, columns.size, self.specification.env, learned, stage, self.known)

    def frame(self, design: Design, columns: Columns) -> ModelFrame:
        """Return the model frame of a chunk's columns, evaluated with what the design learned."""
        _check_zones(design, columns)
        columns.values = {name: conform(name, value, design.templates[name]) for name, value in columns.values.items()}
        scope = replace(self, learned=design.learned).scope(columns, Stage.SURVEY)
        frame = model_frame(design.specification, columns, scope)
        if scope.learned.of_chunk:
            text, _ = next(iter(scope.learned.of_chunk))
            raise DataError(f"The fit lacks what {text} learned from its rows, so it cannot take more. Fit again.")
        return frame


def _check_zones(design: Design, columns: Columns) -> None:
    """Refuse a calendar over several zones. Chunks are read in the first one's, which could change a row's day."""
    for name, value in columns.values.items():
        first = design.templates[name]
        if not (isinstance(value, Numbers) and isinstance(first, Numbers) and value.kind == first.kind == "datetime"):
            continue
        if str(value.zone) == str(first.zone) or value.missing().all():
            continue
        for call in chain.from_iterable(map(walk, design.terms.nodes)):
            if isinstance(call, Call) and call.function in (*CALENDAR, "as.Date") and name in names_in(call):
                raise DataError(
                    f"{call.text} needs one zone, but the chunks have {first.zone} and {value.zone}. "
                    f"Convert {name!r} to the same zone in each."
                )


@dataclass
class Survey:
    """What a survey pass found in some chunks.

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
        """Return the survey of both sets of chunks, with the other's examples of only the levels that are new."""
        if not (self.size and other.size):
            return self if self.size else other
        new = {key: row for key, row in other.positions.items() if key not in self.positions}
        rows, places = np.unique(np.array(list(new.values()), int), return_inverse=True)
        examples = self._with_examples(other, rows)
        positions = self.positions | dict(zip(new, (self.examples.size + places).tolist()))
        for variable, levels in Counter(variable for variable, _, fitted in positions if fitted).items():
            refuse_too_many_levels(variable, levels)
        statistics = dict(self.statistics)
        for key, statistic in other.statistics.items():
            statistics[key] = _merged(statistics[key], statistic) if key in statistics else statistic
        size = self.size + other.size
        dropped = self.dropped + other.dropped
        return Survey(size, dropped, statistics, examples, positions, self.blank & other.blank)

    def _with_examples(self, other: "Survey", rows: Array) -> Columns:
        """Append some of the other survey's examples to these. A blank column takes its type from the other side."""
        added = other.examples.take(rows)
        values = {}
        for name, earlier in self.examples.values.items():
            later = added.values[name]
            if name in self.blank:
                earlier = conform(name, earlier, template_of(later))
            elif name in other.blank:
                later = conform(name, later, template_of(earlier))
            else:
                refuse_other_kind(name, other.examples.values[name], earlier)
            try:
                values[name] = _without_unused_text(concatenate([earlier, later]))
            except DataError as error:
                raise DataError(f"The column {name!r} cannot be used. {error}") from None
        return Columns(values, self.examples.size + added.size)


def _merged(a: Any, b: Any) -> Any:
    """Merge two statistics, or two tuples of them."""
    return tuple(map(_merged, a, b)) if isinstance(a, tuple) else a.merge(b)


def _without_unused_text(value: Value) -> Value:
    return value.without_unused() if isinstance(value, Factor) and value.text else value


def _is_blank(value: Value) -> bool:
    """Say whether a column has only missing values."""
    if isinstance(value, Factor):
        return not value.levels
    return not all_finite(value.values[:1]) and bool(value.missing().all())


def _first_rows(factor: Factor) -> dict[str, int]:
    """Return the first row of each level that occurs."""
    first = np.full(len(factor.levels) + 1, -1)
    first[factor.codes[::-1]] = np.arange(len(factor))[::-1]
    return {level: row for level, row in zip(factor.levels, first.tolist()) if row >= 0}


def survey_chunk(reader: ChunkReader, stage: Stage, chunk: Any) -> Survey:
    """Find the statistics that the formula asks of one chunk, and an example row for each level."""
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

    positions = _example_rows(reader.specification.terms, values, frame)
    chosen, places = np.unique(list(positions.values()), return_inverse=True)
    examples = columns.take(chosen)
    examples.values = {name: _without_unused_text(value) for name, value in examples.values.items()}
    return Survey(
        columns.size, frame.dropped, scope.learned.of_chunk, examples, dict(zip(positions, places.tolist())), blank
    )


def _example_rows(terms: Terms, values: dict[str, Value], frame: ModelFrame) -> dict[ExampleOf, int]:
    """Find the first row of each level. `values` has the variables on all the chunk's rows, fitted or not."""
    columns = frame.columns
    kept: Array = np.arange(columns.size) if frame.kept is None else frame.kept
    positions = {ANY_ROW: 0} | ({FITTED_ROW: int(kept[0])} if frame.size else {})
    for text in [*terms.predictors, *([terms.response.text] if terms.response else [])]:
        value = values.get(text)
        fitted = frame.variables.get(text)
        if isinstance(value, Factor) and isinstance(fitted, Factor):
            refuse_too_many_levels(text, int(fitted.present().sum()))
            # Rows that are not fitted count too, where a function goes by the position of a level.
            if len(value.levels) <= MAX_COLUMNS and text not in columns.values:
                positions |= {(text, level, False): row for level, row in _first_rows(value).items()}
            positions |= {(text, level, True): int(kept[row]) for level, row in _first_rows(fitted).items()}
    # A function such as relevel() must see every level to put them in order. A plain column needs no examples.
    for text in terms.groupings.keys() - columns.values.keys():
        value = values.get(text)
        if isinstance(value, Factor) and len(value.levels) <= MAX_COLUMNS:
            positions |= {(text, level, False): row for level, row in _first_rows(value).items()}
    return positions


def design_from(reader: ChunkReader, survey: Survey, stage: Stage) -> Design:
    """Learn the design from the example rows. For a source that is read only once, every declared level is kept."""
    if FITTED_ROW not in survey.positions:
        raise no_rows_in_chunks(survey.size)
    scope = reader.scope(survey.examples, stage)
    frame = model_frame(reader.specification, survey.examples, scope)
    if stage is Stage.FIRST:
        _refuse_undeclared_levels(reader.specification.terms, frame)
    design = learn_design(
        reader.specification, frame, scope.learned, drop_unused=stage is Stage.ALL, known=reader.known
    )
    design.absorbed = absorbed_factors(design.terms, frame.variables)[0]  # Only for their levels' order.
    return design


def _refuse_undeclared_levels(terms: Terms, frame: ModelFrame) -> None:
    for text in terms.predictors:
        value = frame.variables[text]
        if isinstance(value, Factor) and value.order != "declared":
            raise DataError(
                f"The levels of {text} cannot be learned from a source that can be read only once, since some may "
                "come late. Declare them, as in factor(x, levels = c(...)) or with a pd.CategoricalDtype. "
                "Or pass a function that returns the chunks anew."
            )


class SourceDesign(NamedTuple):
    """A design that was learned from a source, with what a pass over the source must know of that.

    Attributes
    ----------
    examples : a few rows, among which is each level of each factor, even of the response.
    surveyed : the number of rows in the source, if a whole pass counted them.
    is_provisional : whether some variables were pending when the examples were chosen. An example may then be a row
        that is dropped, so if a pass raises `UnseenLevel`, learn again with the same reader.
    skipped, dropped : the rows that an iterator gave before any that can be fitted, and those with a missing value.
    """

    design: Design
    examples: Columns
    surveyed: int | None = None
    is_provisional: bool = False
    skipped: int = 0
    dropped: int = 0


def learn_from_source(source: Source, reader: ChunkReader, earlier: SourceDesign | None = None) -> SourceDesign:
    """Learn the design, reading no more of the source than the formula needs. `earlier` is one that proved wrong."""
    if not source.rereadable:
        return _learn_from_start(source, reader)
    if earlier is not None:
        return _learn_from_passes(source, reader, earlier.surveyed)
    survey = source.first(reader.columns, partial(survey_chunk, reader, Stage.SURVEY))
    if survey and FITTED_ROW in survey.positions and not (survey.statistics or survey.factors or survey.blank):
        return SourceDesign(design_from(reader, survey, Stage.ALL), survey.examples)  # It learns nothing more.
    return _learn_from_passes(source, reader, None)


def _learn_from_passes(source: Source, reader: ChunkReader, size: int | None) -> SourceDesign:
    """Survey the whole source until the design is settled. `size` is the number of rows that an earlier pass read."""
    work = partial(survey_chunk, reader, Stage.SURVEY)
    while True:
        survey = source.fold(reader.columns, work, "Surveying")
        if survey is None:
            raise no_rows_in_chunks(0)
        check_same_size(size, survey.size)
        size = survey.size
        reader.learned.statistics |= survey.statistics
        # Variables that waited for statistics are known now. Survey again only if they could change the levels.
        again = work(survey.examples)
        if again.statistics or not again.factors <= survey.factors:
            continue
        try:
            return SourceDesign(design_from(reader, survey, Stage.ALL), survey.examples, size, bool(survey.statistics))
        except LmpyError:
            if not survey.statistics:
                raise


def _learn_from_start(source: Source, reader: ChunkReader) -> SourceDesign:
    """Learn the design from an iterator's first chunk that has a row to fit, and put that chunk back."""
    skipped = dropped = 0
    chunks = source.chunks(reader.columns)
    for chunk in chunks:
        survey = survey_chunk(reader, Stage.FIRST, chunk)
        if FITTED_ROW in survey.positions:
            design = design_from(reader, survey, Stage.FIRST)
            source.put_back(chunk, chunks)
            return SourceDesign(design, survey.examples, skipped=skipped, dropped=dropped)
        skipped += survey.size
        dropped += survey.dropped
    raise no_rows_in_chunks(skipped)


def check_same_size(surveyed: int | None, read: int) -> None:
    """Refuse a source whose number of rows has changed since it was surveyed, if it was."""
    if surveyed is not None and surveyed != read:
        raise DataError(
            f"The source gave {surveyed:,} rows on one pass and {read:,} on the next. "
            "A function must return the same chunks each time, from a new iterator."
        )


def no_rows_in_chunks(size: int) -> DataError:
    cause = "the subset or missing values take them all" if size else "the source has none"
    return DataError(f"No rows are left to fit: {cause}.")
