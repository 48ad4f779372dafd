"""Columns and constants in a file, with their time zones and contrasts."""

import datetime
import re
import zoneinfo
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.common.errors import LmpyError
from lmpy.common.limits import MAX_COLUMNS
from lmpy.data.contrasts import Contrast
from lmpy.data.times import SEVERAL_ZONES
from lmpy.data.values import Factor, Numbers
from lmpy.storage.fields import (
    EXACT_NUMBER,
    FLAG,
    LEVELS,
    NUMBER,
    TEXT,
    Field,
    Reading,
    choice,
    either,
    instance,
    integer,
    list_of,
    matrix,
    optional,
    positions,
    present_if,
    record,
    texts,
    vector,
)

NUMBERS = ("number", "integer", "float32", "logical", "date", "datetime", "duration", "period")
ORDER = choice(["declared", "numeric", "observed", "dictionary"])
CONTRASTS = ("treatment", "sum", "poly", "helmert", "SAS")
FREQUENCY = re.compile(
    r"([1-9][0-9]{0,8})?([YQ]-(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)|W-(MON|TUE|WED|THU|FRI|SAT|SUN)"
    r"|M|B|D|h|min|s|ms|us|ns)"
)


@cache
def _zone_names() -> set[str]:
    """Return the names of the time zones that mean the same on every machine."""
    return zoneinfo.available_timezones() - {"localtime"}


class Zone(NamedTuple):
    """A time zone as a file has it: a standard name, or else seconds from UTC."""

    name: str | None
    offset: float | None = None
    several: bool = False


def _describe_zone(given: Any) -> Zone:
    zone: Any = pd.DatetimeTZDtype(tz=given).tz if isinstance(given, str) else given
    # zoneinfo, pytz and dateutil each keep the name in a place of their own.
    name = getattr(zone, "key", None) or getattr(zone, "zone", None) or getattr(zone, "_filename", "")
    name = name.rpartition("zoneinfo/")[2]
    if name and name in _zone_names():
        return Zone(name)
    offset = zone.utcoffset(None)
    if offset is None:
        raise LmpyError(f"The time zone {zone} has no standard name. Give it one, with .dt.tz_convert('Europe/Paris').")
    return Zone(None, offset.total_seconds(), str(zone) == SEVERAL_ZONES)


def _time_zone(zone: Any, r: Reading) -> Any:
    if zone.name is not None:
        return zone.name
    offset = datetime.timedelta(seconds=zone.offset)
    return datetime.timezone(offset, SEVERAL_ZONES) if zone.several else datetime.timezone(offset)


# pandas would open any other name as a file.
ZONE_NAME = TEXT.where(
    lambda name, r: name in _zone_names(), "a time zone that this machine knows (is tzdata installed?)"
)
SECONDS = NUMBER.where(lambda seconds, r: abs(seconds) <= 86_399, "less than a day")
ZONE = record(
    Field("name", optional(ZONE_NAME)),
    Field("offset", present_if(lambda r: r.name is None, SECONDS, "for a zone with a name")),
    Field("several", FLAG),
).converted(_time_zone, _describe_zone)

CONTRAST = record(
    Field("type", choice([*CONTRASTS, "custom"]), "name"),
    Field("base", integer(0, lambda r: MAX_COLUMNS if r.type == "treatment" else 0)),
    Field("keep", optional(integer(1))),
    Field("matrix", matrix(), "custom", only_for=["custom"]),
    Field("row_names", optional(texts(lambda r: r.matrix.shape[0])), "rows", only_for=["custom"]),
    Field("column_names", optional(texts(lambda r: r.matrix.shape[1])), "columns", only_for=["custom"]),
    build=instance(Contrast),
)


def _exact_array(numbers: tuple[Any, ...], r: Reading) -> Any:
    return pd.Index(list(numbers), dtype=None if numbers else np.int64).to_numpy().reshape(r.values.shape)


ARRAY = either(matrix(finite=False), vector(finite=False), lambda a: a.ndim == 2, lambda json, r: type(json) is dict)
EXACT_ARRAY = list_of(EXACT_NUMBER, lambda r: r.values.size).converted(_exact_array, np.ravel)
PERIOD = TEXT.where(lambda text, r: FREQUENCY.fullmatch(text), "a frequency such as 'M' or 'Q-DEC'")

VALUE = record(
    Field("type", choice([*NUMBERS, "factor"]), lambda value: "factor" if isinstance(value, Factor) else value.kind),
    Field("levels", LEVELS, only_for=["factor"]),
    Field("codes", positions(lambda r: len(r.levels), low=-1), only_for=["factor"]),
    Field("order", ORDER, only_for=["factor"]),
    Field("ordered", FLAG, only_for=["factor"]),
    Field("text", FLAG, only_for=["factor"]),
    Field("derived", FLAG, only_for=["factor"]),
    Field("contrast", optional(CONTRAST), only_for=["factor"]),
    Field("values", ARRAY, only_for=NUMBERS),
    Field("column_names", optional(texts(lambda r: Numbers(r.values).width)), "names", only_for=NUMBERS),
    Field("exact", optional(EXACT_ARRAY), only_for=NUMBERS),
    Field("zone", optional(ZONE), only_for=["datetime"]),
    Field("frequency", PERIOD, "zone", only_for=["period"]),
    build=lambda r: Factor(**r.attributes()) if r.type == "factor" else Numbers(kind=r.type, **r.attributes()),
)
