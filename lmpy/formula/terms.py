"""A formula's tree to its terms.

Outside a call, the operators are an algebra on sets of terms, and whatever else is there is a variable:

>>> terms = expand("y ~ (a + b)^2 + log(x) %in% a - 1")
>>> terms.labels, terms.intercept
(('a', 'b', 'a:b', 'a:log(x)'), False)

The terms, the sets and the operators `-` and `:` are formulaic's. R differs from it on the rest.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import TypeAlias

from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.types import Factor, OrderedSet, Term

from lmpy.errors import FormulaError
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Call, Chain, Literal, Name, Node, name_node, names_in, spell_name, walk
from lmpy.limits import MAX_COLUMNS, MAX_PRODUCTS

TermSet: TypeAlias = OrderedSet[Term]

_BINARY = {op.symbol: op.to_terms for op in DefaultOperatorResolver().operators if op.arity == 2}
_without, _interact = _BINARY["-"], _BINARY[":"]
ALGEBRA = frozenset({"+", "-", "*", "/", ":", "^", "%in%"})


@dataclass(frozen=True)
class Terms:
    """A formula, expanded.

    Attributes
    ----------
    text : the formula as R writes it, with `.` spelt out.
    response : the left side, if there is one.
    variables : those of the right side, by their text. One that was subtracted is still here: as in R,
        a row on which it is missing is dropped.
    terms : each a tuple of variables, main effects first.
    offsets : the calls of offset().
    """

    text: str
    response: Node | None
    variables: dict[str, Node]
    terms: tuple[tuple[str, ...], ...]
    offsets: tuple[Node, ...]
    intercept: bool

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(":".join(term) for term in self.terms)

    @cached_property
    def predictors(self) -> dict[str, Node]:
        """The variables that some term uses."""
        used = set(chain(*self.terms))
        return {text: node for text, node in self.variables.items() if text in used}

    @cached_property
    def covered(self) -> tuple[frozenset[str], ...]:
        """For each term, the variables without which it is empty or is contained in an earlier term."""
        earlier: set[frozenset[str]] = {frozenset()}
        covered = []
        for term in map(frozenset, self.terms):
            margins = {text: term - {text} for text in term}
            covered.append(
                frozenset(t for t, m in margins.items() if m in earlier or any(m <= other for other in earlier))
            )
            earlier.add(term)
        return tuple(covered)

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return (*([self.response] if self.response else []), *self.variables.values(), *self.offsets)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Every name that the formula looks up."""
        return tuple(dict.fromkeys(name for node in self.nodes for name in names_in(node)))

    def spell(self, term: Iterable[str]) -> str:
        """A term as it was typed, which keeps every digit of its numbers."""
        return ":".join(_as_operand(self.variables[variable]) for variable in term)

    def right_side(self, terms: Iterable[tuple[str, ...]] | None = None) -> str:
        """The formula's own terms, or others of its variables, as a plain sum."""
        parts = [self.spell(term) for term in (self.terms if terms is None else terms)]
        parts += [offset.span.typed for offset in self.offsets]
        return (" + ".join(parts) or "1") + ("" if self.intercept else " - 1")

    def simplified(self, terms: Iterable[tuple[str, ...]] | None = None) -> str:
        return f"{self.response.span.typed if self.response else ''} ~ {self.right_side(terms)}"


def _as_operand(node: Node) -> str:
    is_operation = isinstance(node, Chain) or (isinstance(node, Call) and node.function == "!")
    return f"({node.span.typed})" if is_operation else node.span.typed


def _is_dot(node: Node) -> bool:
    return isinstance(node, Name) and node.name == "."


def _is_offset(node: Node) -> bool:
    return isinstance(node, Call) and node.function.removeprefix("stats::") == "offset"


def _sides(formula: str) -> tuple[Node | None, Node]:
    tree = parse(formula)
    if isinstance(tree, Call) and tree.function == "~":
        return None, tree.children[0]
    if isinstance(tree, Chain) and tree.operators == ("~",):
        return tree.children[0], tree.children[1]
    raise tree.span.error("A formula has one ~, between the response and the predictors, as in 'y ~ x'.")


