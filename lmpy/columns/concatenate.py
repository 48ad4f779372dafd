"""Joining values end to end: the chunks of one column, or the arguments of c()."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lmpy.columns.values import PLAIN_NUMBERS, Factor, Numbers, Value, as_factor, describe, parse_exactly, parse_number
from lmpy.common.errors import DataError


def _merged_levels(factors: Sequence[Factor]) -> tuple[tuple[str, ...], str]:
    """Levels for factors that came from different rows of one column, and the kind of their order."""
    longest = max(factors, key=lambda factor: len(factor.levels))
    levels = tuple(dict.fromkeys(level for factor in factors for level in factor.levels))
    if longest.order == "dictionary" or all(np.all(np.diff([-1, *f.places_in(longest.levels)]) > 0) for f in factors):
        return (levels if longest.order == "dictionary" else longest.levels), longest.order
    if any(factor.ordered and factor.order == "declared" for factor in factors):
        raise DataError("Its ordered categories differ from one chunk to another. Give every chunk the same ones.")
    if longest.order == "numeric" or not np.isnan([parse_number(level) for level in levels]).any():
        return tuple(sorted(levels, key=parse_exactly)), "numeric"
    return levels, "dictionary"


def concatenate(values: Sequence[Value]) -> Value:
    """One value after another. As in R, numbers among text become text."""
    numbers = [value for value in values if isinstance(value, Numbers)]
    if len(numbers) == len(values):
        known = [value for value in numbers if not value.missing().all()] or numbers
        kinds = {value.kind for value in known}
        if "period" in kinds and len(found := dict.fromkeys(map(describe, known))) > 1:
            raise DataError(f"This mixes {' with '.join(found)}. Give them one type.")
        joined = np.concatenate([value.values for value in numbers]) if numbers else np.empty(0)
        exact = None
        if any(value.exact is not None for value in known) and (len(kinds) == 1 or kinds <= set(PLAIN_NUMBERS)):
            exact = np.concatenate([value.exact_values() for value in numbers])
        return replace(known[0], values=joined, exact=exact) if len(kinds) == 1 else Numbers(joined, exact=exact)
    factors = [as_factor(value) for value in values]
    known_factors = [value for value in values if isinstance(value, Factor)]
    if any(factor.text for factor in known_factors):
        factors = [replace(factor, order="dictionary", ordered=False) for factor in factors]
    levels, order = _merged_levels([factor for factor in factors if factor.levels] or factors)
    codes = np.concatenate([factor.with_levels(levels).codes for factor in factors])
    text = all(factor.text for factor in known_factors)
    return Factor(codes, levels, order, all(factor.ordered for factor in known_factors), text)
