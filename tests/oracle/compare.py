"""Holding lmpy's answers against R's."""

import difflib
import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

import lmpy
from lmpy.report.fits import dummy_report, fit_report
from lmpy.report.layout import to_text


def numbers(answer):
    return np.array(answer["numbers"].replace("NA", "nan").split(), float)


def lines(text):
    """Without the Call, which names the data in R, and without blanks at the ends."""
    text = "\n".join(line.rstrip() for line in text.splitlines())
    return re.sub(r"(?s)Call:\n.*?\n\n", "", text).strip("\n").splitlines()


def tolerance(fit):
    """R's own error grows with the square of the condition number of columns of unit length."""
    r = fit.qr.r[:, : fit.rank]
    return 1e-8 + (2e-15 * np.linalg.cond(r / np.hypot.reduce(r)) ** 2 if fit.rank else 0)


def _numbers_differ(got, answer, question, fit, rtol):
    table = getattr(got, "table", got)
    if isinstance(table, pd.DataFrame):
        table = table.select_dtypes("number")
        if len(table) and list(table.columns) != answer.get("columns") and "asymp.LCL" not in answer["columns"]:
            return f"columns {list(table.columns)}, R has {answer.get('columns')}"
    labelled = question.labelled and isinstance(table, pd.Series | pd.DataFrame) and len(table)
    if labelled and list(map(str, table.index)) != answer.get("rows"):
        return f"rows {list(table.index)}, R has {answer.get('rows')}"
    values, want = np.asarray(table, float), numbers(answer)
    if values.size != want.size:
        return f"{values.size} numbers, R has {want.size}"
    want = want.reshape(values.shape, order="F")
    finite = np.where(np.isfinite(want), np.abs(want), 0)
    unit = np.asarray(question.scale(fit)) if question.scale else finite.max(axis=0, initial=0)
    allowed = rtol * (finite + unit)
    is_limit = [name.endswith(".CL") for name in getattr(table, "columns", ())]
    for j, name in enumerate(getattr(table, "columns", ())):
        if question.tukey and name in ("lower.CL", "upper.CL", "p.value"):
            allowed[:, j] += 2e-4 if name == "p.value" else 1e-3 * finite.max(axis=1, where=is_limit, initial=0)
        elif name.startswith(("Pr(", "p.value")):  # A tail magnifies the error of its statistic.
            allowed[:, j] = 1e3 * rtol * finite[:, j] + 1e-300 + (finite[:, j] > 0.9) * rtol**0.5
        elif name in ("F", "F value", "t value", "t.ratio", "AIC"):
            allowed[:, j] += rtol
        elif name in ("Sum Sq", "Sum of Sq"):
            allowed[:, j] += rtol * fit.deviance
    with np.errstate(invalid="ignore"):
        agree = (np.abs(values - want) <= allowed) | (values == want) | (np.isnan(values) & np.isnan(want))
    return None if agree.all() else f"{values[~agree][:4]}, R has {want[~agree][:4]}"


def _with_r_numbers(got, answer, answers):
    """lmpy's print-out of R's own numbers. If that is R's text, only a last digit made the two differ."""

    def like(table, source):
        table = table.astype(float)
        table[:] = numbers(source).reshape(table.shape, order="F")
        return table

    if isinstance(got, lmpy.AnovaTable):
        return str(replace(got, table=like(got.table, answer)))
    if isinstance(got, lmpy.Comparisons):
        return str(replace(got, table=got.table.assign(**like(got.table.select_dtypes("number"), answer))))
    if isinstance(got, lmpy.LinearModel):
        return to_text(fit_report(got.call, like(got.coef, answers["coef(fit)"])))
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
        return str(
            replace(
                got,
                coefficients=table,
                residuals=residuals,
                sigma=sigma,
                r_squared=r_squared,
                adj_r_squared=adjusted,
                fstatistic=f,
            )
        )
    return str(got)


def _differs(case, fit, question, answers, rtol, ties):
    answer, got = answers[question.code], question.ask(fit, case.data)
    if "strings" in answer:
        return None if list(got) == answer["strings"] else _diff(answer["strings"], list(got))
    if "numbers" in answer and (fault := _numbers_differ(got, answer, question, fit, rtol)):
        return fault
    if not question.printed or lines(str(got)) == lines(answer["text"]):
        return None
    again = lines(_with_r_numbers(got, answer, answers))
    if again == lines(answer["text"]):
        ties.append(f"{case.name}: {question.code}")
        return None
    return _diff(lines(answer["text"]), again)


def _diff(want, got):
    return "\n" + "\n".join(difflib.unified_diff(want, got, "R", "lmpy", lineterm="", n=1))


def disagreements(case, answers, ties):
    """Where lmpy differs from R. Print-outs that differ only by the rounding of equal numbers go in `ties`."""
    if "noise" in answers.get("fit", {}):
        return []
    with warnings.catch_warnings(action="ignore", category=lmpy.LmpyWarning):
        try:
            fit = case.fit()
        except lmpy.LmpyError as error:
            return [] if "error" in answers.get("fit", {}) else [f"lmpy refuses what R fits: {error}"]
        if "error" in answers.get("fit", {}):
            # R wants contrasts even for a factor that was subtracted, and no term uses.
            idle = "2 or more levels" in answers["fit"]["error"] and " - " in case.formula
            return [] if idle else [f"lmpy fits what R refuses: {answers['fit']['error']}"]
        rtol, faults = tolerance(fit), []
        for question in case.questions:
            if "error" not in answers[question.code]:
                try:
                    fault = _differs(case, fit, question, answers, rtol, ties)
                except lmpy.LmpyError as error:
                    fault = f"lmpy refuses: {error}"
                faults += [f"{question.code}: {fault}"] if fault else []
        return faults
