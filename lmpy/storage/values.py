"""Columns and constants in a file, with their time zones and contrasts."""

import datetime
import re
import zoneinfo
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from lmpy.common.errors import LmpyError
from lmpy.common.limits import MAX_COLUMNS
from lmpy.data.contrasts import Contrast
from lmpy.data.times import SEVERAL_ZONES
from lmpy.data.values import Factor, Numbers, Value
from lmpy.storage.fields import Field, Record, unless_none, write_matrix, write_vector

KINDS = ("number", "integer", "float32", "logical", "date", "datetime", "duration", "period", "factor")
ORDERS = ("declared", "numeric", "observed", "dictionary")
CONTRASTS = ("treatment", "sum", "poly", "helmert", "SAS")
FREQUENCY = re.compile(
    r"([1-9][0-9]{0,8})?([YQ]-(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)|W-(MON|TUE|WED|THU|FRI|SAT|SUN)"
    r"|M|B|D|h|min|s|ms|us|ns)"
)


@cache
def _zone_names() -> set[str]:
    """Those that mean the same on every machine."""
    return zoneinfo.available_timezones() - {"localtime"}


def _write_zone(given: Any) -> Record:
    zone: Any = pd.DatetimeTZDtype(tz=given).tz if isinstance(given, str) else given
    # zoneinfo, pytz and dateutil each keep the name in a place of their own.
    name = getattr(zone, "key", None) or getattr(zone, "zone", None) or getattr(zone, "_filename", "")
    if (name := name.rpartition("zoneinfo/")[2]) and name in _zone_names():
        return {"name": name, "offset": None, "several": False}
    if (offset := zone.utcoffset(None)) is None:
        raise LmpyError(f"The time zone {zone} has no standard name. Give it one, with .dt.tz_convert('Europe/Paris').")
    return {"name": None, "offset": offset.total_seconds(), "several": str(zone) == SEVERAL_ZONES}


def _read_zone(field: Field) -> Any:
    if (name := field["name"].optional(Field.text)) is not None:
        # pandas would open any other name as a file.
        field["name"].require(name in _zone_names(), "a time zone that this machine knows (is tzdata installed?)")
        return name
    seconds = field["offset"].number()
    field["offset"].require(abs(seconds) <= 86_399, "less than a day")
    offset = datetime.timedelta(seconds=seconds)
    return datetime.timezone(offset, SEVERAL_ZONES) if field["several"].flag() else datetime.timezone(offset)


def write_contrast(contrast: Contrast) -> Record:
    record: Record = {"type": contrast.name, "base": int(contrast.base), "keep": unless_none(int, contrast.keep)}
    if contrast.custom is not None:
        record["matrix"] = write_matrix(contrast.custom)
        record |= {"row_names": unless_none(list, contrast.rows), "column_names": unless_none(list, contrast.columns)}
    return record


def read_contrast(field: Field) -> Contrast:
    name = field["type"].choice([*CONTRASTS, "custom"])
    base = field["base"].integer(0, MAX_COLUMNS if name == "treatment" else 0)
    keep = field["keep"].optional(Field.integer, 1)
    if name != "custom":
        return Contrast(name, base, keep)
    matrix = field["matrix"].matrix()
    columns = field["column_names"].optional(Field.texts, matrix.shape[1])
    return Contrast(name, base, keep, matrix, columns, field["row_names"].optional(Field.texts, len(matrix)))


def write_value(value: Value) -> Record:
    if isinstance(value, Factor):
        return {
            "type": "factor",
            "levels": list(value.levels),
            "codes": value.codes.tolist(),
            "order": value.order,
            "ordered": bool(value.ordered),
            "text": bool(value.text),
            "derived": bool(value.derived),
            "contrast": unless_none(write_contrast, value.contrast),
        }
    record: Record = {
        "type": value.kind,
        "values": write_matrix(value.values) if value.values.ndim == 2 else write_vector(value.values),
        "column_names": unless_none(list, value.names),
        "exact": None if value.exact is None else [str(x) for x in value.exact.ravel()],
    }
    if value.kind == "datetime":
        record["zone"] = unless_none(_write_zone, value.zone)
    if value.kind == "period":
        record["frequency"] = value.zone
    return record


def read_value(field: Field) -> Value:
    kind = field["type"].choice(KINDS)
    if kind == "factor":
        levels, contrast = field["levels"].levels(), field["contrast"].optional(read_contrast)
        codes, order = field["codes"].indices(len(levels), low=-1), field["order"].choice(ORDERS)
        ordered, text, derived = (field[key].flag() for key in ("ordered", "text", "derived"))
        return Factor(codes, levels, order, ordered, text, contrast, derived)
    values = field["values"]
    value = Numbers(values.matrix(finite=False) if type(values.value) is dict else values.vector(finite=False), kind)
    value.names = field["column_names"].optional(Field.texts, value.width)
    if (exact := field["exact"].optional(Field.items, value.values.size)) is not None:
        numbers = pd.Index([each.exact_number() for each in exact], dtype=None if exact else np.int64)
        value.exact = numbers.to_numpy().reshape(value.values.shape)
    if kind == "datetime":
        value.zone = field["zone"].optional(_read_zone)
    if kind == "period":
        value.zone = field["frequency"].text()
        field["frequency"].require(FREQUENCY.fullmatch(value.zone), "a frequency such as 'M' or 'Q-DEC'")
    return value
