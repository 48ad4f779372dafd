"""Least squares beside factors of many levels, whose dummies D are never made.

The slopes of y on [D, X] are those of y on X, once each has lost its projection on D (Frisch, Waugh and Lovell).
What is left of a column is its *within* part, and the multiples of the dummies that it lost are its *effects*.

Start at `solve.py`. A fit counts the levels (`tables.py`), finds which dummies repeat others (`links.py`), solves
for the effects (`equations.py`), reduces what they leave to a triangle (`reduce.py`), and ends in `solution.py`.
"""
