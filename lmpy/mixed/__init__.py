"""Linear mixed models: y = X·β + Z·b + e, where the effects b of each grouping's levels are random.

terms       the random terms: their groups, and their columns of Z
likelihood  the criterion, and its derivatives, for any variances
optimum     the variances that make it least
fit         `MixedFit`, which answers for the model to every tool
model       `lmer` and its result
"""
