"""Pooled errors for marginal means: from the strata if the design is orthogonal, and otherwise from a mixed model.

A lost plot or an incomplete block puts information on one comparison in several strata. A mixed model, with a random
intercept for each error term, weights each part by its precision. These are those of the oats:

>>> import lmpy
>>> oats = lmpy.datasets.load("oats")
>>> fit = lmpy.aov("Y ~ V * N + Error(B/V)", oats)
>>> random_part(fit._strata)
['(1 | B)', '(1 | B:V)']
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.linalg

from lmpy.common.blas import Array, norms
from lmpy.common.errors import LmpyError
from lmpy.covariance.covariance import Covariance, classical
from lmpy.covariance.singletons import lies_within
from lmpy.data.values import Factor
from lmpy.experiments.across_strata import NEGLIGIBLE, strata_estimator
from lmpy.experiments.strata import Strata, positive_rows
from lmpy.experiments.subjects import level_codes
from lmpy.formula.terms import expand, grouping
from lmpy.linalg.projection import cross_codes
from lmpy.linalg.solution import Solution
from lmpy.mixed.fit import fit_mixed
from lmpy.mixed.summary import boundary_notes


def pooled_estimator(strata: Strata) -> tuple[Solution, Covariance]:
    """Return the coefficients and their covariance, where each error term has one variance."""
    fit = strata.fit.univariate("emmeans()")
    if not _has_split_factor(strata):
        return strata_estimator(strata)
    random = " + ".join(random_part(strata))
    if not random:
        note = "Estimates are lm's, since each error term is fixed or identifies single rows "
        return fit.solution, replace(classical(fit), notes=(note,))
    source = f"A factor falls in more than one stratum, so estimates are from the mixed model of lmer with {random}"
    # A random term reads factor(x) as x, which the frame may lack.
    groupings = {grouping(node).text: strata.variables[text] for text, node in strata.error.variables.items()}
    frame = replace(fit.frame(), variables=groupings | fit.frame().variables)
    try:
        mixed = fit_mixed(fit.design, frame, expand(f"~ {random}").random, True, fit.solver)
    except LmpyError as error:
        raise LmpyError(f"{source}, which cannot be fitted. {error}") from None
    return mixed.solution, replace(mixed.covariance, notes=(f"{source} ", *boundary_notes(mixed)))


def random_part(strata: Strata) -> list[str]:
    """Write the terms of Error() as random terms, but for those that are fixed, repeated or identify single rows.

    A number in an error term is a slope, which joins the intercept of the same groups.
    """
    error = strata.error
    fixed = [_groups(strata, term) for term in _factor_terms(strata).values()]
    found: dict[bytes, tuple[str, list[str]]] = {}
    for term in error.terms:
        factors = [text for text in term if isinstance(strata.variables[text], Factor)]
        slope = error.spell(text for text in term if text not in factors)
        groups = _groups(strata, factors)
        is_fixed = not slope and any(lies_within(cells, groups) for cells in fixed)
        if factors and not is_fixed and groups.max() + 1 < strata.fit.nobs:
            first_rows = np.unique(groups, return_index=True)[1][groups]  # The same however the groups are numbered.
            _, effects = found.setdefault(first_rows.tobytes(), (error.spell(factors), ["1"]))
            effects += [slope] if slope else []
    return [f"({' + '.join(effects)} | {by})" for by, effects in found.values()]


def _groups(strata: Strata, variables: Sequence[str]) -> Array:
    """Number each row's combination of these variables."""
    fit = strata.fit
    values = fit.frame().variables | strata.variables
    return cross_codes([level_codes(values[text].take(positive_rows(fit))) for text in variables], fit.nobs)


def _factor_terms(strata: Strata) -> dict[int, tuple[str, ...]]:
    """Return the fixed terms that are made of factors alone, by their number in `design.assign`."""
    design = strata.fit.design
    return {i: term for i, term in enumerate(design.terms.terms, 1) if design.factors.keys() >= set(term)}


def _has_split_factor(strata: Strata) -> bool:
    """Tell whether some comparison of the factors' levels has information in more than one stratum.

    Fixed blocks fill their own stratum, which would hide that of the treatments, so those are tried alone too.
    """
    terms = _factor_terms(strata)
    treatments = dict(terms)
    if strata.terms.intercept:
        for i, term in terms.items():
            is_crossed = any(set(term) < set(other) for other in terms.values())
            if not is_crossed and any(set(term) == set(blocks) for blocks in strata.error.terms):
                del treatments[i]
    return _is_split(strata, [0, *terms]) or (treatments != terms and _is_split(strata, [0, *treatments]))


def _is_split(strata: Strata, terms: list[int]) -> bool:
    """Tell whether these terms' ranks in the strata add up to more than their rank in all."""
    columns = np.flatnonzero(np.isin(strata.fit.design.assign, terms))
    parts = [stratum.triangle[:, columns] for stratum in strata.strata]
    x = np.vstack(parts)
    if not x.any():
        return False
    basis = scipy.linalg.orth(x / np.maximum(norms(x), 1e-300), NEGLIGIBLE)
    blocks = np.split(basis, np.cumsum([len(part) for part in parts[:-1]]))
    return bool(sum(np.linalg.matrix_rank(block, NEGLIGIBLE) for block in blocks) > basis.shape[1])
