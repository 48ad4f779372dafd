"""Which terms may be dropped or added.

Marginality is respected: a term is not dropped while an interaction contains it, nor added before its margins.
"""

from collections.abc import Sequence

from lmpy.fit.fit import Fit
from lmpy.formula.terms import Terms
from lmpy.formula.update import updated

Term = tuple[str, ...]


Scope = str | Sequence[str]


def term_keys(terms: Terms) -> set[frozenset[str]]:
    return set(map(frozenset, terms.terms))


def scope_terms(fit: Fit, scope: Scope) -> Terms:
    text = scope if isinstance(scope, str) else " + ".join(scope) or "1"
    return updated(fit.design.terms, text if "~" in text else f"~ {text}")


def with_added(terms: Terms, upper: Terms, added: Sequence[Term]) -> Terms:
    return updated(terms, " + ".join(["~ .", *map(upper.spell, added)]))


def droppable(terms: Terms) -> list[int]:
    sets = list(map(frozenset, terms.terms))
    interactions = [term for term in sets if len(term) > 1]
    return [i for i, term in enumerate(sets) if not any(term < other for other in interactions)]


def addable(terms: Terms, upper: Terms) -> list[Term]:
    absent = term_keys(upper) - term_keys(terms)
    return [t for t in upper.terms if frozenset(t) in absent and not any(other < frozenset(t) for other in absent)]


def upper_model(fit: Fit, scope: Scope) -> Terms:
    """The scope, and the fit's own terms and offsets."""
    asked = scope_terms(fit, scope)
    return with_added(fit.design.terms, asked, asked.terms)
