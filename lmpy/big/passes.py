"""The passes over a source: any surveys that the formula needs, and then the one that reduces the rows."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from lmpy.big.sources import Dask, InMemory, Iterated, Source
from lmpy.big.survey import FITTED_ROW, Plan, Survey, design_from, no_rows_in_chunks, survey_chunk
from lmpy.columns.table import Table
from lmpy.columns.values import Factor
from lmpy.design.design import Design
from lmpy.design.frame import model_frame
from lmpy.design.newdata import conform
from lmpy.design.recode import change_of_coding
from lmpy.design.specification import Specification
from lmpy.design.typical import typical_values
from lmpy.errors import DataError, LmpyError, UnseenLevel, first_few
from lmpy.fit.fit import Fit, Solver
from lmpy.fit.fitting import fit_triangle, problem
from lmpy.fit.totals import RowTotals
from lmpy.formula.learned import Learned, Stage
from lmpy.linalg.solve import to_triangle
from lmpy.linalg.triangle import Triangle


@dataclass
class Reduced:
    """All that is kept of some chunks, and all that travels between workers. `levels` are those in use."""

    size: int = 0
    totals: RowTotals = field(default_factory=RowTotals)
    triangle: Triangle | None = None
    levels: dict[str, set[str]] = field(default_factory=dict)

    def merge(self, other: "Reduced") -> "Reduced":
        a, b = self.triangle, other.triangle
        levels = self.levels | {text: used | self.levels.get(text, set()) for text, used in other.levels.items()}
        return Reduced(
            self.size + other.size, self.totals.merge(other.totals), a.merge(b) if a and b else a or b, levels
        )


def reduce_chunk(plan: Plan, design: Design, method: str, chunk: Any) -> Reduced:
    columns = plan.read(chunk)
    if not columns.size:
        return Reduced()
    columns.values = {name: conform(name, value, design.templates[name]) for name, value in columns.values.items()}
    frame = model_frame(design.specification, columns, plan.scope(columns, Stage.SURVEY))
    if not frame.size:
        return Reduced(columns.size, RowTotals(dropped=frame.dropped))
    triangle = to_triangle(problem(design, frame), len(design.responses), design.terms.intercept, method)
    levels = {}
    for text, factor in design.factors.items():
        value = frame.variables[text]
        used = value.with_levels(factor.levels).without_unused() if isinstance(value, Factor) else factor
        levels[text] = set(used.levels)
    return Reduced(columns.size, replace(RowTotals.of(frame), typical=typical_values(design, frame)), triangle, levels)


def _reduce(source: Source, plan: Plan, design: Design, method: str) -> Reduced:
    work = partial(reduce_chunk, replace(plan, learned=design.learned), design, method)
    return source.fold(plan.columns, work, "Fitting") or Reduced()


def _reduce_unsurveyed(source: Source, plan: Plan, design: Design, method: str) -> Reduced:
    try:
        return _reduce(source, plan, design, method)
    except UnseenLevel as error:
        raise DataError(
            f"{error.args[0]} Declare every level from the start, as in factor(x, levels = c(...)). "
            "Or fit all the chunks together, from a list or a function that returns them."
        ) from None


def _recoded(triangle: Triangle, old: Design, new: Design) -> Triangle:
    if new is old:
        return triangle
    change = change_of_coding(old, new)
    if change is None:
        differing = [text for text, factor in old.factors.items() if factor.levels != new.factors[text].levels]
        raise DataError(
            f"Some declared levels of {first_few(differing)} came late or never, and with this formula that changes the "
            "other columns too. Fit all the chunks together, from a list or a function that returns them."
        )
    return triangle.recoded(change, new.terms.intercept)


def _finish(design: Design, reduced: Reduced, solver: Solver) -> Fit:
    """Drop any declared level that no row had, as `lm` does, and solve."""
    if reduced.triangle is None:
        raise no_rows_in_chunks(reduced.size)
    used = design.with_levels(reduced.levels)
    return fit_triangle(used, _recoded(reduced.triangle, design, used), solver, reduced.totals)


def _check_same_size(surveyed: int | None, read: int) -> None:
    if surveyed is not None and surveyed != read:
        raise DataError(
            f"The source gave {surveyed:,} rows on one pass and {read:,} on the next. "
            "A function must return the same chunks each time, from a new iterator."
        )


def _fit_rereadable(source: Source, plan: Plan, solver: Solver) -> Fit:
    work = partial(survey_chunk, plan, Stage.SURVEY)
    survey = source.first(plan.columns, work)
    if survey and FITTED_ROW in survey.claims and not (survey.statistics or survey.factors or survey.blank):
        design = design_from(plan, survey, Stage.ALL)  # The formula learns nothing, so one pass is enough.
        return _finish(design, _reduce(source, plan, design, solver.method), solver)

    size = None
    while True:
        survey = source.fold(plan.columns, work, "Surveying")
        if survey is None:
            raise no_rows_in_chunks(0)
        _check_same_size(size, survey.size)
        size = survey.size
        plan.learned.statistics |= survey.statistics
        # Variables that waited for statistics are known now. Survey again only if they could change the levels.
        again = work(survey.witnesses)
        if again.statistics or not again.factors <= survey.factors:
            continue
        try:
            design = design_from(plan, survey, Stage.ALL)
        except LmpyError:
            if survey.statistics:
                continue
            raise
        try:
            reduced = _reduce(source, plan, design, solver.method)
        except UnseenLevel:
            if survey.statistics:  # That level's witness turned out to be a row that is dropped.
                continue
            raise
        _check_same_size(size, reduced.size)
        return _finish(design, reduced, solver)


def _fit_once(source: Iterated, plan: Plan, solver: Solver) -> Fit:
    """The design comes from the first chunk that has a row to fit."""
    skipped, chunks = Reduced(), source.chunks(plan.columns)
    for chunk in chunks:
        survey: Survey = survey_chunk(plan, Stage.FIRST, chunk)
        if FITTED_ROW in survey.claims:
            design = design_from(plan, survey, Stage.FIRST)
            source.resume(chunk, chunks)
            return _finish(design, skipped.merge(_reduce_unsurveyed(source, plan, design, solver.method)), solver)
        skipped = skipped.merge(Reduced(survey.size, RowTotals(dropped=survey.dropped)))
    raise no_rows_in_chunks(skipped.size)


def readable(source: Source) -> list[str]:
    """The names of the source's columns, and then of the levels of its index."""
    if isinstance(source, Dask):
        return [*source.names, *Table(source.frame._meta).levels]
    if isinstance(source, Iterated | InMemory):
        return [*source.names, *Table(source.table if isinstance(source, InMemory) else source.held[0]).levels]
    return source.names


