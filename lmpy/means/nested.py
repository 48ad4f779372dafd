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
    """Return each nested factor, with all those that it is nested in. The outermost come first."""
    in_formula = _in_formula(design, factors)
    direct = _in_data(factors, cells)
    for i, name in enumerate(factors):  # Of two names for one factor, the first is nested in the second.
        direct[name] -= {other for other in direct[name] if name in direct[other] and factors.index(other) < i}
    outer: dict[str, set[str]] = {name: set() for name in factors}
    for found in (direct, in_formula):
        for name in factors:
            for parent in sorted(found[name], key=factors.index):
                if name in outer[parent]:
                    continue
                for inner in factors:
                    if inner == name or name in outer[inner]:
                        outer[inner] |= {parent} | outer[parent]
    nested = sorted((name for name in factors if outer[name]), key=lambda name: len(outer[name]))
    return {name: [other for other in factors if other in outer[name]] for name in nested}


def _in_data(factors: Sequence[str], cells: Cells) -> dict[str, set[str]]:
    """Return, for each factor, the others that are constant within each of its levels."""
    table = np.array([cells.codes[name] for name in factors], np.int16)
    found = {}
    for i, codes in enumerate(table):
        example = np.zeros(int(codes.max(initial=0)) + 2, int)
        example[codes] = np.arange(cells.size)
        others = np.delete(np.arange(len(factors)), i)
        start = 0
        while len(others) and start < cells.size:  # A few cells are enough to rule out most.
            rows = np.arange(start, min(2 * start + 32, cells.size))
            same = table[np.ix_(others, rows)] == table[np.ix_(others, example[codes[rows]])]
            others = others[same.all(axis=1)]
            start += len(rows)
        found[factors[i]] = {factors[j] for j in others.tolist()}
    return found


def _in_formula(design: Design, factors: Sequence[str]) -> dict[str, set[str]]:
    """Return the factors that the formula puts each within, as a + a:b puts b, which has no main effect, within a."""
    terms = design.terms
    found = {name: set[str]() for name in factors}
    columns = {text: set(names_in(node)).intersection(factors) for text, node in terms.predictors.items()}
    first: dict[str, int] = {}
    companions: dict[str, set[str]] = {}
    for i, term in sorted(enumerate(terms.terms), key=lambda numbered: len(numbered[1])):
        for text in term:
            if len(term) == len(terms.terms[first.setdefault(text, i)]):
                companions[text] = companions.get(text, set(term)) & set(term) - {text}
    main = {name for term in terms.terms if len(term) == 1 for name in columns[term[0]]}
    for text, i in first.items():
        # In a:b alone, neither is within the other.
        mutual = any(text in companions[other] for other in companions[text] if columns[other])
        outer = set() if mutual else companions[text]
        if text in terms.covered[i]:
            outer = outer | set(terms.terms[i]).difference(terms.covered[i])
        for name in columns[text] - main:
            found[name] |= {column for other in outer for column in columns[other]} - {name}
    return found


def nesting_note(nesting: dict[str, list[str]]) -> str:
    """Return the line of a print-out that says which factors are nested in which."""
    parts = (f"{name} %in% " + (f"({'*'.join(outer)})" if outer[1:] else outer[0]) for name, outer in nesting.items())
    return f"NOTE: A nesting structure was detected in the fitted model: {', '.join(parts)}"
