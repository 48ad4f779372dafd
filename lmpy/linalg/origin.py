"""Measuring a variable from its middle, where that leaves the model the same.

A timestamp t is nearly constant, so the column g:t is nearly a multiple of g, and a solver that works on X loses
the slope. But if the model has each term's margin, which is the term without t, then X at t − c spans what X
does. For X = [1, g, t, g:t],

    [1, g, t − c, g:(t − c)] = X·(I − c·D),    where X·D = ∂X/∂t = [0, 0, 1, g].

So the rows are reduced with t − c, and D takes the answers back. It depends only on the terms:

>>> import numpy as np
>>> from lmpy.linalg.origin import derivatives
>>> g = np.array([[0.0], [1.0]])
>>> (t,) = derivatives([{}, {"g": g}, {"t": 1}, {"g": g, "t": 1}], "t")
>>> t.columns, t.margins.T
(array([2, 3]), array([[1., 0., 0., 0.],
       [0., 1., 0., 0.]]))

The value c is the *origin* of t. A model that lacks a margin, such as g:t alone, has no D.
It depends on the origin, and t is left as it is.
"""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from scipy import sparse

from lmpy.common.blas import Array, matmul
from lmpy.linalg.products import Coded, Names, Product

# A model's terms in order. Each gives, by name, a numeric variable's number of columns or a factor's coding.
Term = Mapping[str, Any]
Layout = Sequence[Term]


class Derivative(NamedTuple):
    """D for one numeric column: `columns` of X have it as a factor, and without it they are X·`margins`."""

    columns: Array
    margins: Array

    @property
    def has_margins_first(self) -> bool:
        """Whether each of the `columns` comes after all the columns that make up its margin."""
        return not any(margin[column:].any() for column, margin in zip(self.columns, self.margins.T))


class Origin(NamedTuple):
    """The `value` subtracted from a numeric column. With `on_dummies`, each row loses that value times its X·D."""

    value: float
    derivative: Derivative
    on_dummies: bool = False


# By a variable's name and the number of one of its columns.
Origins = Mapping[tuple[str, int], Origin]


def layout_of(products: Sequence[Product], names: Names) -> Layout:
    """Return the products without their rows."""
    return [
        {name: part.coding if isinstance(part, Coded) else part.shape[1] for name, part in zip(term, product)}
        for term, product in zip(names, products)
    ]


def _shape(term: Term) -> list[int]:
    """Return the number of columns of each variable in a term."""
    return [part if isinstance(part, int) else part.shape[1] for part in term.values()]


def places(layout: Layout) -> list[Array]:
    """Return the columns of X that each term has, with an axis for each of its variables."""
    found = []
    start = 0
    for shape in map(_shape, layout):
        found.append(np.arange(start, start + prod(shape)).reshape(shape, order="F"))
        start += prod(shape)
    return found


def _dense(coding: Any) -> Array:
    return np.asarray(coding.toarray() if sparse.issparse(coding) else coding)


def _is_indicators(part: Any) -> bool:
    """Return whether a part of a term is a factor that has a dummy for every level."""
    if isinstance(part, int) or part.shape[0] != part.shape[1]:
        return False
    return bool(abs(part).sum() == part.shape[0] and np.all(part.diagonal() == 1))


def _within(term: Term, other: Term) -> Array | None:
    """Return K such that `term` is the columns of `other` times K, with an axis for each variable; or None.

    A factor's indicators make any coding of it, and add up to the ones that stand for its absence.
    """
    if not term.keys() <= other.keys():
        return None
    spare = [name for name in other if name not in term or _is_indicators(other[name]) != _is_indicators(term[name])]
    if not all(_is_indicators(other[name]) for name in spare):
        return None
    k: Array = np.ones((1, 1))
    for name, width in zip(other, _shape(other)):
        k = np.kron(np.eye(width) if name not in spare else _dense(term.get(name, np.ones((width, 1)))), k)
    shared = [name for name in other if name in term]
    k = k.reshape([len(k), *_shape({name: term[name] for name in shared})], order="F")
    return k.transpose([0, *(1 + shared.index(name) for name in term)])


