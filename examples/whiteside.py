"""Did insulating a house save gas? Weekly consumption against the outside temperature, before and after."""

from lmpy import anova, datasets, lm

whiteside = datasets.load("whiteside")

print("One line, for the weeks before the insulation:")
before = lm("Gas ~ Temp", whiteside, subset='Insul == "Before"')
print(before.summary())

print("A line for each period:")
fit = lm("Gas ~ Insul * Temp", whiteside)
print(fit.summary())

print("Parallel lines would not do:\n")
print(anova(fit.update(". ~ . - Insul:Temp"), fit))

print("\nThe saving is greatest in the cold:\n")
print(fit.emmeans("Insul", by="Temp", at={"Temp": [0, 8]}).pairs())
