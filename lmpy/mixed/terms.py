"""The random terms of a formula, such as (x | g): the levels of each grouping, and the columns that vary with them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from lmpy.common.blas import Array
from lmpy.design.absorbed import AbsorbedFactor
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.design.learning import learn_design
from lmpy.formula.syntax import Node
from lmpy.formula.terms import expand
from lmpy.linalg.matrix import LazyMatrix


class Block(NamedTuple):
    """A random term's part of Z, without weights. Row i has `columns[i]` in the place of its level `codes[i]`."""

    codes: Array
    levels: int
    columns: Array


@dataclass(frozen=True)
class RandomTerm:
    """One set of effects for each level, which have a covariance matrix of their own. It holds no rows.

    Attributes
    ----------
    name : lme4's, which differs from that of the `group` if another term has the same group.
    design : what makes its columns.
    """

    name: str
    group: AbsorbedFactor
    design: Design


def random_terms(written: tuple[Node, ...], design: Design, frame: ModelFrame) -> tuple[list[RandomTerm], list[Block]]:
    """Return the random terms in lme4's order, with most levels first, and their blocks on the fitted rows."""
    pairs = []
    for node in written:
        left, right = node.children[0].children
        own = learn_design(replace(design.specification, terms=expand(f"~ {left.text}")), frame, design.learned)
        columns = LazyMatrix(own.products(own.encode(frame.variables)), frame.size).dense()
        for variables in expand(f"~ {right.text}").terms:
            name = ":".join(reversed(variables))
            group, codes = AbsorbedFactor.of(name, [frame.variables[text] for text in variables])
            pairs.append((RandomTerm(name, group, own), Block(codes, group.size, columns)))
    pairs.sort(key=lambda pair: -pair[1].levels)
    return [term for term, _ in pairs], [block for _, block in pairs]
