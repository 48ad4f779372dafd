"""The model frame: each variable evaluated, on the rows that the fit will use.

The order is R's. Variables are evaluated on every row, so `scale(x)` does not depend on the subset; then the
subset is taken; then the rows with a missing value are dropped.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.common.blas import Array, all_finite
from lmpy.common.errors import DataError, count
from lmpy.data.table import Columns
from lmpy.data.untidy import refuse_text_response
from lmpy.data.values import Factor, Numbers, Value, describe
from lmpy.design.specification import Specification
from lmpy.formula.evaluate import Scope
from lmpy.formula.functions.vectors import positions
from lmpy.formula.learned import Pending, Stage
from lmpy.formula.syntax import Node, label


@dataclass(slots=True)
class ModelFrame:
    """The variables of a model on the rows that it is fitted to, and which rows of the data those are.

    Attributes
    ----------
    columns : what was read from the data, on all its rows.
    variables : the response, predictors and offsets by their text, then "(weights)" and "(offset)".
    kept : the positions in the data of the rows used, or None for all.
    complete : for each row that the subset chose, whether it was kept; or None if all were.
    chosen : the positions that the subset chose, or None for all.
    absorbed_codes : for each of the design's absorbed factors, the level of each row.
    """

    columns: Columns
    variables: dict[str, Value]
    size: int
    kept: Array | None
    chosen: Array | None
    complete: Array | None
    response: Numbers | None
    weights: Array | None
    offset: Array | None
    absorbed_codes: tuple[Array, ...] = ()

    @property
    def dropped(self) -> int:
        """The number of rows that the subset chose, but that had a missing value."""
        return 0 if self.complete is None else len(self.complete) - self.size

    @property
    def index(self) -> pd.Index:
        return self.columns.labels(self.kept)

    @property
    def root_weights(self) -> Array:
        """√w, or ones where there are no weights."""
        return np.ones(self.size) if self.weights is None else np.sqrt(self.weights)

    @property
    def target(self) -> Array:
        """y − offset, which is what the terms are fitted to."""
        assert self.response is not None
        return self.response.matrix if self.offset is None else self.response.matrix - self.offset[:, None]

    def column(self, value: Value) -> Value:
        """Return the fitted rows of a value that has all the data's rows."""
        return value if self.kept is None else value.take(self.kept)


def model_frame(specification: Specification, columns: Columns, scope: Scope) -> ModelFrame:
    """Evaluate the variables, and keep the rows that the fit will use."""
    values, subset = evaluate_all(specification, scope)
    return select_rows(specification, columns, values, subset, required=scope.stage is Stage.ALL)


def evaluate_all(specification: Specification, scope: Scope) -> tuple[dict[str, Value], Value | None]:
    """Evaluate every variable, and the subset, on every row. In a survey, those that are pending are left out."""
    nodes: dict[str, Node] = {node.text: node for node in specification.terms.nodes}
    nodes |= {f"({option})": node for option, node in specification.row_options.items()}
    values = {}
    for key, node in nodes.items():
        try:
            values[key] = _subset(node, scope) if key == "(subset)" else scope.variable(node)
        except Pending:
            continue
    return values, values.pop("(subset)", None)


def _subset(node: Node, scope: Scope) -> Value:
    """Evaluate the subset, which must be a condition or row numbers."""
    value, varies = scope.evaluate(node)
    is_condition = isinstance(value, Numbers) and value.kind == "logical"
    if not isinstance(value, Numbers) or (varies and not is_condition and node.text != "`(subset)`"):
        raise node.span.error("subset must be a condition, such as x > 0, or row numbers, such as 1:20.")
    if not varies and not (is_condition and len(value) == 1):
        scope.require_fitted_rows(node, "position")
    return value


def select_rows(
    specification: Specification, columns: Columns, values: dict[str, Value], subset: Value | None, required: bool
) -> ModelFrame:
    """Apply the subset and drop the incomplete rows. If some are `required`, it is an error to have none left."""
    suspect = [key for key, value in values.items() if not (columns.is_known_finite(value) or _is_clean(value))]
    chosen, undecided = _chosen_rows(subset, columns.size)
    gaps = _gaps(columns, {key: values[key] for key in suspect}, chosen, undecided)
    complete = _complete_rows(gaps, specification.na_action)
    kept = _kept_rows(chosen, complete)

    if kept is not None:
        values = {key: value.take(kept) for key, value in values.items()}
    for key in suspect:
        refuse_infinite(values[key], key)

    response, weights = _response(specification, values, _weights(specification, values))
    frame = ModelFrame(
        columns,
        values,
        size=columns.size if kept is None else len(kept),
        kept=kept,
        chosen=chosen,
        complete=complete,
        offset=_offset(specification, values),
        response=response,
        weights=weights,
    )
    if required and not frame.size:
        raise _no_rows(columns.size, gaps)
    return frame


