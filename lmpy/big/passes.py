"""The passes that `biglm` makes over a source.

Survey passes come first, if the formula must learn something from the data (see `survey.py`). The last pass reduces
each chunk to a `PartialFit`, and merges those. So `y ~ x` takes one pass, and `y ~ poly(x, 2) + g` takes two: one for
the polynomial and the levels of g, and one to fit.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from lmpy.big.absorbing import AbsorbedChunks, Labelled, in_order_of, level_counts
from lmpy.big.sources import Source
from lmpy.big.survey import FITTED_ROW, ChunkReader, design_from, no_rows_in_chunks, survey_chunk
from lmpy.common.errors import DataError, LmpyError, UnseenLevel, first_few
from lmpy.data.table import Columns
from lmpy.data.values import Factor, Numbers
from lmpy.design.data_summary import DataSummary
from lmpy.design.design import Design
from lmpy.design.frame import model_frame
from lmpy.design.learning import with_levels
from lmpy.design.newdata import conform
from lmpy.design.recode import change_of_coding
from lmpy.design.specification import Specification
from lmpy.fit.fit import Solver
from lmpy.fit.least_squares import LeastSquaresFit, change_beside_ones, fit_part, fit_triangle, problem
from lmpy.fit.totals import RowTotals
from lmpy.formula.functions.calendar import CALENDAR
from lmpy.formula.learned import Learned, Stage
from lmpy.formula.syntax import Call, names_in, walk
from lmpy.linalg.absorb.links import find_links
from lmpy.linalg.absorb.merge import MergedSolution
from lmpy.linalg.solve import to_triangle
from lmpy.linalg.triangle import Recoding, Triangle

Reduced = Triangle | AbsorbedChunks


@dataclass
class PartialFit:
    """What a fit needs of some chunks: the rows read, their totals and triangle, and the factor levels they use."""

    size: int = 0
    totals: RowTotals = field(default_factory=RowTotals)
    triangle: Reduced | None = None
    levels: dict[str, set[str]] = field(default_factory=dict)

    def merge(self, other: "PartialFit") -> "PartialFit":
        a: Any = self.triangle
        b = other.triangle
        levels = self.levels | {text: used | self.levels.get(text, set()) for text, used in other.levels.items()}
        return PartialFit(
            self.size + other.size, self.totals.merge(other.totals), a.merge(b) if a and b else a or b, levels
        )


def _check_zones(design: Design, columns: Columns) -> None:
    """Every chunk is read in the first one's zone, which could move a row of another zone into another day."""
    for name, value in columns.values.items():
        first = design.templates[name]
        if not (isinstance(value, Numbers) and isinstance(first, Numbers) and value.kind == first.kind == "datetime"):
            continue
        if str(value.zone) == str(first.zone) or value.missing().all():
            continue
        for call in (each for node in design.terms.nodes for each in walk(node) if isinstance(each, Call)):
            if call.function in (*CALENDAR, "as.Date") and name in names_in(call):
                raise DataError(
                    f"{call.text} needs one zone, but the chunks have {first.zone} and {value.zone}. "
                    f"Convert {name!r} to the same zone in each."
                )


def reduce_chunk(reader: ChunkReader, design: Design, method: str, chunk: Any) -> PartialFit:
    columns = reader.read(chunk)
    if not columns.size:
        return PartialFit()
    _check_zones(design, columns)
    columns.values = {name: conform(name, value, design.templates[name]) for name, value in columns.values.items()}
    scope = reader.scope(columns, Stage.SURVEY)
    frame = model_frame(design.specification, columns, scope)
    for text, _ in scope.learned.of_chunk:
        raise DataError(f"The fit lacks what {text} learned from its rows, so it cannot take more. Fit again.")
    if not frame.size:
        return PartialFit(columns.size, RowTotals(dropped=frame.dropped))
    triangle: Reduced
    if design.terms.absorbed:
        triangle = AbsorbedChunks.of(design, frame, method)
    else:
        triangle = to_triangle(problem(design, frame), len(design.responses), design.terms.intercept, method)
    levels = {}
    for text, factor in design.factors.items():
        value = frame.variables[text]
        used = value.with_levels(factor.levels).without_unused() if isinstance(value, Factor) else factor
        levels[text] = set(used.levels)
    totals = replace(RowTotals.of(frame), data_summary=DataSummary.of(design, frame).bounded())
    return PartialFit(columns.size, totals, triangle, levels)


