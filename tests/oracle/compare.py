"""Holding lmpy's answers against R's. Each question is compared, skipped for a named reason, or a fault."""

import difflib
import re
import warnings
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

import lmpy

from . import scales
from .case import numbers
from .internals import printed_with_r_numbers

# The errors that are R's own limits, by a pattern in the message. Any other error is a fault.
R_LIMITS = {
    "system is computationally singular": "car cannot invert the covariance of columns of unlike size",
    "a lag is aliased": "lmtest counts a lagged residual that the predictors determine",
    "an eigenvalue is zero": "dwtest loses an eigenvalue if every column of X sums to zero",
    "d is near an eigenvalue": "dwtest has about four digits where its statistic is near an eigenvalue",
    "a power is fitted too closely": "R loses the residuals of a power that is fitted to six digits",
    "hccm estimator is singular": "car takes the robust covariance of columns of unlike size for singular",
    "no valid start": "glm.fit finds no valid starting values",
    "a mean is at the edge": "glm.fit stops short of a mean at the edge of its range, as under separation",
    "does not settle": "glm.fit does not converge",
    "no df to test": "MASS gives a p-value of 0 or 1 to a test on no df",
    "theta runs away": "glm.nb finds no finite theta",
}


@dataclass
class Tally:
    """What became of the questions. A tie is a print-out that differs only by the rounding of equal numbers."""

    compared: int = 0
    ties: int = 0
    restarted: int = 0
    skipped_models: Counter = field(default_factory=Counter)
    skipped_questions: Counter = field(default_factory=Counter)

    def __str__(self):
        report = [f"{self.compared} answers compared, {self.ties} rounding ties"]
        if self.restarted:
            report.append(f"{self.restarted} models in which R stopped short, and was started again from lmpy's answer")
        for kind, skipped in (("models", self.skipped_models), ("questions", self.skipped_questions)):
            report.append(f"{skipped.total()} {kind} skipped")
            report += [f"{count:7}  {reason}" for reason, count in skipped.most_common()]
        return "\n".join(report)


def lines(text):
    """Without the Call, which names the data in R, the covariates' values, which R omits, and blanks at the ends."""
    text = "\n".join(line.rstrip() for line in text.splitlines() if not line.startswith("Held at: "))
    return re.sub(r"(?s)Call:\n.*?\n\n", "", text).strip("\n").splitlines()


def _allowed_error(want, columns, question, fit):
    tolerance = question.tolerance or scales.tolerance(fit)
    if question.scale:
        units = question.scale(fit, want)
    else:
        units = scales.by_column_name(fit, pd.DataFrame(want, columns=columns)) if columns else 0
    allowed = tolerance * (np.nan_to_num(np.abs(want), posinf=0) + np.nan_to_num(units, posinf=0))
    for j, name in enumerate(columns):
        if name.startswith(("Pr(", "p.value", "p-value")):  # A tail magnifies the error of its statistic.
            allowed[:, j] = 1e3 * tolerance * want[:, j] + 1e-300
            if "'sidak'" in question.code:  # R takes 1 − (1 − p)ᵐ as written, which is 0 for a p under 1e-16.
                allowed[:, j] += len(want) * np.finfo(float).eps
            if question.tukey and len(want) > 1:  # A single comparison is a t test.
                allowed[:, j] += np.minimum(2e-4, 1e-3 * want[:, j] + 1e-9) if fit.df_residual > 10 else 2e-4
        elif question.tukey and name.endswith(".CL"):
            allowed[:, j] += 1e-3 * (want[:, columns.index("upper.CL")] - want[:, columns.index("lower.CL")])
    return allowed


def _label(row):
    return ", ".join(row) if isinstance(row, tuple) else str(row)


