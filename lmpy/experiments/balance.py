"""Warnings for a design with strata that is not balanced, or has several trials in a cell.

The tables of such a design are the same as R's, but are easy to misread.
"""

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import first_few, warn
from lmpy.data.values import Factor
from lmpy.experiments.strata import WITHIN, Strata, Stratum, positive_rows
from lmpy.experiments.subjects import Subjects, level_codes
from lmpy.linalg.projection import cross_codes


def warn_of_layout(strata: Strata) -> None:
    """Warn of trials that pass for subjects, of unequal numbers of trials, and of subjects that lack rows."""
    subjects = Subjects.of(strata)
    owners, trials = subjects.filled_cells()
    name = subjects.stratum.name
    if conditions := _tested_against_trials(subjects):
        warn(
            f"One {name} has several rows at one level of {':'.join(conditions)}, and the stratum Within counts them "
            f"as independent. If the effect differs from one {name} to the next, its p-value is far too small. "
            f"Write {subjects.error_term(conditions)}."
        )
    is_unequal = bool(subjects.factors) and np.ptp(trials) > 0
    if is_unequal:
        warn(
            f"The cells have unequal numbers of rows, from {trials.min()} to {trials.max()}, which distorts the tests. "
            f"Fit the average of each cell, with one row for each {name} at each level of {':'.join(subjects.factors)},"
            " or use lmer."
        )
    if not is_unequal or np.bincount(owners).min() < subjects.width:
        _warn_if_incomplete(strata)


def _tested_against_trials(subjects: Subjects) -> list[str]:
    """Return what Error() should cross with the subjects, if a term's only error is the spread of repeated trials."""
    strata = subjects.strata
    fit = strata.fit
    last = strata.strata[-1]
    if not subjects.within or last.name != WITHIN:
        return []
    terms = [term for label, term in zip(fit.design.terms.labels, fit.design.terms.terms) if label in last.effects]
    if any(set(term) <= fit.design.factors.keys() for term in terms):
        return subjects.factors if subjects.filled_cells()[1].max() > 1 else []
    # A condition may be coded as a number, such as 0 and 1. Unlike a measured covariate, its values recur.
    for text in (term[0] for term in terms if len(term) == 1):
        levels = level_codes(fit.frame().variables[text].take(positive_rows(fit)))
        cells = cross_codes([subjects.codes, subjects.cells, levels], fit.nobs).max() + 1
        if fit.nobs >= 2 * cells:
            return list(dict.fromkeys([*subjects.factors, f"I({text})" if text.isidentifier() else text]))
    return []


def _warn_if_incomplete(strata: Strata) -> None:
    """Warn of subjects or blocks that lack rows, where that spreads a term over several strata.

    Blocks of one size that each hold only some treatments are so by design.
    """
    design = strata.fit.design
    weights = strata.fit.frame().weights
    for label, term in zip(design.terms.labels, design.terms.terms):
        homes = [each for each in strata.strata if label in each.effects]
        grouping = [each for each in homes[:-1] if all(isinstance(strata.variables[v], Factor) for v in each.variables)]
        if not grouping or not all(_is_planned(strata, grouping[-1], text) for text in term):
            continue
        effect = (
            f"{label} falls in more than one stratum ({', '.join(each.name for each in homes)}), "
            "and each of its tests uses only part of the data"
        )
        # Subjects say more than the blocks that hold them, or than their own cells.
        subjects = [each for each in grouping if design.variables.keys().isdisjoint(each.variables)]
        for units in (*reversed(subjects), *grouping):
            if names := _irregular(strata, units):
                warn(
                    f"These levels of {units.name} are incomplete, or have other numbers of rows than the rest: "
                    f"{first_few(names, 10)}. So {effect}. Leave those levels out with subset=, or use lmer, which "
                    "tests each term once, with all the rows."
                )
                return
        if weights is not None and np.ptp(weights[weights > 0]):
            warn(f"With these weights {effect}. Give all the rows of each {grouping[-1].name} one weight, or use lmer.")
            return


def _units(strata: Strata, stratum: Stratum) -> tuple[list[Factor], Array]:
    """Return the factors of a stratum, and each row's group in it."""
    values = (strata.variables[text].take(positive_rows(strata.fit)) for text in stratum.variables)
    factors = [value for value in values if isinstance(value, Factor)]
    return factors, cross_codes([factor.codes for factor in factors], strata.fit.nobs)


def _is_planned(strata: Strata, stratum: Stratum, text: str) -> bool:
    """Tell whether a variable was set by design: a factor, or a number with one total in every complete group."""
    value = strata.fit.frame().variables[text].take(positive_rows(strata.fit))
    if isinstance(value, Factor) or text in strata.fit.design.factors or text in strata.variables:
        return True
    units = _units(strata, stratum)[1]
    sizes = np.bincount(units)
    column = value.matrix[:, 0] - value.matrix[0, 0]
    totals = np.bincount(units, column)[sizes == sizes.max()]
    return len(totals) > 1 and bool(np.ptp(totals) <= 1e-9 * np.abs(column).max())


def _cells(strata: Strata) -> Array:
    """Number each row's combination of the fixed factors' levels."""
    fit = strata.fit
    rows = positive_rows(strata.fit)
    codes = fit.design.encode(fit.frame().variables, fit.design.factors)
    return cross_codes([levels[rows] for levels in codes.values()], fit.nobs)


def _irregular(strata: Strata, stratum: Stratum) -> list[str]:
    """Name the stratum's groups that have fewer cells than others; or failing those, an unusual number of rows."""
    factors, units = _units(strata, stratum)
    filled = np.unique(cross_codes([units, _cells(strata)], len(units)), return_index=True)[1]
    cells = np.bincount(units[filled])
    sizes = np.bincount(units)
    usual = sizes.max() - np.bincount(sizes)[::-1].argmax()
    irregular = cells < cells.max() if np.ptp(cells) else sizes != usual
    rows = np.sort(np.unique(units, return_index=True)[1][irregular])
    return [":".join(factor.levels[factor.codes[row]] for factor in factors) for row in rows]


def warn_if_sequential(strata: Strata) -> None:
    """Warn if the cells are unequal, and some stratum tests one term before another."""
    shared = [each for each in strata.strata if len(each.effects) > 1 and each.residual_df]
    if shared and np.ptp(np.bincount(_cells(strata))):
        first, second, *_ = shared[0].effects
        warn(
            "The groups are of unequal size, and the tests are sequential (type I): in each stratum a term is tested "
            f"after those above it only, so {first} is not adjusted for {second}. For tests that do not depend on "
            "the order, pass type=2 or type=3 to anova(), sphericity() or effect_sizes()."
        )
