"""Choosing terms: dropping or adding one, searching by AIC, and trying every subset."""
