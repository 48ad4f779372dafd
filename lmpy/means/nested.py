"""Finding nested factors, such as classes within schools, whose levels must not be crossed in the reference grid.

As in R's emmeans, b is nested in a if the formula says so, as in a/b, or if each level of b has only one level of a.

>>> from lmpy import lm
>>> data = {"school": list("AAAABB"), "teacher": list("ppqqrr"), "y": [1, 2, 4, 3, 7, 9]}
>>> fit = lm("y ~ school + teacher", data)._fit
>>> find_nesting(fit.design, ["school", "teacher"], fit.data_summary.counts.cells)
{'teacher': ['school']}
"""

from collections.abc import Sequence

import numpy as np

from lmpy.design.cells import Cells
from lmpy.design.design import Design
from lmpy.formula.syntax import names_in


def find_nesting(design: Design, factors: Sequence[str], cells: Cells) -> dict[str, list[str]]:
    """Each nested factor, with all those that it is nested in. The outermost come first."""
    in_formula = _in_formula(design, factors)
    direct = {name: _in_data(name, factors, cells) for name in factors}
    for i, name in enumerate(factors):  # Of two names for one factor, the first is nested in the second.
        direct[name] -= {other for other in factors[:i] if name in direct[other]}
    outer: dict[str, set[str]] = {name: set() for name in factors}
    for found in (direct, in_formula):
        for name in factors:
            for parent in (other for other in factors if other in found[name] and name not in outer[other]):
                for inner in (each for each in factors if each == name or name in outer[each]):
                    outer[inner] |= {parent} | outer[parent]
    nested = sorted((name for name in factors if outer[name]), key=lambda name: len(outer[name]))
    return {name: [other for other in factors if other in outer[name]] for name in nested}


def _in_data(name: str, factors: Sequence[str], cells: Cells) -> set[str]:
    """The factors that are constant within each level of this one."""
    codes = cells.codes[name]
    example = np.zeros(codes.max(initial=0) + 2, int)
    example[codes] = np.arange(cells.size)
    others = [other for other in factors if other != name]
    for rows in (slice(64), slice(4096), slice(None)):  # A few cells are enough to rule out most.
        examples = example[codes[rows]]
        others = [other for other in others if (cells.codes[other][rows] == cells.codes[other][examples]).all()]
    return set(others)


def _in_formula(design: Design, factors: Sequence[str]) -> dict[str, set[str]]:
    """For each factor with no main effect, those that come with it in every term, unless that is mutual."""
    terms, companions = design.terms, {}
    for term in terms.terms:
        columns = [set(names_in(terms.variables[text])).intersection(factors) for text in term]
        together = set().union(*columns)
        for own in columns:
            for name in own:
                # A slope for each level, as in b:x, says nothing of how the levels of b are grouped.
                if together != own or len(term) == 1:
                    companions[name] = companions.get(name, together) & (together - own)
    return {
        name: {other for other in companions.get(name, ()) if name not in companions.get(other, ())} for name in factors
    }


def nesting_note(nesting: dict[str, list[str]]) -> str:
    parts = (f"{name} %in% " + (f"({'*'.join(outer)})" if outer[1:] else outer[0]) for name, outer in nesting.items())
    return f"NOTE: A nesting structure was detected in the fitted model: {', '.join(parts)}"
