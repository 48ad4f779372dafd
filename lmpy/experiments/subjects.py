"""The layout of repeated measures: which rows are one subject's, and which cell of the within factors each is in.

>>> from lmpy import aov, datasets
>>> fit = aov("uptake ~ Type * factor(conc) + Error(Plant/conc)", datasets.load("co2"))
>>> subjects = Subjects.of(fit._strata)
>>> subjects.stratum.name, subjects.factors, subjects.size, subjects.width
('Plant', ['conc'], 12, 7)
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from lmpy.common.blas import Array, matmul, norms
from lmpy.covariance.singletons import lies_within
from lmpy.data.values import Factor, Value
from lmpy.design.design import factor_of
from lmpy.experiments.strata import INTERCEPT, WITHIN, Strata, Stratum, grouped, positive_rows
from lmpy.formula.syntax import names_in
from lmpy.linalg.projection import cross_codes


@dataclass(frozen=True)
class Subjects:
    """The subjects of a fit with strata, on the rows that count.

    Attributes
    ----------
    between, within : the strata down to that of the subjects, and those after it.
    values : the fixed factors and the error variables.
    factors : those that vary within a subject. Their combinations are the cells.
    codes, cells : each row's subject and its cell.
    """

    strata: Strata
    between: list[Stratum]
    within: list[Stratum]
    values: dict[str, Value]
    factors: list[str]
    codes: Array
    cells: Array

    @classmethod
    def of(cls, strata: Strata) -> "Subjects":
        """Find the subjects of a fit with strata, and the factors that vary within them."""
        fit = strata.fit
        rows = positive_rows(fit)
        values = {text: fit.frame().variables[text] for text in fit.design.factors} | strata.variables
        values = {text: value.take(rows) for text, value in values.items()}
        depth = _subject_place(strata, values) + 1
        between = strata.strata[:depth]
        within = strata.strata[depth:]
        codes = _codes(values, between[-1].variables, fit.nobs)

        named = [text for stratum in within for text in stratum.variables]
        in_error = _columns(strata, named)
        named += [text for text in fit.design.factors if not _columns(strata, [text]) <= in_error]
        factors = [text for text in dict.fromkeys(named) if not lies_within(codes, level_codes(values[text]))]
        return cls(strata, between, within, values, factors, codes, _codes(values, factors, fit.nobs))

    @property
    def stratum(self) -> Stratum:
        """The stratum of the differences between subjects."""
        return self.between[-1]

    @property
    def size(self) -> int:
        """The number of subjects."""
        return int(self.codes.max()) + 1

    @property
    def width(self) -> int:
        """The number of cells."""
        return int(self.cells.max()) + 1

    @property
    def have_one_weight(self) -> bool:
        """Whether all the rows of each subject have the same weight."""
        weights = self.strata.fit.frame().weights
        return weights is None or lies_within(self.codes, weights[weights > 0])

    def filled_cells(self) -> tuple[Array, Array]:
        """Return the subject and the number of rows, for each cell that a subject has."""
        pairs, counts = np.unique(self.codes * self.width + self.cells, return_counts=True)
        return pairs // self.width, counts

    def names(self, chosen: Array) -> list[str]:
        """Return the labels of the chosen subjects."""
        first_rows = np.unique(self.codes, return_index=True)[1][chosen]
        factors = [factor_of(self.values[text]) for text in self.stratum.variables]
        return [":".join(factor.levels[factor.codes[row]] for factor in factors) for row in first_rows]

    def varying_columns(self, variables: Iterable[str]) -> set[str]:
        """Return the columns of the within factors that these variables use."""
        return _columns(self.strata, variables) & _columns(self.strata, self.factors)

    def error_term(self, factors: Sequence[str]) -> str:
        """Write the Error() that gives each of these factors, and each interaction of them, its own stratum."""
        crossed = factors[0] if len(factors) == 1 else f"({' * '.join(factors)})"
        return f"Error({'/'.join(self.stratum.variables)}/{crossed})"

    def contrasts(self) -> Iterator[Array]:
        """Yield, for each stratum within subjects, the orthonormal contrasts of the cells that its term adds."""
        one_each = np.unique(self.cells, return_index=True)[1]
        width = self.width
        left = scipy.linalg.null_space(np.ones((1, width)))
        for stratum in self.within:
            columns = np.eye(width)
            if stratum.name != WITHIN:
                values = [self.values[text].take(one_each) for text in stratum.variables if text in self.factors]
                term = grouped(values, width)
                columns = 1.0 * (term.codes[:, None] == np.arange(term.groups))
                if term.values is not None:
                    columns = (columns[:, :, None] * term.values[:, None, :]).reshape(width, -1)
            found = 0
            if left.size:
                axes, sizes, _ = scipy.linalg.svd(matmul(left.T, columns / np.maximum(norms(columns), 1e-300)))
                left = matmul(left, axes)
                found = int(np.sum(sizes > 1e-10))
            yield left[:, :found]
            left = left[:, found:]


def _columns(strata: Strata, variables: Iterable[str]) -> set[str]:
    """Return the data's columns behind these variables, so that factor(time) and time count as one."""
    nodes = strata.fit.design.terms.variables | strata.error.variables
    return {name for text in variables for name in names_in(nodes[text])}


def level_codes(value: Value) -> Array:
    """Number each row's level, or its value among those that occur."""
    if isinstance(value, Factor):
        return value.codes
    return cross_codes([np.unique(column, return_inverse=True)[1] for column in value.matrix.T], len(value))


def _codes(values: dict[str, Value], variables: Sequence[str], rows: int) -> Array:
    """Number each row's combination of these variables, among those that occur."""
    return cross_codes([level_codes(values[text]) for text in variables], rows)


def _subject_place(strata: Strata, values: dict[str, Value]) -> int:
    """Find the subjects' stratum: the first, unless it only groups the subjects, as in Error(school/pupil/time)."""
    rows = strata.fit.nobs
    fixed = _columns(strata, strata.fit.design.terms.predictors)
    place = int(strata.strata[0].name == INTERCEPT)
    for inner in strata.strata[place + 1 :]:
        outer = strata.strata[place].variables
        added = [text for text in inner.variables if text not in outer]
        later = [set(each.variables) for each in strata.strata[place + 2 :] if each.name != WITHIN]
        # Pupils may be numbered afresh in each school, and then only the formula shows that they are nested.
        only_labels = fixed.isdisjoint(_columns(strata, added))
        is_nested = only_labels and bool(later) and all(each > {*outer, *added} for each in later)
        if not added or not (is_nested or lies_within(_codes(values, added, rows), _codes(values, outer, rows))):
            break
        place += 1
    return place
