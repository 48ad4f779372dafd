"""The formula language, on made-up data with two numbers (x1, x2) and three factors (a, b, c)."""

from lmpy import datasets, lm, model_matrix

fake = datasets.load("fake_data")

for formula, meaning in {
    "y ~ -1 + x1 + x2": "no intercept",
    "y ~ x1 * x2": "two numbers and their product",
    "y ~ x1 + x2 + I(x1 * x2)": "the same fit, by arithmetic",
    "y ~ a + c": "two factors, each against its first level",
    "y ~ .": "every other column",
    "y ~ x1 + x2 + a * b": "two factors crossed",
    "y ~ x1 + b/x2": "a slope of x2 within each level of b",
    "y ~ a * b * c": "a mean for each of the 27 cells",
}.items():
    # b is ordered, so by default it would get polynomial contrasts.
    fit = lm(formula, fake, contrasts=("treatment", "treatment"))
    print(f"{formula}: {meaning}\n    {' '.join(fit.coef.index)}\n")

print("By default an ordered factor has linear and quadratic trends:")
print(model_matrix("~ b", fake).drop_duplicates().round(3))

for contrasts in ("treatment", "sum"):
    fit = lm("y ~ a + c", fake, contrasts=contrasts)
    print(f"\nWith {contrasts} contrasts:\n{fit}\n{fit.dummy_coef()}")
