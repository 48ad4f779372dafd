"""The design: the levels, contrasts and transforms learned once, to turn any rows into rows of X.

Each term is the product of its variables' columns. The one subtle rule is how a factor in a term is coded.
If the term without that factor is already in the model, that margin covers the mean over the factor's levels,
and the factor needs only contrasts. If not, it gets a column for every level:

>>> import lmpy
>>> from lmpy import datasets
>>> whiteside = datasets.load("whiteside")
>>> lmpy.model_matrix("~ Temp + Temp:Insul", whiteside).columns.tolist()
['(Intercept)', 'Temp', 'Temp:InsulAfter']
>>> lmpy.model_matrix("~ Temp:Insul", whiteside).columns.tolist()
['(Intercept)', 'Temp:InsulBefore', 'Temp:InsulAfter']
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import DataError
from lmpy.data.contrasts import INDICATORS, Contrast
from lmpy.data.values import Factor, Numbers, Value, as_factor, describe
from lmpy.design.absorbed import AbsorbedFactor
from lmpy.design.specification import Specification
from lmpy.formula.learned import Learned
from lmpy.formula.terms import Terms
from lmpy.linalg.products import Coded, Product

LOGICAL_LEVELS = ("FALSE", "TRUE")


@dataclass(slots=True)
class Covariate:
    """A numeric variable, with the ending of the name of each of its columns."""

    suffixes: tuple[str, ...] = ("",)


@dataclass(slots=True)
class Categories:
    """A factor: the levels in use, and an empty `source` that has any that were declared but are not."""

    levels: tuple[str, ...]
    contrast: Contrast
    source: Factor
    logical: bool


Variable = Covariate | Categories
ONE_COLUMN = Covariate()


@dataclass
class Design:
    """All that is needed to turn rows of a table into rows of X.

    Attributes
    ----------
    variables : each predictor, by its text.
    responses : the name of each column of the response.
    learned : what the formula's functions learned.
    templates : an empty value of the kind of each column that was read, to check new rows against.
    absorbed : the factors after the bar, which have no columns in X.
    factors : the variables that are factors.
    codings : for each term, how each of its factors is coded.
    suffixes : for each term and each variable in it, the endings of the names of its columns.
    widths : the number of columns of each term.
    """

    specification: Specification
    variables: dict[str, Variable]
    responses: tuple[str, ...]
    learned: Learned
    templates: dict[str, Value]
    absorbed: tuple[AbsorbedFactor, ...] = ()

    def __post_init__(self) -> None:
        self.terms: Terms = self.specification.terms
        self.factors: dict[str, Categories] = {}
        covariates = {}
        for text, variable in self.variables.items():
            if isinstance(variable, Categories):
                self.factors[text] = variable
            else:
                covariates[text] = variable.suffixes
        self.codings = _codings(self.terms, self.factors)
        self.suffixes = [
            [coding[text].suffixes(self.factors[text].levels) if text in coding else covariates[text] for text in term]
            for term, coding in zip(self.terms.terms, self.codings)
        ]
        self.widths = [prod(map(len, term)) for term in self.suffixes]

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns of X. Those of a bare matrix keep the names that they came with."""
        given = {column.spelt: column.name for column in self.specification.matrix_columns}
        return tuple(given.get(name, name) for name in self._spelt) if given else self._spelt

    @cached_property
    def response_names(self) -> tuple[str, ...]:
        return tuple(name or f"Y{j}" for j, name in enumerate(self.responses, 1))

    @property
    def order(self) -> Array | slice:
        """The order in which results show the columns. A bare matrix's intercept is fitted first, but may not be."""
        place = {column.spelt: j for j, column in enumerate(self.specification.matrix_columns)}
        if not place:
            return slice(None)
        # Of the columns that a refit adds, an intercept goes before those of X, and any other after them.
        places = [place.get(name, -1 if name == "(Intercept)" else len(place)) for name in self._spelt]
        return np.argsort(places, kind="stable")

    @cached_property
    def _spelt(self) -> tuple[str, ...]:
        """R's names for the columns, which join each variable to the ending for its level or column."""
        names = ["(Intercept)"] if self.terms.intercept else []
        if all(variable is ONE_COLUMN for variable in self.variables.values()):
            return (*names, *self.terms.labels)
        for term, suffixes in zip(self.terms.terms, self.suffixes):
            columns = [term[0] + suffix for suffix in suffixes[0]]
            for text, endings in zip(term[1:], suffixes[1:]):
                columns = [f"{column}:{text}{suffix}" for suffix in endings for column in columns]
            names += columns
        return tuple(names)

    @cached_property
    def assign(self) -> Array:
        """The number, from 1, of the term of each column of X. The intercept's is 0."""
        return np.repeat(np.arange(len(self.widths) + 1), [int(self.terms.intercept), *self.widths])

    def columns_of(self, term: int) -> Array:
        """Return the positions in X of the columns of a term, where terms count from 0."""
        return np.flatnonzero(self.assign == term + 1)

    def encode(self, values: Mapping[str, Value], only: Iterable[str] | None = None) -> dict[str, Array]:
        """Return each predictor as a matrix, or as codes into the design's own levels."""
        encoded = {}
        for text in self.variables if only is None else only:
            value = values[text]
            variable = self.variables[text]
            if isinstance(variable, Categories):
                encoded[text] = factor_of(value).conformed(variable.levels, text).codes
            elif isinstance(value, Numbers) and value.width == len(variable.suffixes):
                encoded[text] = value.matrix
            else:
                raise DataError(f"{text} was fitted as numbers, but here it is {describe(value)}.")
        return encoded

    def product(self, term: int, encoded: Mapping[str, Array]) -> Product:
        """Return the coded variables whose product, row by row, is a term's columns."""
        coding = self.codings[term]
        if not coding:
            return [*map(encoded.__getitem__, self.terms.terms[term])]
        return [
            Coded(encoded[text], coding[text].matrix(self.factors[text].levels)) if text in coding else encoded[text]
            for text in self.terms.terms[term]
        ]

    def products(self, encoded: Mapping[str, Array]) -> list[Product]:
        """Return the intercept and the terms, ready for a `LazyMatrix`."""
        products = [self.product(term, encoded) for term in range(len(self.codings))]
        return [(), *products] if self.terms.intercept else products

    def without_predictors(self) -> "Design":
        """Return the design with no terms, for reading new rows that need only some other expressions."""
        terms = replace(self.terms, terms=(), offsets=(), absorbed=())
        specification = replace(self.specification, terms=terms, row_options={})
        return replace(self, specification=specification, variables={}, absorbed=())

    def with_terms(self, terms: Terms) -> "Design":
        """Return a design for other terms in the same variables."""
        variables = {text: self.variables[text] for text in terms.predictors}
        return replace(self, specification=replace(self.specification, terms=terms), variables=variables)


def _codings(terms: Terms, factors: dict[str, Categories]) -> list[dict[str, Contrast]]:
    """Choose for each factor in each term between its contrasts and a column for every level."""
    if not factors:
        return [{}] * len(terms.terms)
    codings = []
    needs_intercept = not (terms.intercept or terms.absorbed)
    for term, covered in zip(terms.terms, terms.covered):
        coding = {}
        for text in term:
            if text in factors:  # With no intercept, the first factor of all supplies it.
                coding[text] = factors[text].contrast if text in covered and not needs_intercept else INDICATORS
                needs_intercept = False
        codings.append(coding)
    return codings


def crossed(parts: list[tuple[str, ...]]) -> list[str]:
    """Return names for every combination of the parts, with the first part varying fastest."""
    return [":".join(reversed(combination)) for combination in product(*reversed(parts))]


def factor_of(value: Value) -> Factor:
    """Return a value as a factor. A logical has both its levels, even if only one occurs."""
    if isinstance(value, Numbers) and value.kind == "logical":
        return Factor(np.nan_to_num(value.values, nan=-1).astype(np.int8), LOGICAL_LEVELS)
    return as_factor(value)
