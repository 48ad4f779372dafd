"""Choosing terms: dropping or adding one, and searching by AIC."""
