"""Reading a response as one column that its family allows. A binomial one becomes proportions and their trials."""

from dataclasses import replace

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, count, first_few
from lmpy.data.untidy import refuse_text_response
from lmpy.data.values import TIMES, Factor, Numbers, Value, describe
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.formula.syntax import label
from lmpy.generalized.families import Family


def read_response(family: Family, name: str, value: Value, weights: Array | None) -> tuple[Numbers, Array | None]:
    """Return the response as one column, and the prior weights, which for a binomial response include its trials."""
    if not len(value):
        return Numbers(np.empty(0)), weights
    is_binomial = family.support == "proportion"
    if isinstance(value, Factor):
        if not is_binomial:
            raise refuse_text_response(value, name)
        return Numbers(value.spread(np.equal(value.levels, _event_level(name, value)), False).astype(float)), weights
    if value.kind in TIMES and family.support != "real":
        raise DataError(
            f"The response {name} is {describe(value)}, which the family {family.name!r} cannot model. "
            "Subtract a starting time, to model how long after it they come."
        )
    if is_binomial and value.width == 2:
        return _proportions(name, value.values, weights)
    if value.width != 1:
        raise DataError(
            f"The response {name} has {value.width} columns. A generalised model has one response, so fit each alone. "
            'Only "binomial" and "quasibinomial" take two, as cbind(successes, failures).'
        )
    y = value.matrix[:, 0]
    if is_binomial:
        _check_proportions(family, name, y, weights)
    elif family.support == "count" and y.min() < 0:
        raise DataError(
            f"The response {name} is negative in {_rows(y < 0)}, but the family {family.name!r} is for counts. "
            'If those are codes for missing values, leave them out. Otherwise use "gaussian".'
        )
    elif family.support == "positive" and y.min() <= 0:
        raise DataError(
            f"The response {name} is zero or negative in {_rows(y <= 0)}, but the family {family.name!r} is for "
            'positive amounts. "quasipoisson" allows zeros, and "gaussian" allows any number.'
        )
    return replace(value, values=y, names=None), weights


def _rows(mask: Array) -> str:
    return count(int(np.count_nonzero(mask)), "row")


def _event_level(name: str, factor: Factor) -> str:
    """Return the second of a factor's two levels. Levels that do not occur count only if there are just two in all."""
    levels = (factor if len(factor.levels) == 2 else factor.without_unused()).sorted_levels
    if len(levels) != 2:
        counts = np.bincount(factor.with_levels(levels).codes, minlength=len(levels))
        event = levels[np.argsort(counts, kind="stable")[-2:].max()]  # A rare level may be a slip of the keys.
        raise DataError(
            f"A binomial response has two levels, but {name} has {len(levels):,}: {first_few(levels)}. "
            f"Mend any that is misspelt, or say which is the event, as in I({name} == {event!r})."
        )
    return levels[1]


def _proportions(name: str, counts: Array, weights: Array | None) -> tuple[Numbers, Array]:
    """Turn successes and failures into proportions and prior weights. A row with no trials has no weight."""
    if counts.min() < 0:
        raise DataError(
            f"The response {name} is negative in {_rows(counts.min(axis=1) < 0)}. "
            "Its columns must be the successes and the failures, which are the trials less the successes."
        )
    trials = counts.sum(axis=1)
    return Numbers(counts[:, 0] / np.where(trials > 0, trials, 1)), trials if weights is None else trials * weights


def _check_proportions(family: Family, name: str, y: Array, weights: Array | None) -> None:
    """Refuse a single column that is neither 0 and 1, nor proportions that the family can use."""
    if y.min() < 0 or y.max() > 1:
        codes = np.unique(y)
        if len(codes) <= 2:
            raise DataError(
                f"A binomial response is coded 0 and 1, but {name} has {' and '.join(f'{c:g}' for c in codes)}. "
                f"Say which is the event, as in I({name} == {codes[-1]:g})."
            )
        raise DataError(
            f"A binomial response is from 0 to 1, but {name} runs from {codes[0]:g} to {codes[-1]:g}. "
            "For counts write cbind(successes, failures), divide percentages by 100, "
            f"or say what the event is, as in I({name} == {codes[-1]:g})."
        )
    if weights is None and not family.has_dispersion and (between := (y > 0) & (y < 1)).any():
        raise DataError(
            f"The response {name} is a proportion in {_rows(between)}, but has no trials. Give them as weights=, "
            'or write cbind(successes, failures). For shares that do not come from trials, use "quasibinomial".'
        )


def trials_of(design: Design, frame: ModelFrame) -> Array | None:
    """Return each row's trials if the response is cbind(successes, failures). Otherwise the weights are the trials."""
    node = design.terms.response
    value = frame.variables.get(node.text) if node else None
    return value.values.sum(axis=1) if isinstance(value, Numbers) and value.width == 2 else None


def event_of(family: Family, design: Design, frame: ModelFrame) -> str | None:
    """Return what a binomial model gives the probability of, in words, such as "y = 'yes'"."""
    node = design.terms.response
    if family.support != "proportion" or node is None:
        return None
    name = label(node)
    value = frame.variables[node.text]
    if isinstance(value, Factor):
        return f"{name} = {_event_level(name, value)!r}"
    if value.width == 2:
        return value.names[0] if value.names and value.names[0] else f"the first column of {name}"
    if value.kind == "logical":
        return f"{name} = True" if name.isidentifier() else name
    return name if ((value.values > 0) & (value.values < 1)).any() else f"{name} = 1"
