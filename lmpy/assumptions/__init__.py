"""Tests of the assumptions of least squares, named as in R's lmtest and car."""
