"""Designed experiments: `aov`, and the questions that follow it.

model            `aov`, and the models that it returns
strata           the error strata of `Error()`, and the regression in each
tables           their F tests and print-outs
subjects         which rows are one subject's, in repeated measures
balance          warnings for a layout whose tables are easy to misread
sphericity       Mauchly's test, and the corrected F tests
across_strata    marginal means with errors pooled from the strata
unbalanced       marginal means from a mixed model, where a factor falls in several strata
within_subjects  marginal means with errors that do not assume sphericity
effect_size      `effect_sizes`
tukey            `tukey_hsd`
"""
