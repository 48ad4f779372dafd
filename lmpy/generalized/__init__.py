"""Generalised linear models. A fit is its last weighted least-squares step, plus a family.

links, families    the links, and each family's variance, deviance and likelihood
response           the forms that a response may take
steps, irls        a weighted step, and iteratively reweighted least squares
cones, separation  the rows that are fitted exactly, and the limit there
negative_binomial  the estimate of θ
fit                `GeneralizedFit`, which answers for the model to every tool
checks             the warnings of overdispersion and of bias
summary, deviance  the print-outs, and the analysis of deviance
residuals, plots   residuals and influence, and their panels
profile            confidence limits from the profile likelihood
prediction         predictions on the response's scale
effects            `average_effects`
storage            the file of a saved fit
model, big         `glm` and its result, and `bigglm`
"""
