"""The random terms of a formula, such as (x | g): the levels of each grouping, and the columns that vary with them.

One pair of brackets may stand for several terms, each with a covariance matrix of its own:

    (x || g)     (1 | g) + (0 + x | g)
    (1 | a/b)    (1 | b:a) + (1 | a)
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, FormulaError
from lmpy.data.values import Numbers, Value, as_factor, describe
from lmpy.design.absorbed import AbsorbedFactor
from lmpy.design.design import Design, factor_of
from lmpy.design.frame import ModelFrame
from lmpy.design.learning import is_categorical, learn_design
from lmpy.design.newdata import read_new
from lmpy.formula.syntax import Chain, Node, label, walk
from lmpy.formula.terms import Terms, expand, grouping
from lmpy.linalg.matrix import LazyMatrix
from lmpy.typing import NewData


class Block(NamedTuple):
    """A random term's part of Z, without weights. Row i has `columns[i]` in the place of its level `codes[i]`."""

    codes: Array
    levels: int
    columns: Array


class NewBlock(NamedTuple):
    """A random term on new rows.

    Attributes
    ----------
    block : its code is -1 where a row's level is missing or was not fitted.
    missing : whether each row lacks a variable of the term.
    unseen : the names of the levels that were not fitted.
    """

    block: Block
    missing: Array
    unseen: list[str]


@dataclass(frozen=True)
class RandomTerm:
    """One set of effects for each level, which have a covariance matrix of their own. It holds no rows.

    Attributes
    ----------
    name : lme4's, which differs from that of the `group` if two terms have the same group.
    design : what makes its columns.
    by : the variables whose combinations are the group's levels.
    """

    name: str
    group: AbsorbedFactor
    design: Design
    by: tuple[Node, ...]

    @property
    def text(self) -> str:
        """The term as it would be written by itself."""
        return f"({self.design.terms.text.removeprefix('~')} | {':'.join(node.text for node in self.by)})"

    @property
    def labels(self) -> pd.Index:
        """The levels in the order of their codes: in the column's own type, or as text such as "a:1" if combined."""
        if len(self.by) == 1:
            return self.group.levels
        return pd.Index(_level_names(self.group.values), name=self.group.name)

    @cached_property
    def _group_design(self) -> Design:
        """What reads the group as an absorbed factor, which allows a new level and another type of column."""
        terms = replace(expand("~ 1"), absorbed=(self.by,))
        group = replace(self.group, name=":".join(map(label, self.by)))
        return replace(self.design.with_terms(terms), absorbed=(group,))

    def on_new(self, data: NewData) -> NewBlock:
        """Return the term's block for new rows, whose levels are matched to the fitted ones by value."""
        rows = read_new(self.design, data)
        groups = read_new(self._group_design, data)
        codes = groups.absorbed_codes[0]
        is_unseen = np.flatnonzero((codes < 0) & ~groups.missing)
        unseen = _level_names([groups.scope.variable(grouping(node)).take(is_unseen) for node in self.by])
        columns = LazyMatrix(self.design.products(rows.encoded), len(codes)).dense()
        block = Block(codes, self.group.size, columns)
        return NewBlock(block, rows.missing | groups.missing, list(dict.fromkeys(unseen)))


def _level_names(variables: Sequence[Value]) -> list[str]:
    """Name each row's combination of some variables that have no gaps."""
    names = [[factor.levels[code] for code in factor.codes.tolist()] for factor in map(as_factor, variables)]
    return list(map(":".join, zip(*names)))


def fixed_part(terms: Terms) -> Terms:
    """Return the terms of a mixed model's fixed effects, after refusing a formula that is for another kind of fit."""
    if terms.absorbed:
        raise terms.absorbed[0][0].span.error(
            f"In lmer a | goes inside brackets: write + (1 | {terms.after_bar}) for random intercepts, or "
            f"+ (x | {terms.after_bar}) for slopes too. Only lm and glm absorb the factors after a bare |."
        )
    if terms.error:
        raise terms.error.span.error(
            f"Error() is for aov. In lmer, write (1 | {terms.error.children[0].text}) in its place, "
            "without any stratum that has one row for each level."
        )
    if not terms.random:
        raise FormulaError(
            f"{terms.text} has no random term. Add one, such as + (1 | g) for an intercept for each level of g, "
            "or fit it with lmpy.lm."
        )
    return terms.without_random


