"""The variables of the code that called lmpy. They are looked up during a call, and no fit keeps a frame."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from os.path import dirname, sep
from types import FrameType

PACKAGE = dirname(dirname(__file__)) + sep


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
    return ChainMap(*scopes, frame.f_globals)
