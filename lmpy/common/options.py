"""The one way in which options are checked: by their annotations.

`checked` reads a function's signature. A `bool` must be True or False, a `Literal` one of its choices, and an
`Annotated` type must pass its `Rule`. Tables and columns are checked where they are read.

>>> @checked
... def cut(level: Level = 0.95, side: Literal["low", "high"] = "low") -> None: ...
>>> cut(side="hihg")
Traceback (most recent call last):
lmpy.common.errors.LmpyError: side must be one of 'low', 'high', not 'hihg'. Did you mean 'high'?
"""

import inspect
import math
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, Union, cast, get_args, get_origin

import numpy as np
import pandas as pd

from lmpy.common.errors import FormulaError, LmpyError, did_you_mean, first_few
from lmpy.common.habits import advice

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rule:
    """What an option must be, as a test and in words. `choices` are offered for a misspelling, else the `advice`."""

    accepts: Callable[[Any], bool]
    expected: str
    choices: tuple[str, ...] = ()
    advice: str = ""
    error: type[LmpyError] = LmpyError

    def check(self, name: str, value: object) -> None:
        """Refuse a value that the rule does not accept for the option of this name."""
        if not self.accepts(value):
            plain = isinstance(value, str | Real | list | tuple | None)
            shown = f"{value!r:.60}" if plain else type(value).__name__
            hint = self.advice
            if isinstance(value, str):
                hint = advice("choice", f"{name}.{value}") or did_you_mean(value, self.choices)
            hint = hint or advice("choice", f"{name}.*")
            raise self.error(f"{name} must be {self.expected}, not {shown}.{hint}")


def is_number(value: object) -> bool:
    """Say whether a value is a real number other than True or False."""
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_path(value: object) -> bool:
    name = os.fspath(value) if isinstance(value, os.PathLike) else value
    return isinstance(name, str) and name != "" and "\0" not in name


def whole_number(least: int, most: float = math.inf) -> Rule:
    """Return the rule for a whole number from `least` to `most`."""
    expected = f"a whole number from {least} to {most:,}" if most < math.inf else f"a whole number, {least} or more"
    return Rule(lambda x: is_number(x) and isinstance(x, Integral) and least <= int(x) <= most, expected)


def one_of(*choices: object) -> Rule:
    """Return the rule for one of these strings or whole numbers."""

    def accepts(value: object) -> bool:
        return (isinstance(value, str) or (is_number(value) and isinstance(value, Integral))) and value in choices

    return Rule(
        accepts, f"one of {first_few(choices, 12)}", tuple(choice for choice in choices if isinstance(choice, str))
    )


def list_of(item: Rule) -> Rule:
    """Return the rule for a list, or the like, in which every item passes the rule `item`."""

    def accepts(value: Any) -> bool:
        is_list = isinstance(value, list | tuple | range | pd.Index | pd.Series | np.ndarray)
        return is_list and getattr(value, "ndim", 1) == 1 and all(map(item.accepts, value))

    return Rule(accepts, f"a list in which each is {item.expected}")


FORMULA = Rule(
    lambda value: isinstance(value, str),
    "text such as 'y ~ x'",
    (),
    " It comes first. For a bare X and y, call lm_fit(X, y).",
    FormulaError,
)

Level: TypeAlias = Annotated[float, Rule(lambda x: is_number(x) and 0 < x < 1, "between 0 and 1, such as 0.95")]
Tolerance: TypeAlias = Annotated[float, Rule(lambda x: is_number(x) and 0 <= x < 1, "a number from 0 up to 1")]
Penalty: TypeAlias = Annotated[float, Rule(lambda x: is_number(x) and 0 <= x < 1e300, "a finite number, 0 or more")]
Count: TypeAlias = Annotated[int, whole_number(0)]
Size: TypeAlias = Annotated[int, whole_number(1)]
Digits: TypeAlias = Annotated[int, whole_number(0, 15)]
Method: TypeAlias = Literal["auto", "qr", "cholesky", "svd", "inverse"]
Formula: TypeAlias = Annotated[str, FORMULA]
Change: TypeAlias = Annotated[str, replace(FORMULA, expected="text such as '. ~ . + x'", advice=" Rows go in data=.")]
Label: TypeAlias = Annotated[str, Rule(lambda value: isinstance(value, str | Real), "text")]
FilePath: TypeAlias = Annotated[str | os.PathLike[str], Rule(_is_path, "the name of a file, as text or a Path")]
Names: TypeAlias = str | Sequence[str]

