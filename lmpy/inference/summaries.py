"""The summaries of a fit with several responses."""

from dataclasses import replace

from lmpy.fit.fit import Fit
from lmpy.inference.covariance import Covariance
from lmpy.inference.summary import Summary, summarise
from lmpy.report.layout import Part, Title
from lmpy.report.printable import PrintableMapping


class Summaries(PrintableMapping[Summary]):
    """A `Summary` for each of several responses, by name.

    Examples
    --------
    >>> from lmpy import datasets, lm
    >>> mtcars = datasets.load("mtcars")
    >>> summaries = lm("cbind(mpg, qsec) ~ wt", mtcars).summary()
    >>> round(summaries["mpg"].r_squared, 4)
    0.7528
    """

    def _report(self) -> list[Part]:
        return [part for name, each in self.items() for part in (Title(f"Response {name} :"), *each._report(), "")]


def summarise_each(fit: Fit, covariance: Covariance) -> Summaries:
    summaries: dict[str, Summary] = {}
    for j in range(len(fit.design.responses)):
        one = fit.response(j)
        name = one.design.responses[0]
        summaries[f"{name}.{j + 1}" if name in summaries else name] = summarise(
            one, replace(covariance, sigma=one.sigma)
        )
    return Summaries(summaries)
