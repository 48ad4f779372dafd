"""Signs in names survive Markdown, pdflatex and a console without Unicode."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from lmpy import lm, model_table
from lmpy.report.markup import escape_latex, escape_markdown


def noise(*names):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(30, len(names))), columns=names)


def test_a_leading_minus_is_not_a_bullet():
    markdown = lm("y ~ a + b", noise("y", "a", "b")).linear_hypothesis("-a + b = 0").to_markdown()
    assert not re.search(r"^[-+] ", markdown, re.MULTILINE)


def test_an_interaction_is_not_an_emoji():
    assert ":b:" not in lm("y ~ a * b * c", noise("y", "a", "b", "c")).anova().to_markdown()


def test_two_powers_are_not_a_superscript():
    markdown = lm("y ~ I(a^2):I(b^2)", noise("y", "a", "b")).anova().to_markdown()
    assert not re.search(r"(?<!\\)\^\S+(?<!\\)\^", markdown)


@pytest.mark.parametrize("sign", ["σ", "≥", "μ", "₂", "−"], ids=["sigma", "at least", "mu", "subscript", "minus"])
def test_latex_has_no_character_that_stops_pdflatex(sign):
    data = noise("y").assign(g=["a", f"z{sign}"] * 15)
    assert sign not in lm("y ~ g", data).summary().to_latex()


@pytest.mark.parametrize(
    ("text", "escaped"),
    [("1. a", r"1\. a"), ("2) a", r"2\) a"), ("+ a", r"\+ a"), ("==", r"\=="), ("-1.5", "-1.5"), ("1.5", "1.5")],
)
def test_the_start_of_a_markdown_line(text, escaped):
    assert escape_markdown(text) == escaped


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("σ₂ ≥ 5%", r"\ensuremath{\sigma}\textsubscript{2} \ensuremath{\geq} 5\%"),
        ("Málaga č x̄", r"Málaga \v{c} \={x}"),
        ("a--b ☃", "a-{}-b [U+2603]"),
        ("東京 Йошкар", "東京 Йошкар"),
    ],
)
def test_latex_spellings(text, escaped):
    assert escape_latex(text) == escaped


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="It needs pdflatex.")
def test_pdflatex_compiles_latin_greek_and_signs(tmp_path):
    ranges = [(1, 0x2B9), (0x300, 0x370), (0x386, 0x3D7), (0x1E00, 0x2100), (0x2190, 0x2300), (0x2600, 0x2700)]
    lines = [escape_latex(f"a{chr(code)}") for ends in ranges for code in range(*ends)]
    fit = lm("y ~ g", noise("y").assign(g=["a", "σ² ≥ 5 µg", 'Łódź "ą" β̂'] * 10))
    body = "\n\n".join([fit.summary().to_latex(), fit.emmeans("g").to_latex(), model_table(fit).to_latex(), *lines])
    (tmp_path / "a.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "a.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
    assert run.returncode == 0, re.findall(rb"(?m)^!.*", run.stdout)


@pytest.mark.parametrize("encoding", ["ascii", "latin-1", "cp437"])
def test_results_print_without_unicode(encoding):
    code = (
        "import lmpy; fit = lmpy.lm('Gas ~ Temp + Insul', lmpy.datasets.load('whiteside'));"
        "print(fit.summary(), fit.anova(), lmpy.model_table(fit), fit.emmeans('Insul').pairs())"
    )
    run = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONIOENCODING": encoding}, capture_output=True
    )
    assert b"Signif. codes:  0 '***' 0.001" in run.stdout, run.stderr
