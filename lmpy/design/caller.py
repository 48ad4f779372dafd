"""The variables of the code that called lmpy. They are looked up during a call, and no fit keeps a frame."""

import inspect
import sys
from collections import ChainMap
from collections.abc import Mapping
from os.path import dirname, sep
from types import CodeType, FrameType
from typing import Any

PACKAGE = dirname(dirname(__file__)) + sep

# Stands for a variable of an outer function that is not running, so that no global of that name is taken for it.
OUT_OF_REACH = object()


def callers_variables() -> Mapping[str, object]:
    """The locals of the nearest code outside lmpy, then those of the functions that it is written in, then globals.

    A comprehension or a lambda has a frame of its own, which lacks any outer variable that only a string names.
    So the code around it is found on the stack, as the frame whose code holds it among its constants.
    """
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        frame = frame.f_back
    scopes, inner, outer = [frame.f_locals], frame.f_code, frame.f_back
    while outer is not None:
        if any(constant is inner for constant in outer.f_code.co_consts):
            scopes.append(outer.f_locals)
            inner = outer.f_code
        outer = outer.f_back
    lost = _locals_around(inner, _outermost_function(inner, frame.f_globals))
    return ChainMap(*scopes, dict.fromkeys(lost or (), OUT_OF_REACH), frame.f_globals)


def _outermost_function(inner: CodeType, module: Mapping[str, object]) -> object:
    """The code of the function or method that `inner` is written in, from a name such as "Study.run.<locals>.fit"."""
    path, nested, _ = inner.co_qualname.partition(".<locals>.")
    if not nested:
        return None
    first, *rest = path.split(".")
    owner: Any = module.get(first)
    for name in rest:
        owner = inspect.getattr_static(owner, name, None)
    return getattr(inspect.unwrap(owner), "__code__", None)


def _locals_around(inner: CodeType, outer: object) -> tuple[str, ...] | None:
    """The names of the variables of `outer`, and of each function between it and `inner`; None if not in it."""
    if outer is inner:
        return ()
    if isinstance(outer, CodeType):
        for constant in outer.co_consts:
            if (between := _locals_around(inner, constant)) is not None:
                return (*outer.co_varnames, *outer.co_cellvars, *between)
    return None
