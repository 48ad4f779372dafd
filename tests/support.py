"""What many tests share: a simulated table, and ways to compare."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose


def simulated(seed=0, rows=80):
    """Three numbers, a weight, and a factor of each kind: declared, ordered, text and logical."""
    rng = np.random.default_rng(seed)
    x, z, u = rng.normal(size=rows), rng.lognormal(size=rows), rng.uniform(-1, 1, rows)
    a = pd.Categorical(rng.choice(["u", "s", "v"], rows), ["u", "s", "v"])
    b = pd.Categorical(rng.choice(["lo", "mid", "hi"], rows), ["lo", "mid", "hi"], ordered=True)
    columns = {"x": x, "z": z, "u": u, "k": rng.integers(1, 5, rows), "w": rng.uniform(0.5, 2, rows), "a": a, "b": b}
    columns |= {"s": rng.choice(["pear", "Fig", "apple"], rows), "l": rng.random(rows) < 0.5}
    return pd.DataFrame({"y": 1 + x - 0.5 * z + a.codes + rng.normal(size=rows), **columns})


def peak_mb(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def errors_of(fit):
    return np.sqrt(np.diag(fit.vcov()))


def assert_same_fit(got, want, rtol=1e-9):
    """The same names, rank and numbers. A coefficient near zero is held to its standard error instead."""
    assert list(got.coef.index) == list(want.coef.index)
    assert (got.rank, got.nobs, got.df_residual) == (want.rank, want.nobs, want.df_residual)
    errors = errors_of(want)
    unit = np.nan_to_num(errors) + np.nan_to_num(np.abs(want.coef.to_numpy().ravel("F")))
    unit[unit == 0] = 1.0
    assert_allclose(got.coef.to_numpy().ravel("F") / unit, want.coef.to_numpy().ravel("F") / unit, rtol=0, atol=rtol)
    assert_allclose(errors_of(got), errors, rtol=rtol)
    assert_allclose(got.sigma, want.sigma, rtol=rtol)


def assert_published(got, figures):
    """Each value rounds to the figure printed for it, whatever that figure's number of digits."""
    for value, figure in zip(np.ravel(got), map(Decimal, figures.split()), strict=True):
        assert abs(value - float(figure)) <= 0.5000001 * 10.0 ** figure.as_tuple().exponent, (value, figure)


def correct_digits(got, want):
    error = np.max(np.abs(np.asarray(got) - want) / np.where(np.asarray(want) == 0, 1, np.abs(want)))
    return -np.log10(max(error, 1e-15))


# NIST's certified coefficients for Longley's data, in the units of R's copy.
LONGLEY = np.array(
    [
        *(-3482.25863459582, 0.0150618722713733, -0.0358191792925910, -0.0202022980381683),
        *(-0.0103322686717359, -0.0511041056535807, 1.82915146461355),
    ]
)
