"""The value of an R expression over some columns.

A name is a column, else something in `env`, else a constant such as pi. A call is one of the user's own
functions in `env`, else one in `FUNCTIONS`. There is nothing more, so a formula cannot run anything else.

>>> from lmpy.data.values import number
>>> from lmpy.formula.evaluate import Scope
>>> from lmpy.formula.learned import Learned, Stage
>>> from lmpy.formula.parser import parse
>>> scope = Scope({"x": number([1, 4, 9])}, size=3, env={}, learned=Learned(), stage=Stage.ALL)
>>> scope.variable(parse("sqrt(x) + 1")).values
array([2., 3., 4.])
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lmpy.common import habits
from lmpy.common.errors import DataError, FormulaError, did_you_mean, first_few
from lmpy.common.limits import MAX_CONSTANTS
from lmpy.data import contrasts
from lmpy.data.convert import to_value
from lmpy.data.values import Numbers, Value, number, strings
from lmpy.formula import user
from lmpy.formula.functions import FUNCTIONS
from lmpy.formula.functions.calendar import CALENDAR
from lmpy.formula.functions.registry import Function, no_such_function
from lmpy.formula.learned import Context, Key, Learned, Pending, Reason, Stage
from lmpy.formula.statistics import Constant
from lmpy.formula.syntax import Call, Chain, Literal, Name, Node, TableColumn, backticks_hint

CONSTANTS: dict[str, Any] = (
    dict.fromkeys(["T", "True"], True)
    | dict.fromkeys(["F", "False"], False)
    | dict.fromkeys(["pi", "np.pi", "math.pi"], math.pi)
    | dict.fromkeys(["np.e", "math.e"], math.e)
    | {"np.inf": math.inf, "np.nan": math.nan, "None": None}
)
PACKAGES = ("base::", "stats::", "splines::")
REASONS: dict[Reason, str] = {
    "constant": "its values do not come from the data",
    "outside_vector": "it pairs a column with a vector from outside the data",
    "whole_column": "what it gives for one row depends on the others",
    "user_function": "what {}() gives for one row depends on the others",
    "position": "it picks rows by their position",
    "withheld": "the file left it out",
}


class Result(NamedTuple):
    """A value, and whether it varies with the rows of the data."""

    value: Value | None
    varies: bool


def _constant(value: Any) -> Value | None:
    """Return the value of a literal or of a named constant. NULL stays None."""
    if value is None:
        return None
    if isinstance(value, str):
        return strings([value])
    is_logical = isinstance(value, bool) or math.isnan(value)
    return to_value([value]) if type(value) is int else number(value, "logical" if is_logical else "number")


@dataclass(slots=True)
class Scope:
    """Columns to evaluate over.

    `known` has the names of the unread columns too, for suggestions. `absent` has those that the fit had and
    these rows lack, so that a missing column T is never taken for TRUE.
    """

    columns: Mapping[str, Value]
    size: int
    env: Mapping[str, Any]
    learned: Learned
    stage: Stage
    known: Iterable[str] = ()
    absent: frozenset[str] = frozenset()

    def variable(self, node: Node) -> Value:
        """Evaluate something that must have a value for each row."""
        if isinstance(node, Name) and node.name in self.columns:
            return self.columns[node.name]
        value, varies = self.evaluate(node)
        if value is None or len(value) != self.size:
            found = "is NULL" if value is None else f"has length {len(value):,}"
            raise node.span.error(f"This {found}, but the data have {self.size:,} rows.")
        if not varies:
            self.require_fitted_rows(node, "constant")
        return value

    def evaluate(self, node: Node) -> Result:
        """Evaluate any expression, whether it gives a column or a constant."""
        with np.errstate(all="ignore"):
            return self._evaluate(node)

    def require_fitted_rows(self, node: Node, reason: Reason) -> None:
        """Record in the fit that an expression has values only for its rows, or on other rows refuse it."""
        if self.stage is not Stage.ALL:
            because = REASONS[reason].format(getattr(node, "function", ""))
            raise node.span.error(
                f"This can be evaluated only on the rows of one whole table, because {because}. "
                "Compute it as a column of the data."
            )
        self.learned.fitted_only[node.text] = reason

    def _evaluate(self, node: Node) -> Result:
        if isinstance(node, Literal):
            return Result(_constant(node.value), False)
        if isinstance(node, Name):
            return self._look_up(node)
        assert isinstance(node, Call | Chain)
        if node.text in self.learned.fitted_only:
            self.require_fitted_rows(node, self.learned.fitted_only[node.text])
        constant = self.learned.statistics.get((node.text, "constant"))
        if isinstance(constant, Constant):
            return Result(constant.value, False)
        try:
            return self._call(node) if isinstance(node, Call) else self._chain(node)
        except DataError as error:
            raise node.span.error(str(error)) from error.__cause__

    def _look_up(self, node: Name) -> Result:
        """Find a name among the columns, else in `env`, else among the constants."""
        name = node.name
        if name in self.columns:
            return Result(self.columns[name], True)
        if isinstance(self.env.get(name), Value):
            return Result(self.env[name], False)
        if name in CONSTANTS and name not in self.absent:
            return Result(_constant(CONSTANTS[name]), False)
        if isinstance(node, TableColumn) and name in self.absent:  # R would predict for the fitted rows.
            raise node.span.error(
                f"{name} is a column of {node.table}, so it has no values for new rows. "
                f"Fit with data={node.table}, and name the column alone."
            )
        raise no_such_column(node, self.known)

    def _evaluate_all(self, nodes: Iterable[Node]) -> list[Result]:
        """Evaluate every node, even after one is pending, so that one pass over the chunks serves them all."""
        results = []
        pending = False
        constants = 0
        for node in nodes:
            try:
                results.append(self._evaluate(node))
            except Pending:
                pending = True
                continue
            value, varies = results[-1]
            if not varies and value is not None and len(value) != self.size:
                constants += value.values.size if isinstance(value, Numbers) else len(value)
                if constants > MAX_CONSTANTS:
                    raise DataError(f"The arguments hold more than {MAX_CONSTANTS:,} values. Put them in the data.")
        if pending:
            raise Pending
        return results

    def _chain(self, node: Chain) -> Result:
        """Apply a chain's operators from left to right."""
        left, *others = self._evaluate_all(node.children)
        for operator, right in zip(node.operators, others):
            if operator not in FUNCTIONS:
                raise DataError(f"{operator} has no meaning here.")
            left = self._apply(FUNCTIONS[operator], node, [left, right], (None, None))
        return left

    def _call(self, node: Call) -> Result:
        """Call the user's function of this name, or else the built-in one."""
        name = node.function
        if callable(self.env.get(name)):
            return self._call_user(node)
        if name == "[":
            return self._index(node)
        function = built_in(name)
        if function is None:
            raise _unknown_function(node, self.known)
        if function.summary:
            return self._summarise(function, node)
        children = self._contrast_arguments(node) if name == "C" else node.children
        return self._apply(function, node, self._evaluate_all(children), node.keywords)

    def _contrast_arguments(self, node: Call) -> tuple[Node, ...]:
        """Return the arguments of C(), in which a contrast may be named without quotes, as in C(a, sum)."""
        coding = node.children[1] if len(node.children) > 1 else None
        if isinstance(coding, Name) and coding.name not in self.env:
            hint = habits.advice("function", coding.name)  # As for patsy's C(g, Sum).
            if hint:
                raise coding.span.error(f"There is no contrast named {coding.name!r}.{hint}")
        return (*node.children[:1], *map(_quoted, node.children[1:]))

    def _summarise(self, function: Function, node: Call) -> Result:
        """Evaluate a call such as mean(x), and remember its value if that came from the data."""
        before = set(self.learned.statistics)
        arguments = self._evaluate_all(node.children)
        value = self._apply(function, node, arguments, node.keywords).value
        # A summary of a summary counts too, so length(unique(x)) keeps one number and not the values of x.
        from_data = any(argument.varies for argument in arguments) or len(self.learned.statistics) > len(before)
        return self._remember(node, value, before) if from_data else Result(value, False)

    def _remember(self, node: Node, value: Value | None, before: set[Key]) -> Result:
        """Keep a summary as a constant, and drop the statistics that served only to compute it."""
        if self.stage is Stage.ALL and value is not None:
            for key in set(self.learned.statistics) - before:
                del self.learned.statistics[key]
            self.learned.statistics[node.text, "constant"] = Constant(value)
        return Result(value, False)

    def _apply(
        self, function: Function, node: Node, arguments: list[Result], keywords: tuple[str | None, ...]
    ) -> Result:
        """Match evaluated arguments to a built-in function's parameters, and call it."""
        varies = any(argument.varies for argument in arguments)
        parameters = function.parameters_for(keywords)
        if varies:
            self._check_columns(function, node, parameters, arguments)
        context = Context(node, self.learned, self.stage, [argument.varies for argument in arguments])
        return Result(function.call(context, parameters, [argument.value for argument in arguments]), varies)

    def _check_columns(self, function: Function, node: Node, parameters: list[str], arguments: list[Result]) -> None:
        """Refuse a column in place of an option, and note a call that has values only for the fitted rows."""
        for parameter, (value, from_data) in zip(parameters, arguments):
            if from_data and parameter not in function.by_row:
                hint = habits.advice("function", node.function) if isinstance(node, Call) else ""
                raise DataError(f"The argument {parameter!r} must be a constant, not a column.{hint}")
            from_outside = not from_data and value is not None and len(value) == self.size > 1
            if from_outside and parameter in function.by_row and not function.summary:
                self.require_fitted_rows(node, "outside_vector")
        if function.whole_column:
            self.require_fitted_rows(node, "whole_column")

    def _index(self, node: Call) -> Result:
        """Evaluate x[i] or X[i, j]."""
        before = set(self.learned.statistics)
        if any(node.keywords):
            raise DataError("An index takes no named arguments.")
        target, *indices = self._evaluate_all(node.children)
        values = [index.value for index in indices]
        first = indices[0] if indices else Result(None, False)
        is_filter = first.varies and isinstance(first.value, Numbers) and first.value.kind == "logical"
        pick = FUNCTIONS["["].run
        if not target.varies or first.value is None or is_filter:
            return Result(pick(target.value, *values), target.varies or first.varies)
        # Rows picked by position, as in x[1], are constants that new rows must not replace.
        Context(node, self.learned, self.stage, [True]).require_all_rows("row", "Write the value in its place.")
        return self._remember(node, pick(target.value, *values), before)

    def _call_user(self, node: Call) -> Result:
        """Call a function from `env`, and find whether it is a summary, works by row, or needs the whole column."""
        before = set(self.learned.statistics)
        arguments = self._evaluate_all(node.children)
        call = user.UserCall(self.env[node.function], node.keywords, arguments)
        value = call.on(slice(None))
        if not any(argument.varies for argument in arguments):
            return Result(value, False)
        if len(value) != self.size and self.stage is Stage.ALL:
            return self._remember(node, value, before)
        if self.stage is not Stage.NEW and not call.is_by_row(value, self.size):
            self.require_fitted_rows(node, "user_function")
        return Result(value, True)


