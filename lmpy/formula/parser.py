"""Text to an R expression tree, by precedence climbing. Nothing here runs what it reads.

>>> from lmpy.formula.parser import parse
>>> tree = parse("y~a*b+I( x**2 )")
>>> tree.text
'y ~ a * b + I(x^2)'
>>> [child.text for child in tree.children[1].children]
['a * b', 'I(x^2)']
"""

import math
import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from lmpy.common.errors import FormulaError
from lmpy.common.limits import MAX_FORMULA_LENGTH, MAX_NESTING
from lmpy.common.numerals import format_number
from lmpy.formula.syntax import RESERVED, Call, Chain, Literal, Name, Node, Span, TableColumn, quote, spell_name

TOKEN = re.compile(
    r"""
      (?P<space> \s+ | \#[^\n]* )
    | (?P<number> (?: 0[xX][0-9a-fA-F]{1,16} | (?:[0-9]+\.?[0-9]*|\.[0-9]+) (?:[eE][+-]?[0-9]+)? ) L? )
    | (?P<name> (?: [\w.] | [^\x00-\x7f\s] )+ (?: ::[\w.]+ )? )
    | (?P<backticked> `(?:[^`\\]|\\.)+` )
    | (?P<string> "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' )
    | (?P<operator> %[^%\s]*% | \*\* | && | \|\| | <- | [<>=!]= | [-+*/^:~<>!&|=(),$\[\]] )
    """,
    re.VERBOSE | re.DOTALL,
)

