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
    if not fit.has_rows and fit.design.specification.is_robust:
        raise LmpyError(
            f"{purpose} would need the rows for the fit's own covariance (vcov= or cluster=), but the rows were not "
            'kept. Fit again with lm, or start from the classical fit.update(vcov="iid").'
        )


def as_classical(fit: AnyFit) -> AnyFit:
    """The same fit to the same rows, with vcov="iid" in place of its own covariance."""
    old = fit.design.specification
    options = {option: node for option, node in old.row_options.items() if option not in (*WAYS, "time", "unit")}
    return replace(fit, design=replace(fit.design, specification=replace(old, row_options=options, vcov="iid")))


def options_of(fit: Fit, snapshot: Snapshot, terms: Terms, changes: ModelOptions) -> dict[str, Any]:
    """The options that would give this fit again for other `terms`, with some changed."""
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
        name: each for name, each in old.contrasts.by_name.items() if name not in calls - terms.predictors.keys()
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
    by_row = {option: options[option] for option in ROW_OPTIONS}
    others = (options[name] for name in ("contrasts", "na_action", "env", "vcov"))
    specification = specify(terms, table, by_row, *others)
    specification.matrix_columns = fit.design.specification.matrix_columns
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


def update(
    fit: AnyFit, snapshot: Snapshot, terms: Terms, data: TableLike | None, changes: ModelOptions
) -> tuple[AnyFit, Snapshot]:
    if "vcov" not in changes and changes.get("cluster") is None:
        refuse_given_matrix(fit.design.specification.vcov)
    options, old = options_of(fit, snapshot, terms, changes), fit.frame("update()").columns
    table = FittedTable(old, snapshot) if data is None else Table(data)
    if isinstance(table, FittedTable):
        table.refuse_redefined(terms, changes, fit.design.specification.env)
    if table.read([]).labels().equals(old.labels()):
        for option in ("subset", "weights", "offset"):
            options[option] = _on_table_rows(fit.frame(), option, options[option])
    specification, columns = _read(fit, terms, table, options)
    for option in (key.split()[0] for key in ROW_OPTIONS if specification.is_array(key)):
        if option not in changes and not columns.labels().equals(old.labels()):
            raise DataError(f"{option} was an array for the rows of the old data. Pass {option}= again.")
    if isinstance(vcov := specification.vcov, NeweyWest) and "vcov" not in changes and data is not None:
        for option in (option for option, given in vcov.columns.items() if not isinstance(given, str)):
            if not columns.labels().equals(old.labels()):
                raise DataError(f"{option} was an array for the rows of the old data. Pass vcov= again.")
    (design, frame), env = design_and_frame(specification, columns.copied(), table.names), dict(options["env"] or {})
    new = fit.refit(design, frame, Solver(options["method"], options["tol"], options["singular_ok"]))
    return new, replace(snapshot, env=env) if data is None else Snapshot.of(data, env, frame.columns)


def widening(fit: Fit, snapshot: Snapshot, data: TableLike | None) -> Callable[[Terms], tuple[Design, ModelFrame]]:
    """A function that reads the variables of a larger formula, for `add1` and `step`."""
    source = snapshot if data is None else Snapshot(data)
    if data is not None:  # It must be the fitted table, even if the search never needs it.
        FittedTable(fit.frame("Adding a variable").columns, source).check_rows()
    return partial(_larger, fit, snapshot, source)


def _larger(fit: Fit, snapshot: Snapshot, source: Snapshot, terms: Terms) -> tuple[Design, ModelFrame]:
    """The design and frame of a larger formula, without any row that the fit itself dropped."""
    frame = fit.frame("Adding a variable")
    table = FittedTable(frame.columns, source)
    specification, columns = _read(fit, terms, table, options_of(fit, snapshot, terms, {}))
    if frame.kept is not None:
        columns.incomplete = np.ones(columns.size, bool)
        columns.incomplete[frame.kept] = False
    return design_and_frame(specification, columns, table.names)
