"""Whether one fit is nested in another, as the test between them assumes, and by what restrictions.

Fit 0 is nested in fit 1 if X₀ = X₁·M for some matrix M, and their offsets differ by X₁·m for some vector m.
This depends on the columns, not on the formulas' text. `y ~ I(x + w)` is nested in `y ~ x + w`, and so is
`y ~ offset(x)`.

With the rows, the smaller fit's columns are regressed on the larger's. Without them, M and m are worked out from the
formulas, and accepted only if the larger fit's triangle then gives the smaller's residual sum of squares. The dummies
of absorbed factors count as columns, so `y ~ x | state` is nested in `y ~ x | county`.

Nesting is the same for every kind of fit, so another kind is judged by the least-squares fit of its design and rows.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.linalg

from lmpy.common.blas import Array, matmul, norms
from lmpy.common.errors import LmpyError
from lmpy.common.limits import MAX_GRID_VALUES
from lmpy.covariance.singletons import lies_within
from lmpy.data.values import Factor, Numbers, Value, as_vector
from lmpy.design.design import Covariate, Design
from lmpy.design.recode import change_of_coding, change_within
from lmpy.fit.fit import Fit, Solver
from lmpy.fit.least_squares import LeastSquaresFit, fit_frame
from lmpy.fit.residuals import solver_matrix, weighted_residuals
from lmpy.formula.evaluate import Scope
from lmpy.formula.learned import Stage
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.separate import triangulate_separately
from lmpy.variance.wald import Restrictions

# A column lies in a space if its residual is less than this fraction of its norm. That allows for float32 data.
TOLERANCE = 1e-5


def is_nested(small: Fit, large: Fit) -> bool | None:
    """Return whether `small` is nested in `large`, or None if that needs rows that were not kept."""
    if not large.deviance_is_rss and not (small.has_rows and large.has_rows):
        return _has_some_of_the_terms(small.design, large.design) or None
    small = _by_least_squares(small)
    large = _by_least_squares(large)
    order = row_order(small, large)
    if order is not None:
        return _nested_on_rows(small, large, order)
    return any(_gives_same_rss(small, large, *maps) for maps in _candidate_maps(small, large)) or None


def restrictions(small: Fit, large: Fit) -> Restrictions | None:
    """Return the restrictions that turn `large` into `small`, which is nested in it.

    The answer is None if some of them lie among the absorbed factors, which have no coefficients to restrict.
    """
    plain = _by_least_squares(large)
    found = _restricted_effects(_by_least_squares(small), plain)
    if found is None or plain is large:
        return found
    # The restrictions L(β − m) = 0 are the same for the other kind of fit, whose β and covariance are its own.
    matrix = matmul(found.factor, plain.solution.r)
    matrix[np.abs(matrix) < 1e-12 * norms(plain.solution.r)] = 0.0  # Or it would involve an infinite coefficient.
    estimate, factor = large.evaluate(matrix)
    return Restrictions(found.values + estimate - plain.solution.evaluate(matrix)[0], factor)


def _by_least_squares(fit: Fit) -> LeastSquaresFit:
    """Return the least-squares fit of this fit's design to its rows, with the user's weights."""
    if fit.deviance_is_rss:
        return fit.weighted_step("anova()")
    return fit_frame(fit.design, fit.frame("anova()"), Solver(tol=fit.solver.tol))


def _has_some_of_the_terms(small: Design, large: Design) -> bool:
    """Return whether the terms alone show the smaller design to be nested, with no offset that might differ."""
    has_offset = any(design.terms.offsets or "offset" in design.specification.row_options for design in (small, large))
    same_variables = _levels_and_widths(small).items() <= _levels_and_widths(large).items()
    return same_variables and not (has_offset or small.absorbed) and change_of_coding(large, small) is not None


def _restricted_effects(small: LeastSquaresFit, large: LeastSquaresFit) -> Restrictions | None:
    """Return the restrictions that the effects are zero in the directions that `large` has and `small` lacks."""
    number = large.parameters - small.parameters
    solution = large.solution
    if number > solution.rank:
        return None
    order = row_order(small, large)
    if order is None:
        change, offset = next(maps for maps in _candidate_maps(small, large) if _gives_same_rss(small, large, *maps))
        directions = np.linalg.qr(matmul(solution.r, change[:, small.solution.kept]), "complete")[0][:, -number:]
        matrix = matmul(directions.T, solution.r)
        values, factor = Restrictions.of(large, matrix[:, solution.kept])
        return Restrictions(values - matmul(matrix, offset), factor)

    q = solution.q_times(solver_matrix(large, "anova()", weighted=True), np.eye(solution.rank))[np.argsort(order)]
    left = _unexplained(small, q)
    shares, axes = scipy.linalg.eigh(matmul(left.T, left))  # A share is 1 in a direction that the smaller fit lacks.
    if shares[-number] < 1 - TOLERANCE:
        return None
    directions = axes[:, -number:].T
    return Restrictions(matmul(directions, matmul(q.T, weighted_residuals(small, "anova()"))), directions)


def row_order(small: Fit, large: Fit) -> Array | None:
    """Return the position in `small` of each row of `large`, or None if the rows cannot be matched."""
    if not (small.has_rows and large.has_rows):
        return None
    a = small.frame()
    b = large.frame()
    assert a.response is not None
    assert b.response is not None
    order = a.index.get_indexer(b.index) if a.index.is_unique else np.arange(a.size)
    return order if np.array_equal(a.response.matrix[order], b.response.matrix) else None


def _nested_on_rows(small: LeastSquaresFit, large: LeastSquaresFit, order: Array) -> bool:
    """Return whether regressing X₀ and the difference of the offsets on X₁ leaves no residual."""
    # A random combination of the smaller fit's columns is outside the larger space if any one of them is.
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(small.solution.rank, 3))
    combinations = small.solution.q_times(solver_matrix(small, "anova()", weighted=True), weights)
    for factor, codes in zip(small.design.absorbed, small.absorbed_codes):
        if any(lies_within(finer, codes[order]) for finer in large.absorbed_codes):
            continue  # Its dummies are sums of the larger fit's.
        dummies = rng.normal(size=(factor.size, 3))[codes] * small.frame().root_weights[:, None]
        combinations = np.hstack([combinations, dummies])
    offset = _weighted_offset(small)[order] - _weighted_offset(large)
    columns = np.column_stack([combinations[order], offset])
    allowed = TOLERANCE * norms(columns)
    # Most of an offset may be a constant, so its tolerance also depends on the size of the residuals.
    allowed[-1] = TOLERANCE * (min(norms(columns)[-1], large.residual_lengths.min()) + allowed[-1])

    return bool(np.all(norms(_unexplained(large, columns)) <= allowed))


def _unexplained(fit: LeastSquaresFit, columns: Array) -> Array:
    """Return the residuals of these columns from the fit's √w·X and any absorbed factors."""
    return fit.solution.unexplained(solver_matrix(fit, "anova()", weighted=True), columns)


