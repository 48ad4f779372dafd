"""`local_lm`: a weighted fit about every point, and the choice of its bandwidth.

regression   the function `local_lm`
model        its result, `LocalModel`
bandwidth    the kernel's width, as given or by cross-validation
smoother     the rows and their coordinates, and the leave-one-out error
kernel       the arithmetic of many weighted fits at once
"""
