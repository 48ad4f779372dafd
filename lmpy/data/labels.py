"""Labels: how numbers are spelt as labels, how labels are sorted, and when two labels are the same or nearly so.

>>> from lmpy.data.labels import folded, trimmed
>>> trimmed(" Ma\\u0301laga ") == "Málaga"
True
>>> folded("St. Louis  Co.") == folded("ST. LOUIS CO")
True
"""

import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime
from decimal import Context, Decimal
from typing import Any

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError
from lmpy.common.numerals import format_number
from lmpy.data.times import time_index

# Unicode's white space, and the marks of no width that come with pasted text.
INVISIBLE = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u200e\u200f\u2060\ufeff"
_TYPOGRAPHY = str.maketrans("‘’“”–‐", "''\"\"--")
_UNPRINTED = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\u00ad\u200b\u200e\u200f\u2060\ufeff]")
OBJECT = np.dtype(object)
# The start of the year 1 and the end of 9999, in seconds from 1970.
FIRST_SECOND = -62_135_596_800
LAST_SECOND = 253_402_300_799
_LABEL_PRECISION = Context(prec=15)
# What ends the label of a time that the clock showed twice.
_UTC_OFFSET = re.compile(r" \(UTC([-+]\d{4,6})\)")


def trimmed(text: str) -> str:
    """Remove invisible differences: strip outer white space, and encode accents in one way."""
    return text.strip() if text.isascii() else unicodedata.normalize("NFC", text.strip(INVISIBLE))


def folded(label: str) -> str:
    """Remove differences that seldom matter: case, width, spacing, control codes, curled quotes, a final full stop."""
    plain = label if label.isascii() else unicodedata.normalize("NFKC", label).translate(_TYPOGRAPHY)
    plain = plain if plain.isprintable() else _UNPRINTED.sub("", plain)
    return " ".join(plain.casefold().split()).rstrip(".。")


def number_labels(distinct: Array, kind: str, zone: Any) -> list[str]:
    """Return the level that R would name for each number, logical or time."""
    if kind == "logical":
        return ["TRUE" if value else "FALSE" for value in distinct]
    if kind == "period":
        return [str(period) for period in time_index(distinct, kind, zone)]
    if kind in ("date", "datetime"):
        return _time_labels(distinct, kind, zone)
    if kind == "integer":
        return [str(int(value)) for value in distinct.tolist()]
    if kind == "float32":  # The shortest decimals that single precision tells apart.
        distinct = distinct.astype(np.float32).astype(str).astype(float)
    # The slow rule matters only where scientific notation may be the shorter.
    quick = (f"{value + 0.0:.15g}" for value in distinct.tolist())
    return [
        text if abs(value) > 1e-3 and abs(value) < 1e15 and not text.endswith("0000") else _long_label(value)
        for text, value in zip(quick, distinct.tolist())
    ]


