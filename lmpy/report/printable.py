"""The base classes of results, which print as in R, show as HTML in a notebook, and export to other formats."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, TypeAlias, TypeVar, cast

import pandas as pd

from lmpy.common.habits import missing_attribute
from lmpy.common.options import checked, whole_number
from lmpy.report import layout, markup
from lmpy.report.layout import Part

T = TypeVar("T")

PrintDigits: TypeAlias = Annotated[int, whole_number(1, 15)]


@checked
class Printable(ABC):
    """Anything with a print-out. A subclass supplies `_report`, and gets every output format."""

    @abstractmethod
    def _report(self, digits: int | None) -> list[Part]:
        """Return the parts of R's `print(x, digits=)`. None stands for R's digits for this kind of result."""

    def _markup(self, digits: int | None) -> list[Part]:
        """Return the parts for HTML, Markdown and LaTeX. Override it where R's layout reads badly on a page."""
        return self._report(digits)

    def __repr__(self) -> str:
        return layout.for_console(self.to_text())

    def _repr_html_(self) -> str:
        return markup.to_html(self._markup(None), asides=True)

    def to_text(self, digits: PrintDigits | None = None) -> str:
        """Return the text that `print` shows, with a choice of digits.

        Parameters
        ----------
        digits : int, optional
            Significant digits, from 1 to 15, as in R's `print(x, digits=)`. Numbers in a column share their
            decimals, so the larger ones show more. By default, those that `print` shows.

        Returns
        -------
        str

        Examples
        --------
        >>> import lmpy
        >>> fit = lmpy.lm("Gas ~ Insul * Temp", lmpy.datasets.load("whiteside"))
        >>> fit.to_text(digits=2).split()[-4:]
        ['6.85', '-2.13', '-0.39', '0.12']
        """
        return layout.to_text(self._report(digits))

    def to_html(self, digits: PrintDigits | None = None) -> str:
        """Return the table and its notes as a fragment of HTML.

        Parameters
        ----------
        digits : int, optional
            As in `to_text`.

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
        return markup.to_html(self._markup(digits))

    def to_markdown(self, digits: PrintDigits | None = None) -> str:
        """Return the table and its notes as Markdown.

        Parameters
        ----------
        digits : int, optional
            As in `to_text`.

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
        return markup.render(self._markup(digits), markup.MARKDOWN)

    def to_latex(self, digits: PrintDigits | None = None) -> str:
        r"""Return the table and its notes as LaTeX that needs no package.

        Parameters
        ----------
        digits : int, optional
            As in `to_text`.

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
        return markup.render(self._markup(digits), markup.LATEX)


def _own_copy(value: T) -> T:
    """Return a copy of a list or of a pandas table, and any other value as it is."""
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

        def __getattr__(self, name: str) -> object:
            return missing_attribute(self, name, type(self).__name__)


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
