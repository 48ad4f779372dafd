"""Least squares from a source of chunks, for `biglm` and `add_data`.

Survey passes come first, if the formula must learn something from the data (see `survey.py`). The last pass reduces
each chunk to a `PartialFit`, and merges those. So `y ~ x` takes one pass, and `y ~ poly(x, 2) + g` takes two: one for
the polynomial and the levels of g, and one to fit.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from lmpy.big.absorbing import AbsorbedChunks, Labelled, in_order_of, level_counts
from lmpy.big.sources import Source
from lmpy.big.survey import ChunkReader, check_same_size, learn_from_source, no_rows_in_chunks
from lmpy.common.errors import DataError, UnseenLevel, first_few
from lmpy.data.values import Factor
from lmpy.design.data_summary import DataSummary
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.design.learning import with_levels
from lmpy.design.recode import change_of_coding
from lmpy.design.specification import Specification
from lmpy.fit.fit import Solver
from lmpy.fit.least_squares import LeastSquaresFit, change_beside_ones, fit_part, fit_triangle, problem
from lmpy.fit.totals import RowTotals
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
        """Return what a fit needs of both sets of chunks."""
        earlier: Any = self.triangle
        later = other.triangle
        levels = self.levels | {text: used | self.levels.get(text, set()) for text, used in other.levels.items()}
        return PartialFit(
            self.size + other.size,
            self.totals.merge(other.totals),
            earlier.merge(later) if earlier and later else earlier or later,
            levels,
        )


def fit_source(specification: Specification, source: Source, solver: Solver) -> LeastSquaresFit:
    """Learn the design from the source, reduce its rows to a triangle, and solve."""
    reader = ChunkReader.of(specification, source)
    learned = learn_from_source(source, reader)
    reduce = _reduce if source.rereadable else _reduce_unsurveyed
    while True:
        try:
            reduced = reduce(source, reader, learned.design, solver.method)
            break
        except UnseenLevel:
            if not learned.is_provisional:
                raise
        learned = learn_from_source(source, reader, learned)
    check_same_size(learned.surveyed, reduced.size)
    skipped = PartialFit(learned.skipped, RowTotals(dropped=learned.dropped))
    return _finish(learned.design, skipped.merge(reduced), solver)


def reduce_chunk(reader: ChunkReader, design: Design, method: str, chunk: Any) -> PartialFit:
    """Reduce one chunk to its triangle and totals."""
    columns = reader.read(chunk)
    if not columns.size:
        return PartialFit()
    frame = reader.frame(design, columns)
    if not frame.size:
        return PartialFit(columns.size, RowTotals(dropped=frame.dropped))
    triangle: Reduced
    if design.terms.absorbed:
        triangle = AbsorbedChunks.of(design, frame, method)
    else:
        triangle = to_triangle(problem(design, frame), len(design.responses), design.terms.intercept, method)
    totals = replace(RowTotals.of(frame), data_summary=DataSummary.of(design, frame).bounded())
    return PartialFit(columns.size, totals, triangle, _levels_in_use(design, frame))


def _levels_in_use(design: Design, frame: ModelFrame) -> dict[str, set[str]]:
    """Return the levels of each factor that occur in these rows. A logical always has both."""
    levels = {}
    for text, factor in design.factors.items():
        value = frame.variables[text]
        used = value.with_levels(factor.levels).without_unused() if isinstance(value, Factor) else factor
        levels[text] = set(used.levels)
    return levels


def _reduce(source: Source, reader: ChunkReader, design: Design, method: str) -> PartialFit:
    """Make one pass over the source, and reduce all its rows."""
    work = partial(reduce_chunk, reader, design, method)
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
    """Return the change of coding from one design to the other, or None if there is none."""
    return change_beside_ones(old, new) if old.terms.absorbed else change_of_coding(old, new)


def _recoded(triangle: Reduced, old: Design, new: Design) -> Reduced:
    """Return the reduced rows as they would have been under the new design, which differs only in its levels."""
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


def _with_declared_levels(design: Design) -> Design:
    """Give the design columns for declared levels that no row has had yet, if the triangle can be recoded so."""
    try:
        declared = with_levels(design, {text: factor.source.levels for text, factor in design.factors.items()})
    except DataError:  # A contrast matrix is for the levels in use.
        return design
    pairs = [] if declared is design else [(design, declared), (declared, design)]
    return declared if all(_change(*pair) is not None for pair in pairs) else design


def _refuse_more_rows(fit: LeastSquaresFit) -> None:
    """Refuse a fit that cannot take more rows. Only one that was saved from `lm` can be such."""
    specification = fit.design.specification
    for option in specification.row_options:
        if specification.is_array(option):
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


def _reduced_rows(fit: LeastSquaresFit) -> Reduced:
    """Return what a fit keeps of its rows, in the form that merges with more."""
    if not isinstance(fit.solution, MergedSolution):
        return fit.solution.triangle
    part = fit.solution.part  # A merge needs null vectors in the form that the tables give, and `lm` has others.
    part = replace(part, links=find_links(part.unweighted or part.tables))
    return AbsorbedChunks((Labelled(fit.design.absorbed, part),))


def add_source(fit: LeastSquaresFit, source: Source) -> LeastSquaresFit:
    """Merge more rows into a fit, which is left as it is. They may bring levels that were declared or absorbed."""
    _refuse_more_rows(fit)
    specification = fit.design.specification
    fitted = replace(fit.design, absorbed=())  # Workers need no levels.
    needed = [name for name in specification.names if name in fitted.templates]
    reader = ChunkReader(specification, needed, fitted.learned, (*source.names, *source.index_names))
    if absent := [name for name in needed if name not in reader.known]:
        raise DataError(f"The new rows have no column named {first_few(absent)}.")
    design = _with_declared_levels(fitted)
    reduced = _reduce_unsurveyed(source, reader, design, fit.solver.method)
    levels = {text: set(factor.levels) for text, factor in fit.design.factors.items()}
    before = PartialFit(0, fit.totals, _recoded(_reduced_rows(fit), fitted, design), levels)
    return _finish(replace(design, absorbed=fit.design.absorbed), before.merge(reduced), fit.solver)
