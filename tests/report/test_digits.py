"""`digits` gives R's text, and acts on every kind of result in every format.

data/digits.jsonl has R's `print(x, digits=)`. R's `aov` ignores that argument, so it has `options(digits=)` there.
"""

import doctest
import inspect
import json
import re
from pathlib import Path

import pandas as pd
import pytest

import lmpy
from lmpy.means.printout import means_report
from lmpy.report.layout import to_text
from lmpy.report.printable import Printable

RECORDED = list(map(json.loads, (Path(__file__).parents[1] / "data/digits.jsonl").read_text("utf-8").splitlines()))
FORMATS = ["to_text", "to_html", "to_markdown", "to_latex"]


@pytest.fixture(scope="module")
def names():
    data = {name: lmpy.datasets.load(name) for name in ["mtcars", "airquality", "whiteside", "warpbreaks", "co2"]}
    return vars(lmpy) | data | {"FORMAT_1": Path(__file__).parents[1] / "data/format_1"}


def _lines(text):
    """Without the call, in which R names the data."""
    text = re.sub(r"(?m)^(Fit: |   )?(lm|aov)\(formula.*\n(    .*\n)?", "", text)
    return [line.rstrip() for line in text.rstrip().splitlines()]


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case["name"])
def test_text_is_as_in_r(case, names):
    result = eval(case["python"], names)
    for digits, text in case["text"].items():
        assert _lines(result.to_text(digits=int(digits))) == _lines(text), digits


@pytest.mark.parametrize(("digits", "in_r"), [(None, "12.3 22.4 1234.6"), (6, "12.35 22.35 1234.56")])
def test_fractional_df_of_means_are_as_in_r(digits, in_r):
    table = pd.DataFrame({"emmean": [36.39, 26.39, 21.67], "SE": 2.8, "df": [12.345678, 22.34567, 1234.56]})
    assert to_text(means_report(table, [], [], digits)).split()[5::3] == in_r.split()


def _kinds(base):
    for kind in base.__subclasses__():
        if kind.__module__.startswith("lmpy.") and not inspect.isabstract(kind):
            yield kind
        yield from _kinds(kind)


# Each other kind of result is made by the example in its own docstring.
EXAMPLES = {
    "ResponseTests": 'lm("cbind(mpg, hp) ~ wt", mtcars).anova(test="F")',
    "StrataModel": 'aov("uptake ~ Type + Error(Plant)", co2)',
    "LoadedAovModel": 'load(FORMAT_1 / "aov.json")',
    "BigModel": 'biglm("mpg ~ wt", [mtcars])',
}


def _example(kind, names, monkeypatch):
    if kind.__name__ in EXAMPLES:
        return eval(EXAMPLES[kind.__name__], names)
    made, initialise = [], kind.__init__

    def record(self, *arguments, **options):
        initialise(self, *arguments, **options)
        made.append(self)

    monkeypatch.setattr(kind, "__init__", record)
    exec("".join(example.source for example in doctest.DocTestParser().get_examples(kind.__doc__)), {})
    assert made, f"The docstring of {kind.__name__} makes none. Add one to EXAMPLES."
    return made[-1]


@pytest.mark.parametrize("kind", list(dict.fromkeys(_kinds(Printable))), ids=lambda kind: kind.__name__)
def test_digits_act_on_every_result(kind, names, monkeypatch):
    result = _example(kind, names, monkeypatch)
    assert type(result) is kind
    assert result.to_text() == repr(result)
    for form in FORMATS:
        few, many = (getattr(result, form)(digits=digits) for digits in (1, 15))
        assert sum(map(str.isdigit, few)) < sum(map(str.isdigit, many)), form


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("digits", [0, 16, 2.5, "3", True])
def test_bad_digits_are_refused(whiteside, form, digits):
    with pytest.raises(lmpy.LmpyError, match="digits must be a whole number from 1 to 15"):
        getattr(lmpy.lm("Gas ~ Temp", whiteside), form)(digits=digits)
