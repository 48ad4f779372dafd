"""A fit and its file. docs/file-format.md describes every field.

Every release must open the files of all earlier ones. So each field is declared by name, here alone, and the rest of
lmpy may rename what it likes. One declaration serves for both writing and reading.

fits         saving and loading a whole fit, and what a new kind of fit must declare
files        the JSON text, its version, digest and limits, and replacing a file in one step
fields       how a field is declared, and the kinds of numbers, lists and matrices
values       columns, contrasts and time zones
designs      the formula, what its functions learned, the options and the levels
needed       what of a design is saved: no rows, and no labels of those who were not fitted
functions    the values by which a changed function is noticed
solutions    the triangle, the coefficients and any absorbed effects
totals       the counts and means that stand in for the rows
covariances  the fit's own covariance
"""
