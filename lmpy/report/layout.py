"""The parts of a report, and their layout as R's text on a console 80 columns wide.

A report is a list of parts. Each is a line of text, a table (`Grid`), a named vector (`Strip`), or a group of parts
that exports leave out (`Aside`).

>>> print(to_text([Title("Means:"), Grid(["mean", "n"], ["a", "b"], [["2.5", "10.0"], ["4", "6"]])]))
Means:
  mean n
a  2.5 4
b 10.0 6
"""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from lmpy.formula.parser import BINARY
from lmpy.formula.syntax import display_width

WIDTH = 80

# Each has the width of its sign, so that columns stay in line.
PLAIN_SIGNS = {"‘": "'", "’": "'", "×": "x"}


def pad(text: str, width: int, left: bool = False) -> str:
    """Return the text padded with blanks to this width on a console, aligned to the right unless `left`."""
    blanks = " " * (width - display_width(text))
    return text + blanks if left else blanks + text


def widest(texts: Iterable[str]) -> int:
    """Return the width on a console of the widest text."""
    return max(map(display_width, texts), default=0)


def _printable(text: str) -> str:
    """Return the text with control characters escaped, so that a line break in a name cannot break a table."""
    return text if text.isprintable() else re.sub(r"[\x00-\x1f\x7f]", lambda match: repr(match[0])[1:-1], text)


class Title(str):
    """A line that heads what follows."""


@dataclass
class Grid:
    """A table of text. Where it is too wide, R prints it in several runs of columns.

    Attributes
    ----------
    columns : the cells, a column at a time.
    left : the columns that are aligned to the left, header and all.
    centred : whether to centre the columns on a page, where blanks cannot line up the decimals.
    """

    header: Sequence[str]
    labels: Sequence[str]
    columns: Sequence[Sequence[str]]
    gap: int = 1
    left: Sequence[int] = ()
    centred: bool = False

    def lines(self) -> Iterator[str]:
        labels = ["", *map(_printable, self.labels)]
        margin = widest(labels)
        runs: list[list[list[str]]] = []
        used = WIDTH
        for j, (name, cells) in enumerate(zip(self.header, self.columns)):
            texts = [_printable(text) for text in (name, *cells)]
            width = widest(texts)
            if used + self.gap + width >= WIDTH:
                runs.append([[pad(label, margin, left=True) for label in labels]])
                used = margin
            runs[-1].append([pad(text, width, j in self.left) for text in texts])
            used += self.gap + width
        for run in runs:
            yield from map((" " * self.gap).join, zip(*run))


@dataclass
class Strip:
    """A named vector: names over values, all of one width, on as many lines as they need."""

    names: Sequence[str]
    values: Sequence[str]
    gap: int = 1

    def lines(self) -> Iterator[str]:
        names = list(map(_printable, self.names))
        width = widest([*names, *self.values])
        per_line = max(1, WIDTH // (width + self.gap))
        for start in range(0, len(names), per_line):
            for texts in (names, self.values):
                yield "".join(pad(text, width) + " " * self.gap for text in texts[start : start + per_line])


@dataclass
class Aside:
    """Parts that belong on a screen, but not in a table exported for a paper."""

    parts: Sequence["Part"]


Part = str | Grid | Strip | Aside


def flatten(parts: Iterable[Part], asides: bool = True) -> Iterator[str | Grid | Strip]:
    """Yield the parts, with each `Aside` replaced by its contents, or left out if `asides` is false."""
    for part in parts:
        if not isinstance(part, Aside):
            yield part
        elif asides:
            yield from flatten(part.parts)


def to_text(parts: Iterable[Part]) -> str:
    return "\n".join(line for part in flatten(parts) for line in ([part] if isinstance(part, str) else part.lines()))


def for_console(text: str) -> str:
    """Return the text with ASCII in place of any quotes and signs that the console cannot encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.translate(
        {ord(sign): plain for sign, plain in PLAIN_SIGNS.items() if not sign.encode(encoding, "ignore")}
    )


def wrap_code(code: str, cutoff: int = 60) -> str:
    """Break R code as R does: after the first comma or spaced operator past the cutoff.

    The indent of a break lasts to the end of that operator's operand, or of that comma's arguments.
    """
    lines = [""]
    depth = 0
    breaks: list[tuple[int, int]] = []  # The depth of brackets and the precedence of each one still in force.
    for token in re.findall(r"""`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*"|, | [^\s\w`"(]+(?:in%)? |.""", code, re.DOTALL):
        lines[-1] += token
        depth += (token in "([") - (token in ")]")
        precedence = 0 if token == ", " else BINARY.get(token.strip()) if token[0] == " " or token == "/" else None
        ended = (depth + 1, 0) if precedence is None else (depth, max(precedence, 1))
        breaks = [earlier for earlier in breaks if earlier < ended]
        if precedence is not None and token != "/" and len(lines[-1].encode(errors="replace")) > cutoff:
            breaks += [] if (depth, precedence) in breaks else [(depth, precedence)]
            lines.append("    " * len(breaks[:4]) + "  " * len(breaks[4:]))
    return "\n".join(lines)