class _Expander:
    def __init__(self, dot: list[Name]) -> None:
        self.dot = dot
        self.variables: dict[str, Node] = {}
        self.intercept = True
        self.products = 0

    def expand(self, node: Node, adding: bool = True) -> TermSet:
        """The terms of `node`. On the right of a minus, `adding` is false and 1 takes the intercept away."""
        if isinstance(node, Literal):
            if node.value is not None and node.value not in (0, 1):
                raise node.span.error("A constant in a formula can only be 0 or 1. Put arithmetic in I().")
            if node.value is not None:
                self.intercept = (node.value == 1) == adding
            return OrderedSet()
        if isinstance(node, Call) and node.function in ("(", "+"):
            return self.expand(node.children[0], adding)
        if isinstance(node, Call) and node.function == "-":
            self.expand(node.children[0], not adding)
            return OrderedSet()
        if isinstance(node, Chain) and node.operators[0] == "^":
            return self.power(node, adding)
        if isinstance(node, Chain) and node.operators[0] in "+-":
            return self.sum(node, adding)
        if isinstance(node, Chain) and ALGEBRA.issuperset(node.operators):
            terms = self.expand(node.children[0], adding)
            for operator, operand in zip(node.operators, node.children[1:]):
                terms = self.product(operator, terms, self.expand(operand, adding), node)
            return terms
        variables = self.dot if _is_dot(node) else [node]
        for variable in variables:
            self.variables.setdefault(variable.text, variable)
        return self.checked(OrderedSet(Term([Factor(variable.text)]) for variable in variables), node)

    def sum(self, node: Chain, adding: bool) -> TermSet:
        terms: dict[Term, None] = {}
        for operator, operand in zip(("+", *node.operators), node.children):
            if operator == "+":
                terms |= dict.fromkeys(self.expand(operand, adding))
            else:
                terms = dict.fromkeys(_without(OrderedSet(terms), self.expand(operand, not adding)))
            self.checked(terms, node)
        return OrderedSet(terms)

    def product(self, operator: str, left: TermSet, right: TermSet, node: Node) -> TermSet:
        if not left:
            return left
        if operator == "%in%":
            right = _as_one(right)
        outer = _as_one(left) if operator == "/" else left
        self.products += len(outer) * len(right)
        if self.products > MAX_PRODUCTS:
            raise self.too_many(node)
        crossed = _interact(outer, right)
        kept = {"*": chain(left, right), "/": left}.get(operator, ())
        return self.checked(OrderedSet(chain(kept, crossed)), node)

    def power(self, node: Chain, adding: bool) -> TermSet:
        base, exponent = node.children
        order = exponent.value if isinstance(exponent, Literal) else None
        terms = self.expand(base, adding)
        if len(terms) == 1 and len(next(iter(terms)).factors) == 1 and "." not in names_in(base):
            raise node.span.error(
                f"In a formula ^ crosses terms, so this is only {base.text}. For the power, write I({node.text})."
            )
        if not isinstance(order, int | float) or not 2 <= order < float("inf"):
            raise exponent.span.error("The power of a set of terms must be a number, 2 or more.")
        result = terms
        for _ in range(min(int(order), len(terms) + 1) - 1):
            result = self.product(":", terms, result, node)
        return result

    def checked(self, terms: TermSet | dict[Term, None], node: Node) -> TermSet:
        if len(terms) > MAX_COLUMNS:
            raise self.too_many(node)
        return terms

    @staticmethod
    def too_many(node: Node) -> FormulaError:
        return node.span.error(
            f"This has too many terms: the limit is {MAX_COLUMNS:,}, from {MAX_PRODUCTS:,} products. "
            "Use a lower order of interaction, or fewer variables."
        )


def _as_one(terms: TermSet) -> TermSet:
    """The one term that has every variable of `terms`."""
    return OrderedSet([Term(factor for term in terms for factor in term.factors)])


@lru_cache(maxsize=256)
def has_dot(formula: str) -> bool:
    return "." in names_in(_sides(formula)[1])


@lru_cache(maxsize=256)
def expand(formula: str, columns: Sequence[str] = ()) -> Terms:
    """Expand a formula, in which `.` stands for the `columns` that are not in the response."""
    response, right = _sides(formula)
    if response and _is_offset(response):
        raise response.span.error("An offset goes on the right of the ~.")
    taken = set(names_in(response)) if response else set()
    expander = _Expander([name_node(column) for column in columns if column not in taken])
    if response:
        expander.variables[response.text] = response  # It comes first in any interaction that has it.
    found = expander.expand(right)

    place = {text: i for i, text in enumerate(expander.variables)}
    offsets = {text: node for text, node in expander.variables.items() if _is_offset(node)}
    terms = [tuple(sorted((f.expr for f in term.factors), key=place.__getitem__)) for term in found]
    terms = sorted((term for term in terms if offsets.keys().isdisjoint(term)), key=len)
    if response and (response.text,) in terms:
        terms.remove((response.text,))
    variables = {text: node for text, node in expander.variables.items() if text not in offsets}
    if response and not any(response.text in term for term in terms):
        del variables[response.text]

    text = parse(formula).text
    if has_dot(formula) and expander.dot:
        dot = " + ".join(name.text for name in expander.dot)
        bare = _is_dot(right) or len(expander.dot) == 1
        spelt = _replace_dots(parse(right.text), dot if bare else f"({dot})")
        text = text.removesuffix(right.text) + spelt
    return Terms(text, response, variables, tuple(terms), tuple(offsets.values()), expander.intercept)


def _replace_dots(node: Node, replacement: str) -> str:
    source, position, pieces = node.span.source, node.span.start, []
    for dot in filter(_is_dot, walk(node)):
        pieces += [source[position : dot.span.start], replacement]
        position = dot.span.end
    return "".join(pieces) + source[position : node.span.end]


def updated(old: Terms, change: str) -> Terms:
    """R's `update.formula`: on each side of `change`, `.` stands for that side of the old formula."""
    if not isinstance(change, str):
        raise FormulaError(
            f"The change must be text such as '. ~ . + x', not {type(change).__name__}. Rows go in data=."
        )
    left, right = _sides(change)
    response = old.response.span.typed if old.response else ""
    if left is not None and not _is_dot(left):
        response = _replace_dots(left, _as_operand(old.response) if old.response else spell_name("."))
    new = expand(f"{response} ~ {_replace_dots(right, f'({old.right_side()})')}")
    # R keeps an offset even where it is subtracted, which here would leave no way to remove one.
    removed = {n.text for node in _subtracted(right) for n in walk(node) if _is_offset(n)}
    kept = tuple(offset for offset in new.offsets if offset.text not in removed)
    return expand(Terms(new.text, new.response, new.variables, new.terms, kept, new.intercept).simplified())


def _subtracted(node: Node) -> list[Node]:
    if not isinstance(node, Chain):
        return []
    return [operand for operator, operand in zip(node.operators, node.children[1:]) if operator == "-"]
