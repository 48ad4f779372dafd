"""Where the terms of a model meet its absorbed factors."""

from dataclasses import replace
from itertools import combinations

from lmpy.common.blas import Array
from lmpy.design.design import Design
from lmpy.design.recode import change_of_coding
from lmpy.formula.syntax import names_in
from lmpy.formula.terms import grouping


def absorbed_columns(design: Design) -> list[str]:
    """The columns of the data that the absorbed factors are made of."""
    return list(dict.fromkeys(name for node in design.terms.groupings.values() for name in names_in(node)))


def _with_margins(design: Design, margins: tuple[tuple[str, ...], ...], variables: Design) -> tuple[Design, int]:
    """The design with an intercept and these terms put first, and the number of columns that they add."""
    nodes = design.terms.variables | variables.terms.variables
    terms = replace(design.terms, intercept=True, variables=nodes, terms=margins + design.terms.terms)
    wider = replace(
        design,
        specification=replace(design.specification, terms=terms),
        variables={text: (variables.variables | design.variables)[text] for text in terms.predictors},
    )
    return wider, len(wider.assign) - len(design.assign)


def change_within(old: Design, new: Design) -> Array | None:
    """M for which X_new − X_old·M is absorbed; or None if there is none.

    Other contrasts change a term by its margins. Those may be absorbed, as the constant is, or as year is in
    y ~ g + g:year | year. So they are added to both designs, and then left out of M.
    """
    margins: dict[tuple[str, ...], None] = {}
    for absorbed in old.terms.absorbed:
        groupings = {grouping(node).text for node in absorbed}
        shared = [text for text, node in old.terms.predictors.items() if grouping(node).text in groupings]
        margins |= dict.fromkeys(term for size in range(len(shared)) for term in combinations(shared, size + 1))
    (before, rows), (after, columns) = (_with_margins(each, tuple(margins), old) for each in (old, new))
    change = change_of_coding(before, after)
    return None if change is None else change.matrix[rows:, columns:]
