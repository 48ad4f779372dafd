"""`local_lm`: a weighted fit about every point, and the choice of its bandwidth."""
