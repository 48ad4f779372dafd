"""`average_effects`: how much the mean response changes with each column, averaged over the fitted rows.

A row's mean is μ = h(η), where η = x·β + offset and h is the inverse of the link. A level's effect is the average of
μ with every row put at that level, less that at the baseline. A number's effect is the average of h′(η)·η′, where
η′ is the derivative of η in that number.

The delta method replaces each average by its tangent in β, which is l·β + a constant for the gradient l. From there
it is a linear function like any other, and has the fit's own covariance and degrees of freedom.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, LmpyError
from lmpy.common.limits import MAX_COLUMNS
from lmpy.common.options import Names, checked
from lmpy.covariance.covariance import Covariance
from lmpy.data.times import time_unit
from lmpy.data.values import Factor, Numbers, Value, as_factor, as_numbers, as_vector
from lmpy.design.cells import Cells
from lmpy.design.design import factor_of
from lmpy.design.recode import absorbed_columns
from lmpy.fit.fit import Fit
from lmpy.fit.residuals import positive, predict_encoded
from lmpy.formula.derivative import derivative
from lmpy.formula.evaluate import Scope
from lmpy.formula.learned import Stage
from lmpy.formula.syntax import Node, names_in
from lmpy.generalized.links import LINKS
from lmpy.inference.estimates import Estimates
from lmpy.linalg.matrix import LazyMatrix
from lmpy.means.grid import ReferenceGrid
from lmpy.means.marginal import listed
from lmpy.means.results import Comparisons, tested
from lmpy.means.trends import slope_variable
from lmpy.model import Model
from lmpy.plots.points import fitted_column

BLOCK_ROWS = 4096  # The derivative of a spline takes about 50 copies of its rows.


@dataclass
class Rows:
    """Some fitted rows, in which one `column` may change. `shares` are their weights in an average."""

    fit: Fit
    column: str
    positions: Array
    shares: Array

    def __post_init__(self) -> None:
        design = self.fit.design
        frame = self.fit.frame()
        offsets = {node.text: node for node in design.terms.offsets}
        if option := design.specification.row_options.get("offset"):
            offsets["(offset)"] = option
        nodes = design.terms.predictors | offsets
        self.offsets = list(offsets)
        self.changing: dict[str, Node] = {text: node for text, node in nodes.items() if self.column in names_in(node)}
        self.values = {text: frame.variables[text].take(self.positions) for text in nodes}
        in_data = self.positions if frame.kept is None else frame.kept[self.positions]
        used = {name for node in self.changing.values() for name in names_in(node)} & design.templates.keys()
        columns = {name: frame.columns.values[name].take(in_data) for name in used}
        self.scope = Scope(columns, len(in_data), design.specification.env, design.learned, Stage.NEW)

    def tangent_at(self, level: Value) -> Array:
        """Return the tangent [l, constant] of Σ share·h(η), with every row put at one `level` of the column."""
        everywhere = level.take(np.zeros(self.scope.size, int))
        scope = replace(self.scope, columns={**self.scope.columns, self.column: everywhere})
        values = self.values | {text: scope.variable(node) for text, node in self.changing.items()}
        if any(values[text].missing().any() for text in self.changing):
            raise DataError(f"The formula has no value for some rows at another level of {self.column}.")
        encoded = self.fit.design.encode(values)
        linear, mean, slope, _ = self._link_at(encoded, values)
        return np.append(self._total(encoded, slope), self.shares @ (mean - slope * linear))

    def tangent_of_slope(self, spread: float) -> Array:
        """Return the tangent [l, constant] of Σ share·h′(η)·η′. Its gradient is Σ share·(h′·x′ + h″·η′·x)."""
        design = self.fit.design
        encoded = design.encode(self.values)
        linear, _, slope, curvature = self._link_at(encoded, self.values)
        coef = self.fit.solution.padded(self.fit.solution.coef)
        gradient = np.zeros(len(coef))
        change = np.zeros(self.scope.size)  # η′
        constant = 0.0
        for text, derived in self._derivatives(spread):
            if text in self.offsets:
                change += derived[:, 0]
                constant += self.shares @ (slope * derived[:, 0])
                continue
            # By the product rule, this variable adds to x′ the terms that have it, with its derivative in its place.
            has_it = np.isin(design.assign, [i + 1 for i, term in enumerate(design.terms.terms) if text in term])
            swapped = encoded | {text: derived}
            change += LazyMatrix(design.products(swapped), self.scope.size).times(coef * has_it[:, None])[:, 0]
            gradient += self._total(swapped, slope) * has_it
        gradient += self._total(encoded, curvature * change)
        return np.append(gradient, constant - self.shares @ (curvature * change * linear))

    def _derivatives(self, spread: float) -> Iterator[tuple[str, Array]]:
        """Yield the derivative of each numeric variable that changes. A condition such as x > 0 keeps its value."""
        for text, node in self.changing.items():
            if text in self.fit.design.factors:
                continue
            refusal = DataError(f"{text} has no finite slope in some rows, so {self.column} has no average slope.")
            try:
                derived = derivative(node, self.scope, self.column, spread)
            except DataError:
                raise refusal from None
            if derived is not None:
                if not np.isfinite(derived).all():
                    raise refusal
                yield text, derived

    def _link_at(self, encoded: Mapping[str, Array], values: Mapping[str, Value]) -> tuple[Array, Array, Array, Array]:
        """Return the x·β at which to take the tangent; and there h, h′ and h″."""
        zeros = np.zeros(self.scope.size)
        offset = sum((as_vector(values[text]) for text in self.offsets), zeros)
        if self.fit.link is None:  # A straight line has the same tangent everywhere.
            return zeros, offset, zeros + 1, zeros
        predicted, _, estimable = predict_encoded(self.fit, encoded, self.scope.size)
        linear = np.where(estimable, predicted[:, 0], np.nan)
        eta = linear + offset
        is_exact = np.isinf(eta)  # Separation puts such a mean at the end of its range, where h is flat.
        link = LINKS[self.fit.link.name]
        eta[eta < link.steps[0].inverse().least] = np.nan  # No mean has such a value of the link.
        with np.errstate(all="ignore"):
            slope = link.slope(eta)
            curvature = np.where(slope == 0, 0.0, slope * link.bend(eta))
            linear, slope, curvature = np.where(is_exact, 0.0, [linear, slope, curvature])
            return linear, link.inverse(eta), slope, curvature

    def _total(self, encoded: Mapping[str, Array], multipliers: Array) -> Array:
        """Return Σ share·multiplier·x over the rows x."""
        x = LazyMatrix(self.fit.design.products(encoded), self.scope.size)
        weights = (self.shares * multipliers)[:, None]
        return np.sum([x.transpose_times(rows, weights[rows]) for rows in x.slices()], axis=0)[:, 0]


def _averages(fit: Fit, column: str, groups: list[Array], tangent: Callable[[Rows], Array]) -> Array:
    """Return the `tangent` of an average over each group of rows. Binomial rows count by their trials."""
    frame = fit.frame()
    counts = frame.root_weights**2 if fit.support == "proportion" else np.ones(frame.size)
    averages = []
    for rows in groups:
        total = counts[rows].sum()
        blocks = np.array_split(rows, 1 + len(rows) // BLOCK_ROWS)
        averages.append(sum(tangent(Rows(fit, column, block, counts[block] / total)) for block in blocks))
    return np.array(averages)


def _levels(fit: Fit, grid: ReferenceGrid, column: str) -> dict[str, Value]:
    """Return a value of the column for each of its levels, with the baseline first; or none if it has a slope."""
    design = fit.design
    axis = grid.axes[column]
    users = [design.terms.variables[text] for text in grid.users[column] if text in design.factors]
    is_number = isinstance(axis, Numbers) and len(users) < len(grid.users[column])
    if is_number and as_numbers(axis).values.tolist() != [0, 1]:
        return {}
    if grid.summary.columns[column].levels is None:
        if len(users) != 1 or grid.axes_in(*users) != [column]:
            raise LmpyError(f"{column} has too many values to compare. Give the formula its groups as a column.")
        # As in x > 0, any one value stands for its side.
        sides = factor_of(fit.frame().variables[users[0].text]).codes
        axis = fitted_column(fit, column).take(np.unique(sides, return_index=True)[1])
        grid = replace(grid, axes=grid.axes | {column: axis})
    own = as_factor(axis)
    names = [own.levels[code] for code in own.codes]
    order = np.arange(len(axis))
    if len(users) == 1 and grid.axes_in(users[0]) == [column]:  # cut(x) and relevel(g) name and order the levels.
        levels = design.factors[users[0].text].levels
        codes = factor_of(grid.scope([column]).variable(users[0])).with_levels(levels).codes
        if len(set(codes)) == len(codes):
            names = [levels[code] for code in codes]
            order = np.argsort(codes)
    return {names[i]: axis.take(np.array([i])) for i in order}


def _effects_of(fit: Fit, grid: ReferenceGrid, column: str, groups: list[Array]) -> dict[str, Array]:
    """Return a column's contrasts by name, each with its tangent in every group."""
    if column in absorbed_columns(fit.design):
        raise LmpyError(f"{column} is absorbed, so it has no average effect. Write it before the | with factor().")
    if levels := _levels(fit, grid, column):
        means = {name: _averages(fit, column, groups, partial(Rows.tangent_at, level=v)) for name, v in levels.items()}
        baseline, *others = means
        return {f"{name} - {baseline}": means[name] - means[baseline] for name in others}
    no_slope = LmpyError(
        f"{column} has no slope, because it is a matrix or the formula uses it only in steps, as round() does. "
        "Give the formula those values as a column, or leave it out of variables=."
    )
    try:
        slope_variable(grid, column)
    except LmpyError:
        raise no_slope from None
    values = as_numbers(fitted_column(fit, column))
    spread = float(np.nanmax(values.values) - np.nanmin(values.values)) or 1.0
    unit = time_unit(values.kind, values.zone)
    tangents = _averages(fit, column, groups, partial(Rows.tangent_of_slope, spread=spread))
    if not (tangents.any() or fit.diverging.any()):
        raise no_slope
    return {f"slope per {unit}" if unit else "slope": tangents}


