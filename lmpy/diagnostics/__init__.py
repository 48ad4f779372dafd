"""Checks of a fit: the influence of its rows, and the collinearity of its columns.

To add a measure of each row, write a property of `Influence` in `influence.py`. To add one of the columns, write a
function in `collinearity.py`. Then give `LinearModel` a method that calls it.
"""
