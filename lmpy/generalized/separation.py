"""Separation: finding the rows that are fitted exactly as some coefficients go to infinity, and the limit there.

A row's side is +1 if its likelihood is greatest at η = +∞, as for a success; −1 if at −∞, as for a failure or a count
of zero; and otherwise 0. Separation is a direction b with side·x·b ≥ 0 for every row, and x·b = 0 for those of no
side. The rows where it is not zero are fitted exactly in the limit. The others give an ordinary fit, in which the
diverging coefficients are not estimable. What that fit cannot estimate is ±∞ if every b agrees on its sign.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from lmpy.common.blas import Array
from lmpy.common.errors import DataError
from lmpy.data.values import Numbers
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.fit.fit import Solver
from lmpy.fit.least_squares import LeastSquaresFit, fit_frame, fit_working
from lmpy.fit.residuals import fitted_and_residuals, positive, solver_matrix
from lmpy.generalized.cones import NEGLIGIBLE, can_be_positive, distinct, forced_signs, keys_of
from lmpy.generalized.families import Family
from lmpy.generalized.irls import RunningToLimit, irls
from lmpy.linalg.absorb.links import find_links
from lmpy.linalg.absorb.solution import AbsorbedSolution
from lmpy.linalg.absorb.tables import cross_tabulate
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.rank import column_sizes
from lmpy.linalg.solution import Solution

# The most numbers that may be held for the rows that might be separated.
MAX_CELLS = 200_000_000


class AbsorbedLimit(NamedTuple):
    """What a limit adds for absorbed factors. Levels are numbered on from one factor to the next.

    Attributes
    ----------
    sides : for each level, ±1 if it has only one outcome, and otherwise 0.
    directions : a row for each level, and a column for each way that the effects of the other levels are free.
    anchor_levels, anchors, anchor_sides : the levels, coordinates and sides of the distinct fitted rows in levels with
        one outcome. There is a column of levels for each factor, with −1 for an ordinary level.
    """

    sides: Array
    directions: Array
    anchor_levels: Array
    anchors: Array
    anchor_sides: Array

    def signs(self, cone: Array, levels: Array, along: Array) -> Array:
        """Return the side that new rows in levels with one outcome follow their fitted rows to, or else NaN.

        A level's effect need only outrun its own rows, so a new row follows if it lies no further in than one of them.
        """
        signs = np.full(len(levels), np.nan)
        new = pd.DataFrame({"key": keys_of(levels)}).reset_index(names="row")
        pairs = new.merge(pd.DataFrame({"key": keys_of(self.anchor_levels)}).reset_index(names="anchor"))
        row, anchor = pairs[["row", "anchor"]].to_numpy().T
        follows = forced_signs(cone, _cleaned(along[row] - self.anchors[anchor])) * self.anchor_sides[anchor] >= 0
        signs[row[follows]] = self.anchor_sides[anchor[follows]]

        # A row in several such levels is the sum of a fitted row from each, and a remainder.
        single = np.flatnonzero((self.anchor_levels >= 0).sum(axis=1) == 1)
        sides = np.append(np.full(len(self.sides), np.nan), 0.0)
        anchors = np.zeros((len(sides), along.shape[1]))
        sides[self.anchor_levels[single].max(axis=1)] = self.anchor_sides[single]
        anchors[self.anchor_levels[single].max(axis=1)] = self.anchors[single]
        total = sides[levels].sum(axis=1)
        row = np.flatnonzero(np.isnan(signs) & (np.abs(total) == (levels >= 0).sum(axis=1)))
        row = row[forced_signs(cone, _cleaned(along[row] - anchors[levels[row]].sum(axis=1))) * total[row] >= 0]
        signs[row] = np.sign(total[row])
        return signs


@dataclass
class Limit:
    """Where a separated fit tends, beyond what the `Solution` of its other rows says.

    Attributes
    ----------
    nobs, parameters : those of all the rows, as R counts them.
    exact_rows : the number of rows that are fitted exactly.
    coef, diverging : for each column of X, its limit, and whether that is infinite or open rather than aliased.
    directions : those in which the other rows leave the coefficients of the solution's Z free, a column for each.
    cone : side·x for the rows fitted exactly, in the coordinates of those directions and then the levels' own.
    """

    nobs: int
    parameters: int
    exact_rows: int
    coef: Array
    diverging: Array
    directions: Array
    cone: Array
    levels: AbsorbedLimit | None = None

    @property
    def is_complete(self) -> bool:
        """Whether every row is fitted exactly. The solution then gives only the coordinates Z."""
        return self.exact_rows == self.nobs

    def evaluate(self, solution: Solution, combinations: Array) -> tuple[Array, Array]:
        """Return the limit of Lβ, and its covariance factor, which is NaN unless that is finite."""
        to_x = solution.z_to_x
        along = combinations @ (to_x @ self.directions)
        along[np.abs(along) <= 1e-12 * np.abs(combinations) @ (np.abs(to_x) @ np.abs(self.directions))] = 0.0
        free = np.flatnonzero(along.any(axis=1) & ~np.isnan(combinations).any(axis=1))
        finite = combinations.copy()
        finite[free] = 0.0
        value, factor = solution.evaluate(finite)
        targets = np.pad(along[free], [(0, 0), (0, self.cone.shape[1] - along.shape[1])])
        value[free, 0] = np.inf * forced_signs(self.cone, targets)
        factor = factor if solution.rank else np.zeros((len(value), 1))
        factor[free] = np.nan
        return value, factor

    def signs(self, design: Design, z: LazyMatrix, codes: Sequence[Array]) -> Array:
        """Return for each row ±1 if its η tends to ±∞, 0 if to a finite value, and NaN if the limit is open."""
        along = _along(z, self.directions)
        if self.levels is None:
            return forced_signs(self.cone, along)
        along = np.hstack([along, _cleaned(_dummies(design, codes) @ self.levels.directions)])
        levels = _exact_levels(design, codes, self.levels.sides)
        is_ordinary = (levels < 0).all(axis=1)
        signs = np.empty(z.rows)
        signs[is_ordinary] = forced_signs(self.cone, along[is_ordinary])
        signs[~is_ordinary] = self.levels.signs(self.cone, levels[~is_ordinary], along[~is_ordinary])
        return signs


def fit_to_limit(
    design: Design, frame: ModelFrame, family: Family, solver: Solver, start: Array | None
) -> tuple[LeastSquaresFit, Array, int, Limit | None]:
    """Return the last step, η, the number of steps, and the limit if there is separation."""
    sides = _sides(frame, family)
    exact, level_sides = _levels_with_one_outcome(design, frame, sides)
    lenient = replace(solver, singular_ok=True)
    watch = bool(sides.any())
    iterations = 0
    step = None
    while step is None and (positive(frame) & ~exact).any():
        rest = replace(frame, weights=np.where(exact, 0.0, frame.root_weights**2)) if exact.any() else frame
        try:
            step, eta, steps = irls(design, rest, family, lenient if exact.any() else solver, start, watch)
        except RunningToLimit as signal:
            start = signal.eta
            steps = signal.steps
            found = _separated_rows(design, rest, family, np.where(exact, 0, sides), start, lenient)
            watch = bool(found.any())
            exact |= found
        iterations += steps
    if step is not None and not exact.any():
        return step, eta, iterations, None

    if step is not None and design.absorbed and not len(step.solution.aliased):
        # The usual case with absorbed factors. No slope is free, so only their own rank needs all the rows.
        used = positive(frame)
        codes = [levels[used].astype(np.intp) for levels in frame.absorbed_codes]
        links = find_links(cross_tabulate(codes, [factor.size for factor in design.absorbed], None), codes)
        whole = step
        counts = (len(codes[0]), step.solution.rank + links.rank)
    else:
        whole = _unweighted(design, frame, solver)
        counts = (whole.nobs, whole.parameters)
    limit = _limit(whole, step, counts, exact, sides, level_sides)
    if step is None:
        step = whole
        eta = np.zeros(frame.size)
    eta[exact] = np.inf * sides[exact]
    if len(unused := np.flatnonzero(~positive(frame))):
        z = solver_matrix(step, "", False, unused)
        signs = limit.signs(design, z, [codes[unused] for codes in frame.absorbed_codes])
        eta[unused[signs != 0]] = np.inf * signs[signs != 0]
    return step, eta, iterations, limit


def _sides(frame: ModelFrame, family: Family) -> Array:
    """Return the side of each row. Links such as the identity reach a mean of 0 at a finite η, and so give none."""
    assert frame.response is not None
    y = frame.response.values
    sides = np.zeros(frame.size, np.int8)
    if family.support in ("proportion", "count"):
        low, high = family.eta_range
        if low == -np.inf:
            sides -= y == 0
        if high == np.inf and family.support == "proportion":
            sides += y == 1
    return sides * positive(frame)


def _levels_with_one_outcome(design: Design, frame: ModelFrame, sides: Array) -> tuple[Array, list[Array]]:
    """Find the rows of absorbed levels that have only one side, and each level's side.

    Setting one factor's aside may leave more in another.
    """
    exact = np.zeros(frame.size, bool)
    level_sides = [np.zeros(factor.size) for factor in design.absorbed]
    left = positive(frame)
    changed = bool(sides.any())
    while changed:
        changed = False
        for codes, known in zip(frame.absorbed_codes, level_sides):
            totals = np.bincount(codes, sides * left, len(known))
            is_new = (totals != 0) & (np.abs(totals) == np.bincount(codes, left, len(known)))
            if is_new.any():
                known[is_new] = np.sign(totals[is_new])
                exact |= is_new[codes] & left
                left &= ~exact
                changed = len(level_sides) > 1
    return exact, level_sides


def _separated_rows(
    design: Design, frame: ModelFrame, family: Family, sides: Array, eta: Array, solver: Solver
) -> Array:
    """Return which rows some direction separates. The guess `eta` affects only how long that takes."""
    suspects, cleared = _suspects(design, frame, family, sides, eta, solver)
    found = np.zeros(frame.size, bool)
    if suspects.any():
        whole = _unweighted(design, frame, solver)
        rows = np.flatnonzero(suspects)
        along = _coordinates(whole, cleared, rows, *_free_directions(whole, cleared, rows))
        found[rows] = can_be_positive(along * sides[rows, None])
    return found


def _suspects(
    design: Design, frame: ModelFrame, family: Family, sides: Array, eta: Array, solver: Solver
) -> tuple[Array, LeastSquaresFit | None]:
    """Return the rows that might be separated, and a regression on the others if there are any.

    Weighted residuals e have Σ w·e·x·b = 0 for any b. So if each has the sign of its row's side, no b separates these
    rows. The sides regressed with the scores as weights have such residuals, near a finite maximum.
    """
    assert frame.response is not None
    used = positive(frame)
    with np.errstate(all="ignore"):
        scores = frame.root_weights**2 * family.working(frame.response.values, eta)[1]
    scores = np.where(used & np.isfinite(scores), scores, 0.0)
    typical = np.abs(scores[used]).mean() or 1.0
    weights = np.abs(scores) + typical * np.where(sides == 0, 1.0, 1e-6)
    response = np.where(sides == 0, scores / weights, sides)
    suspects = np.zeros(frame.size, bool)
    while (left := used & ~suspects).any():
        cleared = fit_working(design, replace(frame, offset=None), response, weights * left, solver)
        explained = np.where(left, sides * fitted_and_residuals(cleared, "")[0][:, 0], 0.0)
        if explained.max() < 0.999:
            return suspects, cleared
        suspects |= explained > 0.5
    return suspects, None


def _unweighted(design: Design, frame: ModelFrame, solver: Solver) -> LeastSquaresFit:
    """Find the rank and spread of the rows that have any weight. The response is arbitrary, but not fitted exactly."""
    weights = None if frame.weights is None else positive(frame).astype(float)
    frame = replace(frame, response=Numbers(np.sin(np.arange(frame.size))), weights=weights, offset=None)
    return fit_frame(design, frame, solver)


def _free_directions(
    whole: LeastSquaresFit, part: LeastSquaresFit | None, rows: Array, ignored: Array | None = None
) -> tuple[Array, Array | None]:
    """Return the directions in which a `part` of the rows leaves the coefficients free, and the absorbed effects.

    They are scaled by the spread of the `whole`. Those of the effects that move none of these `rows` are only needed
    to tell that some other row is not estimable, so one blend stands for them all. It leaves out the `ignored` levels.
    """
    solution = whole.solution
    length, spread = solution.x_lengths if isinstance(solution, AbsorbedSolution) else column_sizes(solution.triangle)
    units = (spread + 1e-5 * length) / np.sqrt(solution.nobs)
    if solution.intercept:
        units[0] = 1.0
    null = np.eye(solution.predictors) if part is None else part.solution.null_space
    sizes = units @ np.abs(null)
    directions = null / np.where(sizes > 0, sizes, 1.0)
    if not whole.design.absorbed:
        _refuse_too_many(len(rows) * directions.shape[1])
        return directions, None
    dummies = _dummies(whole.design, [codes[rows] for codes in whole.absorbed_codes])
    of_levels = sparse.csc_array(sparse.identity(dummies.shape[1]))
    if part is not None:
        assert isinstance(part.solution, AbsorbedSolution)
        of_levels = part.solution.links.null
    moves = abs(dummies @ of_levels).sum(axis=0) > NEGLIGIBLE
    _refuse_too_many((len(rows) + dummies.shape[1]) * (directions.shape[1] + int(moves.sum())))
    blend = of_levels @ (np.random.default_rng(0).uniform(1, 2, len(moves)) * ~moves)
    if ignored is not None:
        blend[ignored] = 0.0
    return directions, np.column_stack([of_levels[:, np.flatnonzero(moves)].toarray(), blend])


def _refuse_too_many(cells: int) -> None:
    if cells > MAX_CELLS:
        raise DataError(
            "The estimates are running to infinity, as under separation, in too many rows and levels to find their "
            "limit. Look for a predictor that gives the response away, or fit a sample of the rows."
        )


def _coordinates(
    whole: LeastSquaresFit, part: LeastSquaresFit | None, rows: Array, directions: Array, of_levels: Array | None
) -> Array:
    """Return x·b for some fitted rows x, with a column for each free direction b."""
    along = _along(solver_matrix(part or whole, "", False, rows), directions)
    if of_levels is None:
        return along
    dummies = _dummies(whole.design, [codes[rows] for codes in whole.absorbed_codes])
    return np.hstack([along, _cleaned(dummies @ of_levels)])


def _along(z: LazyMatrix, directions: Array) -> Array:
    """Return z·b for each row z and direction b."""
    return _cleaned(z.times(directions)) if directions.size else np.zeros((z.rows, 0))


def _cleaned(coordinates: Array) -> Array:
    """Set what is only rounding error, or is missing, to zero."""
    coordinates[~(np.abs(coordinates) > NEGLIGIBLE)] = 0.0
    return coordinates


def _levels(design: Design, codes: Sequence[Array]) -> Array:
    """Return each row's levels, with a column for each absorbed factor, numbered on from one to the next."""
    return np.column_stack(list(codes)) + np.cumsum([0, *(factor.size for factor in design.absorbed[:-1])])


