"""All that the comparison with R takes from behind lmpy's public names."""

from dataclasses import replace

import lmpy
from lmpy.plots.lowess import lowess
from lmpy.report.fits import dummy_report, fit_report
from lmpy.report.layout import to_text

from .case import numbers

__all__ = ["CORRELATION", "lowess", "printed_with_r_numbers"]

CORRELATION = "summary(fit, correlation = TRUE)$correlation"


def printed_with_r_numbers(got, answer, answers, digits):
    """lmpy's print-out of R's own numbers. If that is R's text, only a last digit made the two differ."""

    def like(table, source):
        table = table.astype(float)
        table[:] = numbers(source).reshape(table.shape, order="F")
        return table

    if isinstance(got, lmpy.AnovaTable):
        return replace(got, table=like(got.table, answer)).to_text(digits)
    if isinstance(got, lmpy.Comparisons):
        return str(replace(got, table=got.table.assign(**like(got.table.select_dtypes("number"), answer))))
    if isinstance(got, lmpy.LinearModel) and got.call.startswith("lm"):
        return to_text(fit_report(got.call, like(got.coef, answers["coef(fit)"]), digits))
    if isinstance(got, lmpy.DummyCoef):
        values = iter(numbers(answers["unname(unlist(dummy.coef(fit)))"]))
        return to_text(dummy_report({term: each.map(lambda _: next(values)) for term, each in got.items()}))
    if isinstance(got, lmpy.Summary):
        table, kept = got.coefficients.copy(), got.coefficients["Estimate"].notna().to_numpy()
        table[kept] = numbers(answers["coef(summary(fit))"]).reshape(-1, 4, order="F")
        sigma, r_squared, adjusted, *f = numbers(
            next(a for code, a in answers.items() if code.startswith("with(summary"))
        )
        residuals = like(got.residuals, answers["unname(summary(fit)$residuals)"])
        f = got.fstatistic and got.fstatistic._replace(value=f[0])
        if (correlation := got.correlation) is not None:
            correlation = correlation.copy()
            correlation.loc[kept, kept] = numbers(answers[CORRELATION]).reshape(kept.sum(), -1)
        return replace(
            got,
            coefficients=table,
            residuals=residuals,
            sigma=sigma,
            r_squared=r_squared,
            adj_r_squared=adjusted,
            fstatistic=f,
            correlation=correlation,
        ).to_text(digits)
    return str(got)