def _is_clean(value: Value) -> bool:
    """Say whether a value has no NA and no infinity, which is quicker than finding them."""
    return all_finite(value.values) if isinstance(value, Numbers) else not np.count_nonzero(value.codes < 0)


def _chosen_rows(subset: Value | None, size: int) -> tuple[Array | None, Array | None]:
    """Return the positions that the subset chooses, and a mask of those among them whose condition is NA.

    As in R, such a row counts as dropped, and not as left out.
    """
    if subset is None:
        return None, None
    try:
        chosen = positions(subset, size)
    except DataError as error:
        raise DataError(f"The subset cannot be used. {error}") from None
    undecided = chosen < 0
    if undecided.any():
        if not (isinstance(subset, Numbers) and subset.kind == "logical"):
            raise DataError("The row numbers in subset cannot be missing.")
        chosen = np.flatnonzero(np.broadcast_to(subset.values != 0, size))
    return chosen, undecided


def _gaps(
    columns: Columns, values: dict[str, Value], chosen: Array | None, undecided: Array | None
) -> dict[str, Array]:
    """Name each thing that is missing in some of the chosen rows, with a mask of those rows."""
    gaps = {} if columns.incomplete is None else {"a variable of the earlier fit": columns.incomplete}
    gaps |= {key: value.missing() for key, value in values.items()}
    if chosen is not None:
        gaps = {key: missing[chosen] for key, missing in gaps.items()}
    if undecided is not None:
        gaps["the subset"] = undecided
    return {key: missing for key, missing in gaps.items() if missing.any()}


def _complete_rows(gaps: dict[str, Array], na_action: str) -> Array | None:
    """Return a mask of the chosen rows that have no gap, or None if none has one."""
    if not gaps:
        return None
    if na_action == "fail":
        raise DataError(f"Values are missing: {_list_gaps(gaps)}. Drop those rows, as lm does with na_action='omit'.")
    return np.asarray(~np.any(list(gaps.values()), axis=0))


def _kept_rows(chosen: Array | None, complete: Array | None) -> Array | None:
    """Return the positions in the data of the rows that are both chosen and complete, or None for all."""
    if complete is None:
        return chosen
    return np.flatnonzero(complete) if chosen is None else chosen[complete]


def refuse_infinite(value: Value, name: str) -> None:
    """Refuse a variable that is infinite in any row."""
    if isinstance(value, Numbers) and (rows := int(np.isinf(value.matrix).any(axis=1).sum())):
        cause = "the log of zero, " if "log" in name else ""
        raise DataError(
            f"{name} is infinite in {count(rows, 'row')}, from {cause}a division by zero or the data themselves. "
            "Leave those rows out, or change the transformation."
        )


def _offset(specification: Specification, values: dict[str, Value]) -> Array | None:
    """Return the sum of the formula's offsets and the option offset=, if there are any."""
    keys = [*(node.text for node in specification.terms.offsets), "(offset)"]
    offsets = [_vector(values, key) for key in keys if key in values]
    return np.sum(offsets, axis=0) if offsets else None


def _response(
    specification: Specification, values: dict[str, Value], weights: Array | None
) -> tuple[Numbers | None, Array | None]:
    """Return the response as numbers, with its weights. It is None if the formula has none, or if it is pending."""
    node = specification.terms.response
    if node is None or node.text not in values:
        return None, weights
    value = values[node.text]
    if specification.read_response:
        return specification.read_response(label(node), value, weights)
    if isinstance(value, Factor):
        if len(value):
            raise refuse_text_response(value, label(node))
        return Numbers(np.empty(0)), weights
    return value, weights


def _weights(specification: Specification, values: dict[str, Value]) -> Array | None:
    """Return the prior weights, if there are any, after refusing negative ones."""
    if "(weights)" not in values:
        return None
    weights = _vector(values, "(weights)")
    if negative := int(np.count_nonzero(weights < 0)):
        source = "" if specification.is_array("weights") else f" ({specification.row_options['weights'].text})"
        raise DataError(f"The weights{source} are negative in {count(negative, 'row')}. A weight must be zero or more.")
    return weights


def _vector(values: dict[str, Value], key: str) -> Array:
    """Return a variable or an option that must be one column of numbers."""
    value = values[key]
    if not len(value):
        return np.empty(0)
    if isinstance(value, Factor) or value.width != 1:
        name = key.strip("()") if key[0] == "(" else key
        raise DataError(f"{name} must be one column of numbers, not {describe(value)}.")
    return value.matrix[:, 0]


def _list_gaps(gaps: dict[str, Array]) -> str:
    return ", ".join(f"{key} in {count(int(np.sum(missing)), 'row')}" for key, missing in list(gaps.items())[:10])


def _no_rows(size: int, gaps: dict[str, Array]) -> DataError:
    """Return the error that says why no row is left of the `size` in the data."""
    if gaps:
        return DataError(f"No rows are left to fit, because values are missing: {_list_gaps(gaps)}.")
    return DataError(f"No rows are left to fit: {'the subset chooses none' if size else 'the data have none'}.")
