"""Least squares on arrays: reduce rows to a triangle, merge triangles, decide the rank, solve.

Start at `solve.py`. A fit goes through `matrix.py` (the rows), `centring.py`, `reduce.py` (rows to a triangle),
`rank.py` and `refine.py`, and ends as the `Solution` of `solution.py`, which is all that the statistics see.
With many responses, `separate.py` takes the place of `reduce.py`.
"""