def _from_columns(term: Term, layout: Layout, columns: list[Array]) -> Array | None:
    """Return K such that `term` is X·K, with an axis for each of its variables; or None if the model lacks it."""
    for other, place in zip(layout, columns):
        k = _within(term, other)
        if k is not None:
            whole = np.zeros((sum(of_term.size for of_term in columns), *k.shape[1:]))
            whole[place.ravel("F")] = k
            return whole
    # Indicators may be spread over two terms: with contrasts C, they are [1, C]·[1, C]⁻¹.
    for axis, name in enumerate(term, 1):
        codings = (other[name] for other in layout if name in other and _is_indicators(term[name]))
        contrast = next((coding for coding in codings if coding.shape[1] == coding.shape[0] - 1), None)
        if contrast is None:
            continue
        mean = _from_columns({key: part for key, part in term.items() if key != name}, layout, columns)
        rest = _from_columns({**term, name: contrast}, layout, columns)
        if mean is None or rest is None:
            return None
        square = np.column_stack([np.ones(contrast.shape[0]), _dense(contrast)])
        inverse = scipy.linalg.lapack.dgesv(square, np.eye(len(square)))[2]
        if not np.abs(matmul(square, inverse) - np.eye(len(square))).max() < 1e-10:
            return None
        both = np.concatenate([np.expand_dims(mean, axis), rest], axis)
        return np.moveaxis(np.tensordot(both, inverse, (axis, 0)), -1, axis)
    return None


def derivatives(layout: Layout, name: str) -> list[Derivative]:
    """Return D for each column of a numeric variable; or none, if the model depends on its origin."""
    columns = places(layout)
    with_variable = []
    margins = []
    for term, place in zip(layout, columns):
        if name in term:
            k = _from_columns({key: part for key, part in term.items() if key != name}, layout, columns)
            if k is None:
                return []
            margins.append(k.reshape(len(k), -1))
            with_variable.append(np.moveaxis(place, list(term).index(name), 0).reshape(term[name], -1))
    if not with_variable:
        return []
    shared = np.hstack(margins)
    return [Derivative(of_column, shared) for of_column in np.hstack(with_variable)]


class Basis(NamedTuple):
    """X = Z·`transform`·`to_x`, where `to_x` is upper triangular. A `transform` of None is the identity."""

    transform: Array | None
    to_x: Array


def ordered_basis(u: Array, lengths: Array) -> Basis:
    """Return a well-conditioned basis that spans the columns Z·u in their order, given the `lengths` of those of Z.

    The rows are reduced as Z, whose variables are measured from their middles, and X = Z·U. Rank and sequential sums
    of squares go by the order of X. Where each margin comes before its term, U is triangular, so the first columns
    of Z span the first of X and Z will do. In `0 + t + g` it will not, because t − c needs the columns of g.

    Gaussian elimination, U = M·V with V triangular, takes the large parts out exactly. Z·M is then as well
    conditioned as Z, and has the order of X. For Z = [t − 1000, 1] and X = [t, 1], V takes the 1000:

    >>> import numpy as np
    >>> from lmpy.linalg.origin import ordered_basis
    >>> u = np.array([[1.0, 0.0], [1000.0, 1.0]])
    >>> basis = ordered_basis(u, lengths=np.ones(2))
    >>> np.allclose(basis.transform @ basis.to_x, u), np.abs(basis.transform).max().item()
    (True, 1.0)
    """
    if u.shape[0] == u.shape[1] and not np.tril(u, -1).any():
        return Basis(None, u)
    if not u.size:
        return Basis(u, np.zeros((0, 0)))
    # Pivots are chosen by what they add to a column, so an empty column of Z is the last resort.
    exponents = np.frexp(lengths)[1]
    scale = np.ldexp(1.0, np.where(lengths > 0, exponents, exponents.min() - 100))[:, None]
    lower, upper = scipy.linalg.lu(u * scale, permute_l=True)
    unit = np.copysign(scale[np.abs(lower).argmax(axis=0), 0], upper.diagonal())
    return Basis(lower / scale * unit, upper / unit[:, None])
