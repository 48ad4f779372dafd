"""Noticing numbers that were stored as text, which R would fit with a coefficient for each value."""

import re
from collections.abc import Sequence

from lmpy.errors import DataError, some
from lmpy.formula.values import Factor, parse_number

WHOLE = re.compile(r"\s*[-+]?\d+\s*")
NUMBER = re.compile(
    r"""\s* [<>]? \s? [-+−]? [$€£]? \s?
        (?: (?: \d{1,3} (?:[\s,.'’]\d{3})+ | \d+ ) (?:[.,]\d*)? | [.,]\d+ )
        (?:[eE][-+]?\d+)? \s? [%€]? \s*""",
    re.VERBOSE,
)
NOT_AVAILABLE = frozenset(["", "-", "--", "–", ".", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "missing"])

# Whole numbers are codes. Among marks such as "n/a", more than this many are measurements.
MOST_CODES = 20


def _odd_values(levels: Sequence[str]) -> list[str]:
    """If these are numbers in disguise, some that show it, starting with those that do not read as numbers."""
    sample = levels[:5000]
    values = [level for level in sample if level.strip().lower() not in NOT_AVAILABLE]
    numbers = [level for level in values if NUMBER.fullmatch(level)]
    if not numbers or 2 * len(numbers) < len(values):
        return []
    all_whole = all(WHOLE.fullmatch(level) for level in numbers)
    if all_whole and (len(numbers) <= MOST_CODES or len(values) == len(sample)):
        return []
    unreadable = [level for level in sample if parse_number(level) != parse_number(level)]
    return unreadable or numbers


def refuse_numbers_as_text(factor: Factor, name: str) -> None:
    if odd := _odd_values(factor.levels):
        raise DataError(
            f"{name} looks like numbers stored as text: it has values such as {some(odd)}. Convert it with "
            "pd.to_numeric, or read the file with decimal=, thousands= or na_values=. "
            f"If these are categories, write factor({name})."
        )


def refuse_text_response(factor: Factor, name: str) -> DataError:
    return DataError(
        f"The response {name} must be numbers, but it has text or categories such as "
        f"{some(_odd_values(factor.levels) or factor.levels)}. Convert it with pd.to_numeric, "
        f"or model one category, as in I({name} == {factor.levels[0]!r})."
    )
