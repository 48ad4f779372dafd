"""A formula's tree to its terms.

Outside a call, the operators are an algebra on sets of terms, and whatever else is there is a variable:

>>> from lmpy.formula.terms import expand
>>> terms = expand("y ~ (a + b)^2 + log(x) %in% a - 1")
>>> terms.labels, terms.intercept
(('a', 'b', 'a:b', 'a:log(x)'), False)
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import TypeGuard

from lmpy.errors import did_you_mean, warn
from lmpy.formula.algebra import Expander, is_dot, self_crossed
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Call, Chain, Node, name_node, names_in, spell_name, walk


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
    error : the call of Error(), which names the strata of `aov`.
    carried : variables that no term uses, but that the model frame must have.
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
    error: Call | None = None
    carried: tuple[Node, ...] = ()

    @cached_property
    def error_terms(self) -> "Terms":
        """The terms inside Error()."""
        assert self.error is not None
        return _expanded(self.error.text, None, self.error.children[0], Expander([]))

    @property
    def fixed(self) -> "Terms":
        """Without Error(), but carrying its variables, so that a row which lacks one is dropped."""
        return replace(self, error=None, carried=self.error_terms.nodes) if self.error else self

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
        """For each term, the variables that are coded by contrasts, and not by an indicator for every level.

        That is so where the term without the variable is empty, or is contained in an earlier term.
        """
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
        return (*([self.response] if self.response else []), *self.variables.values(), *self.offsets, *self.carried)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Every name that the formula looks up."""
        return tuple(dict.fromkeys(name for node in self.nodes for name in names_in(node)))

    def spell(self, term: Iterable[str]) -> str:
        """A term as it was typed, which keeps every digit of its numbers."""
        return ":".join(as_operand(self.variables[variable]) for variable in term)

    def right_side(self, terms: Iterable[tuple[str, ...]] | None = None) -> str:
        """The formula's own terms, or others of its variables, as a plain sum."""
        parts = [self.spell(term) for term in (self.terms if terms is None else terms)]
        parts += [call.span.typed for call in (*self.offsets, self.error) if call]
        return (" + ".join(parts) or "1") + ("" if self.intercept else " - 1")

    def simplified(self, terms: Iterable[tuple[str, ...]] | None = None) -> str:
        return f"{self.response.span.typed if self.response else ''} ~ {self.right_side(terms)}"


def as_operand(node: Node) -> str:
    is_operation = isinstance(node, Chain) or (isinstance(node, Call) and node.function == "!")
    return f"({node.span.typed})" if is_operation else node.span.typed


def is_offset(node: Node) -> bool:
    return isinstance(node, Call) and node.function.removeprefix("stats::") == "offset"


def is_error(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function == "Error"


def sides(formula: str) -> tuple[Node | None, Node]:
    tree = parse(formula)
    if isinstance(tree, Call) and tree.function == "~":
        return None, tree.children[0]
    if isinstance(tree, Chain) and tree.operators == ("~",):
        return tree.children[0], tree.children[1]
    raise tree.span.error("A formula has one ~, between the response and the predictors, as in 'y ~ x'.")


@lru_cache(maxsize=256)
def has_dot(formula: str) -> bool:
    return "." in names_in(sides(formula)[1])


@lru_cache(maxsize=256)
def expand(formula: str, columns: Sequence[str] = ()) -> Terms:
    """Expand a formula, in which `.` stands for the `columns` that are not in the response."""
    response, right = sides(formula)
    if response and is_offset(response):
        raise response.span.error("An offset goes on the right of the ~.")
    taken = set(names_in(response)) if response else set()
    expander = Expander([name_node(column) for column in columns if column not in taken])
    text = parse(formula).text
    if has_dot(formula) and expander.dot:
        dot = " + ".join(name.text for name in expander.dot)
        bare = is_dot(right) or len(expander.dot) == 1
        spelt = replace_dots(parse(right.text), dot if bare else f"({dot})")
        text = text.removesuffix(right.text) + spelt
    return _expanded(text, response, right, expander)


def _expanded(text: str, response: Node | None, right: Node, expander: Expander) -> Terms:
    if response:
        expander.variables[response.text] = response  # It comes first in any interaction that has it.
    found = expander.expand(right)

    place = {text: i for i, text in enumerate(expander.variables)}
    offsets = {text: node for text, node in expander.variables.items() if is_offset(node)}
    errors = {text: node for text, node in expander.variables.items() if is_error(node)}
    special = offsets.keys() | errors.keys()
    written = [tuple(sorted((f.expr for f in term.factors), key=place.__getitem__)) for term in found]
    terms = sorted((term for term in written if special.isdisjoint(term)), key=len)
    kept = [term for term in terms if not response or term != (response.text,)]
    used = set(chain(*kept))
    unused = (node for text, node in expander.variables.items() if text not in used and text not in special)
    # In y ~ . - y the response is taken out twice, which does no harm.
    taken = {*map(spell_name, names_in(response)), response.text} if response else set()
    absent = (":".join(factor.expr for factor in term.factors) for term in expander.absent)
    return Terms(
        text,
        response,
        {text: node for text, node in expander.variables.items() if text in used},
        tuple(kept),
        tuple(offsets.values()),
        expander.intercept,
        subtracted=tuple(node for node in unused if node is not response),
        absent=tuple(label for label in absent if label not in offsets and label not in taken),
        self_crossed=self_crossed(right),
        response_on_right=len(kept) < len(terms),
        error=_error_call(errors, written) if errors else None,
    )


def _error_call(calls: dict[str, Call], terms: list[tuple[str, ...]]) -> Call | None:
    """The one Error() among the terms, or None if it was subtracted."""
    found = [(calls[text], term) for term in terms for text in term if text in calls]
    for call, term in found:
        if len(term) > 1:
            raise call.span.error("Error() cannot be in an interaction. Add it, as in y ~ a * b + Error(block).")
        if call is not found[0][0]:
            raise call.span.error("A formula has one Error(). Put all the strata in it, as in Error(a + b).")
        inside = [node for child in call.children for node in walk(child)]
        if call.keywords != (None,) or any(is_dot(node) or is_offset(node) or is_error(node) for node in inside):
            raise call.span.error("Error() takes the terms that group the rows, as in Error(block/plot).")
        inner = _expanded(call.text, None, call.children[0], Expander([]))
        if not inner.terms or not inner.intercept:
            raise call.span.error("Error() takes the terms that group the rows. A 1 or a - 1 goes outside it.")
    return found[0][0] if found else None


def refuse_strata(terms: Terms) -> None:
    if terms.error:
        raise terms.error.span.error("Error() names error strata, which only aov fits. Call lmpy.aov(formula, data).")


def warn_of_idle_terms(terms: Terms) -> None:
    """Warn of terms that have no effect. `expand` cannot, because it is cached and would warn only once."""
    if terms.response and terms.response_on_right:
        warn(f"The response {terms.response.text} is also on the right of the ~, where it is left out. Remove it.")
    for label in terms.absent:
        advice = did_you_mean(label, terms.labels) or " Remove it, or for arithmetic write I(a - b)."
        warn(f"Subtracting {label} does nothing, because it is not among the terms before it.{advice}")


def replace_dots(node: Node, replacement: str) -> str:
    source, position, pieces = node.span.source, node.span.start, []
    for dot in filter(is_dot, walk(node)):
        pieces += [source[position : dot.span.start], replacement]
        position = dot.span.end
    return "".join(pieces) + source[position : node.span.end]
