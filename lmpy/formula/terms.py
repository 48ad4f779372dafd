"""A formula's tree to its terms.

Outside a call, the operators are an algebra on sets of terms, and whatever else is there is a variable:

>>> from lmpy.formula.terms import expand
>>> terms = expand("y ~ (a + b)^2 + log(x) %in% a - 1")
>>> terms.labels, terms.intercept
(('a', 'b', 'a:b', 'a:log(x)'), False)

The terms after a bar are factors to absorb. They take the place of the intercept:

>>> terms = expand("y ~ x | id + state:year")
>>> terms.labels, terms.absorbed_labels, terms.intercept
(('x',), ('id', 'state:year'), False)
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import TypeGuard

from lmpy.common.errors import FormulaError, did_you_mean, warn
from lmpy.formula.algebra import Expander, is_dot, is_random, self_crossed
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Call, Chain, Literal, Name, Node, Span, name_node, names_in, spell_name, walk

NO_INSTRUMENTS = "Instruments are not supported. A formula has one ~, and after a | come only the factors to absorb."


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
    intercept : whether X has a column of ones. It has none where factors are absorbed, since they span it.
    subtracted : the variables that were written, but that no term uses. They are never read.
    absent : the terms that were subtracted, but were not there.
    self_crossed : the variables that were crossed with themselves, as in x * x, which is only x.
    response_on_right : whether the response was also written as a term, which is left out.
    retyped : the names that were written in the change, if `update` made this formula.
    error : the call of Error(), which names the strata of `aov`.
    carried : variables that no term uses, but that the model frame must have.
    absorbed : the terms after the bar, each a tuple of variables whose combinations are its levels.
    random : the random terms of `lmer`, each a bar in brackets.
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
    absorbed: tuple[tuple[Node, ...], ...] = ()
    retyped: tuple[str, ...] = ()
    random: tuple[Node, ...] = ()

    @property
    def absorbed_labels(self) -> tuple[str, ...]:
        """The labels of the terms after the bar."""
        return tuple(":".join(node.text for node in term) for term in self.absorbed)

    @cached_property
    def groupings(self) -> dict[str, Node]:
        """The expressions that are evaluated for the absorbed terms, by their text."""
        return {node.text: node for node in map(grouping, chain(*self.absorbed))}

    @cached_property
    def error_terms(self) -> "Terms":
        """The terms inside Error()."""
        assert self.error is not None
        return _expanded(self.error.text, None, self.error.children[0], Expander([]))

    @property
    def fixed(self) -> "Terms":
        """The formula without Error(). It still carries those variables, so that a row which lacks one is dropped."""
        return replace(self, error=None, carried=self.error_terms.nodes) if self.error else self

    @property
    def without_random(self) -> "Terms":
        """The formula without its random terms. It still carries their variables."""
        carried = list(self.carried)
        for effects, groups in map(_sides_of_random, self.random):
            carried += [*effects.nodes, *map(grouping, groups.nodes)]
        return replace(self, random=(), carried=tuple(carried))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The terms' labels, such as "a:b", in order."""
        return tuple(":".join(term) for term in self.terms)

    @cached_property
    def predictors(self) -> dict[str, Node]:
        """The variables that some term uses."""
        used = set(chain(*self.terms))
        return {text: node for text, node in self.variables.items() if text in used}

    @cached_property
    def covered(self) -> tuple[frozenset[str], ...]:
        """For each term, the variables that are coded by contrasts, and not by an indicator for every level.

        That is so where the term without the variable is empty, or is contained in an earlier term. The absorbed
        terms come before all the others.
        """
        earlier: set[frozenset[str]] = {frozenset()}
        for absorbed in self.absorbed:
            groupings = {grouping(node).text for node in absorbed}
            earlier.add(frozenset(text for text, node in self.variables.items() if grouping(node).text in groupings))

        def is_spanned(margin: frozenset[str]) -> bool:
            return margin in earlier or any(margin <= other for other in earlier)

        covered = []
        for term in map(frozenset, self.terms):
            covered.append(frozenset(text for text in term if is_spanned(term - {text})))
            earlier.add(term)
        return tuple(covered)

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """Every expression that the model frame must evaluate, with the response first."""
        right = (*self.variables.values(), *self.offsets, *self.carried, *self.groupings.values())
        return (self.response, *right) if self.response else right

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Every name that the formula looks up."""
        return tuple(dict.fromkeys(name for node in self.nodes for name in names_in(node)))

    def spell(self, term: Iterable[str]) -> str:
        """Write a term as it was typed, which keeps every digit of its numbers."""
        return ":".join(as_operand(self.variables[variable]) for variable in term)

    def right_side(self, terms: Iterable[tuple[str, ...]] | None = None) -> str:
        """Write the formula's terms, or other terms of its variables, as a plain sum that stops before any bar."""
        parts = [self.spell(term) for term in (self.terms if terms is None else terms)]
        parts += [call.span.typed for call in (*self.offsets, self.error, *self.random) if call]
        return (" + ".join(parts) or "1") + ("" if self.intercept or self.absorbed else " - 1")

    @property
    def after_bar(self) -> str:
        """The absorbed terms as a plain sum."""
        return " + ".join(":".join(map(as_operand, term)) for term in self.absorbed)

    def simplified(self, terms: Iterable[tuple[str, ...]] | None = None) -> str:
        """Write the whole formula with its terms, or with other terms of its variables, as a plain sum."""
        formula = f"{self.response.span.typed if self.response else ''} ~ {self.right_side(terms)}"
        return f"{formula} | {self.after_bar}" if self.absorbed else formula


