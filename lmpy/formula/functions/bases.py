"""Functions that learn a basis from a column: scale(), poly(), bs() and ns().

The basis is fixed in the fit, so a new row gets the value that a fitted row with the same x had:

>>> from lmpy import lm
>>> fit = lm("y ~ poly(x, 2)", {"x": [1, 2, 3, 4], "y": [1, 4, 9, 16]})
>>> fit.predict({"x": [3, 5]}).round(6).tolist()
[9.0, 25.0]
"""

import math
from itertools import product

import numpy as np
import scipy.linalg
from formulaic.transforms import basis_spline
from formulaic.transforms import poly as three_term_basis

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, warn
from lmpy.common.limits import MAX_BASIS, MAX_DEGREE
from lmpy.data.values import Numbers, Value, as_numbers, as_vector
from lmpy.formula.functions.registry import flag, recycled, register, whole
from lmpy.formula.functions.summaries import quantiles
from lmpy.formula.learned import Context
from lmpy.formula.statistics import Knots, Moments, Recurrence


def _numbered(basis: Array) -> Numbers:
    """Name the columns of a basis 1, 2, and so on."""
    return Numbers(basis, names=tuple(str(j) for j in range(1, basis.shape[1] + 1)))


def _refuse_infinite(values: Array) -> None:
    if np.isinf(values).any():
        raise DataError("There are infinite values. Replace them with NaN, or leave those rows out of the data.")


@register("scale")
def scale(context: Context, x: Value, center: Value | bool = True, scale: Value | bool = True) -> Numbers:
    """Return (x − c) / s for each column. Unless they are given, c is the mean and s = √(Σ(x − c)² / (n − 1))."""
    x = as_numbers(x)
    _refuse_infinite(x.values)
    width = x.width

    def flag_or_numbers(option: Value | bool, name: str) -> Array | bool:
        if isinstance(option, bool) or as_numbers(option).kind == "logical":
            return flag(option, name)
        if len(option) != width:
            raise DataError(f"{name} must be TRUE, FALSE or a number for each column.")
        return as_vector(option)

    centres = flag_or_numbers(center, "center")
    units = flag_or_numbers(scale, "scale")
    if centres is True or units is True:
        advice = "Give the numbers, as in scale(x, center = 10, scale = 2)."
        columns = context.learn("moments", lambda: tuple(map(Moments.of, x.matrix.T)), "mean and spread", advice)
        if centres is True:
            centres = np.array([column.mean for column in columns])
        if units is True:
            about = zip(columns, np.broadcast_to(centres, width))
            lengths = np.array([math.hypot(m.spread, math.sqrt(m.count) * (m.mean - c)) for m, c in about])
            units = lengths / np.sqrt([max(1, column.count - 1) for column in columns])
    if units is not False and np.any(units == 0):
        raise DataError("A constant cannot be scaled. Leave it out, or write scale = FALSE.")
    return Numbers((x.matrix - centres) / (1.0 if units is False else units), names=x.names)


def _orthogonal(x: Array, recurrence: Recurrence) -> Array:
    """Evaluate the orthonormal polynomials at x, by the three-term recurrence that `Recurrence` describes."""
    if len(recurrence.alpha) <= recurrence.degree:
        raise DataError(f"The degree must be less than the number of distinct values, {len(recurrence.alpha)}.")
    squared_lengths = recurrence.count * np.cumprod(np.append(1.0, recurrence.beta**2))
    state = {"alpha": dict(enumerate(recurrence.alpha)), "norms2": dict(enumerate(squared_lengths))}
    u = (x - recurrence.origin) / recurrence.unit
    return np.array(three_term_basis(u, recurrence.degree, _state=state))


@register("poly", "polym", columns=2)
def poly(context: Context, x: Value, *more: Value, degree: Value | int = 1, raw: Value | bool = False) -> Numbers:
    """Return polynomials in one variable or several, which are orthogonal over the fitted rows unless `raw`."""
    constants = len(more) + 1 - sum(context.from_data) if context.varies else len(more)
    if len(more) == constants == 1:  # poly(x, 2)
        degree = more[0]
        more = ()
    elif constants:
        raise DataError("Name the options, as in poly(x, z, degree = 2, raw = TRUE).")
    most = whole(degree, "degree", 1, MAX_DEGREE)
    columns = [column for value in recycled(x, *more) for column in as_numbers(value).matrix.T]
    if math.comb(len(columns) + most, most) > MAX_BASIS or (most + 1) ** len(columns) > 10**6:
        raise DataError(f"This is too many polynomials: the limit is {MAX_BASIS:,}. Lower the degree.")

    if flag(raw, "raw"):
        bases = [np.float_power(column[:, None], np.arange(1, most + 1)) for column in columns]
    else:

        def recurrences() -> tuple[Recurrence, ...]:
            if not np.isfinite(columns).all():
                raise DataError("poly() cannot take missing or infinite values. Drop those rows, or use raw = TRUE.")
            return tuple(Recurrence.of(column, most) for column in columns)

        learned = context.learn("recurrences", recurrences, "orthogonal basis", "Use raw = TRUE.")
        bases = list(map(_orthogonal, columns, learned))
    return _numbered(bases[0]) if len(bases) == 1 else _crossed(bases, most)


