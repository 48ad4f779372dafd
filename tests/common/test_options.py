"""Every public option is honoured or refused, and never ends in another library's exception."""

import inspect
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lmpy
from lmpy import LmpyError, lm
from tests.support import simulated

DATA = simulated(rows=30)
FIT = lm("y ~ x + a", DATA)
SUBJECTS = [
    lmpy,
    lmpy.datasets,
    FIT,
    FIT.emmeans("a"),
    FIT.summary(),
    FIT.emmeans("a").pairs(),
    lmpy.aov("y ~ a + x + Error(s)", DATA.assign(a=["u", "s", "v"] * 10, s=np.arange(30) // 3)),
    lmpy.biglm("y ~ x + a", [DATA]),
    lmpy.local_lm("y ~ x", DATA, bandwidth=2),
]
# A valid value for each parameter that has no default.
REQUIRED = {"formula": "y ~ x", "data": DATA, "source": [DATA], "chunk": DATA, "X": DATA[["x"]], "y": DATA["y"]}
REQUIRED |= {"hypothesis": "x = 0", "specs": "a", "scope": "~ . + z", "name": "iris", "fit": FIT, "var": "x"}
REQUIRED |= {"method": "consec", "lag": 2}
# What makes a call quick, or makes it read its other options.
ALSO = {"local_lm": {"bandwidth": 2}, "predict": {"newdata": DATA[:3], "interval": "prediction"}}
ALSO |= {"plot": {"which": 1}, "plot_fit": {"interval": "prediction"}, "tidy": {"conf_int": True}}
ODD = [
    *[None, True, 0, -1, 2, 10**30, 0.5, -0.5, np.nan, np.inf, 1j, "", "zz", "x", b"x", object(), len],
    *[[], [None], [1, "x"], [[1, 2], [3]], ["zz"], (0.5,), {}, {"x": None}, {1: 2}, {"a"}, range(2)],
    *[np.zeros(0), np.ones(2), np.ones((2, 2, 2)), np.array("x"), pd.Series(["x"]), pd.DataFrame({"q": [1]})],
]


def calls():
    for subject in SUBJECTS:
        public = getattr(subject, "__all__", None) or [name for name in dir(type(subject)) if name[0] != "_"]
        for name in public:
            takes_path = name == "save" or (name, subject) == ("load", lmpy)  # tests/storage tries those in a folder.
            if inspect.isfunction(inspect.getattr_static(subject, name)) and not takes_path:
                call = getattr(subject, name)
                parameters = inspect.signature(call).parameters.values()
                named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
                valid = {p.name: REQUIRED[p.name] for p in named if p.default is p.empty}
                valid |= {p.name: ALSO[name][p.name] for p in named if p.name in ALSO.get(name, ())}
                call = partial(call, FIT) if any(p.kind is p.VAR_POSITIONAL for p in parameters) else call
                options = [p.name for p in named]
                if name == "update":
                    options += list(inspect.signature(lm).parameters)[2:]
                for option in options:
                    label = f"{type(subject).__name__}.{name}-{option}"
                    yield pytest.param(partial(call, **valid), option, id=label)


@pytest.mark.parametrize(("call", "option"), list(calls()))
@settings(max_examples=8 if settings.default.derandomize else 200)
@given(value=st.sampled_from(ODD))
def test_an_odd_value_works_or_gets_lmpys_own_error(call, option, value):
    with warnings.catch_warnings(action="ignore", category=lmpy.LmpyWarning):
        try:
            result = call(**{option: value})
        except LmpyError as error:
            result = error
        assert str(result)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FIT.tidy("HC1"), "conf_int must be True or False"),
        (lambda: FIT.confint(0.05), r"0\.95"),
        (lambda: FIT.predict(DATA, "confidence", 0.1), r"pass 0\.9\."),
        (lambda: FIT.confint(0.9, 0.8), "twice"),
        (lambda: FIT.confint("xx"), "Did you mean 'x'"),
        (lambda: FIT.emmeans("a").pairs("bonferroni", level=-1), "level must be between"),
        (lambda: FIT.drop1(k=np.nan), "k must be"),
        (lambda: FIT.step(k="large"), "k must be"),
        (lambda: FIT.linear_hypothesis({"x": 1}), "hypothesis"),
        (lambda: lmpy.model_table(FIT, digits=-1), "digits must be"),
        (lambda: lmpy.model_table(FIT, stars=[10, 5]), "stars must be"),
        (lambda: lm("y ~ x", DATA, weight="w"), "Did you mean 'weights'"),
        (lambda: FIT.update(singular_ok="no"), "singular_ok must be"),
    ],
)
def test_what_could_be_misread_is_refused(call, message):
    with pytest.raises(LmpyError, match=message):
        call()


def test_confint_picks_coefficients_and_takes_a_low_level_by_name():
    assert FIT.confint(["av", "x"], 0.9).equals(FIT.confint(0.9).loc[["av", "x"]])
    assert_allclose(FIT.confint(level=1e-12).T, [FIT.coef] * 2)


def test_rs_own_spellings_of_choices_are_taken():
    fit = lm("y ~ a + b", DATA, contrasts=("contr.sum", "contr.treatment"), na_action="na.exclude")
    assert list(fit.coef.index) == ["(Intercept)", "a1", "a2", "bmid", "bhi"]
