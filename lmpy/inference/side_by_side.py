"""Several fits in one table, as a paper shows them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.columns.labels import labels
from lmpy.fit.fit import Fit
from lmpy.formula.terms import grouping
from lmpy.inference.coefficients import coefficient_table
from lmpy.inference.covariance import Covariance
from lmpy.inference.estimates import coefficient_estimates
from lmpy.inference.summary import r_squared, within_r_squared
from lmpy.report.layout import Part
from lmpy.report.paper import paper_table
from lmpy.report.printable import Result


@dataclass(repr=False, eq=False)
class ModelTable(Result):
    """Fits side by side, from `lmpy.model_table`.

    Attributes
    ----------
    estimates, std_errors, p_values : DataFrame
        A row for each coefficient and a column for each fit.
    statistics : DataFrame
        The observations, R², adjusted R² and residual standard error of each; and the within R² if any absorbs factors.
    absorbed : DataFrame
        A row for each absorbed factor, which is True for the fits that absorb it.
    responses, notes : tuple of str

    Examples
    --------
    >>> import lmpy
    >>> from lmpy import datasets, lm
    >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
    >>> lmpy.model_table(fit).statistics.round(3)["(1)"].tolist()
    [56.0, 0.928, 0.924, 0.323]
    """

    estimates: pd.DataFrame
    std_errors: pd.DataFrame
    p_values: pd.DataFrame
    statistics: pd.DataFrame
    absorbed: pd.DataFrame
    responses: tuple[str, ...]
    notes: tuple[str, ...]
    digits: int
    stars: bool

    def _report(self, digits: int | None) -> list[Part]:
        p_values = self.p_values if self.stars else None
        return paper_table(
            self.estimates,
            self.std_errors,
            p_values,
            self.absorbed,
            self.statistics,
            self.responses,
            self.notes,
            digits or self.digits,
        )


def _absorbed(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Which fits absorb each factor. a:b and b:a are one row, and so are a and factor(a)."""
    names: dict[frozenset[str], str] = {}
    keys = {}
    for heading, fit in fits.items():
        keys[heading] = [frozenset(grouping(node).text for node in term) for term in fit.design.terms.absorbed]
        for key, factor in zip(keys[heading], fit.design.absorbed):
            names.setdefault(key, factor.name)
    columns = {heading: [key in own for key in names] for heading, own in keys.items()}
    return pd.DataFrame(columns, labels(list(names.values())), dtype=bool)


def side_by_side(fits: Mapping[str, tuple[Fit, Covariance]], digits: int, stars: bool) -> ModelTable:
    tables, statistics = {}, {}
    spellings: dict[frozenset[str], str] = {}  # a:b and b:a are one row.
    by_note: dict[str, list[str]] = {}
    for name, (fit, covariance) in fits.items():
        table = coefficient_table(coefficient_estimates(fit.univariate("model_table()"), covariance), fit.shown_names)
        table.index = list(
            map(spellings.setdefault, np.array(fit.design.column_keys, object)[fit.design.order], table.index)
        )
        repeat = table.groupby(level=0).cumcount()  # Two columns of X can share a name.
        tables[name] = table.set_axis([f"{term}.{n}" if n else term for term, n in zip(table.index, repeat)])
        statistics[name] = [fit.nobs, *r_squared(fit), fit.sigma]
        if any(each.design.absorbed for each, _ in fits.values()):
            statistics[name].insert(3, within_r_squared(fit) if fit.design.absorbed else np.nan)
        for note in covariance.notes:
            by_note.setdefault(note, []).append(name)
    terms = labels(list(dict.fromkeys(term for table in tables.values() for term in table.index)))
    estimates, errors, p_values = (
        pd.DataFrame({name: table[column].reindex(terms) for name, table in tables.items()})
        for column in ("Estimate", "Std. Error", "Pr(>|t|)")
    )
    absorbed = _absorbed({name: fit for name, (fit, _) in fits.items()})
    within = ["Within R-squared"] if len(absorbed) else []
    rows = ["Observations", "R-squared", "Adj. R-squared", *within, "Residual SE"]
    notes = [note if len(names) == len(fits) else f"{', '.join(names)} {note}" for note, names in by_note.items()]
    responses = [fit.design.responses[0] for fit, _ in fits.values()]
    return ModelTable(
        estimates,
        errors,
        p_values,
        pd.DataFrame(statistics, rows),
        absorbed,
        tuple(responses),
        tuple(notes),
        digits,
        stars,
    )
