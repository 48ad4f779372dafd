"""Iteratively reweighted least squares, which is Newton's method for the deviance.

At a guess η, each row has a score u = w·(y − μ)·(dμ/dη) / V(μ) and a working weight W = w·(dμ/dη)² / V(μ).
The least-squares fit of the working response z = η + u / W, with those weights, is the next guess. A step that leaves
the valid means or raises the deviance is halved. `steps.py` has the linear algebra, and this file the decisions.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from lmpy.common.blas import Array, dot
from lmpy.common.errors import DataError, LmpyError
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.fit.fit import Solver
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.generalized.families import Family
from lmpy.generalized.steps import Steps, in_blocks

# The weights are final when a step would change none of them by more than about this share.
TOLERANCE = 1e-9

# Newton's method seldom needs more steps than this, unless some η has no finite best value.
USUAL_STEPS = 10
MOST_STEPS = 200

# A smaller share of the largest weight is raised to this, so that no row drops out by underflow.
LEAST_WEIGHT = 1e-100


@dataclass
class RunningToLimit(Exception):
    """The iterations have not settled, which is a reason to look for separation. They can resume from `eta`."""

    eta: Array
    steps: int


class _AtBoundary(Exception):
    """The steps keep running into the edge of the valid means."""


def irls(
    design: Design, frame: ModelFrame, family: Family, solver: Solver, start: Array | None = None, watch: bool = False
) -> tuple[LeastSquaresFit, Array, int]:
    """Return the last weighted step, the linear predictor η of each row, and the number of steps.

    `start` is a guess at η, which need not fit the model. With `watch`, it may raise `RunningToLimit`.
    """
    steps = Steps(design, frame, solver)
    deviance = _Deviance(family, steps.y, steps.prior_weights)
    with np.errstate(all="ignore"):  # A trial step may overflow, and is then halved.
        if family.name == "gaussian" and family.is_canonical:
            steps.fit(steps.y)
            return steps.result()
        eta = _start_from_sample(steps, deviance) if start is None else None
        eta, fits_model = _first_step(steps, deviance, start) if eta is None else (eta, True)
        try:
            _newton(steps, deviance, eta, fits_model, watch)
        except _AtBoundary:
            _from_inside(steps, deviance, watch)
        if start is None and not family.is_canonical and deviance.observed_weights(steps.eta).min() < 0:
            # The deviance is not convex, so it may have a lower minimum.
            steps = _better_fit(steps, Steps(design, frame, solver), deviance, steps.mirror_image())
    return steps.result()


@dataclass
class _Deviance:
    """The deviance of some rows as a function of their η, with its derivatives."""

    family: Family
    y: Array
    prior_weights: Array

    def __call__(self, eta: Array) -> float:
        """Return the deviance, which is infinite if any mean is not valid."""
        if not self.is_valid(eta):
            return math.inf
        total = dot(self.prior_weights, in_blocks(self.family.unit_deviance, self.y, eta))
        return math.inf if math.isnan(total) else total

    def working(self, eta: Array) -> Array:
        """Return the working weights and the scores, as two rows."""
        return in_blocks(lambda y, eta, w: w * np.array(self.family.working(y, eta)), self.y, eta, self.prior_weights)

    def observed_weights(self, eta: Array) -> Array:
        """Return half the second derivative for each row. The working weights are its expectation."""
        return self.prior_weights * in_blocks(self.family.observed_weight, self.y, eta)

    @cached_property
    def is_bounded(self) -> bool:
        """Whether some values of η give no valid mean."""
        return self.family.eta_range != (-math.inf, math.inf)

    @cached_property
    def has_units(self) -> bool:
        """Whether η is a power of μ, so that its size depends on the units of the response."""
        return self.family.link.name in ("identity", "sqrt", "inverse", "1/mu^2")

    def is_valid(self, eta: Array) -> bool:
        """Say whether every η gives a mean that the family allows."""
        low, high = self.family.eta_range
        return not self.is_bounded or bool(low < eta.min() and eta.max() < high)

    def change(self, eta: Array, move: Array) -> float:
        """Return the largest move in η, measured so that it is about the share by which a weight changes."""
        if self.is_bounded:
            low, high = self.family.eta_range
            move = move / np.minimum(np.minimum(eta - low, high - eta), math.inf if self.has_units else 1)
        elif self.has_units:
            move = move / eta
        return float(max(move.max(), -move.min()))

    def touches_boundary(self, eta: Array) -> bool:
        """Say whether a response on the edge of the valid means is fitted exactly, but for rounding."""
        on_edge = np.isin(self.family.link.of(self.y), self.family.eta_range)
        return bool(np.any(np.abs(eta - self.family.link.of(self.y))[on_edge] < 1e-13 * np.abs(eta).max()))


@dataclass
class _Progress:
    """The sizes of the steps so far, as `_Deviance.change` measures them.

    Attributes
    ----------
    change, before, least : the size of the last step, of the one before it, and of the smallest.
    stalls : the number of steps since the smallest.
    """

    count: int = 0
    change: float = math.inf
    before: float = math.inf
    least: float = math.inf
    stalls: int = 0

    def add(self, change: float) -> None:
        """Count one more step, of this size."""
        self.count += 1
        self.before = self.change
        self.change = change
        self.stalls = 0 if change < self.least else self.stalls + 1
        self.least = min(self.least, change)

    def has_settled(self, deviance: _Deviance, eta: Array, move: Array, weights: Array) -> bool:
        """Say whether the last step is too small to matter, or as small as rounding lets it be."""
        return (
            self.change <= TOLERANCE
            or (self.stalls >= 3 and _is_rounding(deviance, eta, move))
            or (self.count > 3 * USUAL_STEPS and _moves_only_weightless_rows(deviance, move, weights))
        )

    def old_weights_serve(self, times_reused: int) -> bool:
        """Say whether a cheap step with the last weights is likely to gain much, and not to be the last step."""
        if times_reused == 0:
            return TOLERANCE < self.change**2 < 0.25
        rate = min(self.change / self.before, 1)
        return self.change * rate**4 < TOLERANCE < 2 * self.change * rate


def _newton(
    steps: Steps, deviance: _Deviance, eta: Array, fits_model: bool, watch: bool, cuts: int = 6, rough: float = 0
) -> Array:
    """Iterate from a valid η until `steps` holds the fit at the final weights, and return η, which is updated in place.

    `fits_model` says whether η is X·β + offset for some β. It gives up once `cuts` steps have left the valid means.
    If η is wanted only as a start, it stops at a change that is less than `rough`.
    """
    progress = _Progress()
    level = None
    move: Array | None = None
    while progress.count < MOST_STEPS:
        # Find the step.
        weights, scores = deviance.working(eta)
        if not deviance.family.is_canonical:
            move = _observed_move(steps, deviance, eta, weights, scores, move if fits_model else None)
        elif fits_model and progress.old_weights_serve(steps.times_reused):
            move = steps.with_old_weights(scores)
        else:
            del move  # This is where the memory peaks.
            move = _weighted_move(steps, deviance, eta, weights, scores)
        progress.add(deviance.change(eta, move))

        # Decide whether to stop.
        cuts -= deviance.is_bounded and not deviance.is_valid(eta + move)
        if cuts < 0 or (deviance.is_bounded and deviance.touches_boundary(eta)):
            raise _AtBoundary
        if progress.change < rough and fits_model:
            return eta + move
        if not steps.times_reused and progress.has_settled(deviance, eta, move, weights):
            takes_last_step = not deviance.family.is_canonical and progress.change < 1e-3
            return _finish(steps, deviance, eta + move if takes_last_step else eta, weights, watch)
        if watch and progress.count >= USUAL_STEPS and progress.change > 1e-3 and not deviance.has_units:
            raise RunningToLimit(eta, steps.count)

        # Take as much of it as lowers the deviance.
        if fits_model:
            length, level = _step_length(deviance, eta, move, level, progress)
        else:
            length = next((0.5**k for k in range(1100) if deviance(eta + 0.5**k * move) < math.inf), 0.0)
            fits_model = length == 1
        if length != 1:
            move = length * move
        eta += move
    raise _no_maximum(deviance)


def _finish(steps: Steps, deviance: _Deviance, eta: Array, weights: Array, watch: bool) -> Array:
    """Leave `steps` at the final working weights and return η, unless rows that matter have lost all their weight."""
    if not deviance.family.is_canonical:  # Standard errors come from the expected information, as in R.
        _weighted_move(steps, deviance, eta, *deviance.working(eta))
    has_weight = weights >= 1e-30 * weights.max()
    if np.count_nonzero(has_weight) < np.count_nonzero(deviance.prior_weights):
        if watch:
            raise RunningToLimit(eta, steps.count)
        if deviance.family.support == "real" and not steps.is_determined_by(has_weight):
            raise _no_maximum(deviance)
    return eta


def _no_maximum(deviance: _Deviance) -> Exception:
    """Return what to raise when the steps do not settle."""
    if deviance.is_bounded:
        return _AtBoundary()
    return DataError(
        f"The fit did not converge. With the {deviance.family.link.name} link, some fitted means run to zero or "
        "infinity, so a coefficient has no finite estimate. Try another link, or merge or drop the extreme groups."
    )


def _weighted_move(steps: Steps, deviance: _Deviance, eta: Array, weights: Array, scores: Array) -> Array:
    """Fit the working response, and return the change in η. It overwrites the weights and the scores."""
    least = LEAST_WEIGHT * weights.max() or LEAST_WEIGHT
    # A wildly misfitted row has a score but next to no weight, and its z would swamp the others' digits.
    np.maximum(weights, least if deviance.has_units else 1e-10 * np.abs(scores) + least, out=weights)
    scores /= weights
    scores += eta
    return steps.fit(scores, weights) - eta


def _observed_move(
    steps: Steps, deviance: _Deviance, eta: Array, weights: Array, scores: Array, last_move: Array | None
) -> Array:
    """Return Newton's step for a link that is not canonical, where the working weights would converge slowly.

    Least squares cannot take the observed weights that are negative. Without them the step is only roughly right,
    so it is combined with the last one in the way that is best for the true curvature, as in conjugate gradients.
    """
    observed = deviance.observed_weights(eta)
    usable = np.maximum(observed, np.where(observed < -1e-6 * weights, 0.1, 1e-6) * weights)
    move = _weighted_move(steps, deviance, eta, usable, scores)
    if last_move is None or observed.min() >= 0 or deviance.change(eta, move) <= 100 * TOLERANCE:
        return move
    both = np.array([move, last_move])
    (a, b), (_, c) = (both * observed) @ both.T
    if not (a > 0 and c > 0 and (b / a) * (b / c) < 1 - 1e-6):
        return move
    slopes = np.array([usable @ move**2, (usable * move) @ last_move])  # These equal u'·move, with less rounding.
    return np.linalg.solve([[a, b], [b, c]], slopes) @ both


def _is_rounding(deviance: _Deviance, eta: Array, move: Array) -> bool:
    """Say whether a step is small enough to be rounding error, given that the steps have stopped shrinking."""
    return bool(np.all(np.abs(move) <= 1e-7 * np.maximum(np.abs(eta), not deviance.has_units)))


def _moves_only_weightless_rows(deviance: _Deviance, move: Array, weights: Array) -> bool:
    """Say whether a step moves only rows so far out in a tail that the likelihood cannot tell where they are."""
    has_tail = deviance.family.support in ("proportion", "count") and not deviance.has_units
    return has_tail and bool(weights @ move**2 <= 1e-20 * weights.sum())


def _step_length(
    deviance: _Deviance, eta: Array, move: Array, level: float | None, progress: _Progress
) -> tuple[float, float | None]:
    """Halve a step until it does not raise the deviance from its `level`. Return its length and the new level.

    Far down an exponential slope, Newton's method moves η by only 1 at a time. Doubling gets there sooner.
    """
    if progress.change <= (1.5 if deviance.family.is_canonical and not deviance.is_bounded else 1e-4):
        return 1.0, None  # The weights change too little for this step to overshoot.
    may_double = progress.count > USUAL_STEPS
    level = deviance(eta) if level is None else level
    length = 1.0
    while (new := deviance(eta + length * move)) > level * (1 + 1e-12) and length:
        length /= 2
    while may_double and 1 <= length < 64 and (further := deviance(eta + 2 * length * move)) < new * (1 - 1e-12):
        length *= 2
        new = further
    return length, new


# Where to start.


def _first_step(steps: Steps, deviance: _Deviance, start: Array | None) -> tuple[Array, bool]:
    """Fit a guess with the prior weights, which decides the rank. Return a valid η, and whether it fits the model."""
    family = deviance.family
    guess = family.start(deviance.y, deviance.prior_weights)
    if start is not None:
        eta = steps.fit(steps.with_stand_ins(np.where(np.isfinite(start), start, guess)))
    elif deviance.has_units or deviance.is_bounded or family.support not in ("proportion", "count"):
        eta = steps.fit(guess)
    else:
        eta = steps.fit(in_blocks(partial(_working_response, family), deviance.y, guess))
        if family.support == "count":
            eta = steps.match_totals(eta)
    if deviance.is_valid(eta) and deviance.change(guess, eta - guess) < 5:
        return eta, True
    # A far-out predictor can throw a row a long way. The model with only a constant may then be the safer start.
    level = deviance(eta)
    if steps.has_constant:
        mean = np.average(family.link.inverse(guess), weights=deviance.prior_weights)
        constant = family.link.of(np.full(len(eta), mean)) + steps.centred_offset
        if family.support == "count" and family.link.name == "log":  # With an offset, this makes the totals agree.
            constant -= np.log(np.average(np.exp(constant), weights=deviance.prior_weights) / mean)
        if deviance(constant) < level:
            return constant, True
    return (eta, True) if level < math.inf else (guess, False)


def _working_response(family: Family, y: Array, eta: Array) -> Array:
    weights, scores = family.working(y, eta)
    return eta + scores / weights


def _start_from_sample(steps: Steps, deviance: _Deviance) -> Array | None:
    """Return η from a fit to a sample of very many rows, or None if there is no such fit with every coefficient."""
    sample = steps.sample() if deviance.family.is_canonical and not deviance.is_bounded else None
    if sample is None:
        return None
    of_sample = _Deviance(deviance.family, sample.y, sample.prior_weights)
    try:
        eta, fits_model = _first_step(sample, of_sample, None)
        if not sample.has_full_rank:
            return None
        on_sample = _newton(sample, of_sample, eta, fits_model, watch=True, rough=0.1)
    except (LmpyError, RunningToLimit):
        return None
    eta = steps.adopt(sample)
    if eta.max() > on_sample.max() + 5 or eta.min() < on_sample.min() - 5:
        return None  # The sample missed some far-out rows.
    move = steps.with_old_weights(deviance.working(eta)[1])
    return eta + move if deviance.change(eta, move) < 1.5 else eta


def _better_fit(best: Steps, other: Steps, deviance: _Deviance, guess: Array) -> Steps:
    """Take `other` steps from another guess at η. Return them if they end at a lower deviance than the `best`."""
    if deviance(guess) == math.inf:
        return best
    try:
        other.fit(guess)  # This decides the rank.
        eta = _newton(other, deviance, guess.copy(), fits_model=False, watch=False)
    except (LmpyError, _AtBoundary):
        return best
    return other if deviance(eta) < deviance(best.eta) * (1 - 1e-9) else best


def _from_inside(steps: Steps, deviance: _Deviance, watch: bool) -> None:
    """Find a maximum that is near the edge of the valid means, or show that it is on the edge.

    Nothing keeps the mean of a count of 0 from stepping below 0, so halved steps can jam there. Responses that are
    moved a little inwards do keep it off, and their fits lead to the maximum: this is an interior-point method.
    """
    family = deviance.family
    eta = family.start(deviance.y, deviance.prior_weights)
    inwards = family.link.inverse(eta) - deviance.y
    try:
        for share in (1, 1e-1, 1e-2, 1e-4, 1e-6, 1e-8):
            moved = replace(deviance, y=deviance.y + share * inwards)
            eta = _newton(steps, moved, eta, fits_model=share < 1, watch=False, cuts=50, rough=1e-3)
        _newton(steps, deviance, eta, fits_model=True, watch=watch)
    except _AtBoundary:
        edge = "a probability of 0 or 1" if family.support == "proportion" else "a mean of zero or infinity"
        mend = "logit" if family.support == "proportion" else "log"
        ratios = " For risk ratios, use family='poisson' with vcov='HC1'." if family.link.name == "log" else ""
        raise DataError(
            f"With the {family.link.name} link, the likelihood has no maximum inside the boundary of the valid means: "
            f"some rows would be fitted with {edge}, where standard errors do not hold. Use link={mend!r}.{ratios}"
        ) from None
