"""Absorbed factors in chunks: matching the levels of one chunk with another's, and choosing when to merge them.

No pass is needed to learn the levels. Each chunk numbers its own, and they are matched by value when chunks merge
(see `linalg/absorb/merge.py`). Here each chunk has one row of each level, so all that is known of the slope comes
from the merge:

>>> import lmpy
>>> chunks = [{"y": [1, 10], "x": [0, 0], "id": ["a", "b"]}, {"y": [13, 2], "x": [1, 1], "id": ["b", "a"]}]
>>> lmpy.biglm("y ~ x | id", chunks).coef.round(9).to_dict()
{'x': 2.0}
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError
from lmpy.data.values import Factor, Numbers, concatenate
from lmpy.design.absorbed import AbsorbedFactor, absorbed_factors
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.fit.least_squares import problem
from lmpy.linalg.absorb.links import EXACT_LEVELS
from lmpy.linalg.absorb.merge import AbsorbedRows, merge_parts, reduce_part
from lmpy.linalg.triangle import Recoding


class Labelled(NamedTuple):
    """Some reduced rows, and the levels that their numbers stand for."""

    factors: tuple[AbsorbedFactor, ...]
    part: AbsorbedRows


@dataclass(frozen=True)
class AbsorbedChunks:
    """What takes the place of the triangle where factors are absorbed.

    A merge costs as much as all the levels so far. So `parts` wait until together they are as large as the largest
    of them, which at most doubles the memory, and keeps the time in proportion to the rows.
    """

    parts: tuple[Labelled, ...]

    @classmethod
    def of(cls, design: Design, frame: ModelFrame, method: str) -> "AbsorbedChunks":
        """Reduce the rows of one chunk, whose levels are numbered for that chunk alone."""
        factors, codes = absorbed_factors(design.terms, frame.variables)
        part = reduce_part(problem(design, frame), len(design.responses), codes, level_counts(factors), method)
        return cls((Labelled(factors, part),))

    def merge(self, other: "AbsorbedChunks") -> "AbsorbedChunks":
        """Return the parts of both, joined into one if they have waited long enough."""
        both = AbsorbedChunks(self.parts + other.parts)
        sizes = [labelled.part.size for labelled in both.parts]
        return AbsorbedChunks((both.whole(),)) if sum(sizes) >= 2 * max(sizes) else both

    def whole(self) -> Labelled:
        """Merge all the parts into one, matching their levels by value."""
        if len(self.parts) == 1:
            return self.parts[0]
        factors, codes = zip(*map(_united, zip(*(labelled.factors for labelled in self.parts))))
        sizes = level_counts(factors)
        starts = np.cumsum([0, *sizes[:-1]])
        places = [np.concatenate([start + levels for start, levels in zip(starts, part)]) for part in zip(*codes)]
        return Labelled(factors, merge_parts([labelled.part for labelled in self.parts], places, sizes))

    def recoded(self, change: Recoding) -> "AbsorbedChunks":
        """Return the same rows, reduced as for the columns of another design."""
        factors, part = self.whole()
        return replace(self, parts=(Labelled(factors, part.recoded(change)),))


def in_order_of(example: AbsorbedFactor, factor: AbsorbedFactor) -> AbsorbedFactor:
    """Give a factor the example's order of levels, if that has them all. A chunk may not show the whole order."""
    values = list(factor.values)
    for j, (known, value) in enumerate(zip(example.values, values)):
        if isinstance(known, Factor) and isinstance(value, Factor) and len(known.levels) >= len(value.levels):
            codes = value.with_levels(known.levels).codes
            values[j] = replace(known, codes=codes) if np.all(codes >= 0) else value
    return replace(factor, values=tuple(values))


def _united(factors: Sequence[AbsorbedFactor]) -> tuple[AbsorbedFactor, list[Array]]:
    """Return one factor with the levels of all these, and the number in it of each level of each."""
    name = factors[0].name
    try:
        variables = [concatenate(values) for values in zip(*(factor.values for factor in factors))]
    except DataError as error:
        raise DataError(f"{name} cannot be absorbed. {error}") from None
    for value in variables:
        if isinstance(value, Numbers) and value.exact is not None:  # They were joined as Python's numbers.
            value.exact = pd.Index(value.exact.tolist()).to_numpy()
    united, codes = AbsorbedFactor.of(name, variables)
    return united, np.split(codes, np.cumsum([factor.size for factor in factors[:-1]]))


def level_counts(factors: Sequence[AbsorbedFactor]) -> list[int]:
    """Return each factor's number of levels, after refusing more than one large factor."""
    largest, *others = sorted(factors, key=lambda factor: -factor.size)
    if sum(factor.size for factor in others) > EXACT_LEVELS:
        found = " and ".join(f"{factor.name} has {factor.size:,}" for factor in others)
        raise DataError(
            f"A fit in chunks can absorb one large factor, beside others that have at most {EXACT_LEVELS:,} levels in "
            "all, because merging chunks takes a full table of those levels by one another. "
            f"So far {largest.name} has {largest.size:,} levels, and {found}. Use lm, or absorb fewer factors."
        )
    return [factor.size for factor in factors]
