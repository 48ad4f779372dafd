"""The condition number bounds how much noise in y can move the coefficients. Writes figures/conditioning.png."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from lmpy import datasets, kappa, lm_fit, model_matrix

rng = np.random.default_rng(1)


def magnifications(X, y, draws=100):
    """For each draw of noise, the relative change in the coefficients over that in the fitted values."""
    fit, noisy = lm_fit(X, y), lm_fit(X, y[:, None] + rng.normal(size=(len(y), draws)))

    def change(new, old):
        return np.linalg.norm(new.to_numpy().T - old.to_numpy(), axis=1) / np.linalg.norm(old)

    return change(noisy.coef, fit.coef) / change(noisy.fitted, fit.fitted)


steel, longley = datasets.load("steel_torrie"), datasets.load("longley")
problems = {
    "Steel and Torrie": (model_matrix("~ x", steel), steel["y"].to_numpy()),
    "longley": (model_matrix("Employed ~ .", longley), longley["Employed"].to_numpy()),
}
x = np.linspace(0, 1, 30)
for degree in (3, 5, 7, 9):
    X = np.vander(x, degree + 1, increasing=True)
    problems[f"degree {degree}"] = X, 1000 * X.sum(axis=1)

figure, ax = plt.subplots(figsize=(7, 5), layout="constrained")
for name, (X, y) in problems.items():
    ratios, condition = magnifications(X, y), kappa(X)
    print(f"{name:17} condition number {condition:11.4g}, median {np.median(ratios):9.3g}, largest {ratios.max():9.3g}")
    ax.plot(np.full(len(ratios), condition), ratios, "_", markersize=14, alpha=0.4)
    ax.annotate(name, (condition, ratios.min()), (0, -14), textcoords="offset points", ha="center")
ax.axline((1, 1), (10, 10), color="grey", linestyle="--", label="the bound")
ax.set(xscale="log", yscale="log", xlabel="Condition number", ylabel="Magnification of the noise", ylim=(0.1, 1e8))
ax.legend(frameon=False)

Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/conditioning.png")
