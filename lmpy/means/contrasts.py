"""Families of contrasts: the weights that each method gives the means, and what each contrast is called.

>>> doses = pd.DataFrame({"dose": [10.0, 20.0, 30.0]})
>>> family = contrasts_of(doses, "consec")
>>> family.names(), family.weights().tolist()
(['dose20 - dose10', 'dose30 - dose20'], [[-1.0, 1.0, 0.0], [0.0, -1.0, 1.0]])
>>> contrasts_of(doses, "poly").weights().tolist()
[[-1.0, 0.0, 1.0], [1.0, -2.0, 1.0]]
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from itertools import product
from typing import Annotated, Literal, TypeAlias

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError, count, did_you_mean, first_few
from lmpy.common.numerals import format_number
from lmpy.common.options import Rule, is_number, list_of
from lmpy.data.convert import to_value
from lmpy.formula.functions.factors import place_of
from lmpy.inference.estimates import Estimates

ContrastMethod: TypeAlias = Literal["pairwise", "revpairwise", "trt.vs.ctrl", "consec", "poly", "eff"]
Weights: TypeAlias = Sequence[float] | np.ndarray | pd.Series | Mapping[str, float] | Mapping[float, float]
NamedWeights: TypeAlias = Annotated[
    Mapping[str, Weights],
    Rule(lambda value: isinstance(value, Mapping) and len(value) > 0, "a dict such as {'b - a': [-1, 1, 0]}"),
]

MOST_COMPARISONS = 1_000_000
MOST_WEIGHTS = 25_000_000
DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")
FINITE_NUMBERS = list_of(Rule(lambda x: is_number(x) and math.isfinite(x), "a finite number"))


@dataclass(frozen=True)
class Differences:
    """The differences first − second, by the means' positions. There may be too many to give each its weights."""

    labels: list[str]
    first: Array
    second: Array
    notes = ()
    sum_to_zero = True

    def names(self, sign: str = "-") -> list[str]:
        return [f"{self.labels[i]} {sign} {self.labels[j]}" for i, j in zip(self.first.tolist(), self.second.tolist())]

    def columns(self, sign: str) -> dict[str, list[str]]:
        return {"contrast": self.names(sign)}

    def weights(self) -> Array:
        _check_weights(len(self.first), len(self.labels))
        positions = np.arange(len(self.labels))
        return 1.0 * (positions == self.first[:, None]) - (positions == self.second[:, None])

    def estimate(self, means: Estimates) -> Estimates:
        return means.differences(self.first, self.second, self.names())


@dataclass(frozen=True)
class WeightedSums:
    """Named sums of the means, with a row of weights for each."""

    labels: list[str]
    matrix: Array
    notes: tuple[str, ...] = ()

    @property
    def sum_to_zero(self) -> bool:
        return bool(np.all(np.abs(self.matrix.sum(axis=1)) <= 1e-10 * np.abs(self.matrix).sum(axis=1)))

    def names(self, sign: str = "-") -> list[str]:
        return self.labels

    def columns(self, sign: str) -> dict[str, list[str]]:
        return {"contrast": self.labels}

    def weights(self) -> Array:
        return self.matrix

    def estimate(self, means: Estimates) -> Estimates:
        return means.combine(self.matrix, self.labels)


@dataclass(frozen=True, kw_only=True)
class Interactions(WeightedSums):
    """Contrasts of contrasts. Each is named by one contrast of each of the `factors`, the first varying fastest."""

    factors: Mapping[str, Differences | WeightedSums]

    def columns(self, sign: str) -> dict[str, list[str]]:
        return dict(zip(self.factors, map(list, zip(*_crossed([sums.names(sign) for sums in self.factors.values()])))))


Contrasts: TypeAlias = Differences | WeightedSums


def groups_of(levels: pd.DataFrame, by: Sequence[str]) -> list[Array]:
    """Return the positions of the rows in each `by` group, in the order in which the groups first appear."""
    codes = levels.groupby(list(by), sort=False).ngroup().to_numpy() if by else np.zeros(len(levels), int)
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def check_pairs(groups: Sequence[Array]) -> None:
    """Refuse groups of means that have too many pairs to compare."""
    if (pairs := sum(math.comb(len(rows), 2) for rows in groups)) > MOST_COMPARISONS:
        raise LmpyError(
            f"The limit is {MOST_COMPARISONS:,} comparisons, and these {sum(map(len, groups)):,} means have "
            f"{pairs:,} pairs. Choose values with at=."
        )


