"""Longley's six economic series nearly repeat one another, which makes their coefficients hard to pin down."""

from lmpy import datasets, lm

longley = datasets.load("longley")
fit = lm("Employed ~ .", longley)
print(fit.summary())

print(f"The condition number is {fit.kappa():.0f}. Each variance is inflated by:")
print(fit.vif()["GVIF"].round(1).to_string())

print("\nA smaller model fits as well:")
smaller = fit.step()
print(smaller.path.to_string(index=False))
print(smaller)
