"""Generalised linear models. A fit is its last weighted least-squares step, plus a family.

families  the links, and each family's variance, deviance and likelihood
response  the forms that a response may take
irls      iteratively reweighted least squares
fit       `GeneralizedFit`, which answers for the model to every tool
model     `glm` and its result
"""
