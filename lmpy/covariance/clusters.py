"""The option `cluster=`: one, two or three ways of labelling the rows."""

from typing import Any

import pandas as pd

from lmpy.common.errors import DataError, count
from lmpy.data.convert import to_value
from lmpy.data.table import row_vector
from lmpy.data.values import Factor, Value, as_factor
from lmpy.design.frame import ModelFrame
from lmpy.design.snapshot import FittedTable, Snapshot
from lmpy.design.vcov import cluster_ways
from lmpy.formula.syntax import name_node

UNNAMED = "the given labels"


def cluster_labels(frame: ModelFrame, snapshot: Snapshot, cluster: Any) -> list[tuple[str, Factor]]:
    """Return the name of each way of clustering that is asked for after the fit, and its labels for the rows."""
    return [_labels(frame, snapshot, way) for way in cluster_ways(cluster)]


def named_column(frame: ModelFrame, snapshot: Snapshot, name: str, advice: str) -> Value:
    """Return a column of the fitted table, on all its rows. The `advice` is for when the fit cannot reach it."""
    table = FittedTable(frame.columns, snapshot, advice)
    if name not in table:
        raise name_node(name).span.error(f"There is no column named {name!r}.{table.hint(name)}")
    return table.read([name]).values[name]


def _labels(frame: ModelFrame, snapshot: Snapshot, cluster: Any) -> tuple[str, Factor]:
    """Return the name of one way of clustering, and its labels for the fitted rows."""
    if isinstance(cluster, str):
        name = cluster
        value = frame.column(named_column(frame, snapshot, cluster, "Pass the labels themselves as cluster=."))
    else:
        name = str(getattr(cluster, "name", None) or UNNAMED)
        value = to_value(cluster)
        if len(value) not in (frame.size, frame.columns.size):
            raise DataError(
                f"cluster has {len(value):,} entries. Give at most three columns, "
                f"or a label for each of the {frame.columns.size:,} rows."
            )
        if isinstance(cluster, pd.Series):
            is_on_fitted_rows = cluster.index.equals(frame.index)
        else:
            is_on_fitted_rows = len(value) == frame.size != frame.columns.size
        if not is_on_fitted_rows:
            value = frame.column(row_vector(frame.columns, cluster, "cluster"))
    factor: Factor = as_factor(value)
    if missing := int(factor.missing().sum()):
        raise DataError(f"The cluster label is missing in {count(missing, 'fitted row')}. Fit without those rows.")
    return name, factor