def _time_labels(values: Array, kind: str, zone: Any, nanoseconds: Array | None = None) -> list[str]:
    """Name each time as its clock shows it. One in the hour that repeats when clocks go back also has its offset."""
    seconds = values * (86400 if kind == "date" else 1)
    if np.any((seconds < FIRST_SECOND) | (seconds > LAST_SECOND)):
        raise DataError("A time outside the years 1 to 9999 cannot be a label. Write as.numeric() around it.")
    times = pd.DatetimeIndex(time_index(values, kind, zone, nanoseconds))
    clock = times.tz_localize(None)
    names = [str(time).removesuffix(" 00:00:00") for time in clock]
    for i in np.flatnonzero(clock.tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward").isna()).tolist():
        names[i] += f" (UTC{times[i]:%z})"
    return names


def without_utc_offset(label: str) -> str:
    """Return a label without the offset that tells apart the two instants of a repeated time."""
    return _UTC_OFFSET.sub("", label)


def is_long(number: Decimal | int) -> bool:
    """Say whether a number would lose digits as a float, or in a float's label."""
    return _LABEL_PRECISION.plus(number) != number or not -(2**53) < number < 2**53


def exact_labels(exact: Array, rounded: Array, kind: str, zone: Any) -> list[str]:
    """Name each exact value in full. One that lost nothing when it was `rounded` has the label of its float."""
    if kind == "integer" and exact.dtype != OBJECT:
        return list(map(str, exact.tolist()))
    if kind == "datetime":
        return _time_labels(rounded, kind, zone, exact)
    numbers = [Decimal(f"{value}e-9" if kind == "duration" else str(value)) for value in exact.tolist()]
    short = number_labels(rounded, kind, zone)
    return [_in_full(number) if is_long(number) else label for number, label in zip(numbers, short)]


def _in_full(number: Decimal) -> str:
    """Spell a number with all its digits, and no trailing zeros after the point."""
    text = f"{number:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _long_label(value: float) -> str:
    """Spell a number as R does, but in full if R's 15 digits would lose part of a long whole number."""
    text = format_number(value)
    return f"{value:.0f}" if 1e15 <= abs(value) < 2**63 and float(text) != value else text


def labels(names: Any) -> pd.Index:
    """Return an index that cannot be edited, so that results may share it."""
    array = np.array(names, OBJECT)
    array.flags.writeable = False
    return pd.Index(array, dtype=OBJECT, copy=False, tupleize_cols=False)


# Punctuation and accents, in the order in which they sort.
_MARKS = "\t\n\r _-–—,;:!¡?¿.·'‘’\"“”«»()[]{}§¶@*/\\&#%‰`´^°©®+±÷×<=>¬|¦~−≤≥¤¢$£¥€"
_MARK_ORDER = {mark: i for i, mark in enumerate(_MARKS)}
_ACCENT_ORDER = {accent: i + 1 for i, accent in enumerate("\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303")}
# Letters that Unicode does not decompose, but that sort as a plain letter with an accent.
_RESPELT = str.maketrans(
    {"ß": "s\u0338s", "æ": "a\u0338e", "Æ": "A\u0338E", "œ": "o\u0338e", "Œ": "O\u0338E"}
    | {odd: plain + "\u0338" for odd, plain in zip("øØłŁđĐðÐ", "oOlLdDdD")}
)


def dictionary_order(text: str) -> tuple[list[tuple[int, int]], list[int], list[bool], str]:
    """Return a key that sorts text in English dictionary order, whatever the machine's locale.

    >>> from lmpy.data.labels import dictionary_order
    >>> sorted(["pear", "Fig", "éclair", "apple", "fig"], key=dictionary_order)
    ['apple', 'éclair', 'fig', 'Fig', 'pear']

    As in the Unicode collation algorithm, the letters decide; accents break a tie, and then case.
    """
    letters = []
    accents = []
    capitals = []
    for character in unicodedata.normalize("NFKD", text.translate(_RESPELT)):
        if unicodedata.combining(character):
            accents.append(_ACCENT_ORDER.get(character, ord(character)))
            continue
        if character in _MARK_ORDER:
            letters.append((0, _MARK_ORDER[character]))
        else:
            letters.append((2 if character.isalnum() else 1, ord(character.lower()[0])))
        accents.append(0)
        capitals.append(character.isupper())
    return letters, accents, capitals, text


def sorted_labels(names: Iterable[str]) -> tuple[str, ...]:
    """Sort labels in dictionary order, but for the times of a repeated hour, which go in the order that they came."""
    ordered = sorted(names, key=dictionary_order)
    repeated = {i: time for i, name in enumerate(ordered) if "(UTC" in name and (time := _instant(name)) is not None}
    for i, (_, name) in zip(repeated, sorted((time, ordered[i]) for i, time in repeated.items())):
        ordered[i] = name
    return tuple(ordered)


def _instant(label: str) -> datetime | None:
    """Return the instant that the label of a repeated time names, or None for any other label."""
    parts = _UTC_OFFSET.split(label)
    if len(parts) != 3 or parts[2]:
        return None
    try:
        return datetime.fromisoformat(f"{datetime.fromisoformat(parts[0])}{parts[1]}")
    except ValueError:
        return None
