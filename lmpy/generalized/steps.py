"""The weighted least-squares steps of one fit, which share their columns and their rank.

The first step has the prior weights, and decides which columns are aliased. Working weights can differ by many powers
of ten, and would make a good column look aliased.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from lmpy.common.blas import Array
from lmpy.data.values import Numbers
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.fit.fit import Solver
from lmpy.fit.least_squares import LeastSquaresFit, checked_fit, problem, solve_problem
from lmpy.linalg.matrix import BLOCK_CELLS, LazyMatrix
from lmpy.linalg.solution import Solution
from lmpy.linalg.solve import require_rows

# A few arrays of this many rows stay in the cache.
BLOCK_ROWS = 16_384

# With more rows than this, a fit to a sample of them is a start that pays for itself.
SAMPLE_FROM = 100_000


def in_blocks(function: Callable[..., Array], *columns: Array) -> Array:
    """Apply a function that works row by row, a block of rows at a time. The rows are the last axis of its result."""
    rows = len(columns[0])
    result = first = function(*(column[:BLOCK_ROWS] for column in columns))
    if rows > BLOCK_ROWS:
        result = np.empty((*first.shape[:-1], rows))
        result[..., :BLOCK_ROWS] = first
        for block in (slice(start, start + BLOCK_ROWS) for start in range(BLOCK_ROWS, rows, BLOCK_ROWS)):
            result[..., block] = function(*(column[block] for column in columns))
    return result


class Steps:
    """Least squares on one design, again and again.

    A row of no prior weight may have any η, even one that is not valid. Until the `result`, it is given the response
    and the η of a row that has weight, so that the iterations need not leave it out.

    Attributes
    ----------
    y, prior_weights : those of every row.
    eta : X·β + offset, from the last step that renewed the weights.
    count : the number of steps so far.
    times_reused : the number of steps since the weights were last renewed.
    """

    _solution: Solution
    _z: LazyMatrix

    def __init__(self, design: Design, frame: ModelFrame, solver: Solver) -> None:
        assert frame.response is not None
        self._design = design
        self._frame = frame
        self._solver = solver
        self.prior_weights = np.broadcast_to(1.0, frame.size) if frame.weights is None else frame.weights
        self._unused = np.empty(0, int) if frame.weights is None else np.flatnonzero(frame.weights == 0)
        require_rows(frame.size - len(self._unused))
        self._stand_in = int(np.argmax(self.prior_weights)) if len(self._unused) else 0
        self.y = self.with_stand_ins(frame.response.values.copy()) if len(self._unused) else frame.response.values
        columns = problem(design, frame)
        self._terms = columns.terms[:-1]
        self._names = columns.names
        self._width = columns.columns
        self.count = 0
        self.times_reused = 0

    def with_stand_ins(self, values: Array) -> Array:
        """Give the rows of no prior weight the value of one that has some, in place."""
        values[self._unused] = values[self._stand_in]
        return values

    def fit(self, response: Array, weights: Array | None = None) -> Array:
        """Fit a working response with these weights, or else the prior ones. Return X·β + offset."""
        frame = self._frame
        if weights is not None:
            weights[self._unused] = 0.0
        self._weights = frame.weights if weights is None else weights
        self._response = response
        target = response if frame.offset is None else response - frame.offset
        return self._adopt(self._solve(target, self._weights, self._solution if self.count else None))

    def _solve(self, target: Array, weights: Array | None, like: Solution | None) -> Solution:
        roots = None if weights is None else np.sqrt(weights)
        matrix = LazyMatrix([*self._terms, (target[:, None],)], len(target), roots, names=self._names)
        return solve_problem(self._design, matrix, self._frame.absorbed_codes, self._solver, like)

    def _adopt(self, solution: Solution) -> Array:
        """Take a solution as the latest step, and return its X·β + offset."""
        frame = self._frame
        is_small = frame.size * self._width <= BLOCK_CELLS and not solution.has_origins and not self._design.absorbed
        if is_small and not self.count:  # A small X is quicker made once.
            self._terms = [(LazyMatrix(self._terms, frame.size).dense(),)]
        self._solution = solution
        self._z = solution.within(solution.matrix(self._terms, frame.size), frame.absorbed_codes)
        self.count += 1
        self.times_reused = 0
        eta = solution.predict(self._z)[:, 0]
        if frame.offset is not None:
            eta += frame.offset
        self.eta = eta
        self._eta_of_unused = eta[self._unused]
        return self.with_stand_ins(eta)

    def with_old_weights(self, scores: Array) -> Array:
        """Return the change in η, X·(X'WX)⁻¹·X'u, for new scores u and the last step's W. X'WX is not made again."""
        self.count += 1
        self.times_reused += 1
        return self.with_stand_ins(self._solution.spread(self._z, scores[:, None])[:, 0])

    def result(self) -> tuple[LeastSquaresFit, Array, int]:
        """Return the last step as a fit with its own frame, its η, and the number of steps."""
        frame = replace(self._frame, response=Numbers(self._response), weights=self._weights)
        if len(self._unused):
            is_known = self._solution.connected([codes[self._unused] for codes in frame.absorbed_codes])
            self.eta[self._unused] = np.where(is_known, self._eta_of_unused, np.nan)
        return checked_fit(self._design, self._solution, self._solver, frame), self.eta, self.count

    @property
    def has_constant(self) -> bool:
        """Whether the model has an intercept, or absorbed factors in place of one."""
        return self._solution.has_constant

    @property
    def has_full_rank(self) -> bool:
        """Whether no column is aliased."""
        return self._solution.rank == self._solution.predictors

    @cached_property
    def centred_offset(self) -> Array | float:
        """The offset less its mean."""
        offset = self._frame.offset
        return 0.0 if offset is None else self.with_stand_ins(offset - np.average(offset, weights=self.prior_weights))

    def mirror_image(self) -> Array:
        """Return the last step's η with the sign of every slope reversed."""
        explained = self.eta if self._frame.offset is None else self.eta - self._frame.offset
        centre = np.average(explained, weights=self.prior_weights) if self.has_constant else 0.0
        return self.with_stand_ins(self.eta - 2 * (explained - centre))

    def match_totals(self, eta: Array) -> Array:
        """Move a log-linear η so that each absorbed level's fitted total is its observed one, a factor at a time."""
        for codes in self._frame.absorbed_codes:
            ratios = np.bincount(codes, self.prior_weights * self.y) / np.bincount(
                codes, self.prior_weights * np.exp(eta)
            )
            eta = self.with_stand_ins(eta + np.nan_to_num(np.log(ratios), posinf=0, neginf=0)[codes])
        return eta

    def is_determined_by(self, chosen: Array) -> bool:
        """Say whether the chosen rows alone give the model its rank."""
        part = self._solve(np.zeros(self._frame.size), self.prior_weights * chosen, None)
        return part.rank + part.absorbed_rank >= self._solution.rank + self._solution.absorbed_rank

    def sample(self) -> "Steps | None":
        """Return the steps for a fixed sample of the rows, weighted to stand for all; or None if none would pay."""
        frame = self._frame
        size = max(frame.size // 32, 100 * self._width)
        if self._design.absorbed or frame.size < max(SAMPLE_FROM, 8 * size):
            return None
        assert frame.response is not None
        stride = frame.size // size
        size = frame.size // stride
        rows = stride * np.arange(size) + np.random.default_rng(0).integers(stride, size=size)
        weights = stride * (np.ones(size) if frame.weights is None else frame.weights[rows])
        part = replace(
            frame,
            variables={text: value.take(rows) for text, value in frame.variables.items()},
            size=size,
            response=Numbers(frame.response.values[rows]),
            weights=weights,
            offset=None if frame.offset is None else frame.offset[rows],
        )
        return Steps(self._design, part, self._solver) if weights.any() else None

    def adopt(self, sample: "Steps") -> Array:
        """Take a sample's fit as the first step, and return its η. If a sample has full rank, so have all the rows."""
        return self._adopt(sample._solution)