def _reduce(source: Source, reader: ChunkReader, design: Design, method: str) -> PartialFit:
    work = partial(reduce_chunk, replace(reader, learned=design.learned), design, method)
    return source.fold(reader.columns, work, "Fitting") or PartialFit()


def _reduce_unsurveyed(source: Source, reader: ChunkReader, design: Design, method: str) -> PartialFit:
    """Reduce rows that the design was not learned from, and that may therefore have a new level."""
    try:
        return _reduce(source, reader, design, method)
    except UnseenLevel as error:
        raise DataError(
            f"{error.args[0]} Declare every level from the start, as in factor(x, levels = c(...)). "
            "Or fit all the chunks together, from a list or a function that returns them."
        ) from None


def _change(old: Design, new: Design) -> Recoding | None:
    return change_beside_ones(old, new) if old.terms.absorbed else change_of_coding(old, new)


def _recoded(triangle: Reduced, old: Design, new: Design) -> Reduced:
    if new is old:
        return triangle
    change = _change(old, new)
    if change is None:
        differing = [text for text, factor in old.factors.items() if factor.levels != new.factors[text].levels]
        raise DataError(
            f"Some declared levels of {first_few(differing)} came late or never, and with this formula that changes "
            "the other columns too. Fit all the chunks together, from a list or a function that returns them."
        )
    return triangle.recoded(change, new.terms.intercept) if isinstance(triangle, Triangle) else triangle.recoded(change)


def _finish(design: Design, reduced: PartialFit, solver: Solver) -> LeastSquaresFit:
    """Drop any declared level that no row had, as `lm` does, and solve."""
    if reduced.triangle is None:
        raise no_rows_in_chunks(reduced.size)
    used = with_levels(design, reduced.levels)
    recoded = _recoded(reduced.triangle, design, used)
    if isinstance(recoded, Triangle):
        return fit_triangle(used, recoded, solver, reduced.totals)
    factors, part = recoded.whole()
    return fit_part(
        replace(used, absorbed=tuple(map(in_order_of, design.absorbed, factors))), part, solver, reduced.totals
    )


def _check_same_size(surveyed: int | None, read: int) -> None:
    if surveyed is not None and surveyed != read:
        raise DataError(
            f"The source gave {surveyed:,} rows on one pass and {read:,} on the next. "
            "A function must return the same chunks each time, from a new iterator."
        )


def _fit_rereadable(source: Source, reader: ChunkReader, solver: Solver) -> LeastSquaresFit:
    """Survey until the design is settled, and then fit."""
    work = partial(survey_chunk, reader, Stage.SURVEY)
    survey = source.first(reader.columns, work)
    if survey and FITTED_ROW in survey.positions and not (survey.statistics or survey.factors or survey.blank):
        design = design_from(reader, survey, Stage.ALL)  # The formula learns nothing, so one pass is enough.
        return _finish(design, _reduce(source, reader, design, solver.method), solver)

    size = None
    while True:
        survey = source.fold(reader.columns, work, "Surveying")
        if survey is None:
            raise no_rows_in_chunks(0)
        _check_same_size(size, survey.size)
        size = survey.size
        reader.learned.statistics |= survey.statistics
        # Variables that waited for statistics are known now. Survey again only if they could change the levels.
        again = work(survey.examples)
        if again.statistics or not again.factors <= survey.factors:
            continue
        try:
            design = design_from(reader, survey, Stage.ALL)
        except LmpyError:
            if survey.statistics:
                continue
            raise
        try:
            reduced = _reduce(source, reader, design, solver.method)
        except UnseenLevel:
            if survey.statistics:  # That level's example turned out to be a row that is dropped.
                continue
            raise
        _check_same_size(size, reduced.size)
        return _finish(design, reduced, solver)