def built_in(name: str) -> Function | None:
    """Return the function of this name, with or without a package such as splines::, or None if there is none."""
    return FUNCTIONS.get(name.partition("::")[2] if name.startswith(PACKAGES) else name)


def _unknown_function(node: Call, columns: Iterable[str]) -> FormulaError:
    """Return the error for a call of no known function, which may be a column's name such as Weight (lb)."""
    if hint := backticks_hint(node.span.source, columns, node.span.start):
        return node.span.error(hint)
    name = node.span._replace(end=node.span.start + len(node.function))
    return name.error(no_such_function(node.function))


def no_such_column(node: Name, columns: Iterable[str], advice: str = "") -> FormulaError:
    """Return the error for a name that is not a column, with what may have been meant."""
    name = node.name
    known = list(columns)
    if hint := backticks_hint(node.span.source, known, node.span.start):
        return node.span.error(f"There is no column named {name!r}. {hint}")
    column, is_accessor, part = name.partition(".dt.")  # As pandas has it.
    if is_accessor and part in CALENDAR:
        return node.span.error(f"There is no column named {name!r}. Write {part}({column}).")
    hint = did_you_mean(name, known) or f" The columns are {first_few(known, 12) or 'none'}."
    if any(other != name and name in other.replace("-", " ").split() for other in known):
        hint += " A name with spaces or signs in it needs `backticks`."
    return node.span.error(f"There is no column named {name!r}.{hint}{advice}")


def _quoted(node: Node) -> Node:
    """Turn the bare name of a contrast into a string, and return any other node as it is."""
    if isinstance(node, Name) and node.name.removeprefix("contr.") in contrasts.NAMES:
        return Literal(node.text, node.span, (), node.name)
    return node


def capture(env: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return the entries of `env` that a formula names: functions as they are, and copies of the constants."""
    captured = {}
    for name in names:
        given = env.get(name)
        if callable(given):
            captured[name] = given
        elif given is not None:
            try:
                # A string, such as a sep, keeps its spaces as a literal does.
                value = strings([given]) if isinstance(given, str) else to_value(given)
            except DataError as error:
                raise DataError(f"env[{name!r}] cannot be used. {error}") from None
            captured[name] = value.take(np.arange(len(value)))
    return captured
