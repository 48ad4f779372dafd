"""The tree of an R expression.

Each node carries `text`, the expression as R would write it back. That is how `I( x**2 )` comes to label a
coefficient as `I(x^2)`, and how two spellings of one variable are known to be the same.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from lmpy.common.errors import FormulaError

RESERVED = frozenset(
    {"if", "else", "repeat", "while", "function", "for", "next", "break", "in"}
    | {"TRUE", "FALSE", "NULL", "Inf", "NaN", "NA"}
)
ESCAPES = {"\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}


class Span(NamedTuple):
    """Where a node stands in what the user typed."""

    source: str
    start: int
    end: int

    @property
    def typed(self) -> str:
        """The text of the span, exactly as the user typed it."""
        return self.source[self.start : self.end]

    def show(self) -> str:
        """Return the text around the span, with carets under the span itself."""
        first = max(0, self.start - 50)
        last = min(self.end, self.start + 60)
        before = ("..." if first else "") + self.source[first : self.start]
        after = self.source[last : last + 30] + ("..." if len(self.source) > last + 30 else "")
        marked = self.source[self.start : last]
        line = re.sub(r"\s", " ", before + marked + after)
        return f"\n    {line}\n    {' ' * display_width(before)}{'^' * max(1, display_width(marked))}"

    def error(self, message: str) -> FormulaError:
        """Return an error that gives the message and points at the span."""
        return FormulaError(message + self.show())


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """A part of an expression, with its text as R writes it, its place in what was typed, and its own parts."""

    text: str
    span: Span
    children: tuple["Node", ...]


@dataclass(frozen=True, slots=True, eq=False)
class Name(Node):
    """The name of a column or a constant."""

    name: str


@dataclass(frozen=True, slots=True, eq=False)
class TableColumn(Name):
    """A column written with its table, as d$y or d[["y"]]. It is one variable, whose name is the whole text."""

    table: str
    column: str


@dataclass(frozen=True, slots=True, eq=False)
class Literal(Node):
    """A number, a string, TRUE or FALSE; NA is NaN, and NULL is None."""

    value: float | int | str | bool | None


@dataclass(frozen=True, slots=True, eq=False)
class Call(Node):
    """A function or a prefix operator. Brackets are the functions "(" and "[".

    `keywords` has an entry for each child: its name, or None where it is given by position.
    """

    function: str
    keywords: tuple[str | None, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Chain(Node):
    """Operands joined, from the left, by operators of equal precedence.

    `a + b - c` is one node, so a sum of thousands of predictors does not make a deep tree.
    """

    operators: tuple[str, ...]


def walk(node: Node) -> Iterator[Node]:
    """Yield a node and all the nodes under it, from left to right."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(node.children))


def names_in(node: Node) -> list[str]:
    """Return the names that an expression looks up, with any repeats."""
    return [part.name for part in walk(node) if isinstance(part, Name)]


def quote(text: str, mark: str) -> str:
    """Put text between two of this quotation mark, with R's escapes."""
    return mark + "".join("\\" + c if c == mark else ESCAPES.get(c, c) for c in text) + mark


@lru_cache(maxsize=4096)
def spell_name(name: str) -> str:
    """Return a name as a formula must have it: in backticks, unless it is plain."""
    plain = (
        all(c in "._" or unicodedata.category(c)[0] in "LM" or c.isdecimal() for c in name)
        and re.match(r"[^\W\d_]|\.(?!\d)", name)
        and name not in RESERVED
    )
    return name if plain else quote(name, "`")


def name_node(name: str) -> Name:
    """Return the node for a column that the user did not have to type."""
    text = spell_name(name)
    return Name(text, Span(text, 0, len(text)), (), name)


def label(node: Node) -> str:
    """Return what a variable is called in a model frame, where a bare name needs no backticks."""
    return node.name if isinstance(node, Name) else node.text


def backticks_hint(source: str, columns: Iterable[str], at: int | None = None) -> str:
    """Return advice if `source` names a column, such as Weight (lb), without the backticks that it needs.

    With `at`, only a name that covers that place in the source counts.
    """
    unquoted = re.sub(r"`[^`]*`", lambda quoted: "`" * len(quoted[0]), source)
    for name in sorted((name for name in columns if name.strip() and name in unquoted), key=len, reverse=True):
        places = re.finditer(rf"(?<![\w.]){re.escape(name)}(?![\w.])", unquoted)
        if spell_name(name) != name and any(at is None or place.start() <= at < place.end() for place in places):
            return f"The column {name!r} needs backticks: write {spell_name(name)}."
    return ""


def display_width(text: str) -> int:
    """Count the columns that text takes in a terminal."""
    if text.isascii():
        return len(text)
    marks = sum(unicodedata.category(c) in ("Mn", "Me", "Cf") for c in text)
    return len(text) - marks + sum(unicodedata.east_asian_width(c) in "WF" for c in text)
