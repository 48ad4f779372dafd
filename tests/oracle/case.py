"""A model to fit in both languages, and the round trip to R."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

import lmpy


@dataclass
class Question:
    """R code in `fit` and `data`, and a function of lmpy's fit and the same table that should agree with it.

    `printed` compares the print-outs too, with R's `print(x, digits)` if `digits` is given.
    `scale` gives each number's own unit, as the functions in scales.py do.
    `tukey` allows for R's studentized range, which has only three or four digits. `skip` is the reason not to ask.
    `tolerance` takes the place of the one in scales.py, where R finds its answer by a search.
    """

    code: str
    ask: Callable
    printed: bool = False
    scale: Callable | None = None
    labelled: bool = True
    tukey: bool = False
    skip: str | None = None
    digits: int | None = None
    tolerance: float | None = None


def unless(reasons, *questions):
    """The questions, to be skipped for the first of the reasons that holds."""
    reason = next((reason for reason, holds in reasons.items() if holds), None)
    return [replace(question, skip=reason or question.skip) for question in questions]


@dataclass
class Case:
    formula: str
    data: pd.DataFrame
    options: dict = field(default_factory=dict)
    questions: list[Question] = field(default_factory=list)
    function: str = "lm"

    @property
    def name(self):
        arguments = ", ".join([self.formula, *(f"{key}={value}" for key, value in self.options.items())])
        return arguments if self.function == "lm" else f"{self.function}({arguments})"

    @property
    def asked(self):
        return [question for question in self.questions if not question.skip]

    def fit(self):
        return getattr(lmpy, self.function)(self.formula, self.data, **self.options)

    def r_call(self):
        options = dict(self.options)
        contrasts, setup = options.pop("contrasts", None), ""
        arguments = [self.formula, "data"]
        if isinstance(contrasts, dict):
            arguments.append(f"contrasts = list({', '.join(f'{k} = {_r_contrast(v)}' for k, v in contrasts.items())})")
        elif contrasts:
            pair = (contrasts, "poly") if isinstance(contrasts, str) else contrasts
            setup = f"options(contrasts = c({', '.join(map(_r_contrast, pair))})); "
        na_action = f"na.{options.pop('na_action', 'omit')}"
        if " - " in self.formula and self.function == "lm":
            na_action = f"ignoring_subtracted({na_action})"
        arguments.append(f"na.action = {na_action}")
        function = "weighted_aov" if "Error(" in self.formula and "weights" in options else self.function
        return f"{setup}fit <- {function}({', '.join([*arguments, *(f'{k} = {v}' for k, v in options.items())])})"


def _r_contrast(contrast):
    if isinstance(contrast, str):
        return f'"contr.{contrast}"'
    return f"rbind({', '.join('c(' + ', '.join(map(str, row)) + ')' for row in contrast)})"


def table_to_json(frame):
    table = {}
    for name, column in frame.items():
        entry = {"values": [None if pd.isna(value) else value for value in column.tolist()]}
        if column.dtype == "category":
            entry |= {"type": "ordered" if column.cat.ordered else "factor", "levels": list(column.cat.categories)}
        elif column.dtype.kind == "M":
            seconds = (column - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
            entry = {"values": [None if pd.isna(s) else s for s in seconds], "type": "time", "zone": str(column.dt.tz)}
        elif pd.api.types.infer_dtype(column) == "date":
            entry = {"values": [day and day.isoformat() for day in entry["values"]], "type": "date"}
        else:
            entry["type"] = {"f": "number", "i": "integer", "b": "logical"}.get(column.dtype.kind, "text")
        table[name] = entry
    return table


def table_from_json(table):
    dtypes = {"number": float, "integer": "Int64", "logical": "boolean", "text": object}
    return pd.DataFrame(
        {
            name: pd.Series(
                entry["values"],
                dtype=dtypes.get(entry["type"]) or pd.CategoricalDtype(entry["levels"], entry["type"] == "ordered"),
            )
            for name, entry in table.items()
        }
    )


def numbers(answer):
    """The numbers of one of R's answers, column after column."""
    return np.array(answer["numbers"].replace("NA", "nan").split(), float)


def ask_r(cases):
    """For each case, R's answer to each question by its code; or under "fit", why it could not fit."""
    rscript = os.environ.get("LMPY_RSCRIPT") or shutil.which("Rscript")
    assert rscript, "Rscript is not on the PATH. Set LMPY_RSCRIPT to it."
    requests = (
        {
            "table": table_to_json(case.data),
            "labels": list(map(str, case.data.index)),
            "fit": case.r_call(),
            "questions": {q.code: {"code": q.code, "printed": q.printed, "digits": q.digits} for q in case.asked},
        }
        for case in cases
    )
    with tempfile.TemporaryDirectory() as folder:
        sent, received = Path(folder, "requests"), Path(folder, "answers")
        sent.write_text("".join(json.dumps(request) + "\n" for request in requests))
        command = [rscript, Path(__file__).with_name("answer.R"), sent, received]
        subprocess.run(command, check=True, env=os.environ | {"LC_ALL": "C.UTF-8"})
        return [json.loads(line) or {} for line in received.read_text("utf-8").splitlines()]
