"""The file itself: one JSON object with a version and a digest, read within limits and replaced in one step."""

import hashlib
import json
import os
import re
import secrets
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from lmpy.common.errors import LmpyError
from lmpy.common.limits import MAX_FILE_BYTES, MAX_FILE_NESTING, MAX_FILE_PARTS
from lmpy.storage.fields import VERSION, Entry, TooLarge, integer, refuse_too_many

FORMAT = "lmpy fit"
OPENING = b'{"format":"lmpy fit"'
# The closing quote is optional, so that a text which never ends is not searched again from each quote inside it.
TEXT = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?', re.DOTALL)
NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class Unreadable(LmpyError):
    """A file that holds no fit for this release. The message follows the file's name."""


def _json(value: Any, sort_keys: bool = False) -> bytes:
    """Return compact JSON in UTF-8. That has no lone surrogates, so those become JSON's own escapes."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"), sort_keys=sort_keys)
    return text.encode("utf-8", "backslashreplace")


def digest(fit: Any) -> str:
    """Return the SHA-256 of the fit's values, which indenting the file or sorting its keys does not change."""
    return hashlib.sha256(_json(fit, sort_keys=True)).hexdigest()


def _count_values(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_count_values, value.values()))
    if not isinstance(value, list):
        return 1
    return sum(map(_count_values, value)) if value and isinstance(value[0], dict | list) else len(value)


def encode(fit: dict[str, Any]) -> bytes:
    """Return the content of the file for a fit's record."""
    refuse_too_many(_count_values(fit))  # Counting is far quicker than making the text.
    return _json({"format": FORMAT, "version": VERSION, "sha256": digest(fit), "fit": fit}) + b"\n"


def _refuse_too_long(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLarge(f"it has more than {MAX_FILE_BYTES:,} bytes")


def _check_outline(content: bytes) -> None:
    """Count what parsing would make, before it takes the memory."""
    _refuse_too_long(len(content))
    if OPENING.startswith(content.strip()):
        raise Unreadable("is cut short: it ends before the fit begins. Copy or save it again.")
    if not content.lstrip().startswith(b"{"):
        raise Unreadable("is not a saved fit. load() opens the JSON files of fit.save(), and never a pickle.")
    refuse_too_many(content.count(b'"') // 2)
    bare = TEXT.sub(b"", content)
    refuse_too_many(bare.count(b","))
    brackets = np.frombuffer(bare.translate(None, NOT_BRACKETS), np.uint8)
    if len(brackets) > 2 * MAX_FILE_PARTS:
        raise TooLarge(f"it has more than {MAX_FILE_PARTS:,} lists and objects")
    depths = np.cumsum(np.where(np.isin(brackets, list(b"[{")), 1, -1))
    if depths.max() > MAX_FILE_NESTING:
        raise LmpyError(f"Its brackets are more than {MAX_FILE_NESTING} deep.")
    if depths.min() > 0:
        raise Unreadable("is cut short: it ends inside the fit. Copy or save it again.")


def _integer(digits: str) -> int:
    if len(digits) > 20:  # Reading a long one takes time that grows with the square of its length.
        raise ValueError("A whole number has more than 20 digits")
    return int(digits)


def decode(content: bytes) -> Entry:
    """Return the fit's record, if the file is whole, unchanged and of a format that this release knows."""
    content = content.removeprefix(b"\xef\xbb\xbf")  # Some editors add a byte order mark.
    _check_outline(content)
    try:
        whole = Entry(json.loads(content.decode("utf-8"), parse_int=_integer), "file")
    except ValueError as error:
        raise LmpyError(f"It is not JSON in UTF-8: {error}.") from None
    if whole.value.get("format") != FORMAT:
        raise Unreadable("is not a saved fit. load() opens only the files of fit.save().")
    version = integer(1).read(whole["version"], None)
    if version > VERSION:
        raise Unreadable(f"is in a newer format, {version}, and this lmpy reads up to format {VERSION}. Upgrade lmpy.")
    fit = whole["fit"].value
    try:
        actual = digest(fit)
    except ValueError:
        raise LmpyError("It has a number that is not finite, which JSON does not allow.") from None
    if actual != whole["sha256"].value:
        raise LmpyError("It has been changed since it was saved, and does not match its digest.")
    return Entry(fit, "fit", version)


def read_file(path: Path) -> bytes:
    _refuse_too_long(path.stat().st_size)
    with path.open("rb") as file:
        return file.read(MAX_FILE_BYTES + 1)


def replace_file(path: Path, content: bytes) -> None:
    """Write beside the file and then rename, so that a failure leaves the old one whole."""
    target = Path(os.path.realpath(path))  # A link stays a link.
    if target.exists() and not target.is_file():
        raise LmpyError(f"{str(path)!r} is a folder or a device. Give the name of a file, such as 'fit.json'.")
    temporary = target.with_name(f".lmpy-{secrets.token_hex(8)}.tmp")
    try:
        if target.exists():  # Renaming would replace even a file that may not be written.
            os.close(os.open(target, os.O_WRONLY))
        file = temporary.open("xb")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
