"""Names for the kinds of thing that lmpy's functions take, for annotations in your own code too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, Protocol, TypeAlias, TypedDict, Union, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lmpy.common.options import Method, NaAction, Rule, Tolerance, one_of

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
CovarianceKind: TypeAlias = Literal["iid", "HC0", "HC1", "HC2", "HC3", "HC4"]
Interval: TypeAlias = Literal["confidence", "prediction"]


@dataclass(frozen=True, eq=False, repr=False)
class NeweyWest:
    """A request for Newey-West errors, from `lmpy.newey_west`: the lag, and what orders and groups the rows."""

    lag: int
    time: str | ColumnLike | None
    unit: str | ColumnLike | None

    @property
    def columns(self) -> dict[str, str | ColumnLike]:
        """The time and the unit, where they were given."""
        return {option: given for option, given in (("time", self.time), ("unit", self.unit)) if given is not None}

    def __repr__(self) -> str:
        texts = {key: f'"{given}"' if isinstance(given, str) else "<array>" for key, given in self.columns.items()}
        return f"newey_west({self.lag}{''.join(f', {key} = {text}' for key, text in texts.items())})"


@dataclass(frozen=True, eq=False, repr=False)
class GivenMatrix:
    """A copy of a matrix that was given as `vcov=`, with any labels of its rows and columns."""

    values: NDArray[np.float64]
    rows: tuple[str, ...] | None
    columns: tuple[str, ...] | None

    def __repr__(self) -> str:
        return "<matrix>"


_KINDS = one_of(*get_args(CovarianceKind))
_VCOV = Rule(
    lambda x: x is None or _KINDS.accepts(x) or isinstance(x, NeweyWest) or len(getattr(x, "shape", ())) == 2,
    f"{_KINDS.expected}, or lmpy.newey_west(lag), or a matrix as an array or a DataFrame",
    _KINDS.choices,
)
VcovOption: TypeAlias = Annotated[CovarianceKind | NeweyWest | Array | None, _VCOV]
VcovChoice: TypeAlias = CovarianceKind | NeweyWest | GivenMatrix | None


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
