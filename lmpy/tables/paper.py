"""A regression table for a paper: each estimate over its standard error or interval, and a column for each fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lmpy.report.layout import Grid, Part, Title
from lmpy.report.markup import escape_latex


class Cell(NamedTuple):
    """Text; or one number, or the two limits of an interval, which are written out but not yet in their brackets."""

    text: str = ""
    numbers: tuple[str, ...] = ()
    brackets: tuple[str, str] = ("", "")
    stars: str = ""

    def __str__(self) -> str:
        return self.text + ", ".join(self.numbers).join(self.brackets) + self.stars


Line = tuple[str, Sequence[Cell]]  # A label, and a cell for each fit.


def _in_one_notation(values: Sequence[float], error: float, digits: int) -> list[str]:
    """Return the values as text with fixed decimals, unless those would hide the error or a value is huge.

    In scientific notation a value has the figures to reach its error's first, so that an interval's limits differ.

    >>> from lmpy.tables.paper import _in_one_notation
    >>> _in_one_notation([0.0004, 0.5], 0.5, 3), _in_one_notation([5.2, 0.0004], 0.0004, 3)
    (['0.000', '0.500'], ['5.2000e+00', '4.00e-04'])
    """
    has_error = 0 < error < math.inf
    scale = error if has_error else abs(values[0])
    if not (0 < scale < 10.0**-digits or any(abs(value) >= 1e9 for value in values)):
        return [f"{value + 0.0:.{digits}f}" for value in values]

    def decimals(value: float) -> int:
        if not (has_error and 0 < abs(value) < math.inf and math.isfinite(values[0])):
            return 0
        precision = max(error, abs(value - values[0]) / 100)  # A ratio's limit can lie very many errors away.
        return min(8, math.floor(math.log10(abs(value))) - math.floor(math.log10(precision)))

    return [f"{value + 0.0:.{max(1, digits - 1, decimals(value))}e}" for value in values]


def estimate_cells(
    estimate: float, error: float, limits: Sequence[float] | None, stars: int, digits: int
) -> tuple[Cell, Cell]:
    """Return the cell of an estimate, and the one under it: the limits if they are given, or else the error."""
    if math.isnan(estimate):
        return Cell(), Cell()
    first, *rest = _in_one_notation([estimate, *(limits or [error])], error, digits)
    under = Cell(numbers=tuple(rest), brackets=("[", "]") if limits else ("(", ")"))
    return Cell(numbers=(first,), stars="*" * stars), Cell() if math.isnan(error) else under


def statistic_cell(value: float, is_count: bool, digits: int) -> Cell:
    """Return the cell of a statistic at the foot, which is blank for NaN."""
    if math.isnan(value):
        return Cell()
    return Cell(f"{value:.0f}") if is_count else Cell(numbers=tuple(_in_one_notation([value], math.nan, digits)))


def _latex_number(number: str) -> str:
    mantissa, _, exponent = number.partition("e")
    power = rf"\(\times\)10\textsuperscript{{{int(exponent)}}}" if exponent else ""
    return (mantissa + power).replace("-", r"\(-\)").replace("inf", r"\(\infty\)")


def _latex_cell(cell: Cell) -> str:
    """Return a cell as two columns with no gap, which meet at a decimal point or after an interval's comma."""
    if not cell.numbers:
        return rf"\multicolumn{{2}}{{c}}{{{escape_latex(cell.text)}}}" if cell.text else "&"
    first, *second = map(_latex_number, cell.numbers)
    whole, point, fraction = first.partition(".")
    left, right = (f"{first},", rf"\,{second[0]}") if second else (whole, point + fraction)
    stars = rf"\textsuperscript{{{cell.stars}}}" if cell.stars else ""
    return f"{cell.brackets[0]}{left}&{right}{cell.brackets[1]}{stars}"


@dataclass
class PaperTable:
    """The cells, in blocks that LaTeX puts a rule between. The first block is the responses."""

    headings: Sequence[str]
    blocks: Sequence[Sequence[Line]]
    notes: Sequence[str]
    caption: str | None

    @property
    def lines(self) -> list[Line]:
        return [line for block in self.blocks for line in block]

    def parts(self, most_stars: int) -> list[Part]:
        """Return the table as the parts of a report, for text, HTML and Markdown."""
        room = max(1, most_stars)  # What follows a number is padded, so that the decimals line up.
        labels, rows = zip(*self.lines)
        columns = [
            [str(cell) + " " * (room - len(cell.brackets[1] + cell.stars)) for cell in column] for column in zip(*rows)
        ]
        grid = Grid([heading + " " * room for heading in self.headings], labels, columns, gap=2, centred=True)
        return [*([Title(self.caption)] if self.caption else []), grid, *self.notes]

    def to_latex(self, label: str | None, booktabs: bool) -> str:
        """Return a tabular and its notes. With a caption, they are in a floating table."""
        plain = r"\hline\noalign{\smallskip}"  # Without the space, stars would touch the rule.
        top, middle, bottom = (r"\toprule", r"\midrule", r"\bottomrule") if booktabs else (plain, plain, r"\hline")
        header: list[Line] = [("", [Cell(heading) for heading in self.headings]), *self.blocks[0]]
        body = f"\n{middle}\n".join(
            "\n".join(" & ".join([escape_latex(name), *map(_latex_cell, cells)]) + r" \\" for name, cells in block)
            for block in (header, *self.blocks[1:])
            if block
        )
        columns = "l" + "r@{}l" * len(self.headings)
        tabular = "\n".join([rf"\begin{{tabular}}{{{columns}}}", top, body, bottom, r"\end{tabular}"])
        notes = "\\\\\n".join(map(escape_latex, self.notes))
        table = f"{tabular}\n\n\\smallskip\\noindent{{\\footnotesize {notes}\\par}}"
        if not self.caption:
            return table
        caption = rf"\caption{{{escape_latex(self.caption)}}}" + (rf"\label{{{label}}}" if label else "")
        return "\n".join([r"\begin{table}[htbp]", r"\centering", caption, r"\smallskip", table, r"\end{table}"])
