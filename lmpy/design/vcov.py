"""The options `vcov=` and `cluster=` as a fit keeps them, and which of their choices go together."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmpy.common.errors import DataError, LmpyError, count
from lmpy.data.convert import is_instance
from lmpy.data.table import Table
from lmpy.formula.syntax import spell_name
from lmpy.typing import GivenMatrix, NeweyWest, VcovChoice


def read_vcov(vcov: Any) -> VcovChoice:
    """Return the option vcov= as a fit keeps it: a name as it is, and a matrix as a copy with its labels."""
    if vcov is None or isinstance(vcov, str | NeweyWest | GivenMatrix):
        return vcov  # type: ignore[return-value]
    try:
        values = np.asarray(vcov).astype(float, casting="unsafe" if np.isrealobj(vcov) else "safe")
    except (TypeError, ValueError):
        raise DataError("A matrix for vcov must hold only real numbers, with any names as its labels.") from None
    if isinstance(vcov, pd.DataFrame):
        rows, columns = (None if axis.equals(pd.RangeIndex(len(axis))) else tuple(map(str, axis)) for axis in vcov.axes)
        return GivenMatrix(values, rows, columns)
    return GivenMatrix(values, None, tuple(Table(vcov).names) if hasattr(vcov, "columns") else None)


def is_classical(vcov: object) -> bool:
    """Say whether this choice of vcov= means σ²·(X'WX)⁻¹, where there are no clusters."""
    return vcov is None or (isinstance(vcov, str) and vcov == "iid")


def takes_clusters(vcov: object) -> bool:
    """Say whether this choice of vcov= has a clustered form."""
    return vcov is None or (isinstance(vcov, str) and vcov not in ("iid", "HC4"))


def refuse_clusters(vcov: VcovChoice) -> None:
    """Raise an error if this choice has no clustered form."""
    if vcov == "iid":
        raise LmpyError('vcov="iid" takes the errors to be independent, so it has no clusters. Pass one of the two.')
    if vcov == "HC4":
        raise LmpyError('"HC4" has no clustered form. With clusters, use "HC2" or "HC3".')
    if isinstance(vcov, NeweyWest):
        raise LmpyError("newey_west() takes no cluster=. For a panel, name the column of its series as unit=.")
    if isinstance(vcov, GivenMatrix):
        raise LmpyError("A matrix as vcov= is the whole covariance, so it takes no cluster=. Pass one of the two.")


def refuse_given_matrix(vcov: VcovChoice) -> None:
    """Raise an error before a refit would inherit a matrix."""
    if isinstance(vcov, GivenMatrix):
        raise DataError(
            "vcov was a matrix for this fit's coefficients, and does not hold for another fit. "
            "Give update() a new vcov=, or start from fit.update(vcov=None)."
        )


# Ways of clustering combine by inclusion and exclusion, so each one more would double the work.
WAYS = ("cluster 1", "cluster 2", "cluster 3")


def cluster_ways(cluster: Any) -> list[Any]:
    """Return a column's name, or the labels, for each way of clustering."""
    if isinstance(cluster, list | tuple):
        is_labels = not all(hasattr(item, "__len__") for item in cluster)
        is_labels |= len(cluster) > len(WAYS) and isinstance(cluster[0], str)
        ways = [cluster] if is_labels else list(cluster)
    elif isinstance(cluster, np.ndarray) and cluster.ndim == 2:
        ways = list(cluster.T)
    elif isinstance(cluster, pd.DataFrame | Mapping):
        ways = [column for _, column in cluster.items()]
    elif is_instance(cluster, "polars", "DataFrame") or is_instance(cluster, "pyarrow", "Table", "RecordBatch"):
        ways = [cluster[name] for name in Table(cluster).names]
    else:
        ways = [cluster]
    if any(way is None for way in ways):
        raise DataError("Each way of clustering is a column's name or a label for each row, not None.")
    if not 0 < len(ways) <= len(WAYS):
        raise DataError(
            f"cluster has {count(len(ways), 'column')}, but clustering is in one, two or three ways. "
            "Pass only the columns that label the clusters."
        )
    return ways


def cluster_options(cluster: Any) -> dict[str, Any]:
    """Return a fit's clusters as row options, so that they are read, copied and checked for gaps as weights are."""
    ways = [] if cluster is None else cluster_ways(cluster)
    return {option: spell_name(way) if isinstance(way, str) else way for option, way in zip(WAYS, ways)}
