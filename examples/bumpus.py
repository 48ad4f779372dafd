"""The linear model from matrix algebra, on Bumpus's sparrows.

The first part needs only the published covariance matrix. The second needs the 136 birds, which `datasets.load`
reads from the folder named by LMPY_DATA, or downloads.
"""

import numpy as np
import pandas as pd

from lmpy import DataError, datasets, lm

covariance = datasets.load("bumpus_covariance")
print("Correlation of total length (TL) and wing span (AE):")
print(covariance.loc["TL", "AE"] / np.sqrt(covariance.loc["TL", "TL"] * covariance.loc["AE", "AE"]))
print("\nEigenvalues. None is zero, so the matrix has an inverse:")
print(np.linalg.eigvalsh(covariance)[::-1].round(5))

# Each row of the inverse is the regression of one variable on all the others.
first_row = pd.Series(np.linalg.inv(covariance)[0], covariance.columns)
print("\nTL on the other eight, from the first row of the inverse:")
print((-first_row.drop("TL") / first_row["TL"]).to_string())
print("RSS:", 135 / first_row["TL"])

try:
    birds = datasets.load("bumpus").loc[:, "TL":"SKL"]
except DataError as error:
    print(f"\n{error}\nHere are 136 made-up birds with the same covariance, and so the same slopes and tests.")
    noise = np.random.default_rng(1).normal(size=(136, 9))
    uncorrelated = np.sqrt(135) * np.linalg.qr(noise - noise.mean(axis=0))[0]
    birds = pd.DataFrame(uncorrelated @ np.linalg.cholesky(covariance).T, columns=covariance.columns)

# Least squares makes the residuals orthogonal to every column: X'(y − Xβ) = 0, so X'Xβ = X'y.
X, y = np.column_stack([np.ones(len(birds)), birds.drop(columns="TL")]), birds["TL"].to_numpy()
unscaled = np.linalg.inv(X.T @ X)
coef = unscaled @ X.T @ y

# The hat matrix projects y onto the columns of X, and its trace counts them.
hat = X @ unscaled @ X.T
residuals = y - hat @ y
variance = residuals @ residuals / (len(y) - hat.trace())
errors = np.sqrt(variance * unscaled.diagonal())

fit = lm("TL ~ .", birds)
table = fit.summary().coefficients[["Estimate", "Std. Error"]]
print("\nFrom the rows, by lm and by matrix algebra:")
print(table.assign(**{"(X'X)⁻¹X'y": coef, "σ√diag": errors}))
print("RSS:", fit.deviance)

# A term's sum of squares is what the model without it leaves, less what the model with it leaves.
print("\nWhat wing span explains:", lm("TL ~ 1", birds).deviance - lm("TL ~ AE", birds).deviance, "\n")
print(lm("TL ~ AE", birds).anova())

print("\nA column that is the sum of two others makes X'X singular, and lm sets it aside:")
aliased = lm("TL ~ AE + WT + I(AE + WT)", birds)
print(aliased)
print(aliased.alias())
