"""Each row of add1 is the fit with that term added, however many candidates there are."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, LmpyWarning, lm


def factors(count, levels, n):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({f"f{i}": [f"l{j}" for j in rng.integers(levels, size=n)] for i in range(count)})
    return data.assign(y=rng.normal(size=n))


def mixed():
    x, z = np.random.default_rng(1).normal(size=(2, 80))
    return factors(3, 3, 80).assign(x=x, z=z, total=x + z, near=x + z + 1e-8 * x**2)


def assert_rows_are_refits(formula, scope, data):
    fit = lm(formula, data)
    table = fit.add1(scope).table
    refits = [lm(f"{formula} + {term}", data) for term in table.index[1:]]
    assert table["RSS"].tolist() == pytest.approx([each.deviance for each in (fit, *refits)], rel=1e-9)
    assert table["Df"].tolist()[1:] == [fit.df_residual - each.df_residual for each in refits]


@pytest.mark.parametrize(
    ("formula", "scope"),
    [
        ("y ~ f0 + f1 + f2 + x", "~ .^2"),
        ("y ~ x + z", "~ . + total + near + f0"),
        ("y ~ x", "~ . + z + total + near + f0"),
        ("y ~ 0 + x", "~ . + f0 + f1 + z"),
        ("y ~ x:f0", "~ . + x + f0 + z"),
        ("y ~ f0:f1", "~ . + f0 + f2"),
        ("y ~ 1", "~ f0:f1 + f0:f2 + x:f2"),
    ],
)
def test_rows_are_refits(formula, scope):
    assert_rows_are_refits(formula, scope, mixed())


@pytest.mark.parametrize("noise", [1e-7, 1e-9])
def test_rss_of_a_near_perfect_candidate(noise):
    x, z, e, u = np.random.default_rng(0).normal(size=(4, 40))
    data = pd.DataFrame({"x": x, "z": z, "u": u, "y": 1 + x + 2 * z + noise * e})
    for scope in ("~ . + z", "~ . + u + z"):
        got = lm("y ~ x", data).add1(scope).table.loc["z", "RSS"]
        assert got == pytest.approx(lm("y ~ x + z", data).deviance, rel=1e-5, abs=0)


@pytest.mark.parametrize("n", [60, 300])
def test_collinear_candidates(n):
    rng = np.random.default_rng(1)
    peaks = np.exp(-0.5 * ((np.linspace(0, 1, 100) - np.linspace(0, 1, 60)[:, None]) / 0.05) ** 2)
    spectra = rng.uniform(size=(n, 60)) @ peaks
    data = pd.DataFrame(spectra).add_prefix("w")
    scope = list(data)
    data["y"] = spectra[:, 20] - spectra[:, 70] + 0.1 * rng.normal(size=n)
    assert_rows_are_refits("y ~ 1", scope, data)
    assert lm("y ~ 1", data).step(scope, k=10).deviance < 2 * n * 0.1**2


def test_memory_follows_the_largest_candidate():
    fit = lm("y ~ .", factors(9, 10, 500))  # Each of the 36 candidates has 163 columns: 0.7 MB of X.
    tracemalloc.start()
    try:
        fit.add1("~ .^2")
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


def test_the_limit_on_columns_is_for_each_candidate():
    data = factors(3, 120, 3000)
    with pytest.raises(LmpyError, match=r"With f0:f1 .* limit is 10,000"):
        lm("y ~ .", data).add1("~ .^2")
    assert lm("y ~ 1", data).step("~ f0 * f1 * f2").formula == "y ~ 1"


@pytest.mark.parametrize("scope", [None, "~ .", "~ x"])
def test_forward_step_with_nothing_to_add(scope):
    with pytest.warns(LmpyWarning, match="scope"):
        assert lm("y ~ x", mixed()).step(scope, direction="forward").formula == "y ~ x"
