"""The coefficients in a table or plot of fits: which of them share a row, which are shown, and under what labels.

A coefficient belongs to a term, and is a product of one column from each of the term's variables. So
"woolB:tensionM" is chosen by that name or by "wool:tension". With labels for wool and tension, it reads
"Wool B × Tension M".
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from lmpy.common.errors import LmpyError, did_you_mean, first_few
from lmpy.common.options import Names
from lmpy.design.design import Design

# Each variable of a coefficient, with the ending for its level or column: (("wool", "B"), ("tension", "M")).
Parts = tuple[tuple[str, str], ...]


def _bare(name: str) -> str:
    """Return a name without its backticks, which only a formula needs."""
    return name.replace("`", "")


@dataclass
class Row:
    """One coefficient. The fits may spell it and its term in several ways, as a:b and b:a."""

    name: str
    parts: Parts
    spellings: list[str] = field(default_factory=list)
    terms: list[tuple[str, ...]] = field(default_factory=list)

    def is_called(self, name: str) -> bool:
        """Return whether this is the coefficient's own name."""
        return _bare(name) in map(_bare, self.spellings)

    def is_in(self, term: str) -> bool:
        """Return whether the coefficient belongs to this term, with its variables in any order."""
        wanted = sorted(_bare(term).split(":"))
        return any(sorted(_bare(":".join(variables)).split(":")) == wanted for variables in self.terms)

    def label(self, labels: Mapping[str, str]) -> str:
        """Return the coefficient's own label; or else its term's, or its variables', followed by their levels."""
        labels = {_bare(name): label for name, label in labels.items()}
        for name in map(_bare, self.spellings):
            if name in labels:
                return labels[name]
        for name, label in labels.items():
            if self.is_in(name):
                return f"{label} {' × '.join(ending for _, ending in self.parts if ending)}".strip()
        if not any(_bare(variable) in labels for variable, _ in self.parts):
            return self.name
        return " × ".join(f"{labels.get(_bare(name), name)} {ending}".strip() for name, ending in self.parts)


def _parts(design: Design) -> list[Parts]:
    """Return the variables and endings that make up each column of X."""
    if design.specification.matrix_columns:
        return [((name, ""),) for name in design.names]
    parts: list[Parts] = [(("(Intercept)", ""),)] if design.terms.intercept else []
    for term, suffixes in zip(design.terms.terms, design.suffixes):
        parts += (tuple(zip(term, reversed(endings))) for endings in product(*reversed(suffixes)))
    return parts


def shared_rows(designs: Iterable[Design]) -> tuple[list[Row], list[list[str]]]:
    """Return every row; and for each design, the names of the rows that its coefficients go in."""
    rows: dict[tuple[frozenset[str], int], Row] = {}
    taken: set[str] = set()
    places: list[list[str]] = []
    for design in designs:
        columns = list(zip(design.names, _parts(design)))
        repeats: Counter[frozenset[str]] = Counter()  # Two columns of X can share a name.
        places.append([])
        for j in np.arange(len(columns))[design.order]:
            name, parts = columns[j]
            key = frozenset(variable + ending for variable, ending in parts)
            repeats[key] += 1
            if (key, repeats[key]) not in rows:
                unique = name
                number = 0
                while unique in taken:
                    number += 1
                    unique = f"{name}.{number}"
                taken.add(unique)
                rows[key, repeats[key]] = Row(unique, parts, [unique])
            row = rows[key, repeats[key]]
            row.spellings.append(name)
            row.terms.append(tuple(variable for variable, _ in parts))
            places[-1].append(row.name)
    return list(rows.values()), places


def _named(rows: Sequence[Row], name: str) -> list[Row]:
    """Return the rows that a coefficient's name or a term's name stands for."""
    return [row for row in rows if row.is_called(name) or row.is_in(name)]


def _unknown(option: str, name: str, kinds: str, rows: Sequence[Row], others: Iterable[str] = ()) -> LmpyError:
    """Return the error for a name in `option` that no fit has."""
    terms = list(dict.fromkeys(":".join(term) for row in rows for term in row.terms))
    hint = did_you_mean(name, [*terms, *(row.name for row in rows), *others])
    hint = hint or (f" The terms are {first_few(terms, 8)}." if terms else "")
    return LmpyError(f"{option} has {name!r}, but no fit has a {kinds} of that name.{hint}")


def chosen_rows(rows: Sequence[Row], keep: Names | None, drop: Names | None) -> list[Row]:
    """Return the rows that `keep` names, in its order, less those that `drop` names."""

    def find(option: str, names: Names) -> dict[str, Row]:
        found: dict[str, Row] = {}
        for name in [names] if isinstance(names, str) else map(str, names):
            named = _named(rows, name)
            if not named:
                raise _unknown(option, name, "coefficient or term", rows)
            found |= {row.name: row for row in named}
        return found

    kept = rows if keep is None else find("keep", keep).values()
    dropped = {} if drop is None else find("drop", drop)
    return [row for row in kept if row.name not in dropped]


def check_labels(labels: Mapping[str, str], rows: Sequence[Row], others: Sequence[str]) -> None:
    """Raise an error unless each label is text for a coefficient, a term, a variable or one of the `others`."""
    variables = [variable for row in rows for variable, _ in row.parts]
    for name, label in labels.items():
        if not (isinstance(name, str) and isinstance(label, str)):
            raise LmpyError(f"labels must map names to text, as in {{'wt': 'Weight'}}, not {name!r} to {label!r}.")
        if name not in others and _bare(name) not in map(_bare, variables) and not _named(rows, name):
            raise _unknown(
                "labels", name, "coefficient, term, response or absorbed factor", rows, [*others, *variables]
            )
