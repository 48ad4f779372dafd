"""What a model predicts on a grid of its predictors: marginal means, their slopes, and their comparisons."""