def _groups(fit: Fit, grid: ReferenceGrid, by: list[str]) -> tuple[pd.DataFrame, list[Array]]:
    """Return the combinations of the columns `by` that occur, and the rows of each that have any weight."""
    frame = fit.frame()
    used = positive(frame)
    factors: dict[str, Factor] = {}
    for key in by:
        name = key if key in absorbed_columns(fit.design) else grid.axis(key)
        values = fitted_column(fit, name)
        factors[name] = (grid.shown(name, values) if name in grid.axes else as_factor(values)).sorted()
        if factors[name].missing()[used].any():
            raise DataError(f"{name} is missing in some fitted rows, so it cannot group them.")
    rows = np.flatnonzero(used)
    codes = Cells({name: factor.codes for name, factor in factors.items()}, frame.size).take(rows).groups()
    if codes.max() >= MAX_COLUMNS:
        raise LmpyError(f"by= makes {codes.max() + 1:,} groups, and the limit is {MAX_COLUMNS:,}. Group by a factor.")
    groups = np.split(rows[np.argsort(codes, kind="stable")], np.bincount(codes).cumsum()[:-1])
    groups.sort(key=lambda group: [factor.codes[group[0]] for factor in factors.values()])
    labels = [{name: factor.levels[factor.codes[group[0]]] for name, factor in factors.items()} for group in groups]
    return pd.DataFrame(labels), groups


