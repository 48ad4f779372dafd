"""Generated tables and formulas, for the property tests."""

import numpy as np
from hypothesis import strategies as st

from .support import simulated

FACTORS = ["a", "b", "s", "l", "factor(k)"]
BY_ROW = ["x", "z", "u", "log(z)", "I(x^2)", "I(x > 0)", "pmax(u, 0)", *FACTORS]
# These learn from all the rows, in ways that chunks allow.
LEARNING = ["scale(x)", "poly(u, 2)", "I(z - mean(z))", "cut(u, 3)", "bs(u, knots = 0)", "interaction(a, l)"]

seeds = st.integers(0, 2**32 - 1)


@st.composite
def tables(draw, least=50, most=150):
    data = simulated(draw(seeds), draw(st.integers(least, most)))
    rng = np.random.default_rng(draw(seeds))
    for name in draw(st.sets(st.sampled_from(["y", "x", "a", "s", "w"]), max_size=2)):
        data[name] = data[name].mask(rng.random(len(data)) < 0.08)
    return data


def right_sides(variables, operators=("+", "+", "*", ":", "/", "%in%")):
    def joined(sides):
        return st.builds("({} {} {})".format, sides, st.sampled_from(operators), sides)

    return st.recursive(st.sampled_from(variables), joined, max_leaves=4)


def formulas(variables=(*BY_ROW, *LEARNING)):
    endings = st.sampled_from(["", "", "", " - 1", " + offset(u)"])
    return st.builds("y ~ {}{}".format, right_sides(variables), endings)


def hierarchical_formulas(variables=(*BY_ROW, *LEARNING)):
    return right_sides(variables, ("+", "*")).map("y ~ {}".format)


contrasts = st.sampled_from(["treatment", "sum", "helmert", "poly", "SAS"])
options = st.fixed_dictionaries(
    {}, optional={"weights": st.just("w"), "subset": st.just("w < 1.9"), "contrasts": contrasts}
)
