"""Tests of the assumptions of least squares, named as in R's lmtest and car.

To add one, write a function of a `LeastSquaresFit` in the file for its assumption, and a public one in `functions.py`.
`auxiliary.py` has the residuals and the auxiliary regressions that the tests share.
"""
