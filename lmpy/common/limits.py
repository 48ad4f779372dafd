"""Sizes past which a request is a mistake, refused before the memory is taken."""

# Terms in a formula, and columns in a model matrix. A triangle of this size takes 800 MB.
MAX_COLUMNS = 10_000

# Responses whose cross-products may be formed, as for MANOVA. Up to here `biglm` keeps them, at a cost in each chunk.
MAX_JOINT_RESPONSES = 1_000

# Brackets and calls inside one another. A sum such as a + b + c + ... is one level, however long.
MAX_NESTING = 100

MAX_FORMULA_LENGTH = 1_000_000

# Products that one operator of a formula may form, before the repeats are removed.
MAX_PRODUCTS = 250_000

# Values that `1:n`, seq() and rep() may make, and levels that interaction() may.
MAX_SEQUENCE = 1_000_000

# Values from outside the data in the arguments of one call.
MAX_CONSTANTS = 10_000_000

# The degree of poly() and bs(), and the columns of a spline.
MAX_DEGREE = 50
MAX_BASIS = 1_000

# Cells times factors, in the counts that a fit keeps in place of its rows.
MAX_CELL_VALUES = 250_000

# Marginal means times columns of the model: the values in the averaged rows of X. They take 240 MB.
MAX_GRID_VALUES = 30_000_000

# A saved fit: its length, the numbers and texts in it, its lists and objects, and how deep those go.
MAX_FILE_BYTES = 500_000_000
MAX_FILE_VALUES = 25_000_000
MAX_FILE_PARTS = 1_000_000
MAX_FILE_NESTING = 20

# Coefficients times responses, up to which a file holds the whole of a robust covariance of several responses.
MAX_SAVED_VCOV = 1_000

# Random effects that are crossed with one another, apart from those of the factor with most levels. They need several
# dense matrices, of 200 MB each.
MAX_CROSSED_EFFECTS = 5_000

# Pairs of such effects that meet in a level of a larger factor, summed over its levels. Each takes about 30 bytes.
MAX_CROSSED_PAIRS = 100_000_000
