"""Marginal means are averages of predictions over a grid that is never built."""

import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, lm


def table(levels, n):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: [f"l{j:03}" for j in rng.integers(levels, size=n)] for name in "abc"})
    return data.assign(x=rng.uniform(1, 2, n), z=rng.normal(size=n), y=rng.normal(size=n))


@pytest.mark.parametrize("contrasts", ["treatment", "helmert"])
@pytest.mark.parametrize("kept", [["a"], ["b", "a"], ["x", "c"]])
@pytest.mark.parametrize(
    "right",
    ["a * b * c + x + z", "a * x * log(x) + b:c:poly(z, 2)", "interaction(a, b) + c:I(x * z):x + offset(x * z)"],
)
def test_means_average_the_predictions(right, kept, contrasts):
    data, at = table(3, 400), {"x": [1.1, 1.5, 1.6], "z": [0.2, 1.0]}
    fit = lm(f"y ~ {right}", data, contrasts=contrasts)
    axes = {name: sorted(set(data[name])) for name in "abc"} | at
    grid = pd.DataFrame(product(*axes.values()), columns=list(axes))
    want = grid.assign(y=fit.predict(grid)).groupby(kept[::-1]).y.mean()
    assert fit.emmeans(kept, at=at).table["emmean"].tolist() == pytest.approx(want.tolist())


def test_memory_follows_the_means_asked_for():
    fit = lm("y ~ a * b * x", table(12, 2000))
    tracemalloc.start()
    try:
        fit.emmeans("a", at={"x": np.linspace(1, 2, 5000)})  # The grid would be 720,000 rows of 288 columns.
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_too_many_means_are_refused():
    with pytest.raises(LmpyError, match="limit is 30,000,000"):
        lm("y ~ a + b + c", table(90, 2000)).emmeans(["a", "b", "c"])
