"""A formula's tree to its terms.

Outside a call, the operators are an algebra on sets of terms, and whatever else is there is a variable:

>>> terms = expand("y ~ (a + b)^2 + log(x) %in% a - 1")
>>> terms.labels, terms.intercept
(('a', 'b', 'a:b', 'a:log(x)'), False)

The terms, the sets and the operators `-` and `:` are formulaic's. R differs from it on the rest.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import TypeAlias

from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.types import Factor, OrderedSet, Term

from lmpy.errors import FormulaError, did_you_mean, warn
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
    variables : those of the right side, by their text, that some term uses.
    terms : each a tuple of variables, main effects first.
    offsets : the calls of offset().
    subtracted : the variables that were written, but that no term uses. They are never read.
    absent : the terms that were subtracted, but were not there.
    self_crossed : the variables that were crossed with themselves, as in x * x, which is only x.
    response_on_right : whether the response was also written as a term, which is left out.
    """

    text: str
    response: Node | None
    variables: dict[str, Node]
    terms: tuple[tuple[str, ...], ...]
    offsets: tuple[Node, ...]
    intercept: bool
    subtracted: tuple[Node, ...] = ()
    absent: tuple[str, ...] = ()
    self_crossed: tuple[str, ...] = ()
    response_on_right: bool = False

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
        self.absent: list[Term] = []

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
            return self.difference(OrderedSet(), node.children[0], adding)
        if isinstance(node, Chain) and node.operators[0] in ("|", "||"):
            raise _bar_error(node)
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
                terms = dict.fromkeys(self.difference(OrderedSet(terms), operand, adding))
            self.checked(terms, node)
        return OrderedSet(terms)

    def difference(self, terms: TermSet, operand: Node, adding: bool) -> TermSet:
        removed = self.expand(operand, not adding)
        absent = [term for term in removed if term not in terms]
        if len(absent) < len(removed):  # In a + b - a * b, the a:b that is not there is no slip.
            absent = [term for term in absent if len(term.factors) == 1]
        self.absent += absent
        return _without(terms, removed)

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


def _bar_error(node: Chain) -> FormulaError:
    group = node.children[-1].text
    span = node.span
    if span.source[: span.start].rstrip().endswith("("):
        cause = f"Random effects, as in a mixed model, are not fitted. For fixed ones, write + factor({group})."
    else:
        cause = f"Fixed effects cannot be absorbed with |. Write + factor({group}) in its place."
    return span.error(f"{cause} For a logical 'or', put it in I().")


def _self_crossed(right: Node) -> tuple[str, ...]:
    """The variables that are written on both sides of a * or a :, outside any function."""
    found: dict[str, None] = {}

    def variables(node: Node) -> set[str]:
        if isinstance(node, Call) and node.function == "(":
            return variables(node.children[0])
        if not (isinstance(node, Chain) and ALGEBRA.issuperset(node.operators)):
            return {node.text}
        seen: set[str] = set()
        for operator, operand in zip(("+", *node.operators), node.children):
            these = variables(operand)
            if operator in ("*", ":"):
                found.update(dict.fromkeys(sorted(seen & these)))
            seen |= these
        return seen

    variables(right)
    return tuple(found)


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
    kept = [term for term in terms if not response or term != (response.text,)]
    used = set(chain(*kept))
    unused = (node for text, node in expander.variables.items() if text not in used and text not in offsets)
    # In y ~ . - y the response is taken out twice, which does no harm.
    harmless = offsets.keys() | ({*map(spell_name, taken), response.text} if response else set())
    absent = (":".join(factor.expr for factor in term.factors) for term in expander.absent)

    text = parse(formula).text
    if has_dot(formula) and expander.dot:
        dot = " + ".join(name.text for name in expander.dot)
        bare = _is_dot(right) or len(expander.dot) == 1
        spelt = _replace_dots(parse(right.text), dot if bare else f"({dot})")
        text = text.removesuffix(right.text) + spelt
    return Terms(
        text,
        response,
        {text: node for text, node in expander.variables.items() if text in used},
        tuple(kept),
        tuple(offsets.values()),
        expander.intercept,
        subtracted=tuple(node for node in unused if node is not response),
        absent=tuple(label for label in absent if label not in harmless),
        self_crossed=_self_crossed(right),
        response_on_right=len(kept) < len(terms),
    )


def warn_of_idle_terms(terms: Terms) -> None:
    """Say what was written to no effect. This is apart from `expand`, whose results are cached."""
    if terms.response and terms.response_on_right:
        warn(f"The response {terms.response.text} is also on the right of the ~, where it is left out. Remove it.")
    for label in terms.absent:
        mend = did_you_mean(label, terms.labels) or " Remove it, or for arithmetic write I(a - b)."
        warn(f"Subtracting {label} does nothing, because it is not among the terms before it.{mend}")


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
    warn_of_idle_terms(new)
    return replace(expand(replace(new, offsets=kept).simplified()), self_crossed=_self_crossed(right))


def _subtracted(node: Node) -> list[Node]:
    if not isinstance(node, Chain):
        return []
    return [operand for operator, operand in zip(node.operators, node.children[1:]) if operator == "-"]
