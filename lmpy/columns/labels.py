"""When two pieces of text are the same label, and when they nearly are.

>>> trimmed(" Ma\\u0301laga ") == "Málaga"
True
>>> folded("St. Louis  Co.") == folded("ST. LOUIS CO")
True
"""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

# Unicode's white space, and the marks of no width that come with pasted text.
INVISIBLE = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u200e\u200f\u2060\ufeff"
_TYPOGRAPHY = str.maketrans("‘’“”–‐", "''\"\"--")
_UNPRINTED = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\u00ad\u200b\u200e\u200f\u2060\ufeff]")


def trimmed(text: str) -> str:
    """Without what a reader cannot see: outer white space, and the way in which an accent is encoded."""
    return text.strip() if text.isascii() else unicodedata.normalize("NFC", text.strip(INVISIBLE))


def folded(label: str) -> str:
    """Without what seldom has meaning: case, width, spacing, control codes, curled quotes, a final full stop."""
    plain = label if label.isascii() else unicodedata.normalize("NFKC", label).translate(_TYPOGRAPHY)
    plain = plain if plain.isprintable() else _UNPRINTED.sub("", plain)
    return " ".join(plain.casefold().split()).rstrip(".。")


OBJECT = np.dtype(object)


def labels(names: Any) -> pd.Index:
    """An index that cannot be edited, so that results may share it."""
    array = np.array(names, OBJECT)
    array.flags.writeable = False
    return pd.Index(array, OBJECT, copy=False, tupleize_cols=False)