# R's precedence, from the loosest.
BINARY = (
    {"~": 1, "|": 2, "||": 2, "&": 3, "&&": 3}
    | dict.fromkeys(["<", ">", "<=", ">=", "==", "!="], 5)
    | {"+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, "%%": 8, "%/%": 8, "%*%": 8, ":": 9, "^": 11}
)
PREFIX = {"~": 1, "!": 4, "+": 10, "-": 10}
COMPARISON = BINARY["=="]
UNSPACED = frozenset({"/", "^", ":", "%%", "%/%"})
CONSTANTS = {"TRUE": True, "FALSE": False, "NULL": None, "NA": math.nan, "NaN": math.nan, "Inf": math.inf}

ADVICE = {
    "=": "To compare, write ==.",
    "<-": "A formula cannot assign. To compare with a negative number, write < - with a space.",
    "$": "It goes between a table and its column, as in d$y. In a name, it needs `backticks`.",
    "%": "The operators with % are %in%, %%, %/% and %*%.",
    "and": "Write & for 'and'.",
    "or": "Write | for 'or'.",
    "in": "Write %in%.",
    "if": "Write ifelse(test, yes, no).",
    "function": "Pass your own functions in env=.",
} | dict.fromkeys("\"'`", "This quote is empty or never closed.")


class Token(NamedTuple):
    kind: str
    text: str
    span: Span


def _unexpected(text: str, span: Span, otherwise: str = "") -> FormulaError:
    """Return the error for a stray token, with the advice for that token if there is any, or else `otherwise`."""
    advice = ADVICE.get("%" if text.startswith("%") else text, otherwise)
    return span.error(f"Unexpected {repr(text[:40]) if text else 'end of the text'}. {advice}".strip())


def _tokenize(source: str) -> list[Token]:
    """Cut the text into tokens, drop the spaces and comments, and add a token for the end."""
    tokens = []
    position = 0
    while position < len(source):
        match = TOKEN.match(source, position)
        if match is None or match.lastgroup is None:
            advice = "If it is part of a name, put the name in `backticks`."
            raise _unexpected(source[position], Span(source, position, position + 1), advice)
        if match.lastgroup != "space":
            text = "^" if match[0] == "**" else match[0]
            tokens.append(Token(match.lastgroup, text, Span(source, *match.span())))
        position = match.end()
    return [*tokens, Token("end", "", Span(source, position, position))]


def _unquote(text: str) -> str:
    """Return the text between a pair of quotes or backticks, with its escapes undone."""

    def unescape(match: re.Match[str]) -> str:
        code = match[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else {"n": "\n", "t": "\t", "r": "\r"}.get(code, code)

    return re.sub(r"\\(u[0-9a-fA-F]{4}|.)", unescape, text[1:-1], flags=re.DOTALL)


def _number(token: Token) -> Literal:
    """Return the node for a numeral, which holds an integer if it ends in L or is too long for a float."""
    digits = token.text.removesuffix("L")
    value = float(int(digits, 16)) if digits[:2] in ("0x", "0X") else float(digits)
    if digits != token.text and value.is_integer():
        return Literal(f"{int(value)}L", token.span, (), int(value))
    text = format_number(value)
    if 2**53 <= value < 2**128 and digits[:2] not in ("0x", "0X"):  # A float would round an identifier.
        whole = int(Decimal(digits))
        return Literal(text if Decimal(text) == whole else str(whole), token.span, (), whole)
    return Literal(text, token.span, (), value)


class _Parser:
    """A place in the tokens, with a method to read each form of the grammar from there."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = _tokenize(source)
        self.position = 0

    @property
    def token(self) -> Token:
        return self.tokens[self.position]

    def advance(self) -> Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def since(self, start: int) -> Span:
        """Return the span from `start` to the end of the last token read."""
        return Span(self.source, start, self.tokens[self.position - 1].span.end)

    def expect(self, text: str, opened: Token | None = None) -> None:
        """Read a token that must come next. `opened` is the bracket that it would close."""
        if self.token.text == text:
            self.advance()
        elif opened and self.token.kind == "end":
            raise opened.span.error(f"This {opened.text!r} is never closed.")
        else:
            advice = "An operator is missing, or a name with spaces needs `backticks`."
            raise _unexpected(self.token.text, self.token.span, "" if self.token.kind == "operator" else advice)

    def expression(self, above: int, depth: int) -> Node:
        """Parse for as long as the operators bind tighter than `above`."""
        start = self.token.span.start
        node = self.operand(depth)
        while BINARY.get(self.token.text, 0) > above:
            precedence = BINARY[self.token.text]
            operands = [node]
            text = [node.text]
            operators: list[str] = []
            while BINARY.get(self.token.text) == precedence:
                if operators and precedence == COMPARISON:
                    raise self.token.span.error("Comparisons do not chain. Write (a < b) & (b < c).")
                operator = self.advance().text
                # Only ^ groups from the right.
                operands.append(self.expression(precedence - (operator == "^"), depth + 1))
                operators.append(operator)
                text += [operator if operator in UNSPACED else f" {operator} ", operands[-1].text]
            node = Chain("".join(text), self.since(start), tuple(operands), tuple(operators))
        return node

    def operand(self, depth: int) -> Node:
        """Parse one operand, with any prefix operator before it and any indices after it."""
        token = self.advance()
        start = token.span.start
        if depth > MAX_NESTING:
            raise _too_deep(token.span)
        if token.text in PREFIX:
            inner = self.expression(PREFIX[token.text], depth + 1)
            return Call(token.text + inner.text, self.since(start), (inner,), token.text, (None,))
        node = self.primary(token, depth)
        while self.token.text == "[":
            depth += 1
            if depth > MAX_NESTING:
                raise _too_deep(self.token.span)
            children, keywords, text = self.arguments(self.advance(), "]", depth)
            node = Call(f"{node.text}[{text}]", self.since(start), (node, *children), "[", (None, *keywords))
        return node

    def primary(self, token: Token, depth: int) -> Node:
        """Parse the literal, name, call or bracketed expression that starts with `token`."""
        start = token.span.start
        if token.kind == "number":
            return _number(token)
        if token.kind == "string":
            value = _unquote(token.text)
            return Literal(quote(value, '"'), token.span, (), value)
        if token.text in CONSTANTS:
            return Literal(token.text, token.span, (), CONSTANTS[token.text])
        if token.text == "(":
            inner = self.expression(0, depth + 1)
            self.expect(")", token)
            return Call(f"({inner.text})", self.since(start), (inner,), "(", (None,))
        if token.text == "[":  # A Python list.
            children, keywords, text = self.arguments(token, "]", depth)
            return Call(f"[{text}]", self.since(start), children, "c", keywords)
        if token.kind not in ("name", "backticked") or token.text in RESERVED:
            raise _unexpected(token.text, token.span, "A variable should come here.")
        name = token.text if token.kind == "name" else _unquote(token.text)
        if self.token.text != "(":
            return self.table_column(name, start) or Name(spell_name(name), token.span, (), name)
        children, keywords, text = self.arguments(self.advance(), ")", depth)
        if token.kind == "backticked" and spell_name(name) != name:
            raise token.span.error("A function's name needs no backticks.")
        return Call(f"{name}({text})", self.since(start), children, name, keywords)

    def table_column(self, table: str, start: int) -> TableColumn | None:
        """Parse the $y or [["y"]] after a name, or return None if neither is there."""
        ahead = self.tokens[self.position : self.position + 5]
        shape = [token.text if token.kind == "operator" else token.kind for token in ahead]
        if shape[0] == "$" and shape[1] in ("name", "backticked", "string"):
            column = ahead[1].text if shape[1] == "name" else _unquote(ahead[1].text)
            ending = f"${spell_name(column)}"
            length = 2
        elif shape == ["[", "[", "string", "]", "]"]:
            column = _unquote(ahead[2].text)
            ending = "[[" + quote(column, '"') + "]]"
            length = 5
        else:
            return None
        self.position += length
        text = spell_name(table) + ending
        return TableColumn(text, self.since(start), (), text, table, column)

    def arguments(self, opened: Token, close: str, depth: int) -> tuple[tuple[Node, ...], tuple[str | None, ...], str]:
        """Parse arguments up to the closing bracket, and return their nodes, their keywords and their text."""
        children: list[Node] = []
        keywords: list[str | None] = []
        while self.token.text != close or children:
            keyword = None
            if self.token.kind in ("name", "backticked", "string") and self.tokens[self.position + 1].text == "=":
                token = self.advance()
                keyword = token.text if token.kind == "name" else _unquote(token.text)
                self.advance()
            if close == "]" and self.token.text in (",", "]"):  # The gap in X[, 1].
                children.append(Literal("", self.token.span, (), None))
            else:
                children.append(self.expression(0, depth + 1))
            keywords.append(keyword)
            if self.token.text != ",":
                break
            self.advance()
        self.expect(close, opened)
        texts = (f"{spell_name(k)} = {c.text}" if k else c.text for k, c in zip(keywords, children))
        return tuple(children), tuple(keywords), ", ".join(texts)


def _too_deep(span: Span) -> FormulaError:
    return span.error(f"This is nested more than {MAX_NESTING} deep. Compute part of it as a column first.")


@lru_cache(maxsize=256)
def parse(source: str) -> Node:
    """Return the tree of an expression or a formula."""
    if len(source) > MAX_FORMULA_LENGTH:
        raise FormulaError(f"The text has more than {MAX_FORMULA_LENGTH:,} characters. Use `.` or a matrix.")
    parser = _Parser(source)
    tree = parser.expression(0, 0)
    parser.expect("")
    # A left operand is wrapped without recursion, so the tree can be deeper than the parse was.
    level = [tree]
    for _ in range(MAX_NESTING + 1):
        level = [child for node in level for child in node.children]
    if level:
        raise _too_deep(level[0].span)
    return tree