def _numbers_differ(got, answer, question, fit):
    table, columns = getattr(got, "table", got), []
    if isinstance(table, pd.DataFrame) and len(table):
        table = table.select_dtypes("number")
        columns = list(table.columns)
        if columns != answer.get("columns", []):
            return f"columns {columns}, R has {answer.get('columns')}"
    labelled = question.labelled and isinstance(table, pd.Series | pd.DataFrame) and len(table)
    if labelled and list(map(_label, table.index)) != answer.get("rows"):
        return f"rows {list(table.index)}, R has {answer.get('rows')}"
    values, want = np.asarray(table, float), numbers(answer)
    if values.size != want.size:
        return f"{values.size} numbers, R has {want.size}"
    want = want.reshape(values.shape, order="F")
    with np.errstate(invalid="ignore"):
        close = np.abs(values - want) <= _allowed_error(want, columns, question, fit)
    agree = close | (values == want) | (np.isnan(values) & np.isnan(want))
    return None if agree.all() else f"{values[~agree][:4].tolist()}, R has {want[~agree][:4].tolist()}"


def _differs(case, fit, question, answers, tally):
    answer, got = answers[question.code], question.ask(fit, case.data)
    if "strings" in answer:
        return None if list(got) == answer["strings"] else _diff(answer["strings"], list(got))
    if "numbers" in answer and (fault := _numbers_differ(got, answer, question, fit)):
        return fault
    if not question.printed:
        return None if "numbers" in answer else "R gave nothing to compare"
    if lines(got.to_text(question.digits) if question.digits else str(got)) == lines(answer["text"]):
        return None
    again = lines(printed_with_r_numbers(got, answer, answers, question.digits))
    if again == lines(answer["text"]) or _is_tie_in_aov(case, question, lines(answer["text"])):
        tally.ties += 1
        return None
    return _diff(lines(answer["text"]), again)


def _is_tie_in_aov(case, question, want):
    """Whether each word and space of R's text is lmpy's for some response within 1 in 10¹² of the real one."""
    if case.function != "aov" or case.formula.startswith("cbind"):
        return False
    response, terms = case.formula.split("~")
    nudged = (replace(case, formula=f"I(({response}) * (1 {sign} 1e-12)) ~ {terms}").fit() for sign in "+-")
    texts = [want, *(lines(str(question.ask(fit, case.data))) for fit in nudged)]
    words = [re.split(r"(\s+)", "\n".join(text)) for text in texts]
    return len(set(map(len, words))) == 1 and all(map(_lies_between, *words))


def _lies_between(word, *ends):
    if all(each.isdigit() for each in (word, *ends)):  # A large sum of squares is printed to its last whole digit.
        return min(map(int, ends)) <= int(word) <= max(map(int, ends))
    return word in ends


def _diff(want, got):
    return "\n" + "\n".join(difflib.unified_diff(want, got, "R", "lmpy", lineterm="", n=1))


def _fault(case, fit, question, answers, tally):
    """What is wrong with the answer to one question, if anything."""
    error = answers.get(question.code, {}).get("error")
    limit = error and next((reason for pattern, reason in R_LIMITS.items() if re.search(pattern, error)), None)
    if reason := question.skip or limit:
        tally.skipped_questions[reason] += 1
        return None
    if error is not None:
        return f"R fails: {error}"
    tally.compared += 1
    try:
        return _differs(case, fit, question, answers, tally)
    except lmpy.LmpyError as refusal:
        return f"lmpy refuses: {refusal}"


def disagreements(case, answers, tally):
    """Where lmpy differs from R. What was compared and what was skipped is added to the tally."""

    def skip(reason):
        tally.skipped_models[reason] += 1
        return []

    if "noise" in answers.get("fit", {}):
        return skip("R fits a coefficient to rounding error")
    r_error = answers.get("fit", {}).get("error")
    with warnings.catch_warnings(action="ignore", category=lmpy.LmpyWarning):
        try:
            fit = case.fit()
        except lmpy.LmpyError as error:
            return skip("both refuse the model") if r_error else [f"lmpy refuses what R fits: {error}"]
        if r_error and "2 or more levels" in r_error and " - " in case.formula:
            return skip("R wants contrasts for a subtracted factor")
        if r_error:
            return [f"lmpy fits what R refuses: {r_error}"]
        faults = ((question, _fault(case, fit, question, answers, tally)) for question in case.questions)
        return [f"{question.code}: {fault}" for question, fault in faults if fault]
