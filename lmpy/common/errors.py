"""The errors and the warning that lmpy raises, and the wording that they share."""

import difflib
import sys
import warnings
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from types import FrameType


class LmpyError(ValueError):
    """A request that lmpy refuses. The message names the cause and the mend.

    Examples
    --------
    >>> import lmpy
    >>> from lmpy import datasets, lm
    >>> whiteside = datasets.load("whiteside")
    >>> try:
    ...     lm("Gas ~ Temp", whiteside, na_action="drop")
    ... except lmpy.LmpyError as error:
    ...     print(error)
    na_action must be one of 'omit', 'exclude', 'fail', not 'drop'.
    """


class FormulaError(LmpyError):
    """A mistake in a formula or an expression, shown with a caret under it.

    Examples
    --------
    >>> import lmpy
    >>> from lmpy import datasets, lm
    >>> whiteside = datasets.load("whiteside")
    >>> try:
    ...     lm("Gas ~ Tmep", whiteside)
    ... except lmpy.FormulaError as error:
    ...     print(error)
    There is no column named 'Tmep'. Did you mean 'Temp'?
        Gas ~ Tmep
              ^^^^
    """


class DataError(LmpyError):
    """Data that cannot be used as they are.

    Examples
    --------
    >>> import lmpy
    >>> from lmpy import datasets, lm
    >>> whiteside = datasets.load("whiteside")
    >>> try:
    ...     lm("Gas ~ Temp", whiteside, weights="Temp")
    ... except lmpy.DataError as error:
    ...     print(error)
    The weights (Temp) are negative in 3 rows. A weight must be zero or more.
    """


class UnseenLevel(DataError):
    """A level that the design has no column for. The argument is the cause, since chunks need another mend."""

    def __str__(self) -> str:
        return f"{self.args[0]} Leave those rows out, or fit with that level."


class RowsNotKept(LmpyError, AttributeError):
    """A request for what only the rows could give. As an `AttributeError`, it makes `hasattr(fit, "resid")` false."""


class NoSuchAttribute(LmpyError, AttributeError):
    """A name that only another library's fits, or another kind of fit, have. The message says what to write."""


class LmpyWarning(UserWarning):
    """A result that is right, but needs care in the reading.

    Examples
    --------
    >>> import lmpy
    >>> from lmpy import datasets, lm
    >>> whiteside = datasets.load("whiteside")
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=lmpy.LmpyWarning):
    ...     lm("Gas ~ log(Temp)", whiteside).nobs
    53
    """


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in lmpy the cause was found."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(("lmpy.", "functools")):
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, LmpyWarning, stacklevel=level)


def first_few(items: Iterable[object], most: int = 5) -> str:
    """List the first few items, quoted, for a message."""
    shown = [repr(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def count(number: int, noun: str) -> str:
    """Write a number with its noun, as in "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _is_slip(typed: str, meant: str) -> bool:
    """Say whether two names differ only by one letter, by the order of their letters, by an ending, or by a fifth."""
    extra = Counter(typed) - Counter(meant)
    lacking = Counter(meant) - Counter(typed)
    return (
        max(extra.total(), lacking.total()) <= 1
        or meant.startswith(typed)
        or difflib.SequenceMatcher(None, typed, meant).ratio() >= 0.8
    )


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return a space and a sentence that offers the nearest names, or nothing where none is near."""
    typed = name.casefold()[:200]
    by_folded = {other.casefold(): other for other in known}
    near = [other for other in difflib.get_close_matches(typed, by_folded, n=3) if _is_slip(typed, other)]
    return f" Did you mean {' or '.join(repr(by_folded[n]) for n in near)}?" if near else ""
