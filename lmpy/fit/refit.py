"""Going back to the data, to fit a changed model or a larger one with the same options."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from lmpy.common.errors import DataError, LmpyError
from lmpy.data.convert import to_value
from lmpy.data.table import Columns, Table
from lmpy.data.values import Numbers
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.design.learning import design_and_frame
from lmpy.design.snapshot import FittedTable, Snapshot
from lmpy.design.specification import ROW_OPTIONS, Specification, read, specify
from lmpy.design.vcov import WAYS, cluster_options, refuse_given_matrix, takes_clusters
from lmpy.fit.fit import Fit, Solver
from lmpy.fit.residuals import positive
from lmpy.formula.syntax import Name
from lmpy.formula.terms import Terms
from lmpy.typing import ModelOptions, NeweyWest, TableLike

AnyFit = TypeVar("AnyFit", bound=Fit)


def refuse_robust_without_rows(fit: Fit, purpose: str) -> None:
    """Raise an error if a refit would need a robust covariance, and the rows for it were not kept."""
    if not fit.has_rows and fit.design.specification.is_robust:
        raise LmpyError(
            f"{purpose} would need the rows for the fit's own covariance (vcov= or cluster=), but the rows were not "
            'kept. Fit again in memory, or start from the classical fit.update(vcov="iid").'
        )


def as_classical(fit: AnyFit) -> AnyFit:
    """Return the same fit to the same rows, with vcov="iid" in place of its own covariance."""
    old = fit.design.specification
    options = {option: node for option, node in old.row_options.items() if option not in (*WAYS, "time", "unit")}
    return replace(fit, design=replace(fit.design, specification=replace(old, row_options=options, vcov="iid")))


def options_of(fit: Fit, snapshot: Snapshot, terms: Terms, changes: ModelOptions) -> dict[str, Any]:
    """Return the options that would give this fit again for other `terms`, with some changed."""
    old = fit.design.specification
    options: dict[str, Any] = dict.fromkeys(ROW_OPTIONS)
    for option, node in old.row_options.items():
        if not old.is_array(option):
            options[option] = node.span.source
        elif fit.has_rows:
            options[option] = fit.frame().columns.values[f"({option})"]
        elif option not in (*changes, *WAYS):
            raise DataError(f"{option} was an array for the rows of the old data. Pass {option}= again.")
    # Contrasts for a column outlast its leaving the model, in case it comes back. Those for a call do not.
    calls = {text for text, node in old.terms.predictors.items() if not isinstance(node, Name)}
    by_name = {
        name: contrast
        for name, contrast in old.contrasts.by_name.items()
        if name not in calls - terms.predictors.keys()
    }
    options |= {"contrasts": replace(old.contrasts, by_name=by_name), "env": snapshot.env | old.env}
    options |= {"na_action": old.na_action, "vcov": old.vcov, **asdict(fit.solver)}
    vcov = changes.get("vcov")
    # HC4 has no clustered form, but asking for it is no reason to lose the clusters.
    if "cluster" in changes or not (takes_clusters(vcov) or (isinstance(vcov, str) and vcov == "HC4")):
        options |= dict.fromkeys(WAYS) | cluster_options(changes.get("cluster"))
        options["vcov"] = old.vcov if takes_clusters(old.vcov) or changes.get("cluster") is None else None
    return options | changes


def _read(fit: Fit, terms: Terms, table: Table, options: dict[str, Any]) -> tuple[Specification, Columns]:
    """Return the specification of these terms and options, and the columns of the table that it uses."""
    by_row = {option: options[option] for option in ROW_OPTIONS}
    others = (options[name] for name in ("contrasts", "na_action", "env", "vcov"))
    specification = specify(terms, table, by_row, *others)
    specification.matrix_columns = fit.design.specification.matrix_columns
    specification.function = fit.design.specification.function
    specification.read_response = fit.design.specification.read_response
    return specification, read(specification, table, by_row)


def _on_table_rows(frame: ModelFrame, option: str, given: Any) -> Any:
    """Spread a Series that is labelled as the fit's results are over the table's rows. The other rows stay out."""
    columns = frame.columns
    if not isinstance(given, pd.Series) or given.index.equals(columns.labels()):
        return given
    value = to_value(given)
    if not isinstance(value, Numbers) or (option == "subset" and value.kind != "logical"):
        return given
    kept = np.arange(columns.size) if frame.kept is None else frame.kept
    # Influence measures lack the rows of no weight, and under na_action="exclude" results have the incomplete rows.
    chosen = np.arange(columns.size) if frame.chosen is None else frame.chosen
    weightless = kept[~positive(frame)]
    for rows in (kept, kept[positive(frame)], chosen, chosen[~np.isin(chosen, weightless)]):
        if given.index.equals(columns.labels(rows)):
            if option == "subset":
                return Numbers(rows[value.values == 1] + 1.0, "integer")
            spread = np.full(columns.size, np.nan)
            spread[rows] = value.values
            return Numbers(spread)
    return given


def _refuse_old_arrays(specification: Specification, changes: ModelOptions, has_new_data: bool) -> None:
    """Raise an error if an option that was an array for the old rows is still in force, now that the rows differ."""
    for key in ROW_OPTIONS:
        option = key.split()[0]
        if specification.is_array(key) and option not in changes:
            raise DataError(f"{option} was an array for the rows of the old data. Pass {option}= again.")
    if isinstance(specification.vcov, NeweyWest) and "vcov" not in changes and has_new_data:
        for option, given in specification.vcov.columns.items():
            if not isinstance(given, str):
                raise DataError(f"{option} was an array for the rows of the old data. Pass vcov= again.")


def update(
    fit: AnyFit, snapshot: Snapshot, terms: Terms, data: TableLike | None, changes: ModelOptions
) -> tuple[AnyFit, Snapshot]:
    """Fit other terms, data or options in the same way, and return the new fit with the snapshot of its table."""
    if "vcov" not in changes and changes.get("cluster") is None:
        refuse_given_matrix(fit.design.specification.vcov)
    options = options_of(fit, snapshot, terms, changes)
    old_columns = fit.frame("update()").columns
    table = FittedTable(old_columns, snapshot) if data is None else Table(data)
    if isinstance(table, FittedTable):
        table.refuse_redefined(terms, changes, fit.design.specification.env)
    if table.read([]).labels().equals(old_columns.labels()):
        for option in ("subset", "weights", "offset"):
            options[option] = _on_table_rows(fit.frame(), option, options[option])

    specification, columns = _read(fit, terms, table, options)
    if not columns.labels().equals(old_columns.labels()):
        _refuse_old_arrays(specification, changes, data is not None)
    design, frame = design_and_frame(specification, columns.copied(), table.names)
    new = fit.refit(design, frame, Solver(options["method"], options["tol"], options["singular_ok"]))
    env = dict(options["env"] or {})
    return new, replace(snapshot, env=env) if data is None else Snapshot.of(data, env, frame.columns)


def widening(fit: Fit, snapshot: Snapshot, data: TableLike | None) -> Callable[[Terms], tuple[Design, ModelFrame]]:
    """Return a function that reads the variables of a larger formula, for `add1` and `step`."""
    source = snapshot if data is None else Snapshot(data)
    if data is not None:  # It must be the fitted table, even if the search never needs it.
        FittedTable(fit.frame("Adding a variable").columns, source).check_rows()
    return partial(_larger, fit, snapshot, source)


def _larger(fit: Fit, snapshot: Snapshot, source: Snapshot, terms: Terms) -> tuple[Design, ModelFrame]:
    """Return the design and frame of a larger formula, without any row that the fit itself dropped."""
    frame = fit.frame("Adding a variable")
    table = FittedTable(frame.columns, source)
    specification, columns = _read(fit, terms, table, options_of(fit, snapshot, terms, {}))
    if frame.kept is not None:
        columns.incomplete = np.ones(columns.size, bool)
        columns.incomplete[frame.kept] = False
    return design_and_frame(specification, columns, table.names)
