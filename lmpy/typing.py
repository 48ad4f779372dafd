"""Names for the kinds of thing that lmpy's functions take, for annotations in your own code too."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, Protocol, TypeAlias, TypedDict, Union

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lmpy.options import Method, Rule, Tolerance, one_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ArrowTable(Protocol):
    """A table that can hand over its columns as Arrow does, such as one of polars or pyarrow."""

    def __arrow_c_stream__(self, requested_schema: object | None = None, /) -> object: ...


class Array(Protocol):
    """Anything that numpy can read as an array, such as a column of pandas, polars or pyarrow."""

    def __array__(self) -> NDArray[np.generic]: ...


ColumnLike: TypeAlias = Array | Sequence[object]
TableLike: TypeAlias = pd.DataFrame | ArrowTable | Mapping[str, object]
NewData: TypeAlias = TableLike | ColumnLike
AxesLike: TypeAlias = Union["Axes", Sequence["Axes"], NDArray[np.object_]]
Env: TypeAlias = Mapping[str, object]

# An expression in the columns, or a value for each row.
RowOption: TypeAlias = str | ColumnLike
ClusterOption: TypeAlias = str | ColumnLike | TableLike

ContrastName: TypeAlias = Literal["treatment", "sum", "poly", "helmert", "SAS"]
ContrastsOption: TypeAlias = ContrastName | tuple[ContrastName, ContrastName] | Mapping[str, ContrastName | ColumnLike]
CovarianceKind: TypeAlias = Literal["iid", "HC0", "HC1", "HC2", "HC3"]
Interval: TypeAlias = Literal["confidence", "prediction"]
Test: TypeAlias = Literal["F", "Pillai", "Wilks", "Hotelling-Lawley", "Roy"]

# R's own spellings, such as "na.omit", are taken too.
NaAction: TypeAlias = Annotated[Literal["omit", "exclude", "fail"], None]

_TYPES = one_of(1, 2, 3, "I", "II", "III", "1", "2", "3")
AnovaType: TypeAlias = Annotated[
    Literal[1, 2, 3, "I", "II", "III"],
    Rule(_TYPES.accepts, "1, 2 or 3", advice=" To compare fits, call lmpy.anova(fit0, fit1)."),
]


def _is_scope(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, list | tuple) and all(isinstance(term, str) for term in value))


_SCOPE = "a formula, such as '~ .^2' or a larger fit's .formula, or a list of terms"
Scope: TypeAlias = Annotated[
    str | Sequence[str], Rule(_is_scope, _SCOPE, advice=" The terms that must stay go in lower=.")
]


class ModelOptions(TypedDict, total=False):
    """The options of `lm`, which `update` may change."""

    subset: RowOption | None
    weights: RowOption | None
    offset: RowOption | None
    contrasts: ContrastsOption | None
    na_action: NaAction
    method: Method
    singular_ok: bool
    tol: Tolerance
    env: Env | None
    vcov: CovarianceKind | None
    cluster: ClusterOption | None
