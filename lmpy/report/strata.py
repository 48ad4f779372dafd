"""The lines and tables that R prints for an `aov` fit and for its summary."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.numerals import format_number, format_numbers, zap_small
from lmpy.report.fits import brief
from lmpy.report.layout import Aside, Grid, Part, Strip, Title, wrap_code
from lmpy.report.tables import anova_table

DIGITS = 7


def indented_call(call: str) -> Part:
    return Aside([Title("Call:"), "   " + wrap_code(brief(call), 70), ""])


def plain_call(call: str) -> Part:
    return Aside(["", Title("Call:"), wrap_code(brief(call), 70)])


def grand_means(means: Array, responses: Sequence[str], digits: int) -> list[Part]:
    texts = format_numbers(means, digits)
    return ["", f"Grand Mean: {texts[0]}"] if len(texts) == 1 else ["", Title("Grand Means:"), Strip(responses, texts)]


def sums_of_squares(sources: Sequence[str], df: Array, ss: Array, responses: Sequence[str], digits: int) -> list[Part]:
    """A column for each source of variation, which is a row of `ss`."""
    if list(sources) == ["Residuals"]:  # R then gives each response its own digits.
        cells = [[format_number(value, digits)] for value in ss[0]]
    else:
        cells = [format_numbers(row, digits) for row in np.reshape(zap_small(ss.ravel(), digits), ss.shape).T]
    columns = list(zip(*cells, map(str, df)))
    rows = [*(responses if len(responses) > 1 else ["Sum of Squares"]), "Deg. of Freedom"]
    return [Aside([Title("Terms:")]), Grid(sources, rows, columns), ""]


def standard_errors(sigmas: Array, digits: int) -> str:
    texts = [format_number(sigma, digits) for sigma in sigmas]
    return f"Residual standard error{'s' * (len(texts) > 1)}: {' '.join(texts)}"


def effect_notes(rank: int, columns: int, is_orthogonal: bool) -> list[str]:
    aliased = [f"{columns - rank} out of {columns} effects not estimable"] if rank < columns else []
    return [*aliased, f"Estimated effects {'are balanced' if is_orthogonal else 'may be unbalanced'}"]


def dropped_note(dropped: int) -> list[str]:
    return [f"{dropped} observation{'s' * (dropped > 1)} deleted due to missingness"] if dropped else []


@dataclass
class FTables:
    """A stratum's table for each response. They are `tested` if they have residuals."""

    responses: Sequence[str]
    tables: Sequence[pd.DataFrame]
    tested: bool
    intercept: bool

    def report(self, digits: int | None) -> list[Part]:
        parts: list[Part] = []
        for response, table in zip(self.responses, self.tables):
            table = table if self.tested else table.iloc[:, :3]
            if self.intercept:  # R leaves room for the intercept's row, though it does not show it.
                table = table.rename(lambda label: label.ljust(len("(Intercept)")))
            if len(self.tables) == 1:
                return anova_table(table, table.isna().to_numpy(), digits or 4)
            parts += [Title(f" Response {response} :"), *anova_table(table, table.isna().to_numpy(), digits), ""]
        return parts
