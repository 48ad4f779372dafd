"""Going back to the data: for a changed model, a larger one, or the labels of clusters."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.design.bare import named_like
from lmpy.design.design import Design, design_and_frame
from lmpy.design.frame import ModelFrame
from lmpy.design.origin import FittedTable, Origin
from lmpy.design.specification import ROW_OPTIONS, Specification, read, specify
from lmpy.design.table import Table, beside
from lmpy.errors import DataError, LmpyError, count, did_you_mean
from lmpy.formula.convert import is_instance, to_value
from lmpy.formula.syntax import label, name_node
from lmpy.formula.terms import Terms
from lmpy.formula.values import Factor, as_factor
from lmpy.inference.covariance import Clusters
from lmpy.inference.fit import Fit, Solver, fit_frame

# Ways combine by inclusion and exclusion, so each one more doubles the work.
MAX_WAYS = 3


def options_of(fit: Fit, origin: Origin, terms: Terms, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The options that would give this fit again for other `terms`, with some changed."""
    specification = fit.design.specification
    options: dict[str, Any] = dict.fromkeys(ROW_OPTIONS)
    for option, node in specification.row_options.items():
        options[option] = (
            fit.frame().columns.values[f"({option})"] if specification.is_array(option) else node.span.source
        )
    remaining = {spelling for text, node in terms.predictors.items() for spelling in (text, label(node))}
    by_name = {name: contrast for name, contrast in specification.contrasts.by_name.items() if name in remaining}
    options |= {
        "contrasts": replace(specification.contrasts, by_name=by_name),
        "na_action": specification.na_action,
        "env": origin.env | specification.env,
        **asdict(fit.solver),
    }
    for name in changes.keys() - options.keys():
        raise LmpyError(f"There is no option named {name!r}.{did_you_mean(name, options)}")
    return options | dict(changes)


def specify_with(terms: Terms, table: Table, options: Mapping[str, Any]) -> tuple[Specification, dict[str, Any]]:
    row_options = {option: options[option] for option in ROW_OPTIONS}
    return specify(terms, table, row_options, options["contrasts"], options["na_action"], options["env"]), row_options


def update(fit: Fit, origin: Origin, terms: Terms, data: Any, changes: Mapping[str, Any]) -> tuple[Fit, Origin]:
    options, old = options_of(fit, origin, terms, changes), fit.frame("update()").columns
    table = FittedTable(old, origin) if data is None else Table(data)
    specification, row_options = specify_with(terms, table, options)
    columns = read(specification, table, row_options).copied()
    carried = [option for option in ROW_OPTIONS if fit.design.specification.is_array(option) and option not in changes]
    if carried and not columns.labels().equals(old.labels()):
        raise DataError(f"{carried[0]} was an array for the rows of the old data. Pass {carried[0]}= again.")
    solver = Solver(options["method"], options["tol"], options["singular_ok"])
    design, frame = design_and_frame(specification, columns, table.names)
    new = fit_frame(named_like(fit.design, design), frame, solver)
    return new, origin.with_env(options["env"]) if data is None else Origin(data, options["env"], columns)


def widen(fit: Fit, origin: Origin, data: Any, terms: Terms) -> tuple[Design, ModelFrame]:
    """The design and frame of a larger formula, without any row that the fit itself dropped."""
    frame, options = fit.frame("Adding a variable"), options_of(fit, origin, terms, {})
    table = FittedTable(frame.columns, origin if data is None else Origin.of_given(data))
    specification, row_options = specify_with(terms, table, options)
    columns = read(specification, table, row_options)
    if frame.kept is not None:
        columns.incomplete = np.ones(columns.size, bool)
        columns.incomplete[frame.kept] = False
    design, wider = design_and_frame(specification, columns, table.names)
    return named_like(fit.design, design), wider


def clusters(fit: Fit, origin: Origin, cluster: Any) -> Clusters:
    """Labels for the fitted rows, from the names of columns or from values for the rows."""
    if cluster is None:
        return ()
    frame = fit.frame("A clustered covariance")
    ways = _ways(cluster, frame)
    if not 0 < len(ways) <= MAX_WAYS:
        raise DataError(
            f"cluster has {count(len(ways), 'column')}, but clustering is in one, two or three ways. "
            "Pass only the columns that label the clusters."
        )
    return [_labels(frame, origin, way) for way in ways]


def _ways(cluster: Any, frame: ModelFrame) -> list[Any]:
    """A column's name, or the labels, for each way of clustering."""
    if isinstance(cluster, list | tuple):
        is_ways = len(cluster) not in (frame.size, frame.columns.size) and all(
            hasattr(each, "__len__") for each in cluster
        )
        if is_ways and len(cluster) > MAX_WAYS:
            raise DataError(
                f"cluster has {len(cluster):,} entries. Give at most three columns, "
                f"or a label for each of the {frame.columns.size:,} rows."
            )
        return list(cluster) if is_ways else [cluster]
    if isinstance(cluster, pd.DataFrame):
        return [column for _, column in cluster.items()]
    if isinstance(cluster, np.ndarray) and cluster.ndim == 2:
        return list(cluster.T)
    if is_instance(cluster, "polars", "DataFrame") or is_instance(cluster, "pyarrow", "Table", "RecordBatch"):
        return [cluster[name] for name in Table(cluster).names]
    return list(cluster.values()) if isinstance(cluster, Mapping) else [cluster]


def _labels(frame: ModelFrame, origin: Origin, cluster: Any) -> tuple[str, Factor]:
    if isinstance(cluster, str):
        table = FittedTable(frame.columns, origin, "Pass the labels themselves as cluster=.")
        if cluster not in table:
            raise name_node(cluster).span.error(f"There is no column named {cluster!r}.{table.hint(cluster)}")
        value = table.read([cluster]).values[cluster]
        name, value = cluster, frame.column(value)
    else:
        name, value = str(getattr(cluster, "name", None) or "the given labels"), to_value(cluster)
        labelled = isinstance(cluster, pd.Series)
        if not (cluster.index.equals(frame.index) if labelled else len(value) == frame.size != frame.columns.size):
            value = frame.column(beside(frame.columns, cluster, "cluster"))
    factor: Factor = as_factor(value)
    if missing := int(factor.missing().sum()):
        raise DataError(f"The cluster label is missing in {count(missing, 'fitted row')}. Fit without those rows.")
    return name, factor