def _plan(specification: Specification, source: Source, learned: Learned) -> Plan:
    known = readable(source)
    columns = [name for name in specification.names if name in known and name not in specification.env]
    return Plan(specification, columns, learned, tuple(known))


def fit_source(specification: Specification, source: Source, solver: Solver) -> Fit:
    plan = _plan(specification, source, Learned())
    if isinstance(source, Iterated) and not source.rereadable:
        return _fit_once(source, plan, solver)
    return _fit_rereadable(source, plan, solver)


def _with_declared_levels(design: Design) -> Design:
    """With a column for the declared levels that no row has had yet, if a triangle can be recoded to and from it."""
    try:
        declared = design.with_levels({text: factor.source.levels for text, factor in design.factors.items()})
    except DataError:  # A contrast matrix is for the levels in use.
        return design
    pairs = [] if declared is design else [(design, declared), (declared, design)]
    return declared if all(change_of_coding(*pair) is not None for pair in pairs) else design


def add_source(fit: Fit, source: Source) -> Fit:
    """Merge more rows into a fit, which is left as it is. They may bring levels that were declared."""
    design, specification = fit.design, fit.design.specification
    needed = [name for name in specification.names if name in design.templates]
    plan = Plan(specification, needed, design.learned, tuple(readable(source)))
    if absent := [name for name in needed if name not in plan.known]:
        raise DataError(f"The new rows have no column named {first_few(absent)}.")
    design = _with_declared_levels(design)
    reduced = _reduce_unsurveyed(source, plan, design, fit.solver.method)
    levels = {text: set(factor.levels) for text, factor in fit.design.factors.items()}
    before = Reduced(0, fit.totals, _recoded(fit.solution.triangle, fit.design, design), levels)
    return _finish(design, before.merge(reduced), fit.solver)
