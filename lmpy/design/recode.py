"""Changing the coding of a model without its rows.

Two designs in the same variables often span the same space: sum contrasts in place of treatment contrasts,
or a model with a term or an unused level removed. Then X_new = X_old·M for a matrix M that does not depend
on the data, and can be found from a few made-up rows.

Where factors are absorbed, the two designs need agree only up to what those factors span.
"""

from dataclasses import replace
from itertools import combinations
from math import prod

import numpy as np
import scipy.linalg

from lmpy.common.blas import Array
from lmpy.design.design import Categories, Design
from lmpy.formula.syntax import names_in
from lmpy.formula.terms import grouping
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.origin import Layout, layout_of
from lmpy.linalg.triangle import Recoding


def _probe(terms: list[tuple[str, ...]], sizes: dict[str, int]) -> dict[str, Array]:
    """Make up a row for each cell and numeric column of each term, with all else at a baseline.

    Each entry is the number of a level, or of the one column that is 1. At the baseline it is -1: the first
    level, or no column. A sum of these terms that is zero on these rows is zero on all.
    """
    places: dict[str, list[Array]] = {text: [] for text in sizes}
    for term in terms:
        shape = [sizes[text] for text in term]
        grid = dict(zip(term, np.indices(shape).reshape(len(term), prod(shape))))
        for text in sizes:
            places[text].append(grid.get(text, np.full(prod(shape), -1)))
    return {text: np.concatenate(parts) for text, parts in places.items()}


def variable_names(design: Design) -> tuple[tuple[str, ...], ...]:
    """Return the variables in each of the design's products."""
    return ((), *design.terms.terms) if design.terms.intercept else design.terms.terms


def change_of_coding(old: Design, new: Design) -> Recoding | None:
    """Return M in X_new = X_old·M, on rows whose levels both designs have, or None if there is no such M."""
    shared = {}
    for text, factor in old.factors.items():
        present = set(new.factors.get(text, factor).levels)
        shared[text] = [level for level in factor.levels if level in present]
    sizes = {
        text: len(shared[text] if isinstance(variable, Categories) else variable.suffixes)
        for text, variable in old.variables.items()
    }
    terms = list({frozenset(term): term for term in ((), *old.terms.terms, *new.terms.terms)}.values())
    places = _probe(terms, sizes)
    rows = sum(prod(sizes[text] for text in term) for term in terms)

    def on_probe(design: Design) -> tuple[Array, Layout]:
        encoded = {}
        for text, variable in design.variables.items():
            if isinstance(variable, Categories):
                code = {level: i for i, level in enumerate(variable.levels)}
                encoded[text] = np.array([code[level] for level in shared[text]])[np.maximum(places[text], 0)]
            else:
                encoded[text] = 1.0 * (places[text][:, None] == np.arange(sizes[text]))
        products = design.products(encoded)
        return LazyMatrix(products, rows).dense(), layout_of(products, variable_names(design))

    before, old_layout = on_probe(old)
    after, new_layout = on_probe(new)
    change = _exact_map(before, after, old.terms.intercept and new.terms.intercept)
    return None if change is None else Recoding(change, old_layout, new_layout)


def _exact_map(before: Array, after: Array, share_intercept: bool) -> Array | None:
    """Solve before·M = after, or return None if that has no exact solution."""
    if not after.size:
        return np.zeros((before.shape[1], 0))
    if not before.size:
        return None
    change = scipy.linalg.lstsq(before, after, cond=1e-10, lapack_driver="gelsy")[0]
    # Rounding error in place of a true zero would mix columns whose units may be far apart.
    whole = np.round(change)
    change = np.where(np.abs(change - whole) < 1e-11, whole, change)
    if share_intercept:
        change[:, 0] = np.eye(len(change), 1)[:, 0]
    return change if np.allclose(before @ change, after, rtol=0, atol=1e-8 * np.abs(after).max()) else None


def absorbed_columns(design: Design) -> list[str]:
    """Return the columns of the data that the absorbed factors are made of."""
    return list(dict.fromkeys(name for node in design.terms.groupings.values() for name in names_in(node)))


def _with_margins(design: Design, margins: tuple[tuple[str, ...], ...], variables: Design) -> tuple[Design, int]:
    """Put an intercept and these terms first in a design. Also return the number of columns that they add."""
    nodes = design.terms.variables | variables.terms.variables
    terms = replace(design.terms, intercept=True, variables=nodes, terms=margins + design.terms.terms)
    wider = replace(
        design,
        specification=replace(design.specification, terms=terms),
        variables={text: (variables.variables | design.variables)[text] for text in terms.predictors},
    )
    return wider, len(wider.assign) - len(design.assign)


def change_within(old: Design, new: Design) -> Array | None:
    """Return the M for which X_new − X_old·M is absorbed, or None if there is none.

    Other contrasts change a term by its margins. Those may be absorbed, as the constant is, or as year is in
    y ~ g + g:year | year. So they are added to both designs, and then left out of M.
    """
    margins: dict[tuple[str, ...], None] = {}
    for absorbed in old.terms.absorbed:
        groupings = {grouping(node).text for node in absorbed}
        shared = [text for text, node in old.terms.predictors.items() if grouping(node).text in groupings]
        margins |= dict.fromkeys(term for size in range(len(shared)) for term in combinations(shared, size + 1))
    before, rows = _with_margins(old, tuple(margins), old)
    after, columns = _with_margins(new, tuple(margins), old)
    change = change_of_coding(before, after)
    return None if change is None else change.matrix[rows:, columns:]
