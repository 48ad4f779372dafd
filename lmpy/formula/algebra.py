"""The algebra of terms: what +, -, *, :, /, ^ and %in% mean outside a function.

A term is a set of variables, and each operator makes one set of terms from two:

    a + b   both sets                 a : b      each term of a joined with each of b
    a - b   a without those of b      a * b      a + b + a:b
    a / b   a + b %in% a              (a + b)^2  (a + b) * (a + b)

>>> from lmpy.formula.algebra import Expander
>>> from lmpy.formula.parser import parse
>>> [str(term) for term in Expander(dot=[]).expand(parse("a * b - a"))]
['b', 'a:b']

The terms, the sets and the operators `-` and `:` are formulaic's. R differs from it on the rest.
"""

from itertools import chain
from typing import TypeAlias

from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.types import Factor, OrderedSet, Term

from lmpy.common.errors import FormulaError
from lmpy.common.limits import MAX_COLUMNS, MAX_PRODUCTS
from lmpy.formula.syntax import Call, Chain, Literal, Name, Node, names_in

TermSet: TypeAlias = OrderedSet[Term]

_BINARY = {op.symbol: op.to_terms for op in DefaultOperatorResolver().operators if op.arity == 2}
_without = _BINARY["-"]
_interact = _BINARY[":"]

ALGEBRA = frozenset({"+", "-", "*", "/", ":", "^", "%in%"})
# What lme4 and glmmTMB write before a random term to give its covariance a structure.
STRUCTURES = frozenset({"us", "diag", "homdiag", "cs", "homcs", "ar1", "hetar1", "toep", "homtoep", "ou", "rr"})


def is_dot(node: Node) -> bool:
    return isinstance(node, Name) and node.name == "."


class Expander:
    """The expansion of one right side, and what it has met on the way.

    Attributes
    ----------
    dot : the columns that `.` stands for.
    variables : every variable met, by its text, in the order of writing.
    intercept : whether the intercept is still in.
    products : how many products of terms have been formed, which is limited.
    absent : the terms that were subtracted, but were not there.
    """

    def __init__(self, dot: list[Name]) -> None:
        self.dot = dot
        self.variables: dict[str, Node] = {}
        self.intercept = True
        self.products = 0
        self.absent: list[Term] = []

    @property
    def absent_labels(self) -> tuple[str, ...]:
        """The labels of the terms that were subtracted, but were not there."""
        return tuple(":".join(factor.expr for factor in term.factors) for term in self.absent)

    def expand(self, node: Node, adding: bool = True) -> TermSet:
        """Return the terms of `node`. On the right of a minus, `adding` is false and 1 takes the intercept away."""
        if isinstance(node, Literal):
            if node.value is not None and node.value not in (0, 1):
                raise node.span.error("A constant in a formula can only be 0 or 1. Put arithmetic in I().")
            if node.value is not None:
                self.intercept = (node.value == 1) == adding
            return OrderedSet()
        if isinstance(node, Call) and node.function in ("(", "+") and not is_random(node):
            return self.expand(node.children[0], adding)
        if isinstance(node, Call) and node.function == "-":
            return self.difference(OrderedSet(), node.children[0], adding)
        if _has_bar(node):
            raise _bar_error(node)
        if isinstance(node, Call) and node.function in STRUCTURES and any(map(_has_bar, node.children[:1])):
            raise _structure_error(node)
        if isinstance(node, Chain) and node.operators[0] == "^":
            return self.power(node, adding)
        if isinstance(node, Chain) and node.operators[0] in "+-":
            return self.sum(node, adding)
        if isinstance(node, Chain) and ALGEBRA.issuperset(node.operators):
            terms = self.expand(node.children[0], adding)
            for operator, operand in zip(node.operators, node.children[1:]):
                terms = self.product(operator, terms, self.expand(operand, adding), node)
            return terms
        variables = self.dot if is_dot(node) else [node]
        for variable in variables:
            self.variables.setdefault(variable.text, variable)
        return self.checked(OrderedSet(Term([Factor(variable.text)]) for variable in variables), node)

    def sum(self, node: Chain, adding: bool) -> TermSet:
        """Return the terms of a chain of + and -, taken from left to right."""
        terms: dict[Term, None] = {}
        for operator, operand in zip(("+", *node.operators), node.children):
            if operator == "+":
                terms |= dict.fromkeys(self.expand(operand, adding))
            else:
                terms = dict.fromkeys(self.difference(OrderedSet(terms), operand, adding))
            self.checked(terms, node)
        return OrderedSet(terms)

    def difference(self, terms: TermSet, operand: Node, adding: bool) -> TermSet:
        """Return `terms` without those of `operand`, and note any that were not there to subtract."""
        removed = self.expand(operand, not adding)
        absent = [term for term in removed if term not in terms]
        if len(absent) < len(removed):  # In a + b - a * b, the a:b that is missing is not a mistake.
            absent = [term for term in absent if len(term.factors) == 1]
        self.absent += absent
        return _without(terms, removed)

    def product(self, operator: str, left: TermSet, right: TermSet, node: Node) -> TermSet:
        """Return the terms of left * right, left : right, left / right or left %in% right."""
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
        """Return the terms of (a + b + ...)^k: the interactions of up to k of those in the brackets."""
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
        """Return the terms, after refusing more than a model may have."""
        if len(terms) > MAX_COLUMNS:
            raise self.too_many(node)
        return terms

    @staticmethod
    def too_many(node: Node) -> FormulaError:
        return node.span.error(
            f"This has too many terms: the limit is {MAX_COLUMNS:,}, from {MAX_PRODUCTS:,} products. "
            "Use a lower order of interaction, or fewer variables."
        )


