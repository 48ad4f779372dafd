"""Signs, in the names of a table's columns, that its file was read with the wrong separator or header row."""

import re
from collections.abc import Sequence

from lmpy.common.errors import first_few

# What pandas and polars call a column whose heading is blank. Arrow leaves it blank.
UNNAMED = re.compile(r"Unnamed: \d+|__UNNAMED__\d+|_duplicated_\d+|")


def misread_hint(absent: str, names: Sequence[str]) -> str:
    """Why a table may lack the column `absent`, or nothing if its names look sound."""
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
