"""How does ozone depend on the weather? A first fit fails its checks, and a transformation mends most."""

from lmpy import boxcox, bptest, datasets, lm, model_table, outlier_test, resettest, shapiro_test

air = datasets.load("airquality")


def check(fit):
    for test in (resettest, bptest, shapiro_test, outlier_test):
        print(test(fit), end="\n\n")


plain = lm("Ozone ~ Solar.R + Temp + Wind", air)
print("A plane misses a curve, and its errors are far from normal:\n")
check(plain)

print("The best power of the response is near the cube root:\n")
print(boxcox(plain))

root = plain.update("I(Ozone^(1/3)) ~ .")
curved = root.update(". ~ . + I(Temp^2) + I(Wind^2)")
print("\nWith the cube root, and a curve in temperature and in wind:\n")
check(curved)
print("The errors are now normal, with no outlier. Some curvature remains, so do not extrapolate.\n")

curved.plot_terms().savefig("ozone.png")
labels = {"Solar.R": "Sunlight", "I(Temp^2)": "Temp squared", "I(Wind^2)": "Wind squared"}
print(model_table({"Straight": root, "Curved": curved}, labels=labels, digits=4, caption="The cube root of ozone"))