def _fit_once(source: Source, reader: ChunkReader, solver: Solver) -> LeastSquaresFit:
    """The design comes from the first chunk that has a row to fit."""
    skipped = PartialFit()
    chunks = source.chunks(reader.columns)
    for chunk in chunks:
        survey = survey_chunk(reader, Stage.FIRST, chunk)
        if FITTED_ROW in survey.positions:
            design = design_from(reader, survey, Stage.FIRST)
            source.put_back(chunk, chunks)
            return _finish(design, skipped.merge(_reduce_unsurveyed(source, reader, design, solver.method)), solver)
        skipped = skipped.merge(PartialFit(survey.size, RowTotals(dropped=survey.dropped)))
    raise no_rows_in_chunks(skipped.size)


def fit_source(specification: Specification, source: Source, solver: Solver) -> LeastSquaresFit:
    """Learn the design from the source, reduce its rows to a triangle, and solve."""
    known = (*source.names, *source.index_names)
    columns = [name for name in specification.names if name in known and name not in specification.env]
    fit = _fit_rereadable if source.rereadable else _fit_once
    return fit(source, ChunkReader(specification, columns, Learned(), known), solver)


def _with_declared_levels(design: Design) -> Design:
    """The design with columns for declared levels that no row has had yet, if the triangle can be recoded to it."""
    try:
        declared = with_levels(design, {text: factor.source.levels for text, factor in design.factors.items()})
    except DataError:  # A contrast matrix is for the levels in use.
        return design
    pairs = [] if declared is design else [(design, declared), (declared, design)]
    return declared if all(_change(*pair) is not None for pair in pairs) else design


def _refuse_more_rows(fit: LeastSquaresFit) -> None:
    """For what only a loaded fit from `lm` can have."""
    specification = fit.design.specification
    for option in filter(specification.is_array, specification.row_options):
        raise DataError(f"{option} was an array, so it has no values for new rows. Fit with it as a column.")
    for text, reason in fit.design.learned.fitted_only.items():
        if reason == "withheld":
            raise DataError(
                f"The file left out {text}, which may name people outside the fit, and new rows need it. "
                "If it came from env, pass it again to load(path, env=...). If not, fit with the option as a column."
            )
        raise DataError(f"{text} has values only for the fitted rows, taken together. Fit with it as a column.")
    if fit.solution.is_centred_on_dummies:
        raise DataError(
            "This fit centred a column on dummies that were coded by hand, and cannot take more rows. "
            "Fit all the rows together, or write the dummies as a factor."
        )
    if fit.design.absorbed:
        level_counts(fit.design.absorbed)


def add_source(fit: LeastSquaresFit, source: Source) -> LeastSquaresFit:
    """Merge more rows into a fit, which is left as it is. They may bring levels that were declared or absorbed."""
    _refuse_more_rows(fit)
    fitted, specification = replace(fit.design, absorbed=()), fit.design.specification  # Workers need no levels.
    needed = [name for name in specification.names if name in fitted.templates]
    reader = ChunkReader(specification, needed, fitted.learned, (*source.names, *source.index_names))
    if absent := [name for name in needed if name not in reader.known]:
        raise DataError(f"The new rows have no column named {first_few(absent)}.")
    design = _with_declared_levels(fitted)
    reduced = _reduce_unsurveyed(source, reader, design, fit.solver.method)
    levels = {text: set(factor.levels) for text, factor in fit.design.factors.items()}
    triangle: Reduced = fit.solution.triangle
    if isinstance(fit.solution, MergedSolution):
        part = fit.solution.part  # A merge needs null vectors in the form that the tables give, and `lm` has others.
        part = replace(part, links=find_links(part.unweighted or part.tables))
        triangle = AbsorbedChunks((Labelled(fit.design.absorbed, part),))
    before = PartialFit(0, fit.totals, _recoded(triangle, fitted, design), levels)
    return _finish(replace(design, absorbed=fit.design.absorbed), before.merge(reduced), fit.solver)
