"""The option `cluster=`: one, two or three ways of labelling the rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmpy.common.errors import DataError, count
from lmpy.data.convert import is_instance, to_value
from lmpy.data.table import Table, row_vector
from lmpy.data.values import Factor, Value, as_factor
from lmpy.design.frame import ModelFrame
from lmpy.design.snapshot import FittedTable, Snapshot
from lmpy.design.specification import WAYS
from lmpy.formula.syntax import name_node, spell_name

UNNAMED = "the given labels"


def _ways(cluster: Any) -> list[Any]:
    """A column's name, or the labels, for each way of clustering."""
    if isinstance(cluster, list | tuple):
        is_labels = not all(hasattr(each, "__len__") for each in cluster)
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
    """For a fit's own clusters, which are read, copied and checked for gaps as its weights are."""
    ways = [] if cluster is None else _ways(cluster)
    return {option: spell_name(way) if isinstance(way, str) else way for option, way in zip(WAYS, ways)}


def cluster_labels(frame: ModelFrame, snapshot: Snapshot, cluster: Any) -> list[tuple[str, Factor]]:
    """For clusters that are named after the fit: the name of each way, and its labels for the fitted rows."""
    return [_labels(frame, snapshot, way) for way in _ways(cluster)]


def named_column(frame: ModelFrame, snapshot: Snapshot, name: str, advice: str) -> Value:
    """A column of the fitted table, on all its rows. The `advice` is for when the fit cannot reach it."""
    table = FittedTable(frame.columns, snapshot, advice)
    if name not in table:
        raise name_node(name).span.error(f"There is no column named {name!r}.{table.hint(name)}")
    return table.read([name]).values[name]


def _labels(frame: ModelFrame, snapshot: Snapshot, cluster: Any) -> tuple[str, Factor]:
    if isinstance(cluster, str):
        name, value = (
            cluster,
            frame.column(named_column(frame, snapshot, cluster, "Pass the labels themselves as cluster=.")),
        )
    else:
        name, value = str(getattr(cluster, "name", None) or UNNAMED), to_value(cluster)
        labelled = isinstance(cluster, pd.Series)
        if len(value) not in (frame.size, frame.columns.size):
            raise DataError(
                f"cluster has {len(value):,} entries. Give at most three columns, "
                f"or a label for each of the {frame.columns.size:,} rows."
            )
        if not (cluster.index.equals(frame.index) if labelled else len(value) == frame.size != frame.columns.size):
            value = frame.column(row_vector(frame.columns, cluster, "cluster"))
    factor: Factor = as_factor(value)
    if missing := int(factor.missing().sum()):
        raise DataError(f"The cluster label is missing in {count(missing, 'fitted row')}. Fit without those rows.")
    return name, factor
