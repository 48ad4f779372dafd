"""Linear mixed models: y = X·β + Z·b + e, where the effects b of each grouping's levels are random.

terms           the random terms: their groups, and their columns of Z
identification  refusing variances that the data cannot tell apart
cross_products  the sums over the rows, which are formed once
elimination     factoring those sums for many levels at once
likelihood      the criterion, and its derivatives, for any variances
newton          the steps of the search, which keep each covariance valid
optimum         the variances that make the criterion least
satterthwaite   the degrees of freedom of the fixed effects' tests
fit             `MixedFit`, which answers for the model to every tool
prediction      fitted values, residuals and predictions, with or without the random effects
summary         the variances and effects as tables, and the print-outs
hypotheses      tests of terms, and comparisons of models
plots           the residuals, the random effects, and the groups' lines
storage         a fit to its file and back
model           `lmer` and its result
"""
