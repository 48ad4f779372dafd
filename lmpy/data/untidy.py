"""Noticing an untidy table: text that is probably something else, and a file that was misread.

R would fit such text with a coefficient for each value. Here, numbers stored as text are an error. Dates, marks for a
missing value and two spellings of one label could be meant as they stand, so they get a warning. Writing factor(x)
says that they are, and nothing is checked.

A wrong separator or header row shows in the names of the columns, and is reported when a column cannot be found.
"""

import re
from collections.abc import Sequence

from lmpy.common.errors import DataError, first_few, warn
from lmpy.data.labels import folded
from lmpy.data.values import Factor, parse_number

WHOLE = re.compile(r"[-+]?[0-9]+")
FRACTION = re.compile(r"\d[.,]\d")
NUMBER = re.compile(
    r"""\(? '? [<>≤≥~]? \s? [-+−–]? [$€£¥₹]? \s? [-−]?
        (?: (?: \d{1,3} (?:[\s,.'’]\d{2,3})+ | \d+ ) (?:[.,]\d*)? | [.,]\d+ )
        (?:[eE][-+]?\d+)? \s? [-%$€£¥₹]? \)?""",
    re.VERBOSE,
)
WITH_UNIT = re.compile(r"(?:[A-Z]{3}\s|[A-Z]{0,2}\$\s?)?[-+−]?\d[\d\s,.'’]*(?:[^\W\d]|[°/ .%*]){0,10}")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?\s?(?:[ap]\.?m\.?)?\s?(?:z|utc|gmt|[-+]\d\d:?\d\d)?"
DATE = re.compile(
    rf"""(?: (?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s )?
         (?: \d{{4}} [-/.年] \s?\d\d? [-/.月] \s?\d\d? 日? | \d\d? [-/.] \s?\d\d? [-/.] \s?\d\d(?:\d\d)?
           | (?:19|20)\d\d [-/] (?:0[1-9]|1[0-2]) | \d\d? / (?:19|20)\d\d
           | (?:\d\d?(?:st|nd|rd|th|\.)?[-\s]?)? {_MONTH} [-\s,]* (?:\d\d?(?:st|nd|rd|th)?,?\s)? \d\d(?:\d\d)? )
         (?: ,?[t\s] {_CLOCK} )?
       | {_CLOCK} | -?\d+\sdays?,?\s\+?{_CLOCK}""",
    re.VERBOSE | re.IGNORECASE,
)