def _weighted_offset(fit: LeastSquaresFit) -> Array:
    """Return √w × offset on the fitted rows."""
    offset = fit.frame().offset
    return fit.frame().root_weights * (0.0 if offset is None else offset)


def _gives_same_rss(small: LeastSquaresFit, large: LeastSquaresFit, change: Array, offset: Array) -> bool:
    """Return whether regressing y − X₁·offset on X₁·change leaves the residuals of `small`."""
    r = large.solution.r
    effects = large.solution.effects
    rank = small.solution.rank
    rows = np.hstack([matmul(r, change[:, small.solution.kept]), effects - matmul(r, offset)])
    lengths = np.hypot(triangulate_separately(rows, effects.shape[1])[rank, rank:], large.residual_lengths)
    return bool(np.all(np.abs(lengths - small.residual_lengths) <= 1e-9 * lengths + 1e-13 * norms(effects)))


def _candidate_maps(small: LeastSquaresFit, large: LeastSquaresFit) -> Iterator[tuple[Array, Array]]:
    """Yield candidates for M and m: from the terms, and then by least squares on randomly generated rows."""
    old = large.design
    new = small.design
    same_variables = _levels_and_widths(new).items() <= _levels_and_widths(old).items()
    if same_variables and old.absorbed and (change := change_within(old, new)) is not None:
        yield change, np.zeros((len(change), 1))
    if same_variables and (recoding := change_of_coding(old, new)) is not None:
        yield recoding.matrix, np.zeros((len(recoding.matrix), 1))

    size = 100 + 10 * large.solution.predictors
    if not 0 < size * large.solution.predictors <= MAX_GRID_VALUES:
        return
    columns = _random_columns(small, large, size)
    try:
        (x0, offset0), (x1, offset1) = (_evaluate(design, columns, size) for design in (new, old))
    except LmpyError:  # As for an offset given as an array, or a level that no fitted row had.
        return
    wanted = np.column_stack([x0, offset0 - offset1])
    usable = np.isfinite(x1).all(axis=1) & np.isfinite(wanted).all(axis=1)
    if usable.any():
        kept = x1[usable][:, large.solution.kept]
        lengths = np.where(kept.any(axis=0), norms(kept), 1.0)
        change = large.solution.padded(scipy.linalg.lstsq(kept / lengths, wanted[usable])[0] / lengths[:, None])
        yield change[:, :-1], change[:, -1:]


def _levels_and_widths(design: Design) -> dict[str, set[str] | int]:
    """Return each factor's levels, and the number of each covariate's columns."""
    variables = design.variables.items()
    return {
        text: len(variable.suffixes) if isinstance(variable, Covariate) else set(variable.levels)
        for text, variable in variables
    }


def _random_columns(small: LeastSquaresFit, large: LeastSquaresFit, size: int) -> dict[str, Value]:
    """Return random levels, and numbers on several scales about each column's mean."""
    rng = np.random.default_rng(0)
    columns: dict[str, Value] = {}
    summaries = large.data_summary.columns, small.data_summary.columns
    for name, template in (small.design.templates | large.design.templates).items():
        known = [summary[name].values(template) for summary in summaries if name in summary]
        values = max(known, key=len, default=None)
        if values is not None and (isinstance(values, Factor) or len(values) > 1):
            columns[name] = values.take(rng.integers(len(values), size=size))
        elif isinstance(template, Numbers) and template.values.ndim == 1 and name != "(offset)":
            mean = 1.0 if values is None else as_vector(values)[0]
            spread = rng.choice([0.3 * abs(mean), 1.0, 10.0], size)
            columns[name] = replace(template, values=mean + spread * rng.uniform(-1, 1, size))
    return columns


def _evaluate(design: Design, columns: dict[str, Value], size: int) -> tuple[Array, Array]:
    """Return X and the offset on random rows. A row outside a function's domain is NaN, with no warning."""
    scope = Scope(columns, size, design.specification.env, design.learned, Stage.NEW)
    option = design.specification.row_options.get("offset")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        values = {text: scope.variable(node) for text, node in design.terms.predictors.items()}
        x = LazyMatrix(design.products(design.encode(values)), size).dense()
        offsets = [as_vector(scope.variable(node)) for node in (*design.terms.offsets, option) if node is not None]
        x[np.any([np.zeros(size, bool), *(value.missing() for value in values.values())], axis=0)] = np.nan
        return x, sum(offsets, np.zeros(size))
