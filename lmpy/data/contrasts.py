"""Contrasts: the columns that stand for a factor's levels, and so the meaning of its coefficients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from formulaic.transforms.contrasts import HelmertContrasts, SumContrasts, TreatmentContrasts
from scipy import sparse

from lmpy.common.blas import Array
from lmpy.common.errors import DataError
from lmpy.common.limits import MAX_BASIS
from lmpy.common.options import choose


def treatment(levels: int, base: int = 0) -> Any:
    """Return contrasts in which each coefficient is a level's difference from the base, whose mean is the intercept.

    SAS contrasts are these with the last level as the base.

    >>> from lmpy.data.contrasts import treatment
    >>> treatment(3).toarray()
    array([[0., 0.],
           [1., 0.],
           [0., 1.]])
    """
    return TreatmentContrasts(base=base).get_coding_matrix(list(range(levels)), sparse=True)


def sum_to_zero(levels: int) -> Any:
    """Return contrasts in which each coefficient is a level's difference from the mean of the levels.

    The last level's difference is minus the sum of the others.

    >>> from lmpy.data.contrasts import sum_to_zero
    >>> sum_to_zero(3).toarray()
    array([[ 1.,  0.],
           [ 0.,  1.],
           [-1., -1.]])
    """
    return SumContrasts().get_coding_matrix(list(range(levels)), sparse=True)


def helmert(levels: int) -> Array:
    """Return contrasts in which coefficient j is level j + 1 less the mean of those before it, over j + 1.

    >>> from lmpy.data.contrasts import helmert
    >>> helmert(3)
    array([[-1., -1.],
           [ 1., -1.],
           [ 0.,  2.]])
    """
    return np.asarray(HelmertContrasts().get_coding_matrix(list(range(levels))))


def polynomial(levels: int) -> Array:
    """Return contrasts whose coefficients are the linear, quadratic, ... trends over equally spaced levels.

    >>> from lmpy.data.contrasts import polynomial
    >>> polynomial(3).round(3)
    array([[-0.707,  0.408],
           [ 0.   , -0.816],
           [ 0.707,  0.408]])
    """
    if levels > MAX_BASIS:
        raise DataError(f"Polynomial contrasts take at most {MAX_BASIS:,} levels. Use contrasts='treatment'.")
    scores = np.arange(levels) - (levels - 1) / 2
    basis = np.full((levels, levels), levels**-0.5)
    for degree in range(1, levels):
        column = scores * basis[:, degree - 1]
        # The three-term recurrence drifts past 20 levels. Projecting out every lower degree does not.
        for _ in range(2):
            column -= basis[:, :degree] @ (column @ basis[:, :degree])
        column += (-1) ** degree * column[::-1]  # Exactly odd or even, so the middle level gets a true zero.
        basis[:, degree] = column / np.linalg.norm(column)
    return basis[:, 1:]


def indicators(levels: int) -> Any:
    """Return a column for every level, so that each coefficient is the level's own."""
    return sparse.identity(levels)


MATRICES: dict[str, Callable[..., Any]] = {
    "treatment": treatment,
    "sum": sum_to_zero,
    "poly": polynomial,
    "helmert": helmert,
    "SAS": lambda levels: treatment(levels, levels - 1),
    "indicators": indicators,
}
NAMES = ("treatment", "sum", "poly", "helmert", "SAS")


def _build(name: str, levels: int, *base: int) -> Any:
    """Build a named contrast matrix. It is sparse only where it is large and mostly zeros."""
    matrix = MATRICES[name](levels, *base)
    if not sparse.issparse(matrix):
        return np.ascontiguousarray(matrix)
    return matrix.toarray(order="C") if levels <= 64 else sparse.csr_array(matrix)


_build_small = lru_cache(maxsize=128)(_build)


@dataclass(frozen=True, eq=False)
class Contrast:
    """A rule for coding a factor: one of `NAMES`, or "custom" with its own matrix.

    Attributes
    ----------
    base : the level that treatment contrasts compare with, from 0.
    keep : how many of the columns to use, if not all.
    custom, columns, rows : a matrix, with the names of its columns and rows where it has them.
    """

    name: str
    base: int = 0
    keep: int | None = None
    custom: Array | None = None
    columns: tuple[str, ...] | None = None
    rows: tuple[str, ...] | None = None

    def matrix(self, levels: Sequence[str]) -> Any:
        """Return the matrix, with a row for each level. It is sparse where it is large, and must not be changed."""
        if self.custom is None:
            build = _build_small if len(levels) <= 256 else _build
            matrix = build(self.name, len(levels), *([self.base] if self.base else []))
        elif len(self.custom) != len(levels):
            raise DataError(f"The contrast matrix has {len(self.custom)} rows, for {len(levels)} levels in use.")
        elif self.rows is not None and set(self.rows) == set(levels):
            matrix = self.custom[[self.rows.index(level) for level in levels], : len(levels) - 1]
        elif self.rows is not None:
            raise DataError(f"The contrast matrix has the rows {self.rows}, but the levels are {tuple(levels)}.")
        else:
            matrix = self.custom[:, : len(levels) - 1]
        return matrix if self.keep is None else matrix[:, : self.keep]

    def suffixes(self, levels: Sequence[str]) -> list[str]:
        """Return what follows the factor's name in the name of each column."""
        count = len(levels) - 1 if self.custom is None else min(len(levels) - 1, self.custom.shape[1])
        if self.name == "indicators":
            names = list(levels)
        elif self.name in ("treatment", "SAS"):
            base = self.base if self.name == "treatment" else count
            names = [*levels[:base], *levels[base + 1 :]]
        elif self.name == "poly":
            names = [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, count + 1))][:count]
        else:
            names = list(self.columns or map(str, range(1, count + 1)))[:count]
        return names[: self.keep]


INDICATORS = Contrast("indicators")
_NAMED = {name: Contrast(name) for name in NAMES}


def named_contrast(name: object) -> Contrast:
    """Return the contrast with a name such as "sum", which may be spelt "contr.sum" as in R."""
    return _NAMED[choose("A contrast", name.removeprefix("contr.") if isinstance(name, str) else name, NAMES)]
