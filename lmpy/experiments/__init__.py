"""Designed experiments: `aov`, its error strata, sphericity, effect sizes and Tukey's comparisons."""
