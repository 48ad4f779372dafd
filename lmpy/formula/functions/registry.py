"""The table of functions, and R's rules for matching arguments to them.

A function's Python signature is its R signature: `na_rm` is `na.rm`, and `*values` is `...`. If its first
parameter is `context`, it is given the `Context` of the call, through which it can learn from the data.

>>> from lmpy.formula.functions import FUNCTIONS
>>> FUNCTIONS["mean"].parameters_for([None, "na"])  # mean(x, na = TRUE)
['x', 'na.rm']
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from lmpy.common.errors import DataError, did_you_mean
from lmpy.common.habits import advice
from lmpy.data.values import Factor, Numbers, Value, as_factor
from lmpy.formula.learned import Context

F = TypeVar("F", bound=Callable[..., Any])
DOTS = "..."


class Function:
    """A Python function, with its parameters as R spells them. `register` explains the arguments."""

    def __init__(self, run: Callable[..., Any], columns: int, summary: bool, named_dots: bool, whole_column: bool):
        self.run = run
        self.summary = summary
        self.named_dots = named_dots
        self.whole_column = whole_column
        declared = list(inspect.signature(run).parameters.values())
        self.wants_context = bool(declared) and declared[0].name == "context"
        declared = declared[self.wants_context :]
        spelt = {DOTS if p.kind is p.VAR_POSITIONAL else p.name.strip("_").replace("_", "."): p for p in declared}
        self.names = list(spelt)
        self.in_python = {name: p.name for name, p in spelt.items()}
        self.positional = [name for name, p in spelt.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
        without_default = [name for name, p in spelt.items() if p.default is p.empty]
        self.required = [name for name in without_default if name != DOTS or not self.positional]
        self.by_row = {*self.names[:columns]}

    def parameters_for(self, keywords: Sequence[str | None]) -> list[str]:
        """Return the parameter that each argument goes to: by name, by the start of a name, then by position."""
        named = [keyword and self._parameter(keyword) for keyword in keywords]
        free = [name for name in self.positional if name not in named]
        parameters = [name or (free.pop(0) if free else DOTS) for name in named]
        options = [name for name in parameters if name != DOTS]
        if DOTS in parameters and DOTS not in self.names:
            raise DataError(f"There are too many arguments. {self._usage()}")
        if len(set(options)) < len(options):
            raise DataError("An argument is given twice.")
        for name in self.required:
            if name not in parameters:
                raise DataError(f"The argument {name!r} is missing. {self._usage()}")
        return parameters

    def _parameter(self, keyword: str) -> str:
        """Return the parameter that a keyword names in full, or else the only one that it is the start of."""
        if keyword.replace("_", ".") in self.names:
            return keyword.replace("_", ".")
        if self.named_dots:
            return DOTS
        started = [name for name in self.names if name.startswith(keyword)]
        if len(started) == 1:
            return started[0]
        raise DataError(f"There is no argument {keyword!r}.{did_you_mean(keyword, self.names)} {self._usage()}")

    def _usage(self) -> str:
        return f"The arguments are: {', '.join(self.names)}."

    def call(self, context: Context, parameters: list[str], values: list[Value | None]) -> Value:
        """Run the function with each value as its parameter. An option that is NULL keeps its default."""
        given = list(zip(parameters, values))
        for name, value in given:
            if value is None and (name in self.required or name == DOTS):
                raise DataError(f"The argument {name!r} cannot be NULL.")
        dots = [value for name, value in given if name == DOTS]
        options = {self.in_python[name]: value for name, value in given if name != DOTS and value is not None}
        leading = [options.pop(self.in_python[name]) for name in self.positional] if dots else []
        return self.run(*([context] if self.wants_context else []), *leading, *dots, **options)


FUNCTIONS: dict[str, Function] = {}


def register(
    *names: str, columns: int = 1, summary: bool = False, named_dots: bool = False, whole_column: bool = False
) -> Callable[[F], F]:
    """Return a decorator that lets formulas call a function by any of these names.

    Parameters
    ----------
    columns : how many of the first parameters may be columns. The rest are options, and must be constants.
    summary : whether the result is one constant for all the rows, as that of mean() is.
    named_dots : whether the arguments in `...` may have names, as in cbind(a = x).
    whole_column : whether a row's result depends on the other rows in a way that cannot be learned, as with rank().
    """

    def add(run: F) -> F:
        FUNCTIONS.update(dict.fromkeys(names, Function(run, columns, summary, named_dots, whole_column)))
        return run

    return add


def no_such_function(name: str) -> str:
    """Word the error for a name that is not in the table, with lmpy's spelling if it is a habit from elsewhere."""
    # One or two letters are a slip away from many a function that does something else.
    near = did_you_mean(name, (known for known in FUNCTIONS if known[0].isalpha())) if len(name) > 2 else ""
    hint = advice("function", name) or f"{near} Your own functions go in env=."
    return f"There is no function named {name!r}.{hint}"


def scalar(value: Value | float, name: str) -> float:
    """Read an option that must be one number."""
    if isinstance(value, int | float):
        return value
    if not isinstance(value, Numbers) or value.values.size != 1 or np.isnan(value.values).any():
        raise DataError(f"{name} must be one number.")
    return float(value.values.item())


def whole(value: Value | int, name: str, least: int, most: int) -> int:
    """Read an option that must be a whole number from `least` to `most`."""
    amount = scalar(value, name)
    if not least <= amount <= most or amount != int(amount):
        raise DataError(f"{name} must be a whole number from {least} to {most:,}, not {amount:g}.")
    return int(amount)


def flag(value: Value | bool, name: str) -> bool:
    """Read an option that must be TRUE or FALSE."""
    amount = None if isinstance(value, Factor) else scalar(value, name)
    if amount not in (0, 1):
        raise DataError(f"{name} must be TRUE or FALSE.")
    return bool(amount)


def texts(value: Value) -> list[str]:
    """Return a value's elements as text, without the missing ones."""
    factor = as_factor(value)
    return [factor.levels[code] for code in factor.codes if code >= 0]


def word(value: Value | str, name: str) -> str:
    """Read an option that must be one string."""
    if isinstance(value, str):
        return value
    found = texts(value)
    if len(found) != 1:
        raise DataError(f"{name} must be one string.")
    return found[0]


def common_length(*values: Value) -> int:
    """Return the length that the values share. Only a single value is repeated; R repeats any, as in x == c(1, 2)."""
    lengths = {len(value) for value in values} - {1}
    if len(lengths) > 1:
        shown = " and ".join(f"{length:,}" for length in sorted(lengths))
        raise DataError(f"The lengths {shown} do not match. To test for any of several values, use %in%.")
    return lengths.pop() if lengths else 1


def recycled(*values: Value) -> list[Value]:
    """Return the values at one length, by repeating any that is a single value."""
    length = common_length(*values)
    return [value if len(value) == length else value.take(np.zeros(length, int)) for value in values]
