"""A fit and its file. docs/file-format.md describes every field.

Every release must open the files of all earlier ones. So each field is written and read by name, here alone, and
the rest of lmpy may rename what it likes. Each part has its writer beside its reader.

files       the JSON text, its version, digest and limits, and replacing a file in one step
fields      numbers, lists and matrices, and the checks on whatever is read
needed      what of a design is saved, and why some fits cannot be
labels      leaving out the names of those who were not fitted
functions   the values by which a changed function is noticed
values      columns, contrasts and time zones
formulas    the terms, and what their functions learned
designs     the options, the variables and their levels
solutions   the triangle and the coefficients
effects     absorbed factors
totals      the counts and means that stand in for the rows
sandwiches  the fit's own covariance
fits        all of these together
"""
