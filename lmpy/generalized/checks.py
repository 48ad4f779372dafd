"""The warnings that a fitted generalised model may deserve."""

from lmpy.generalized.fit import GeneralizedFit


def warn_of_overdispersion(fit: GeneralizedFit) -> None:
    """Warn if counts vary far more than the family allows. This is only for a fit whose errors are classical."""


def warn_of_bias(fit: GeneralizedFit) -> None:
    """Warn if a binomial fit has few rows for each absorbed level."""
