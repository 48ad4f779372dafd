"""A loaded fit gives what the saved one gave, to the last bit."""

import json
import random
import re
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

import lmpy
from lmpy import LmpyError

from ..oracle import generate

MODELS = 60


def outcome(ask, fit):
    """An answer in a form that is equal only if every bit is."""
    try:
        answer = ask(fit)
    except LmpyError as error:
        return type(error).__name__
    if isinstance(answer, pd.DataFrame | pd.Series):
        return repr(pd.DataFrame(answer).to_dict("split"))
    return answer


def summary_text(fit):
    text = str(fit.summary())
    return re.sub(r"(?s)(Weighted )?Residuals:\n.*?\n\n", "", text) if 0 < fit.df_residual <= 5 else text


def questions(data, is_cr2):
    factor = lambda fit: next((name for name in "abcd" if name in fit.xlevels), "~ 1")  # noqa: E731
    asked = {
        "print": str,
        "summary": summary_text,
        "coef": lambda fit: fit.coef,
        "confint": lambda fit: fit.confint(),
        "vcov": lambda fit: fit.vcov(),
        "predict": lambda fit: fit.predict(data),
        "errors": lambda fit: fit.predict(data, se_fit=True),
        "matrix": lambda fit: fit.model_matrix(data),
        "anova": lambda fit: fit.anova().table,
        "aic": lambda fit: repr(fit.aic),
        "fixef": lambda fit: repr([each.to_dict() for each in fit.fixef().values()]),
    }
    with_df = {
        "intervals": lambda fit: fit.predict(data, "prediction"),
        "means": lambda fit: fit.emmeans(factor(fit)).table,
    }
    return asked if is_cr2 else asked | with_df


def generated(seed):
    """A model of the comparison with R, from any function, with any covariance and perhaps absorbed factors."""
    case, rng = (generate.with_dates if seed % 10 == 9 else generate.case)(seed), random.Random(-seed)
    function, formula, options = rng.choice(["lm", "lm", "lm", "aov", "biglm"]), case.formula, dict(case.options)
    data = case.data.assign(g=np.arange(len(case.data)) % 5)
    if function != "aov" and rng.random() < 0.25:
        formula += rng.choice([" | g", " | g + d", " | g + c + k", " | c:k"])
    options["method"] = rng.choice(["auto", "auto", "qr", "svd"])
    if function == "biglm":
        return lmpy.biglm(formula, [data[:4], data[4:]], **options), data, False
    robust = [{"vcov": "HC1"}, {"cluster": ["g", "k"]}, {"vcov": "HC2", "cluster": "g"}, {"vcov": lmpy.newey_west(1)}]
    options |= rng.choice([{}] * 5 + robust)
    fit = getattr(lmpy, function)(formula, data, **options)
    fit.tidy()
    return fit, data, options.get("vcov") == "HC2"


def differences(seed, folder):
    """The answers that differ, or None if lmpy refuses the model."""
    try:
        fit, data, is_cr2 = generated(seed)
    except LmpyError:
        return None
    fit.save(folder / "fit.json")
    loaded = lmpy.load(folder / "fit.json")
    loaded.save(folder / "again.json")
    wrong = [name for name, ask in questions(data, is_cr2).items() if outcome(ask, fit) != outcome(ask, loaded)]
    return wrong + ["bytes"] * ((folder / "fit.json").read_bytes() != (folder / "again.json").read_bytes())


def test_generated_models_come_back_to_the_last_bit(tmp_path):
    with warnings.catch_warnings(action="ignore", category=lmpy.LmpyWarning):
        found = {seed: differences(seed, tmp_path) for seed in range(MODELS)}
    assert {seed: wrong for seed, wrong in found.items() if wrong} == {}
    assert sum(wrong is not None for wrong in found.values()) > MODELS / 2


@pytest.mark.filterwarnings("ignore:Few of the clusters")
def test_a_fresh_process_opens_the_file(tmp_path):
    cars = lmpy.datasets.load("mtcars")
    fit = lmpy.lm("log(mpg) ~ poly(wt, k) + ns(hp, 3) + factor(am)", cars, env={"k": 2}, cluster="carb")
    fit.save(tmp_path / "fit.json")
    script = (
        "import json, sys, lmpy; fit = lmpy.load(sys.argv[1]); cars = lmpy.datasets.load('mtcars');"
        "print(json.dumps([str(fit.summary()), fit.predict(cars, 'prediction').to_numpy().tolist()]))"
    )
    answers = json.loads(subprocess.check_output([sys.executable, "-c", script, tmp_path / "fit.json"]))
    assert answers == [str(fit.summary()), fit.predict(cars, "prediction").to_numpy().tolist()]
