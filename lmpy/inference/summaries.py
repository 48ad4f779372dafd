"""The summaries of a fit with several responses."""

from collections.abc import Iterator, Mapping

from lmpy.covariance.covariance import Covariance
from lmpy.fit.fit import Fit
from lmpy.inference.summary import Summary, summarise
from lmpy.report.fits import more_responses, responses_shown
from lmpy.report.layout import Part, Title
from lmpy.report.printable import Printable


class Summaries(Printable, Mapping[str, Summary]):
    """A `Summary` for each of several responses, by name. Each is made when it is first asked for.

    Examples
    --------
    >>> from lmpy import datasets, lm
    >>> mtcars = datasets.load("mtcars")
    >>> summaries = lm("cbind(mpg, qsec) ~ wt", mtcars).summary()
    >>> round(summaries["mpg"].r_squared, 4)
    0.7528
    """

    def __init__(self, fit: Fit, covariance: Covariance, correlation: bool = False) -> None:
        self._fit, self._covariance, self._correlation = fit, covariance, correlation
        self._made: dict[str, Summary] = {}
        self._places: dict[str, int] = {}
        for j, name in enumerate(fit.design.response_names):
            while name in self._places:
                name = f"{name}.{j + 1}"
            self._places[name] = j

    def __getitem__(self, name: str) -> Summary:
        if name not in self._made:
            j = self._places[name]
            one = self._fit.response(j)
            self._made[name] = summarise(one, self._covariance.of_response(one, j), self._correlation)
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def _report(self, digits: int | None) -> list[Part]:
        shown = list(self)[: responses_shown(len(self))]
        parts = [part for name in shown for part in (Title(f"Response {name} :"), *self[name]._report(digits), "")]
        return [*parts, *more_responses(len(self))]
