"""Names for the kinds of thing that lmpy's functions take, for annotations in your own code too."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, Protocol, TypeAlias, TypedDict, Union

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lmpy.options import Method, NaAction, Tolerance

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
NewData: TypeAlias = TableLike | ColumnLike | None
AxesLike: TypeAlias = Union["Axes", Sequence["Axes"], NDArray[np.object_], None]
Env: TypeAlias = Mapping[str, object] | None

# An expression in the columns, or a value for each row.
RowOption: TypeAlias = str | ColumnLike | None
ClusterOption: TypeAlias = str | ColumnLike | TableLike | None

ContrastName: TypeAlias = Literal["treatment", "sum", "poly", "helmert", "SAS"]
_Contrasts: TypeAlias = ContrastName | Sequence[ContrastName] | Mapping[str, ContrastName | ColumnLike] | None
ContrastsOption: TypeAlias = Annotated[_Contrasts, None]  # Its reader checks it, and takes "contr.sum" too.
CovarianceKind: TypeAlias = Literal["iid", "HC0", "HC1", "HC2", "HC3"]
VcovOption: TypeAlias = CovarianceKind | None
Interval: TypeAlias = Literal["confidence", "prediction"]


class ModelOptions(TypedDict, total=False):
    """The options of `lm`, which `update` may change."""

    subset: RowOption
    weights: RowOption
    offset: RowOption
    contrasts: ContrastsOption
    na_action: NaAction
    method: Method
    singular_ok: bool
    tol: Tolerance
    env: Env
    vcov: VcovOption
    cluster: ClusterOption
