"""The model frame: each variable evaluated, on the rows that the fit will use.

The order is R's. Variables are evaluated on every row, so `scale(x)` does not depend on the subset; then the
subset is taken; then the rows with a missing value are dropped.
"""

from dataclasses import dataclass
from typing import Any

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
    """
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
        """The fitted rows of something that has all the data's."""
        return value if self.kept is None else value.take(self.kept)


def evaluate_all(specification: Specification, scope: Scope) -> tuple[dict[str, Value], Value | None]:
    """Every variable on every row, and the subset. In a survey, those that are pending are left out."""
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
    value, varies = scope.evaluate(node)
    is_condition = isinstance(value, Numbers) and value.kind == "logical"
    if not isinstance(value, Numbers) or (varies and not is_condition and node.text != "`(subset)`"):
        raise node.span.error("subset must be a condition, such as x > 0, or row numbers, such as 1:20.")
    if not varies and not (is_condition and len(value) == 1):
        scope.require_fitted_rows(node, "position")
    return value


def model_frame(specification: Specification, columns: Columns, scope: Scope) -> ModelFrame:
    return select_rows(specification, columns, *evaluate_all(specification, scope), scope.stage is Stage.ALL)


def select_rows(
    specification: Specification, columns: Columns, values: dict[str, Value], subset: Value | None, required: bool
) -> ModelFrame:
    """Apply the subset and drop the incomplete rows. If some are `required`, it is an error to have none left."""
    gaps = {}
    suspect = [key for key, value in values.items() if not (columns.is_known_finite(value) or _is_clean(value))]
    if columns.incomplete is not None:
        gaps["a variable of the earlier fit"] = columns.incomplete
    gaps |= {key: values[key].missing() for key in suspect}

    chosen = None
    if subset is not None:
        try:
            chosen = positions(subset, columns.size)
        except DataError as error:
            raise DataError(f"The subset cannot be used. {error}") from None
        unknown = chosen < 0  # As in R, a row whose condition is NA counts as dropped, not as left out.
        if unknown.any():
            if not (isinstance(subset, Numbers) and subset.kind == "logical"):
                raise DataError("The row numbers in subset cannot be missing.")
            chosen = np.flatnonzero(np.broadcast_to(subset.values != 0, columns.size))
        gaps = {key: missing[chosen] for key, missing in gaps.items()} | {"the subset": unknown}

    gaps = {key: missing for key, missing in gaps.items() if missing.any()}
    if gaps and specification.na_action == "fail":
        raise DataError(f"Values are missing: {list_gaps(gaps)}. Drop those rows, as lm does with na_action='omit'.")
    complete = ~np.any(list(gaps.values()), axis=0) if gaps else None
    kept = chosen if complete is None else np.flatnonzero(complete) if chosen is None else chosen[complete]
    if kept is not None:
        values = {key: value.take(kept) for key, value in values.items()}
    for key in suspect:
        refuse_infinite(values[key], key)

    terms = specification.terms
    offsets = [_vector(values, key) for key in (*(n.text for n in terms.offsets), "(offset)") if key in values]
    frame = ModelFrame(
        columns,
        values,
        columns.size if kept is None else len(kept),
        kept,
        chosen,
        complete,
        _response(values[terms.response.text], terms.response)
        if terms.response and terms.response.text in values
        else None,
        _weights(specification, values),
        np.sum(offsets, axis=0) if offsets else None,
    )
    if required and not frame.size:
        raise no_rows(columns.size, gaps)
    return frame


def _is_clean(value: Value) -> bool:
    return all_finite(value.values) if isinstance(value, Numbers) else not np.count_nonzero(value.codes < 0)


def list_gaps(gaps: dict[str, Any]) -> str:
    return ", ".join(f"{key} in {count(int(np.sum(missing)), 'row')}" for key, missing in list(gaps.items())[:10])


def no_rows(size: int, gaps: dict[str, Any]) -> DataError:
    if gaps:
        return DataError(f"No rows are left to fit, because values are missing: {list_gaps(gaps)}.")
    return DataError(f"No rows are left to fit: {'the subset chooses none' if size else 'the data have none'}.")


def refuse_infinite(value: Value, name: str) -> None:
    if isinstance(value, Numbers) and (rows := int(np.isinf(value.matrix).any(axis=1).sum())):
        cause = "the log of zero, " if "log" in name else ""
        raise DataError(
            f"{name} is infinite in {count(rows, 'row')}, from {cause}a division by zero or the data themselves. "
            "Leave those rows out, or change the transformation."
        )


def _response(value: Value, node: Node) -> Numbers:
    if isinstance(value, Factor):
        if len(value):
            raise refuse_text_response(value, label(node))
        return Numbers(np.empty(0))
    return value


def _vector(values: dict[str, Value], key: str) -> Array:
    value = values[key]
    if not len(value):
        return np.empty(0)
    if isinstance(value, Factor) or value.width != 1:
        raise DataError(
            f"{key.strip('()') if key[0] == '(' else key} must be one column of numbers, not {describe(value)}."
        )
    return value.matrix[:, 0]


def _weights(specification: Specification, values: dict[str, Value]) -> Array | None:
    if "(weights)" not in values:
        return None
    weights = _vector(values, "(weights)")
    if negative := int(np.count_nonzero(weights < 0)):
        source = "" if specification.is_array("weights") else f" ({specification.row_options['weights'].text})"
        raise DataError(f"The weights{source} are negative in {count(negative, 'row')}. A weight must be zero or more.")
    return weights