# As `folded` spells them.
NOT_AVAILABLE = frozenset(
    {"", "-", "--", "---", "–", "—", "?", "na", "n/a", "n.a", "<na>", "nan", "nat", "null", "(null)", "\\n", "missing"}
    | {"#n/a", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!", "(blank)", "not available"}
)

# Whole numbers are codes, but more than this many are measurements.
MOST_CODES = 20


def _unreadable(labels: Sequence[str]) -> list[str]:
    """Return the labels that cannot be read as numbers."""
    return [label for label in labels if parse_number(label) != parse_number(label)]


def _numbers_in_disguise(labels: Sequence[str], values: Sequence[str]) -> list[str]:
    """Return some labels that show that these are numbers, if they are. `values` are those that mark no gap."""
    numbers = [label for label in values if NUMBER.fullmatch(label)]
    if not numbers or 2 * len(numbers) < len(values):
        return []
    all_whole = all(WHOLE.fullmatch(label) for label in numbers)
    if all_whole and (len(numbers) <= MOST_CODES or len(values) == len(labels)):
        return []
    return _unreadable(labels) or numbers


def _most(pattern: re.Pattern[str], labels: Sequence[str]) -> list[str]:
    """Return the labels that match the pattern, if at least half do."""
    found = [label for label in labels if pattern.fullmatch(label)]
    return found if 2 * len(found) >= len(labels) else []


def _marks(labels: Sequence[str], keys: Sequence[str]) -> list[str]:
    """Return the labels that stand for a missing value. If "+" is a label too, then "-" is a category."""
    return [label for label, key in zip(labels, keys) if key in NOT_AVAILABLE and not (key == "-" and "+" in keys)]


def _check_numbers_and_dates(labels: Sequence[str], values: Sequence[str], name: str) -> None:
    """Refuse numbers that are stored as text, and warn of dates, long codes and amounts with a unit."""
    as_categories = f"If these are categories, write factor({name})."
    if dates := _most(DATE, values):
        warn(
            f"{name} looks like dates or times stored as text, such as {first_few(dates, 3)}, and each is fitted as a "
            f"level. For a trend, convert it with pd.to_datetime(..., format=), or write as.Date({name}) for "
            "year-month-day. " + as_categories
        )
    elif odd := _numbers_in_disguise(labels, values):
        raise DataError(
            f"{name} looks like numbers stored as text: it has values such as {first_few(odd)}. Convert it with "
            f"pd.to_numeric, or read the file with decimal=, thousands= or na_values=. {as_categories}"
        )
    elif (whole := _most(WHOLE, values)) and (len(whole) > MOST_CODES or 2 <= len(whole) < len(values)):
        warn(
            f"{name} looks like numbers stored as text, with values such as {first_few(_unreadable(values) or whole)}, "
            f"and each is fitted as a level. For a slope, convert it with pd.to_numeric. {as_categories}"
        )
    elif len(amounts := _most(WITH_UNIT, values)) > MOST_CODES or len(list(filter(FRACTION.search, amounts))) > 2:
        warn(
            f"{name} looks like numbers with a unit, such as {first_few(amounts, 3)}, and each is fitted as a level. "
            f"For a slope, remove the unit and convert it with pd.to_numeric. {as_categories}"
        )


def check_text(factor: Factor, name: str) -> None:
    """Refuse, or warn of, a column of text whose labels do not look like those of categories."""
    labels = factor.levels
    keys = list(map(folded, labels))
    marks = [] if NOT_AVAILABLE.isdisjoint(keys) else _marks(labels, keys)
    if not all(map(str.isidentifier, labels)) and re.search(r"\d", "".join(labels)):  # Most labels are plain words.
        values = [label for label, key in zip(labels, keys) if key not in NOT_AVAILABLE and key != "none"]
        _check_numbers_and_dates(labels, values, name)
        if _most(WHOLE, values):  # Among numbers, None is a gap and not a dose.
            marks += [label for label, key in zip(labels, keys) if key == "none"]
    if marks:
        warn(
            f"{name} has the text {first_few(marks)}, which is fitted as a level. If it marks a missing value, read "
            "the file with na_values= (pandas), null_values= (polars) or strings_can_be_null=True (Arrow). "
            f"If it is a category, write factor({name})."
        )
    if len(set(keys)) < len(keys):
        _warn_of_spellings(labels, keys, name)


def _warn_of_spellings(labels: Sequence[str], keys: Sequence[str], name: str) -> None:
    """Warn of the labels that share a key, and so are probably spellings of one."""
    spellings: dict[str, list[str]] = {}
    for label, key in zip(labels, keys):
        spellings.setdefault(key, []).append(label)
    alike = [" and ".join(map(repr, group[:4])) for group in spellings.values() if len(group) > 1]
    warn(
        f"{name} has labels that are almost the same, and each is fitted as a level: {'; '.join(alike[:3])}. "
        f"If they mean the same, spell them alike, as with .replace or .str.lower(). If not, write factor({name})."
    )


def refuse_text_response(factor: Factor, name: str) -> DataError:
    """Return the error for a response that is text or categories."""
    labels = factor.levels[:5000]
    return DataError(
        f"The response {name} must be numbers, but it has text or categories such as "
        f"{first_few(_unreadable(labels) or labels)}. Convert it with pd.to_numeric, "
        f"or model one category, as in I({name} == {labels[0]!r})."
    )


# What pandas and polars call a column whose heading is blank. Arrow leaves it blank.
UNNAMED = re.compile(r"Unnamed: \d+|__UNNAMED__\d+|_duplicated_\d+|")


def misread_hint(absent: str, names: Sequence[str]) -> str:
    """Say why a table may lack the column `absent`, or nothing if its names look sound."""
    for name in names:
        for separator in ";\t|," if len(names) == 1 else ";\t|":
            parts = [part.strip("\"' ") for part in name.split(separator)]
            if len(parts) > 1 and (len(names) == 1 or absent in parts):
                commas = ", and decimal=',' if its numbers have commas" if separator == ";" else ""
                return (
                    f" The table has the column {name[:80]!r}, so its file seems to have another separator. "
                    f"Read it with sep={separator!r}{commas}."
                )
    if len(names) == 1 and absent in names[0].split():
        return (
            f" The table has only the column {names[0][:80]!r}. If the separator in its file is white space, read it "
            r"with sep=r'\s+'. If that is one name, write it in `backticks`."
        )
    # A blank first heading is only a saved index.
    if unnamed := [name for name in names[1:] if UNNAMED.fullmatch(name)]:
        return (
            f" The table has columns with no heading ({first_few(unnamed, 3)}), so the header may not be the first "
            "row of its file. Read it with header= or skiprows=."
        )
    return ""
