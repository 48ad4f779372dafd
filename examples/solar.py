"""A global quadratic leaves a pattern in Sydney's solar output, and a local one does not. Writes figures/solar.png.

    python examples/solar.py solarAU.csv

The file has Ausgrid's half-hourly readings, and is in the GitHub repository mfasiolo/sc2-2019.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from lmpy import lm, local_lm

solar = pd.read_csv(sys.argv[1] if sys.argv[1:] else sys.exit(__doc__))
formula = "logprod ~ tod + I(tod^2) + toy + I(toy^2)"
fits = {"Global": lm(formula, solar), "Local": local_lm(formula, solar, ["tod", "toy"], np.diag([1, 0.01]))}
print(fits["Global"])
print(fits["Local"], "\n")

figure, axes = plt.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
for ax, (name, fit) in zip(axes, fits.items()):
    cells = solar.assign(resid=fit.resid, fortnight=(solar["toy"] * 25.999).astype(int))
    pattern = lm("resid ~ factor(tod) * factor(fortnight)", cells).summary().r_squared
    print(f"{name} residuals: standard deviation {fit.resid.std():.2f}, of which time explains R² = {pattern:.2f}")
    means = cells.pivot_table("resid", "tod", "fortnight")
    image = ax.pcolormesh((means.columns + 0.5) / 26, means.index, means, cmap="RdBu_r", vmin=-2, vmax=2)
    ax.set(title=f"{name} quadratic", xlabel="Time of year")
axes[0].set_ylabel("Time of day, in half hours")
figure.colorbar(image, ax=axes, label="Mean residual")

Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/solar.png")