def as_operand(node: Node) -> str:
    """Return an expression as it was typed, in brackets if an operator beside it would split it."""
    is_operation = isinstance(node, Chain) or (isinstance(node, Call) and node.function == "!")
    return f"({node.span.typed})" if is_operation else node.span.typed


def grouping(node: Node) -> Node:
    """Return the x of factor(x), which groups the rows alike without naming every level, or else the node itself."""
    is_labelling = isinstance(node, Call) and node.function in ("factor", "as.factor", "C") and node.keywords == (None,)
    return node.children[0] if is_labelling else node


def is_offset(node: Node) -> bool:
    return isinstance(node, Call) and node.function.removeprefix("stats::") == "offset"


def is_error(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function == "Error"


def sides(formula: str) -> tuple[Node | None, Node]:
    """Return the trees on the left and the right of a formula's ~. The left is None if there is no response."""
    equals = None if "~" in formula else re.match(r"([^=<>!]+)=([^=].*)", formula, re.DOTALL)
    if equals:
        mended = f"{equals[1].strip()} ~ {equals[2].strip()}"
        raise Span(formula, equals.end(1), equals.start(2)).error(
            f"A formula has ~ in place of =. Write {mended!r:.80}."
        )
    tree = parse(formula)
    if isinstance(tree, Call) and tree.function == "~":
        return None, tree.children[0]
    if isinstance(tree, Chain) and tree.operators == ("~",):
        return tree.children[0], tree.children[1]
    if isinstance(tree, Chain) and tree.operators[0] == "~" and any(map(_is_bar, tree.children)):
        raise tree.span.error(NO_INSTRUMENTS)
    raise tree.span.error("A formula has one ~, between the response and the predictors, as in 'y ~ x'.")


def _is_bar(node: Node) -> TypeGuard[Chain]:
    return isinstance(node, Chain) and node.operators[0] == "|"


def split_at_bar(right: Node) -> tuple[Node, Node | None]:
    """Return the parts of a right side before and after its bar. The second is None if it has no bar."""
    if not _is_bar(right):
        return right, None
    for node in walk(right):
        if isinstance(node, Chain) and node.operators[0] == "~":
            raise node.span.error(NO_INSTRUMENTS)
    if len(right.children) > 2:
        raise right.children[2].span.error(
            "A second | is not supported, and nor are instruments. Put all the absorbed factors after one bar, as in "
            "y ~ x | id + year, and give any clusters as cluster=."
        )
    return right.children[0], right.children[1]


@lru_cache(maxsize=256)
def has_dot(formula: str) -> bool:
    """Say whether a formula's right side has a `.`, so that its terms depend on the table's columns."""
    return "." in names_in(sides(formula)[1])


@lru_cache(maxsize=256)
def expand(formula: str, columns: Sequence[str] = ()) -> Terms:
    """Expand a formula, in which `.` stands for the `columns` that are not in the response or after a bar."""
    response, whole = sides(formula)
    right, after_bar = split_at_bar(whole)
    if response and is_offset(response):
        raise response.span.error("An offset goes on the right of the ~.")
    taken = {name for node in (response, after_bar) if node for name in names_in(node)}
    taken |= _random_groups(right) if columns else set()
    expander = Expander([name_node(column) for column in columns if column not in taken])
    text = parse(formula).text
    if has_dot(formula) and expander.dot:
        dot = " + ".join(name.text for name in expander.dot)
        bare = is_dot(right) or len(expander.dot) == 1
        spelt = replace_dots(parse(whole.text), dot if bare else f"({dot})")
        text = text.removesuffix(whole.text) + spelt
    terms = _expanded(text, response, right, expander)
    return _with_absorbed(terms, right, after_bar) if after_bar else terms


def _with_absorbed(terms: Terms, right: Node, after_bar: Node) -> Terms:
    """Add the terms after the bar. A lone 0 or 1 there means that there are none."""
    if isinstance(after_bar, Literal) and after_bar.value in (0, 1):
        return terms
    _refuse_other_than_factors(after_bar)
    expander = Expander([])
    found = expander.expand(after_bar)
    written = [tuple(expander.variables[factor.expr] for factor in term.factors) for term in found]
    terms = replace(terms, absent=terms.absent + expander.absent_labels)
    if not expander.intercept or (written and not terms.intercept):
        raise (right if expander.intercept else after_bar).span.error(
            "The absorbed factors take the place of the intercept, so it cannot be removed. Leave out the - 1 or 0. "
            "A random slope for lmer goes in brackets, as in y ~ x + (0 + x | g)."
        )
    if not written:
        return terms
    if terms.error:
        raise terms.error.span.error("Error() and | are two ways to allow for groups of rows. Use one of them.")
    for node in chain(*written):
        if terms.response and grouping(node).text == terms.response.text:
            raise node.span.error("The response cannot be absorbed, since nothing would be left to fit. Remove it.")
    return replace(terms, intercept=False, absorbed=tuple(written))


def _refuse_other_than_factors(node: Node) -> None:
    """Refuse anything after the bar that is not a factor to absorb or a combination of them."""
    if is_dot(node):
        raise node.span.error("A dot cannot come after the |. Name the factors to absorb.")
    if is_random(node):
        raise node.span.error("This follows a | that is outside brackets. For lmer, put each | in its own: (1 | g).")
    if is_offset(node) or is_error(node):
        raise node.span.error("Only the factors to absorb come after the |. Move this before it.")
    if isinstance(node, Chain) and node.operators[0] == "^" and not isinstance(node.children[1], Literal):
        raise node.span.error(f"To absorb the combinations of levels, write {node.text.replace('^', ':')}.")
    if isinstance(node, Call) and node.function == "[" and len(node.children) == 2:
        group, slope = (child.text for child in node.children)
        raise node.span.error(
            f"Slopes cannot be absorbed. For one in each group, put {slope}:factor({group}) before the |, "
            f"and {group} alone after it."
        )
    if isinstance(node, Chain) or (isinstance(node, Call) and node.function == "("):
        for child in node.children:
            _refuse_other_than_factors(child)


def _expanded(text: str, response: Node | None, right: Node, expander: Expander) -> Terms:
    """Expand a right side that has no bar, and sort what it holds into terms, offsets and Error()."""
    if response:
        expander.variables[response.text] = response  # It comes first in any interaction that has it.
    found = expander.expand(right)

    place = {text: i for i, text in enumerate(expander.variables)}
    offsets = {text: node for text, node in expander.variables.items() if is_offset(node)}
    errors = {text: node for text, node in expander.variables.items() if is_error(node)}
    random = {text: node for text, node in expander.variables.items() if is_random(node)}
    special = offsets.keys() | errors.keys() | random.keys()
    written = [tuple(sorted((factor.expr for factor in term.factors), key=place.__getitem__)) for term in found]
    terms = sorted((term for term in written if special.isdisjoint(term)), key=len)
    kept = [term for term in terms if not response or term != (response.text,)]

    used = set(chain(*kept))
    unused = (node for text, node in expander.variables.items() if text not in used and text not in special)
    # In y ~ . - y the response is taken out twice, which does no harm.
    taken = {*map(spell_name, names_in(response)), response.text} if response else set()
    if random and "." in names_in(right):  # So is g in y ~ . - g + (1 | g).
        taken |= set(map(spell_name, _random_groups(right)))
    return Terms(
        text,
        response,
        {text: node for text, node in expander.variables.items() if text in used},
        tuple(kept),
        tuple(offsets.values()),
        expander.intercept,
        subtracted=tuple(node for node in unused if node is not response),
        absent=tuple(label for label in expander.absent_labels if label not in offsets and label not in taken),
        self_crossed=self_crossed(right),
        response_on_right=len(kept) < len(terms),
        error=_error_call(errors, written) if errors else None,
        random=_random_terms(random, written, response) if random else (),
    )


def _error_call(calls: dict[str, Call], terms: list[tuple[str, ...]]) -> Call | None:
    """Return the one Error() among the terms, or None if it was subtracted."""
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


def _random_groups(node: Node) -> set[str]:
    """Return the names that come after the bars of the random terms in a right side."""
    if is_random(node):
        return set(names_in(node.children[0].children[-1]))
    is_algebra = isinstance(node, Chain) or (isinstance(node, Call) and node.function == "(")
    return set(chain(*map(_random_groups, node.children))) if is_algebra else set()


def _sides_of_random(node: Node) -> tuple[Terms, Terms]:
    """Return the terms before and after the bar of a random term."""
    effects, groups = (_expanded(side.text, None, side, Expander([])) for side in node.children[0].children)
    return effects, groups


def _random_terms(nodes: dict[str, Node], terms: list[tuple[str, ...]], response: Node | None) -> tuple[Node, ...]:
    """Return the random terms that were not subtracted, after refusing any that is malformed."""
    found = [(nodes[text], term) for term in terms for text in term if text in nodes]
    for node, term in found:
        if len(term) > 1:
            raise node.span.error(
                "A random term cannot be in an interaction. Add it, as in y ~ a * b + (1 | g), with any effect that "
                "varies by group before its bar, as in (a | g). For a logical 'or', put it in I()."
            )
        if len(node.children[0].children) > 2:
            raise node.span.error("A random term has one bar. For two groupings, write (1 | a) + (1 | b) or (1 | a/b).")
        if "." in names_in(node):
            raise node.span.error("A dot cannot be in a random term. Name its variables.")
        effects, groups = _sides_of_random(node)
        for side in (effects, groups):
            if misplaced := [part for part in (*side.offsets, side.error, *side.random) if part]:
                raise misplaced[0].span.error("This cannot be inside a random term. Move it outside the brackets.")
            if response and response.text in side.variables:
                raise node.span.error(f"The response {response.text} cannot be in a random term. Remove it.")
        if not (effects.terms or effects.intercept) or not groups.terms:
            raise node.span.error("A random term has effects before its bar and a grouping after it, as in (1 | g).")
    return tuple(node for node, _ in found)


def _only_for_lmer(node: Node) -> FormulaError:
    """Return the error for a random term in any other kind of model."""
    effects, group = node.children[0].children
    dummies = f"write + factor({group.text}), or " if isinstance(group, Name) else ""  # factor(a/b) would divide.
    slopes = "" if effects.text == "1" else " For a slope of x in each group g, also add the term x:factor(g)."
    return node.span.error(
        "Random effects are fitted by lmpy.lmer(formula, data), for normal errors only: generalised mixed models are "
        f"not fitted. For fixed intercepts, {dummies}end the formula with | {group.text}.{slopes} "
        "For a logical 'or', put it in I()."
    )


def refuse_strata(terms: Terms) -> None:
    """Refuse a formula with random terms, which only `lmer` fits, or with Error(), which only `aov` fits."""
    if terms.random:
        raise _only_for_lmer(terms.random[0])
    if terms.error:
        raise terms.error.span.error("Error() names error strata, which only aov fits. Call lmpy.aov(formula, data).")


def refuse_absorbed(terms: Terms, reason: str) -> None:
    """Refuse a formula with a bar for this reason, and show how to write its factors as dummies."""
    if terms.absorbed:
        dummies = " + ".join(":".join(f"factor({grouping(node).text})" for node in term) for term in terms.absorbed)
        raise terms.absorbed[0][0].span.error(f"{reason} For their dummies, write + {dummies} in place of the |.")


def warn_of_idle_terms(terms: Terms) -> None:
    """Warn of terms that have no effect. `expand` cannot, because it is cached and would warn only once."""
    if terms.response and terms.response_on_right:
        warn(f"The response {terms.response.text} is also on the right of the ~, where it is left out. Remove it.")
    for label in terms.absent:
        advice = did_you_mean(label, terms.labels) or " Remove it, or for arithmetic write I(a - b)."
        if label in terms.absorbed_labels:
            advice = f" It is absorbed, so take it from after the bar, as in update('. ~ . | . - {label}')."
        warn(f"Subtracting {label} does nothing, because it is not among the terms before it.{advice}")


def replace_dots(node: Node, replacement: str) -> str:
    """Return an expression as it was typed, with this text in place of each `.`."""
    source = node.span.source
    position = node.span.start
    pieces = []
    for dot in filter(is_dot, walk(node)):
        pieces += [source[position : dot.span.start], replacement]
        position = dot.span.end
    return "".join(pieces) + source[position : node.span.end]
