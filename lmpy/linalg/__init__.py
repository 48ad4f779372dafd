"""Least squares on arrays: reduce rows to a triangle, merge triangles, decide the rank, solve.

Start at `solve.py`, which takes the rows of `matrix.py` through `centring.py`, `reduce.py` and `rank.py` to the
`Solution` of `solution.py`. That is all that the statistics see.

| beside that path          | its job                                                         |
|---------------------------|-----------------------------------------------------------------|
| `products.py`             | the terms that the rows are made from                           |
| `triangle.py`             | merging and recoding triangles, for fits without their rows     |
| `refine.py`               | winning back the digits that an ill-conditioned solve loses     |
| `methods.py`              | the SVD and the normal equations                                |
| `origin.py`, `dummies.py` | centring a variable inside an interaction                       |
| `separate.py`             | many responses                                                  |
| `reflections.py`          | R's effects and signs                                           |
| `projection.py`           | the strata of `Error()`                                         |
| `absorb/`                 | factors of many levels                                          |
"""
