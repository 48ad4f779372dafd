"""The five methods side by side, with the digits that each gets right."""

import numpy as np
import pandas as pd

from lmpy import DataError, datasets, lm

METHODS = ["auto", "qr", "svd", "cholesky", "inverse"]
steel, longley = datasets.load("steel_torrie"), datasets.load("longley")

# The true coefficients: NIST's certified values for longley, and exact ones for Steel and Torrie.
LONGLEY = [-3482.25863459582, 0.0150618722713733, -0.0358191792925910, -0.0202022980381683]
LONGLEY += [-0.0103322686717359, -0.0511041056535807, 1.82915146461355]
PROBLEMS = {"Steel and Torrie": ("y ~ x", steel, [2.5, 1.5]), "longley": ("Employed ~ .", longley, LONGLEY)}


def correct_digits(coef, true):
    return round(-np.log10(max(np.abs(coef / true - 1).max(), 1e-15)), 1)


for name, (formula, data, true) in PROBLEMS.items():
    fit = lm(formula, data)
    coef = {method: fit.update(method=method).coef for method in METHODS}

    # lmpy centres and scales the columns first. This is what the textbook formula gives without that.
    X, y = fit.model_matrix().to_numpy(), fit.model_frame().iloc[:, 0].to_numpy()
    coef["raw inverse"] = pd.Series(np.linalg.inv(X.T @ X) @ X.T @ y, fit.coef.index)

    print(f"{name}, with condition number {fit.kappa():.8g}:")
    print(pd.DataFrame(coef).to_string(float_format="{:.7f}".format))
    print("Correct digits:", ", ".join(f"{method} {correct_digits(each, true)}" for method, each in coef.items()), "\n")

print("With x2 = x + 1, many coefficients fit equally well. QR sets x2 aside, and the SVD takes the shortest:")
print(pd.DataFrame({method: lm("y ~ x + x2", steel, method=method).coef for method in ("qr", "svd")}))
try:
    lm("y ~ x + x2", steel, method="cholesky")
except DataError as error:
    print(f"\n{error}")
