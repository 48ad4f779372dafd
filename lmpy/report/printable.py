"""The base classes of results, which print as in R, show as HTML in a notebook, and export to other formats."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, TypeVar, cast

import pandas as pd

from lmpy.report import layout, markup
from lmpy.report.layout import Part

T = TypeVar("T")


class Printable(ABC):
    """Anything with a print-out. A subclass supplies `_report`, and gets every output format."""

    @abstractmethod
    def _report(self) -> list[Part]:
        """The parts of R's print-out."""

    def _markup(self) -> list[Part]:
        """The parts for HTML, Markdown and LaTeX. Override it where R's console layout reads badly on a page."""
        return self._report()

    def __repr__(self) -> str:
        return layout.for_console(layout.to_text(self._report()))

    def _repr_html_(self) -> str:
        return markup.to_html(self._markup(), asides=True)

    def to_html(self) -> str:
        """The table and its notes as a fragment of HTML.

        Returns
        -------
        str

        Examples
        --------
        >>> import lmpy
        >>> fit = lmpy.lm("Gas ~ Insul * Temp", lmpy.datasets.load("whiteside"))
        >>> "<table>" in fit.anova().to_html()
        True
        """
        return markup.to_html(self._markup())

    def to_markdown(self) -> str:
        """The table and its notes as Markdown.

        Returns
        -------
        str

        Examples
        --------
        >>> import lmpy
        >>> fit = lmpy.lm("Gas ~ Insul * Temp", lmpy.datasets.load("whiteside"))
        >>> print(fit.to_markdown())
        |   (Intercept) |   InsulAfter |    Temp |   InsulAfter:Temp |
        |--------------:|-------------:|--------:|------------------:|
        |        6.8538 |      -2.1300 | -0.3932 |            0.1153 |
        """
        return markup.render(self._markup(), markup.MARKDOWN)

    def to_latex(self) -> str:
        r"""The table and its notes as LaTeX that needs no package.

        Returns
        -------
        str

        Examples
        --------
        >>> import lmpy
        >>> fit = lmpy.lm("Gas ~ Insul * Temp", lmpy.datasets.load("whiteside"))
        >>> print(fit.to_latex())
        \begin{tabular}{rrrr}
        ...
        \end{tabular}
        """
        return markup.render(self._markup(), markup.LATEX)


def _own_copy(value: T) -> T:
    """A copy of a list, or of a pandas table. Any other value is returned as it is."""
    if not isinstance(value, pd.DataFrame | pd.Series):
        return cast(T, value.copy()) if isinstance(value, list) else value
    copy = value.copy()
    for axis in ("index", "columns")[: value.ndim]:  # pandas shares the labels even in a deep copy.
        setattr(copy, axis, getattr(copy, axis).copy(deep=True))
    return cast(T, copy)


class Result(Printable):
    """A result that returns copies of its tables, so that editing one changes no later answer."""

    if not TYPE_CHECKING:  # A type checker would take this to mean that any attribute exists.

        def __getattribute__(self, name: str) -> object:
            return _own_copy(super().__getattribute__(name))


class PrintableMapping(Printable, Mapping[str, T]):
    """A result that is a read-only dict, such as a summary for each response."""

    def __init__(self, by_name: dict[str, T]) -> None:
        self._by_name = by_name

    def __getitem__(self, name: str) -> T:
        return _own_copy(self._by_name[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)
