"""Which terms may be dropped from a model or added to it.

The principle of marginality applies: a term is not dropped while an interaction contains it, and an interaction is
not added before the terms that it contains. From y ~ a + b + c + a:b, only c and a:b may be dropped. With the
scope ~ a * b * c, the terms a:c and b:c may be added, but not yet a:b:c.
"""

from collections.abc import Sequence

from lmpy.common.errors import LmpyError
from lmpy.common.options import Scope
from lmpy.fit.fit import Fit
from lmpy.formula.terms import Terms
from lmpy.formula.update import updated

Term = tuple[str, ...]


def term_keys(terms: Terms) -> set[frozenset[str]]:
    """Each term as the set of its variables, so that a:b equals b:a."""
    return set(map(frozenset, terms.terms))


def scope_terms(fit: Fit, scope: Scope) -> Terms:
    """The terms of a scope, given as a formula or a list of terms. A dot stands for the fit's terms."""
    text = scope if isinstance(scope, str) else " + ".join(scope) or "1"
    terms = updated(fit.design.terms, text if "~" in text else f"~ {text}")
    if set(terms.absorbed_labels) != set(fit.design.terms.absorbed_labels):
        raise LmpyError(
            "A scope cannot change the absorbed factors. Change them with update(), and compare the fits in anova()."
        )
    return terms


def with_added(terms: Terms, upper: Terms, added: Sequence[Term]) -> Terms:
    """The model `terms` plus some terms of the model `upper`."""
    return updated(terms, " + ".join(["~ .", *map(upper.spell, added)]))


def droppable(terms: Terms) -> list[int]:
    """The positions of the terms that no interaction contains."""
    sets = list(map(frozenset, terms.terms))
    interactions = [term for term in sets if len(term) > 1]
    return [i for i, term in enumerate(sets) if not any(term < other for other in interactions)]


def addable(terms: Terms, upper: Terms) -> list[Term]:
    """The terms of `upper` that the model lacks, and that contain no other term that it lacks."""
    absent = term_keys(upper) - term_keys(terms)
    return [t for t in upper.terms if frozenset(t) in absent and not any(other < frozenset(t) for other in absent)]


def upper_model(fit: Fit, scope: Scope) -> Terms:
    """The largest model of a search: the fit's terms and offsets, plus the scope."""
    asked = scope_terms(fit, scope)
    return with_added(fit.design.terms, asked, asked.terms)