def _check_weights(contrasts: int, means: int) -> None:
    if contrasts * means > MOST_WEIGHTS:
        raise LmpyError(f"{contrasts:,} contrasts of {means:,} means need too many weights. Choose values with at=.")


def _control(levels: pd.DataFrame, ref: object) -> int:
    """Return the control's position. As in `relevel`, a number is a position from 1 or a level, but never both."""
    if not is_number(ref):
        return 0 if ref is None else int(_positions(levels, [ref], "ref")[0])
    names = [" ".join(format_number(x) if isinstance(x, float) else x for x in row) for row in levels.to_numpy(object)]
    return place_of(to_value([ref]), names, "ref")


def contrasts_of(levels: pd.DataFrame, method: ContrastMethod | NamedWeights, ref: object = None) -> Contrasts:
    """Return the contrasts among the means of one group, which has a row of `levels` for each."""
    size = len(levels)
    labels = mean_labels(levels)
    if isinstance(method, Mapping):
        rows = [_given_weights(levels, name, weights) for name, weights in method.items()]
        return WeightedSums(list(map(str, method)), np.array(rows))
    if method == "poly":
        return _polynomials(levels)
    if method == "eff":  # Each mean less the average of them all.
        _check_weights(size, size)
        return WeightedSums([f"{label} effect" for label in labels], np.eye(size) - 1 / size)
    if method == "trt.vs.ctrl":
        control = _control(levels, ref)
        return Differences(labels, np.delete(np.arange(size), control), np.full(size - 1, control))
    if method == "consec":
        return Differences(labels, np.arange(1, size), np.arange(size - 1))
    if method == "revpairwise":
        return Differences(labels, *np.tril_indices(size, -1))
    return Differences(labels, *np.triu_indices(size, 1))


def interactions_of(levels: pd.DataFrame, method: ContrastMethod) -> Interactions:
    """Return the products of each column's own contrasts, such as (A − B at L) − (A − B at M)."""
    distinct = {name: levels[[name]].drop_duplicates() for name in levels}
    if math.prod(map(len, distinct.values())) != len(levels) or levels.duplicated().any():
        raise LmpyError(
            f"interaction=True needs one mean for each combination of {first_few(levels)}, so they cannot be nested "
            "or have repeated values. Give weights of your own in a dict."
        )
    factors = {}
    weights = []
    for name, own in distinct.items():
        if len(own) < 2:
            raise LmpyError(f"interaction=True needs two or more values of {name}. Give them in at=, or leave it out.")
        sums = contrasts_of(own.set_axis([""], axis=1) if method != "poly" else own, method)  # The heading names it.
        factors[f"{name}_{method}"] = sums
        weights.append(sums.weights()[:, pd.factorize(levels[name])[0]])
    _check_weights(math.prod(map(len, weights)), len(levels))
    matrix = reduce(lambda fast, slow: (slow[:, None] * fast).reshape(-1, len(levels)), weights)
    labels = [", ".join(names) for names in _crossed([sums.names() for sums in factors.values()])]
    notes = tuple(note for sums in factors.values() for note in sums.notes)
    return Interactions(labels, matrix, notes, factors=factors)


def _crossed(names: Sequence[list[str]]) -> list[tuple[str, ...]]:
    """Return every combination of one name from each list, the first varying fastest."""
    return [combination[::-1] for combination in product(*reversed(names))]


def level_text(value: object) -> str:
    """Write a level as R does. A tuple has a level of each of several columns."""
    if isinstance(value, tuple):
        return " ".join(map(level_text, value))
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    return format_number(value) if isinstance(value, float) else str(value)


