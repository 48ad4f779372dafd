"""Exports have the printed numbers, and a user's text stays text in them."""

import re
from html.parser import HTMLParser

import pytest

from lmpy import anova, lm, local_lm, model_table

from ..support import simulated

NASTY = r"<b>$x$|_a_*[l](u)&\z%#{}"


def _results():
    data = simulated().rename(columns={"x": NASTY})
    data["a"] = data["a"].cat.rename_categories({"v": NASTY})
    name = "`" + NASTY.replace("\\", "\\\\") + "`"
    fit = lm(f"y ~ a + {name}", data)
    return {
        "fit": fit,
        "summary": fit.summary(),
        "anova": fit.anova(),
        "comparison": anova(lm("y ~ a", data), fit),
        "dummy": fit.dummy_coef(),
        "means": fit.emmeans("a"),
        "pairs": fit.emmeans("a").pairs(),
        "hypothesis": fit.linear_hypothesis([0, 0, 1, 0]),
        "paper": model_table(fit, names=[NASTY]),
        "summaries": lm(f"cbind({name}, y) ~ a", data).summary(),
        "local": local_lm(f"y ~ {name}", data, bandwidth=1),
    }


RESULTS = _results()
each_result = pytest.mark.parametrize("result", RESULTS.values(), ids=RESULTS)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


@each_result
def test_html(result):
    for page in map(Page, (result.to_html(), result._repr_html_())):
        assert page.tags <= {"div", "style", "p", "br", "strong", "span", "table", "thead", "tbody", "tr", "th", "td"}
        assert NASTY.partition("\\")[0] in "".join(page.texts)
        assert all(text == "$" for text in page.texts if "$" in text)


@each_result
def test_markdown(result):
    text = result.to_markdown()
    assert r"&lt;b&gt;\$x\$\|\_a\_\*\[l\](u)&amp;" in text
    unescaped = re.sub(r"\\.", "", text)
    assert not set(unescaped) & set("<$_[`")
    for table in re.findall(r"(?m)(?:^\|.*\n?)+", unescaped):
        assert len({line.count("|") for line in table.splitlines()}) == 1


@each_result
def test_latex(result):
    text = result.to_latex()
    assert r"\textless{}b\textgreater{}\$x\$\textbar{}\_a\_*[l](u)\&\textbackslash{}" in text
    assert not set(re.sub(r"\\.", "", text)) & set("<$_%#~^")
    assert not re.search(r"\\z", text)


def test_a_latex_row_cannot_start_with_an_argument_of_the_line_break():
    means = lm("y ~ g", {"y": [1, 2, 4, 7], "g": ["[0,1)", "*", "[0,1)", "*"]}).emmeans("g")
    assert "{[}0,1)" in means.to_latex()
    assert not re.search(r"\\\\\s*[*\[]", means.to_latex())


@pytest.mark.parametrize("export", ["to_html", "to_markdown", "to_latex"])
def test_exports_have_the_printed_numbers(whiteside, export):
    summary = lm("Gas ~ Insul * Temp", whiteside).summary()
    printed = re.findall(r"-?\d+\.\d+(?:e-\d+)?", str(summary).partition("Coefficients:")[2])
    assert re.findall(r"-?\d+\.\d+(?:e-\d+)?", getattr(summary, export)().rpartition("</style>")[2]) == printed


def test_html_sets_no_colour_that_a_theme_could_clash_with():
    assert set(re.findall(r"(?:color|background)[\w-]*: *([^;]+)", RESULTS["summary"]._repr_html_())) == {"inherit"}
