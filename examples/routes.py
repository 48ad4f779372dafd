"""The routes to the coefficients, timed at four shapes. Which is fastest depends on the shape."""

import timeit
from functools import partial

import numpy as np
import pandas as pd

from lmpy import lm, lm_fit

ROUTES = {
    "lm(formula)": lambda X, Y: lm("Y ~ X", {"Y": Y, "X": X[:, 1:]}).coef,
    **{
        f"lm_fit, {method}": lambda X, Y, method=method: lm_fit(X, Y, method=method).coef
        for method in ("auto", "qr", "svd", "cholesky", "inverse")
    },
    # These give only coefficients, with no check of the rank or the condition.
    "bare inverse": lambda X, Y: np.linalg.inv(X.T @ X) @ X.T @ Y,
    "bare cross-products": lambda X, Y: np.linalg.solve(X.T @ X, X.T @ Y),
    "bare lstsq": lambda X, Y: np.linalg.lstsq(X, Y, rcond=None)[0],
}

rng, milliseconds = np.random.default_rng(1), {}
for rows, predictors, responses in [(5000, 2, 1), (200, 50, 1), (100, 1, 100), (200, 50, 100)]:
    X, Y = np.column_stack([np.ones(rows), rng.normal(size=(rows, predictors))]), rng.normal(size=(rows, responses))
    milliseconds[f"{rows} × {predictors} × {responses}"] = {
        name: 1e3 * np.median(timeit.repeat(partial(route, X, Y), number=1, repeat=41))
        for name, route in ROUTES.items()
    }

print("Median milliseconds, by rows × predictors × responses:")
print(pd.DataFrame(milliseconds).round(2).to_string())
