"""A coefficient for every level: from undoing the contrasts, or from the effects of absorbed factors."""

import numpy as np
import pandas as pd

from lmpy.common.errors import LmpyError
from lmpy.data.labels import labels
from lmpy.design.design import Categories, crossed
from lmpy.fit.fit import Fit
from lmpy.linalg.absorb.effects import effects_in_order
from lmpy.linalg.absorb.solution import AbsorbedSolution
from lmpy.report.fits import dummy_markup, dummy_report
from lmpy.report.layout import Part
from lmpy.report.printable import PrintableMapping


class DummyCoef(PrintableMapping[pd.Series]):
    """A mapping from each term to a Series of its coefficients, or a DataFrame for several responses.

    Examples
    --------
    >>> from lmpy import datasets, lm
    >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
    >>> fit.dummy_coef()["Insul"].round(2).to_dict()
    {'Before': 0.0, 'After': -2.13}
    """

    def _report(self, digits: int | None) -> list[Part]:
        return dummy_report(self, digits)

    def _markup(self, digits: int | None) -> list[Part]:
        return dummy_markup(self, digits)


def dummy_coef(fit: Fit) -> DummyCoef:
    """Return C·β for each term, where C is its factors' contrast matrix, with a row for each level."""
    design = fit.design
    coef = np.nan_to_num(fit.coef) if design.factors else fit.coef  # As in R, an aliased cell adds nothing.
    by_term = {"(Intercept)": fit.by_response(coef[:1], labels(["(Intercept)"]))} if design.terms.intercept else {}
    for i, (term, name) in enumerate(zip(design.terms.terms, design.terms.labels)):
        # An array with an axis for each variable, so that each factor's coding applies along its own.
        values = coef[design.columns_of(i)].reshape([*map(len, design.suffixes[i]), coef.shape[1]], order="F")
        parts = []
        for axis, text in enumerate(term):
            variable = design.variables[text]
            if isinstance(variable, Categories):
                front = np.moveaxis(values, axis, 0)
                coded = design.codings[i][text].matrix(variable.levels) @ front.reshape(len(front), -1)
                values = np.moveaxis(coded.reshape(-1, *front.shape[1:]), 0, axis)
                parts.append(variable.levels)
            elif len(variable.suffixes) > 1:
                parts.append(variable.suffixes)
        index = labels(crossed(parts) if parts else [name])
        by_term[name] = fit.by_response(values.reshape(len(index), -1, order="F") + 0.0, index)
    return DummyCoef(by_term)


def fixef(fit: Fit) -> dict[str, pd.Series]:
    """Return the coefficients that each absorbed factor's dummies would have, with the intercept in the first."""
    if not isinstance(fit.solution, AbsorbedSolution):
        raise LmpyError(
            "The fit has no absorbed factors. Write them after a bar, as in y ~ x | id, or use dummy_coef()."
        )
    factors = fit.design.absorbed
    orders = [factor.order for factor in factors]
    return {
        factor.name: fit.by_response(effects, factor.levels[order])
        for factor, order, effects in zip(factors, orders, effects_in_order(fit.solution, orders))
    }
