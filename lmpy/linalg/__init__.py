"""Least squares on arrays: reduce rows to a triangle, merge triangles, decide the rank, solve."""
