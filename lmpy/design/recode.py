"""Changing the coding of a model without its rows.

Two designs in the same variables often span the same space: sum contrasts in place of treatment contrasts,
or a model with a term or an unused level removed. Then X_new = X_old·M for a matrix M that does not depend
on the data, and can be found from a few made-up rows.
"""

from math import prod

import numpy as np
import scipy.linalg

from lmpy.common.blas import Array
from lmpy.design.design import Categories, Design
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.origin import Layout, layout_of
from lmpy.linalg.triangle import Recoding


def _probe(terms: list[tuple[str, ...]], sizes: dict[str, int]) -> dict[str, Array]:
    """For each term, a row for each of its cells and numeric columns, with all else at a baseline.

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
    """The variables in each of the design's products."""
    return ((), *design.terms.terms) if design.terms.intercept else design.terms.terms


def change_of_coding(old: Design, new: Design) -> Recoding | None:
    """M, on rows whose levels both designs have; or None if the old columns cannot make the new."""
    variables = old.variables
    shared = {
        text: [level for level in old.factors[text].levels if level in present]
        for text in old.factors
        for present in [set(new.factors.get(text, old.factors[text]).levels)]
    }
    sizes = {
        text: len(shared[text] if isinstance(variable, Categories) else variable.suffixes)
        for text, variable in variables.items()
    }
    terms = list({frozenset(term): term for term in ((), *old.terms.terms, *new.terms.terms)}.values())
    places = _probe(terms, sizes)
    rows = sum(prod(sizes[text] for text in term) for term in terms)

    def matrix(design: Design) -> tuple[Array, Layout]:
        encoded = {}
        for text, variable in design.variables.items():
            if isinstance(variable, Categories):
                code = {level: i for i, level in enumerate(variable.levels)}
                encoded[text] = np.array([code[level] for level in shared[text]])[np.maximum(places[text], 0)]
            else:
                encoded[text] = 1.0 * (places[text][:, None] == np.arange(sizes[text]))
        products = design.products(encoded)
        return LazyMatrix(products, rows).dense(), layout_of(products, variable_names(design))

    (before, old_layout), (after, new_layout) = matrix(old), matrix(new)
    if not after.size or not before.size:
        return None if after.size else Recoding(np.zeros((before.shape[1], 0)), old_layout, new_layout)
    change = scipy.linalg.lstsq(before, after, cond=1e-10, lapack_driver="gelsy")[0]
    # Rounding error in place of a true zero would mix columns whose units may be far apart.
    whole = np.round(change)
    change = np.where(np.abs(change - whole) < 1e-11, whole, change)
    if old.terms.intercept and new.terms.intercept:
        change[:, 0] = np.eye(len(change), 1)[:, 0]
    if not np.allclose(before @ change, after, rtol=0, atol=1e-8 * np.abs(after).max()):
        return None
    return Recoding(change, old_layout, new_layout)
