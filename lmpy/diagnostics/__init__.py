"""Checks of a fit: the influence of its rows, the collinearity of its columns, and plots of its residuals.

| to add                        | write                                                                           |
|-------------------------------|---------------------------------------------------------------------------------|
| a measure of each row         | a property of `Influence` in influence.py, and a `LinearModel` method to get it |
| a measure of the columns      | a function of a `Fit` in collinearity.py, and a `LinearModel` method to call it |
| a panel of `fit.plot()`       | a method of `Panels` in panels.py, and its number in `PANELS`                   |
| a test, such as Breusch–Pagan | a module here with a function of a `Fit`, and a public one in assumptions.py    |
"""
