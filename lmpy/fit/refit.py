"""Going back to the data: for a changed model, or a larger one."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from lmpy.columns.table import Table
from lmpy.design.bare import named_like
from lmpy.design.clusters import cluster_options
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.design.learning import design_and_frame
from lmpy.design.snapshot import FittedTable, Snapshot
from lmpy.design.specification import ROW_OPTIONS, WAYS, Specification, read, specify
from lmpy.errors import DataError
from lmpy.fit.fit import Fit, Solver
from lmpy.fit.fitting import fit_frame
from lmpy.formula.syntax import Name
from lmpy.formula.terms import Terms


def options_of(fit: Fit, snapshot: Snapshot, terms: Terms, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The options that would give this fit again for other `terms`, with some changed."""
    specification = fit.design.specification
    options: dict[str, Any] = dict.fromkeys(ROW_OPTIONS)
    for option, node in specification.row_options.items():
        options[option] = (
            fit.frame().columns.values[f"({option})"] if specification.is_array(option) else node.span.source
        )
    # Contrasts for a column outlast its leaving the model, in case it comes back. Those for a call do not.
    gone = {
        text for text, node in specification.terms.predictors.items() if not isinstance(node, Name)
    } - terms.predictors.keys()
    by_name = {name: contrast for name, contrast in specification.contrasts.by_name.items() if name not in gone}
    options |= {
        "contrasts": replace(specification.contrasts, by_name=by_name),
        "na_action": specification.na_action,
        "env": snapshot.env | specification.env,
        "vcov": specification.vcov,
        **asdict(fit.solver),
    }
    changes = dict(changes)
    if "cluster" in changes or changes.get("vcov") == "iid":
        changes |= dict.fromkeys(WAYS) | cluster_options(changes.pop("cluster", None))
        options["vcov"] = None if options["vcov"] == "iid" else options["vcov"]
    return options | changes


def specify_with(terms: Terms, table: Table, options: Mapping[str, Any]) -> tuple[Specification, dict[str, Any]]:
    row_options = {option: options[option] for option in ROW_OPTIONS}
    return specify(
        terms, table, row_options, options["contrasts"], options["na_action"], options["env"], options["vcov"]
    ), row_options


def update(fit: Fit, snapshot: Snapshot, terms: Terms, data: Any, changes: Mapping[str, Any]) -> tuple[Fit, Snapshot]:
    options, old = options_of(fit, snapshot, terms, changes), fit.frame("update()").columns
    table = FittedTable(old, snapshot) if data is None else Table(data)
    specification, row_options = specify_with(terms, table, options)
    columns = read(specification, table, row_options).copied()
    carried = [
        option
        for option in ROW_OPTIONS
        if fit.design.specification.is_array(option) and option.split()[0] not in changes
    ]
    if carried and not columns.labels().equals(old.labels()):
        option = carried[0].split()[0]
        raise DataError(f"{option} was an array for the rows of the old data. Pass {option}= again.")
    solver = Solver(options["method"], options["tol"], options["singular_ok"])
    design, frame = design_and_frame(specification, columns, table.names)
    new = fit_frame(named_like(fit.design, design), frame, solver)
    return new, snapshot.with_env(options["env"]) if data is None else Snapshot(data, options["env"], columns)


def widening(fit: Fit, snapshot: Snapshot, data: Any) -> Callable[[Terms], tuple[Design, ModelFrame]]:
    """How a search reaches other columns. Any `data` must be the fitted table, even if it is never needed."""
    if data is None:
        return partial(_widen, fit, snapshot, snapshot)
    given = Snapshot.of_given(data)
    FittedTable(fit.frame("Adding a variable").columns, given).check_rows()
    return partial(_widen, fit, snapshot, given)


def _widen(fit: Fit, snapshot: Snapshot, source: Snapshot, terms: Terms) -> tuple[Design, ModelFrame]:
    """The design and frame of a larger formula, without any row that the fit itself dropped."""
    frame, options = fit.frame("Adding a variable"), options_of(fit, snapshot, terms, {})
    table = FittedTable(frame.columns, source)
    specification, row_options = specify_with(terms, table, options)
    columns = read(specification, table, row_options)
    if frame.kept is not None:
        columns.incomplete = np.ones(columns.size, bool)
        columns.incomplete[frame.kept] = False
    design, wider = design_and_frame(specification, columns, table.names)
    return named_like(fit.design, design), wider
