"""Head acceleration in a simulated motorcycle crash, smoothed by local lines. Writes figures/mcycle.png."""

from pathlib import Path

import matplotlib.pyplot as plt

from lmpy import datasets, local_lm

mcycle = datasets.load("mcycle")
fit = local_lm("accel ~ times", mcycle)
print(fit)
print("\nThe local lines, as the head is thrown back and then forward:")
print(fit.coef_at({"times": [10, 17, 26]}).round(1))

figure, axes = plt.subplots(1, 3, figsize=(12, 3.8), sharey=True, layout="constrained")
for ax, (title, bandwidth) in zip(axes, {"Too narrow": 0.5, "Cross-validated": fit.bandwidth, "Too wide": 5}.items()):
    smooth = local_lm("accel ~ times", mcycle, bandwidth=bandwidth)
    smooth.plot(ax=ax)
    ax.set(title=f"{title}: {smooth.edf:.0f} df, score {smooth.score:.0f}", ylim=(-160, 100))

Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/mcycle.png")