Test: TypeAlias = Literal["F", "Pillai", "Wilks", "Hotelling-Lawley", "Roy"]
# R's own spellings, such as "na.omit", are taken too.
NaAction: TypeAlias = Annotated[Literal["omit", "exclude", "fail"], None]
_TYPES = one_of(1, 2, 3, "I", "II", "III", "1", "2", "3")
AnovaType: TypeAlias = Annotated[
    Literal[1, 2, 3, "I", "II", "III"],
    Rule(_TYPES.accepts, "1, 2 or 3", advice=" To compare fits, call lmpy.anova(fit0, fit1)."),
]
Panel: TypeAlias = Annotated[int, whole_number(1, 6)]

PLAIN_RULES = {
    bool: Rule(lambda value: isinstance(value, bool | np.bool_), "True or False"),
    str: Rule(lambda value: isinstance(value, str), "text"),
    NoneType: Rule(lambda value: value is None, "None"),
}


def rule_for(annotation: Any) -> Rule | None:
    """Return the rule that an annotation implies, or None where it alone cannot say what is allowed."""
    origin = get_origin(annotation)
    parts = get_args(annotation)
    if origin is Annotated:
        return cast(Rule | None, parts[1])
    if origin is Literal:
        return one_of(*parts)
    if origin is Sequence:
        item = rule_for(parts[0])
        return list_of(item) if item else None
    if origin is Mapping:
        return Rule(lambda value: isinstance(value, Mapping), "a dict")
    if origin not in (Union, UnionType):
        return PLAIN_RULES.get(annotation)
    rules = [rule for rule in map(rule_for, parts) if rule]
    if len(rules) < len(parts):
        return None
    return Rule(
        lambda value: any(rule.accepts(value) for rule in rules),
        ", or ".join(rule.expected for rule in rules if rule.expected != "None"),
        tuple(choice for rule in rules for choice in rule.choices),
        rules[0].advice,
    )


_SCOPE = "a formula, such as '~ .^2' or a larger fit's .formula, or a list of terms"
_ACCEPTS = cast(Rule, rule_for(Names)).accepts
Scope: TypeAlias = Annotated[Names, Rule(_ACCEPTS, _SCOPE, advice=" The terms that must stay go in lower=.")]


def refuse_alpha(level: float) -> float:
    """Return a confidence level, after refusing one below a half: other libraries take α in its place."""
    if level < 0.5:
        raise LmpyError(
            f"The level is the confidence, not α: for α = {level:g} pass {1 - level:g}. "
            f"For a {100 * level:g}% interval, write level={level:g}."
        )
    return level


def _no_such_option(function: str, name: str, known: Collection[str]) -> LmpyError:
    """Return the error for an unknown option, with lmpy's name for it or the nearest one."""
    hint = advice("option", f"{function}.{name}") or advice("option", name)
    # Advice to write another option is only for a function that has that one.
    if not set(re.findall(r"(\w+)=", hint)) <= set(known):
        hint = ""
    hint = hint or did_you_mean(name, known) or advice("option", f"{function}.*")
    return LmpyError(f"{function}() has no option named {name!r}.{hint}")


def _too_many_arguments(function: str, positional: Sequence[str], known: Collection[str]) -> LmpyError:
    taken = ", ".join(name for name in positional if name != "self")
    named = ", ".join(f"{name}=" for name in known if name not in positional)
    return LmpyError(
        f"{function}() was given too many arguments. It takes {taken or 'none'} by position"
        + (f", and these only by name: {named}." if named else ", and has no options.")
    )


def checked(function: F) -> F:
    """Check each argument of a function, or of every public method of a class, before the call."""
    if isinstance(function, type):
        for name, member in list(vars(function).items()):
            if inspect.isfunction(member) and name[0] != "_":
                setattr(function, name, checked(member))
        return function
    parameters = inspect.signature(function).parameters.values()
    rules = {p.name: rule_for(p.annotation) for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    takes_any_number = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    for more in (p.annotation for p in parameters if p.kind is p.VAR_KEYWORD):  # As **options: Unpack[a TypedDict].
        rules |= {name: rule_for(annotation) for name, annotation in get_args(more)[0].__annotations__.items()}

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if len(arguments) > len(positional) and not takes_any_number:
            raise _too_many_arguments(function.__name__, positional, rules)
        for name, value in (*zip(positional, arguments), *options.items()):
            if name not in rules:
                raise _no_such_option(function.__name__, name, rules)
            if rule := rules[name]:
                rule.check(name, value)
                if name == "level" and value is not None and name not in options:
                    refuse_alpha(value)
        for name in positional[: len(arguments)]:
            if name in options:
                raise LmpyError(f"{function.__name__}() was given {name} twice, by position and by name.")
        return function(*arguments, **options)

    return cast(F, call)


def choose(option: str, value: object, choices: Collection[str]) -> str:
    """Return the value, after refusing one that is not among choices that no annotation can list."""
    if not (isinstance(value, str) and value in choices):  # Every fit comes here, and a rule takes time to word.
        one_of(*choices).check(option, value)
    return str(value)
