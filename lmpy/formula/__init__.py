"""R's formula language: text to an expression tree, the tree to terms, and expressions to values.

parser, syntax         text → tree
terms, algebra         tree → terms; `update` changes a formula
evaluate               a variable's expression → its values, by `functions/` or the user's own (`user`)
derivative             a variable's expression → its slope in one column
learned, statistics    what the functions learned from the fitted rows, for `predict` and `biglm`
"""