def mean_labels(levels: pd.DataFrame) -> list[str]:
    """Return what each mean is called in a contrast. A bare number would be unclear, so it gets its column's name."""
    columns = []
    for name, column in levels.items():
        texts = list(map(level_text, column))
        numeric = all(text.replace(".", "").lstrip("-").isdigit() for text in texts)
        columns.append([f"{name}{text}" if numeric else text for text in texts])
    joined = [" ".join(parts) for parts in zip(*columns)]
    return [f"({name})" if any(sign in name for sign in "-+*/") else name for name in joined]


def _positions(levels: pd.DataFrame, keys: Sequence[object], where: str) -> list[int]:
    """Find the means that `keys` name, by their levels or their labels in a contrast. A number is never a position."""
    texts = list(map(level_text, levels.itertuples(index=False)))
    labels = mean_labels(levels)
    positions = []
    for key in keys:
        spellings = {level_text(key), level_text(float(key)) if type(key) is int else str(key)}
        found = [i for i, text in enumerate(texts) if text in spellings]
        found = found or [i for i, label in enumerate(labels) if label == key]
        if len(found) != 1:
            problem = "is the level of several means" if found else "is not a level of the means being compared"
            hint = "" if found else did_you_mean(str(key), texts)
            raise LmpyError(f"In {where}, {key!r:.60} {problem}.{hint} The levels are {first_few(texts, 12)}.")
        positions += found
    if len(set(positions)) < len(positions):
        raise LmpyError(f"In {where}, a level is named twice. Give each one weight.")
    return positions


def _given_weights(levels: pd.DataFrame, name: str, given: Weights) -> Array:
    """Return a weight for each mean, from a list in their order, or by level, where those left out have none."""
    values = list(given.values()) if isinstance(given, Mapping) else given
    FINITE_NUMBERS.check(f"The weights of {name!r}", values)
    weights = np.zeros(len(levels))
    if isinstance(given, Mapping | pd.Series):
        weights[_positions(levels, list(given.keys()), f"the weights of {name!r}")] = values
    elif len(given) == len(levels):
        weights[:] = values
    else:
        raise LmpyError(
            f"{name!r} has {count(len(given), 'weight')} for {count(len(levels), 'mean')}. "
            f"Give one for each of {first_few(mean_labels(levels), 12)}, or a dict of weights by level."
        )
    if not weights.any():
        raise LmpyError(f"The weights of {name!r} are all zero. Give a weight to at least one mean.")
    return weights


def _polynomials(levels: pd.DataFrame) -> WeightedSums:
    """Return orthogonal polynomials: in whole numbers for even steps, and else of unit length at the levels."""
    if levels.shape[1] > 1:
        raise LmpyError(f"'poly' needs the levels of one column, not of {first_few(levels)}. Move the others to by=.")
    values = pd.to_numeric(levels.iloc[:, 0], errors="coerce").to_numpy(float)
    steps = np.diff(values)
    names = list(DEGREES[: len(levels) - 1])
    if not np.isfinite(values).all() or (steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-8, atol=0)):
        rows = _orthogonal(np.arange(len(levels)), len(names))
        # The reciprocal of the greatest common divisor of some fractions makes them the smallest whole numbers.
        scales = [Fraction(math.lcm(*(x.denominator for x in r)), math.gcd(*(x.numerator for x in r))) for r in rows]
        return WeightedSums(names, (rows * np.array(scales)[:, None]).astype(float))
    if len(set(values)) < len(values):
        raise LmpyError(f"'poly' needs distinct values of {levels.columns[0]}, and some are repeated.")
    rows = _orthogonal(values, len(names))
    rows = (rows / np.abs(rows).max(axis=1, keepdims=True)).astype(float)
    note = f"Polynomials use the values of {levels.columns[0]}, which do not rise in even steps "
    return WeightedSums(names, rows / np.linalg.norm(rows, axis=1, keepdims=True), (note,))


def _orthogonal(values: Array, degree: int) -> Array:
    """Return exact orthogonal polynomials, each being x times the last, less its projections on the last two."""
    x = np.array([Fraction(value) for value in values.tolist()])
    rows = [x**0]
    for _ in range(degree):
        raised = x * rows[-1]
        rows.append(raised - sum(row * (raised @ row / (row @ row)) for row in rows[-2:]))
    return np.array(rows[1:])
