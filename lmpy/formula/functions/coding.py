"""Choosing a factor's contrasts inside a formula: C() and the contr.* matrices."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.linalg
from scipy import sparse

from lmpy.columns.values import Factor, Numbers, Value
from lmpy.common.errors import DataError, LmpyError
from lmpy.common.limits import MAX_BASIS, MAX_COLUMNS
from lmpy.contrasts import NAMES, Contrast, named_contrast
from lmpy.formula.functions.factors import as_categories, place_of
from lmpy.formula.functions.registry import register, texts, whole, word
from lmpy.formula.learned import Context


def _completed(given: Numbers, columns: int) -> Contrast:
    """If too few contrasts are given, add columns that are orthogonal to them and to the intercept."""
    matrix, width = given.matrix, given.width
    if not np.isfinite(matrix).all() or not 2 <= len(matrix) <= MAX_BASIS:
        raise DataError("A contrast matrix must have a row of finite numbers for each level.")
    if width >= min(columns, len(matrix) - 1):
        return Contrast("custom", custom=matrix, columns=given.names)
    with_intercept = np.column_stack([np.ones(len(matrix)), matrix])
    if np.linalg.matrix_rank(with_intercept) <= width:
        raise DataError("The contrasts are not independent of one another and of the intercept.")
    rest = scipy.linalg.qr(with_intercept)[0][:, width + 1 :]
    names = given.names and given.names + ("",) * rest.shape[1]
    return Contrast("custom", custom=np.hstack([matrix, rest]), columns=names)


@register("C")
def with_contrast(
    context: Context,
    object: Value,
    contr: Value | None = None,
    how_many: Value | None = None,
    base: Value | None = None,
) -> Factor:
    factor = as_categories(object)
    keep = None if how_many is None else whole(how_many, "how.many", 1, MAX_COLUMNS)
    if contr is None and base is None and keep is None:
        return factor
    if isinstance(contr, Numbers):
        contrast = _completed(contr, keep or MAX_COLUMNS)
    else:
        default = "poly" if factor.ordered and base is None else "treatment"
        try:
            contrast = named_contrast(default if contr is None else word(contr, "contr"))
        except LmpyError as error:
            raise DataError(str(error)) from None
    if base is not None:
        if contrast.name != "treatment":
            raise DataError("Only treatment contrasts have a base.")
        if context.sees_levels(factor):
            contrast = replace(contrast, base=place_of(base, factor.sorted_levels, "base"))
    return replace(factor, contrast=replace(contrast, keep=keep))


def _contrast_matrix(name: str, n: Value, base: Value | None = None) -> Numbers:
    levels = tuple(texts(n) if len(n) > 1 else map(str, range(1, whole(n, "n", 2, MAX_BASIS) + 1)))
    if not 2 <= len(levels) <= MAX_BASIS or (base is not None and name != "treatment"):
        raise DataError(f"contr.{name}() takes 2 to {MAX_BASIS:,} levels. Only contr.treatment() has a base.")
    contrast = Contrast(name, base=0 if base is None else place_of(base, levels, "base"))
    values = contrast.matrix(levels)
    names = None if name in ("sum", "helmert") else tuple(contrast.suffixes(levels))
    return Numbers(values.toarray() if sparse.issparse(values) else values, names=names)


for _name in NAMES:
    register(f"contr.{_name}", columns=0)(partial(_contrast_matrix, _name))
