"""Checks of a fit: the influence of its rows, the collinearity of its columns, and plots of its residuals."""