def _estimates(fit: Fit, covariance: Covariance, tangents: Array, names: list[str]) -> Estimates:
    """Estimate each l·β + constant. An effect that rests only on means that are fitted exactly has no error."""
    gradients, constants = np.hsplit(tangents, [-1])
    value, factor = fit.evaluate(np.nan_to_num(gradients))
    unknown = ~np.isfinite(value[:, 0] + tangents.sum(axis=1))
    exact = ~gradients.any(axis=1) & fit.diverging.any()
    # Where every mean is 0 or 1, a change of 0 says only that no row lies on the step between them.
    value[unknown | (exact & (constants[:, 0] == 0))] = np.nan
    factor[unknown | exact] = np.nan
    return Estimates.from_factor(value + constants, factor, covariance, names)


@checked
def average_effects(fit: Model, variables: Names | None = None, by: Names | None = None) -> Comparisons:
    """Estimate how much the mean response changes with each column, on average over the fitted rows.

    A number gets its slope. A factor gets each level's difference from the baseline, and so does a number that is
    only 0 and 1. The effects are on the response's scale, so those of a logistic fit are differences in risk. A
    response that the formula transforms, such as `log(y)`, stays transformed.

    Each row keeps its other columns and its offset. Binomial rows count by their trials, and any others count once
    unless their weight is zero. The errors come from the fit's covariance by the delta method.

    Parameters
    ----------
    fit : LinearModel or GeneralizedLinearModel
        A fit that has its rows. One with a link cannot have absorbed factors.
    variables : str or list of str, optional
        Columns of the data. By default, all that the terms use.
    by : str or list of str, optional
        Columns of the model. The rows of each combination of their values are averaged separately.

    Returns
    -------
    Comparisons
        Its `table` has `term`, `contrast`, any `by` columns, `estimate`, `SE`, `df`, 95% limits and a test.

    Examples
    --------
    >>> import lmpy
    >>> fit = lmpy.glm("am ~ wt", lmpy.datasets.load("mtcars"), "binomial")
    >>> lmpy.average_effects(fit).table["estimate"].round(2).tolist()
    [-0.37]
    """
    if not isinstance(fit, Model):
        raise LmpyError(
            f"average_effects() takes a fit from lm or glm, not {type(fit).__name__}. "
            "A local fit, or one with Error(), has no single set of coefficients."
        )
    core = fit._fit.univariate("average_effects()")
    core.frame("average_effects()")
    if core.link:
        core.without_absorbed("average_effects()", "through the link, its errors depend on those of their effects")
    grid = ReferenceGrid.of(core)
    in_terms = grid.axes_in(*core.design.terms.predictors.values())
    default = [name for name in in_terms if name not in absorbed_columns(core.design)]
    columns = dict.fromkeys(default if variables is None else map(grid.axis, listed(variables)))
    labels, groups = _groups(core, grid, listed(by))
    effects = {
        (column, name): tangents
        for column in columns
        for name, tangents in _effects_of(core, grid, column, groups).items()
    }
    if not effects:
        raise LmpyError("There is no predictor to take the average effect of.")
    tangents = np.vstack(list(effects.values()))
    names = pd.DataFrame([key for key in effects for _ in groups], columns=["term", "contrast"])
    covariance = fit._covariance()
    estimates = _estimates(core, covariance, tangents, names["term"].tolist())
    notes = [f"Results are changes in {core.mean_in_words}, averaged over the fitted rows. "]
    if np.isnan(estimates.value).any():
        notes.append("NOTE: Those marked nonEst depend on means that the fit cannot estimate. ")
    if core.diverging.any():
        notes.append("NOTE: Separation fits some means exactly. The errors take those as certain, so are too small. ")
    return tested(estimates, names, pd.concat([labels] * len(effects), ignore_index=True), [*notes, *covariance.notes])