def _exact_levels(design: Design, codes: Sequence[Array], level_sides: Array) -> Array:
    """Return each row's levels, with −1 for those that have more than one outcome."""
    levels = _levels(design, codes)
    return np.where(level_sides[levels] != 0, levels, -1)


def _dummies(design: Design, codes: Sequence[Array]) -> Any:
    """Return the sparse dummies of all the absorbed factors, for rows with these levels."""
    columns = _levels(design, codes).ravel()
    shape = (len(codes[0]), sum(factor.size for factor in design.absorbed))
    return sparse.csr_array((np.ones(len(columns)), columns, np.arange(0, len(columns) + 1, len(codes))), shape)


def _limit(
    whole: LeastSquaresFit,
    step: LeastSquaresFit | None,
    counts: tuple[int, int],
    exact: Array,
    sides: Array,
    level_sides: list[Array],
) -> Limit:
    """Describe the limit, from the last `step` on the rows that are not fitted exactly.

    `whole` has the rank that X has on all the rows, and `counts` are the numbers of rows and parameters.
    """
    # The rows of a level with one outcome constrain no other coefficient, since its effect can outrun them.
    rows = np.flatnonzero(exact)
    all_sides = np.concatenate([[], *level_sides])
    if level_sides:
        of_rows = _exact_levels(whole.design, [codes[rows] for codes in whole.absorbed_codes], all_sides)
        in_level = (of_rows >= 0).any(axis=1)
        anchor_rows = rows[in_level]
        rows = rows[~in_level]
    directions, of_levels = _free_directions(whole, step, rows, all_sides != 0)
    cone = distinct(_coordinates(whole, step, rows, directions, of_levels) * sides[rows, None])
    levels = None
    if of_levels is not None:
        anchors = _coordinates(whole, step, anchor_rows, directions, of_levels)
        first = np.unique(keys_of(of_rows[in_level]) + 1j * keys_of(anchors), return_index=True)[1]
        levels = AbsorbedLimit(
            all_sides, of_levels, of_rows[in_level][first], anchors[first], sides[anchor_rows[first]]
        )

    # As in R, a kept coefficient is what it would be if the aliased ones were zero.
    full = whole.solution
    coef = np.full(full.predictors, np.nan)
    limit = Limit(*counts, int(exact.sum()), coef, np.isinf(coef), directions, cone, levels)
    if full.rank:
        solution = (step or whole).solution
        values = limit.evaluate(solution, full.beside_identity(full.aliases))[0][:, 0]
        limit.diverging[full.kept] = ~np.isfinite(values)
        coef[full.kept] = np.where(np.isfinite(values), solution.padded(solution.coef)[full.kept, 0], values)
    return limit