def random_terms(written: tuple[Node, ...], design: Design, frame: ModelFrame) -> tuple[list[RandomTerm], list[Block]]:
    """Return the random terms in lme4's order, with most levels first, and their blocks on the fitted rows."""
    if len(design.responses) > 1:
        raise DataError("lmer fits one response. Fit each of them in turn, or stack them with a factor to name each.")
    counted = frame.variables
    if frame.weights is not None and not frame.weights.all():
        counted = {text: value.take(np.flatnonzero(frame.weights)) for text, value in counted.items()}
    pairs = []
    for node in written:
        for effects in _effects(node, counted):
            term_design = _design_of(effects, design, replace(frame, variables=counted))
            columns = _columns(term_design, frame)
            for name, by in _groups(node):
                group, codes = _levels(name, by, counted)
                term = RandomTerm(name, group, term_design, by)
                has_all_rows = counted is frame.variables
                pairs.append(
                    (term, Block(codes, group.size, columns) if has_all_rows else _block(term, columns, frame))
                )
    sizes = [block.levels for _, block in pairs]
    if sizes != sorted(sizes, reverse=True):  # Where lme4 has to sort, it also reverses the order of ties.
        pairs = sorted(pairs, key=lambda pair: pair[1].levels)[::-1]
    names = _unique([term.name for term, _ in pairs])
    return [replace(term, name=name) for (term, _), name in zip(pairs, names)], [block for _, block in pairs]


def _effects(written: Node, values: Mapping[str, Value]) -> list[Terms]:
    """Return the terms before the bar: all together, or one by one if the bar is double."""
    bar = written.children[0]
    left, right = bar.children
    terms = expand(f"~ {left.span.typed}")
    if isinstance(bar, Chain) and bar.operators == ("|",):
        return [terms]
    for text, node in terms.predictors.items():
        if is_categorical(values[text]):
            raise written.span.error(
                f"|| cannot be used with the factor {label(node)}, since the model would depend on its baseline. Write "
                f"({left.text} | {right.text}) for correlated effects, or (1 | {right.text}/{text}) for one variance "
                "that all its levels share, or code it as numbers."
            )
    return [expand(f"~ {side}") for side in ["1"] * terms.intercept + [f"0 + {terms.spell(t)}" for t in terms.terms]]


def _groups(written: Node) -> Iterator[tuple[str, tuple[Node, ...]]]:
    """Yield the name and the variables of each grouping after the bar. lme4 writes nested ones from the inside out."""
    right = written.children[0].children[1]
    terms = expand(f"~ {right.span.typed}")
    step = -1 if any(isinstance(node, Chain) and "/" in node.operators for node in walk(right)) else 1
    for term in terms.terms[::step]:
        by = tuple(terms.variables[text] for text in term[::step])
        yield label(by[0]) if len(by) == 1 else ":".join(term[::step]), by


def _design_of(effects: Terms, fixed: Design, frame: ModelFrame) -> Design:
    """Learn the columns of a random term. As in lme4, contrasts that are given by name are for the fixed effects."""
    contrasts = replace(fixed.specification.contrasts, by_name={})
    specification = replace(fixed.specification, terms=effects, row_options={}, contrasts=contrasts)
    return learn_design(specification, frame, fixed.learned)


def _columns(design: Design, frame: ModelFrame) -> Array:
    """Return a term's columns. They are zero in a row of zero weight that has a factor's level which was not fitted."""
    encoded = design.encode(frame.variables, only=design.variables.keys() - design.factors.keys())
    is_unfitted = np.zeros(frame.size, bool)
    for text, factor in design.factors.items():
        codes = factor_of(frame.variables[text]).with_levels(factor.levels).codes
        is_unfitted |= codes < 0
        encoded[text] = np.maximum(codes, 0)
    columns = LazyMatrix(design.products(encoded), frame.size).dense()
    columns[is_unfitted] = 0
    return columns


def _levels(name: str, by: Sequence[Node], values: Mapping[str, Value]) -> tuple[AbsorbedFactor, Array]:
    """Return the levels of a grouping, and the code of each row."""
    variables = [values[grouping(node).text] for node in by]
    for node, value in zip(by, variables):
        if isinstance(value, Numbers) and value.width != 1:
            raise DataError(f"{label(node)} is {describe(value)}, so it cannot group the rows. Put it before the |.")
    group, codes = AbsorbedFactor.of(name, variables)
    if group.size < 2:
        raise DataError(
            f"{name} has only one level in the rows being fitted, so its variance cannot be estimated. "
            "Leave its random term out, or widen the subset."
        )
    return group, codes


def _block(term: RandomTerm, columns: Array, frame: ModelFrame) -> Block:
    """Return a term's block where some rows have zero weight. One of them whose level was not fitted gets no effect."""
    codes = term.group.codes_of([frame.variables[grouping(node).text] for node in term.by])
    return Block(np.maximum(codes, 0), term.group.size, columns * (codes >= 0)[:, None])


def _unique(names: list[str]) -> list[str]:
    """Return lme4's names for terms with these groups. If any is repeated, R's make.names rewrites them all."""
    if len(set(names)) == len(names):
        return names
    plain = [re.sub(r"[^\w.]", ".", name if re.match(r"[^\W\d_]|\.(?!\d)", name) else f"X{name}") for name in names]
    unique: list[str] = []
    for name in plain:
        numbered = (f"{name}.{k}" for k in range(1, len(plain) + 1))
        unique.append(next(new for new in numbered if new not in plain + unique) if name in unique else name)
    return unique