def _crossed(bases: list[Array], degree: int) -> Numbers:
    """Return the products of several variables' polynomials up to a total degree, named by their powers."""
    monomials = [powers[::-1] for powers in product(range(degree + 1), repeat=len(bases)) if 0 < sum(powers) <= degree]
    columns = [math.prod(basis[:, k - 1] for basis, k in zip(bases, powers) if k) for powers in monomials]
    return Numbers(np.column_stack(columns), names=tuple(".".join(map(str, powers)) for powers in monomials))


def _quantile_knots(x: Array, number: int, low: float, high: float) -> Array:
    """Place a number of knots at evenly spaced quantiles of the values from `low` to `high`."""
    inside = x[(x >= low) & (x <= high)]
    if not len(inside):
        raise DataError("No value lies between the Boundary.knots.")
    knots = quantiles(inside, np.linspace(0, 1, number + 2)[1:-1])
    for end in (low, high):  # As in R, a knot on the boundary moves an eighth of the way to the next.
        others = knots[knots != end]
        if not len(others):
            raise DataError("Every quantile knot falls on the boundary. Give the knots, or lower df.")
        knots[knots == end] += (others[np.abs(others - end).argmin()] - end) / 8
    return knots


def _knots(
    context: Context, x: Array, df: Value | None, knots: Value | None, boundary: Value | None, least_df: int
) -> tuple[Array, float, float]:
    """Return the inner knots and the two ends. Each degree of freedom past `least_df` is a knot at a quantile."""
    _refuse_infinite(x)
    number = 0 if df is None or knots is not None else whole(df, "df", 1, MAX_BASIS) - least_df
    if number < 0:
        warn(f"{context.node.text} has too small a df, so {least_df} is used.")
    advice = "Give them, as in knots = c(2, 5)."
    if number > 0 and (context.node.text, "knots") not in context.learned.statistics:
        context.require_all_rows("quantile knots", advice)  # Before a pass is spent on the range.

    if boundary is None:
        moments = context.learn("moments", lambda: Moments.of(x), "range", "Give it, as in Boundary.knots = c(0, 10).")
        ends = [moments.low, moments.high]
    else:
        ends = sorted(as_vector(boundary).tolist())
    if len(ends) != 2 or not -math.inf < ends[0] < ends[1] < math.inf:
        raise DataError("A spline needs two different, finite Boundary.knots, or some variation in x.")
    inner = np.empty(0) if knots is None else np.sort(as_vector(knots))
    if number > 0:
        inner = context.learn("knots", lambda: Knots(_quantile_knots(x, number, *ends)), "knots", advice).inner
    if len(inner) > MAX_BASIS or not np.all((inner > ends[0]) & (inner < ends[1])):
        raise DataError(f"The knots must lie between the boundary knots, {ends[0]:g} and {ends[1]:g}.")
    return inner, ends[0], ends[1]


@register("bs")
def b_splines(
    context: Context,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    degree: Value | int = 3,
    intercept: Value | bool = False,
    Boundary_knots: Value | None = None,
) -> Numbers:
    """Return B-splines: polynomials of `degree` between the knots, joined smoothly. The outer ones extrapolate."""
    values = as_vector(x)
    power = whole(degree, "degree", 1, MAX_DEGREE)
    full = flag(intercept, "intercept")
    inner, low, high = _knots(context, values, df, knots, Boundary_knots, power + full)
    if np.any((values < low) | (values > high)):
        warn(f"{context.node.text} extrapolates beyond its boundary knots, {low:g} and {high:g}.")
    columns = basis_spline(
        values,
        knots=inner.tolist(),
        degree=power,
        include_intercept=full,
        lower_bound=low,
        upper_bound=high,
        extrapolation="extend",
        _state={},
    )
    return _numbered(np.column_stack(list(columns.values())))


@register("ns")
def natural_splines(
    context: Context,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value | bool = False,
    Boundary_knots: Value | None = None,
) -> Numbers:
    """Return natural splines: cubic splines with f″ = 0 at the boundary knots, and linear beyond them."""
    from scipy.interpolate import BSpline  # Slow to import, and only this needs it.

    values = as_vector(x)
    full = flag(intercept, "intercept")
    inner, low, high = _knots(context, values, df, knots, Boundary_knots, 1 + full)
    all_knots = (np.concatenate([[low] * 4, inner, [high] * 4]) - low) / (high - low)
    cubics = np.eye(len(inner) + 4)[:, 1 - full :]
    curvature = BSpline(all_knots, cubics, 3)([0.0, 1.0], nu=2)
    splines = BSpline(all_knots, cubics @ scipy.linalg.qr(curvature.T)[0][:, 2:], 3)
    u = (values - low) / (high - low)
    nearest = np.clip(u, 0.0, 1.0)
    return _numbered(splines(nearest) + (u - nearest)[:, None] * splines(nearest, nu=1))