def _has_bar(node: Node) -> bool:
    return isinstance(node, Chain) and node.operators[0] in ("|", "||")


def is_random(node: Node) -> bool:
    """Say whether this is a random term, which is a bar in brackets."""
    return isinstance(node, Call) and node.function == "(" and _has_bar(node.children[0])


def _bar_error(node: Node) -> FormulaError:
    """Return the error for a bar outside brackets that does not end the formula with factors to absorb."""
    group = node.children[-1].text
    return node.span.error(
        f"To absorb {group}, end the formula with one bar, as in y ~ x | {group}. A random term for lmer goes in "
        f"brackets, as in y ~ x + (x || {group}). For a logical 'or', put it in I()."
    )


def _structure_error(node: Call) -> FormulaError:
    """Return the error for a random term with a structured covariance, such as diag(x | g)."""
    left, *_, group = (child.text for child in node.children[0].children)
    return node.span.error(
        f"Structured covariances such as {node.function}() are not fitted. In lmer, write ({left} | {group}) for any "
        f"covariance, (x || {group}) for uncorrelated effects of numbers x, or (1 | {group}/f) for equal variances "
        "and correlations among the levels of a factor f."
    )


def self_crossed(right: Node) -> tuple[str, ...]:
    """Return the variables that are written on both sides of a * or a :, outside any function."""
    found: dict[str, None] = {}

    def variables(node: Node) -> set[str]:
        if isinstance(node, Call) and node.function == "(":
            return variables(node.children[0])
        if not (isinstance(node, Chain) and ALGEBRA.issuperset(node.operators)):
            return {node.text}
        seen: set[str] = set()
        for operator, operand in zip(("+", *node.operators), node.children):
            in_operand = variables(operand)
            if operator in ("*", ":"):
                found.update(dict.fromkeys(sorted(seen & in_operand)))
            seen |= in_operand
        return seen

    variables(right)
    return tuple(found)


def _as_one(terms: TermSet) -> TermSet:
    """Return the one term that has every variable of `terms`."""
    return OrderedSet([Term(factor for term in terms for factor in term.factors)])
