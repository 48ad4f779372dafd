"""The manual's table of which tool works with which kind of fit is true, cell by cell."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import lmpy

DATA = lmpy.datasets.load("oats").rename(columns={"Y": "y", "N": "a", "V": "b", "B": "block"})
DATA["x"] = DATA.index * 37 % 72 / 10
DATA["z"] = DATA.index * 29 % 71
DATA["plot"] = DATA.index // 4


def loaded(terms):
    lmpy.lm(f"y ~ {terms}", DATA).save("loaded.json")
    return lmpy.load("loaded.json")


# For each column of the table, the ways to make such a fit from its terms.
KINDS = {
    "plain": [lambda terms: lmpy.lm(f"y ~ {terms}", DATA)],
    "robust or clustered": [
        lambda terms: lmpy.lm(f"y ~ {terms}", DATA, vcov="HC3"),
        lambda terms: lmpy.lm(f"y ~ {terms}", DATA, cluster="plot"),
    ],
    "absorbed": [lambda terms: lmpy.lm(f"y ~ {terms} | block", DATA)],
    "several responses": [lambda terms: lmpy.lm(f"cbind(y, z) ~ {terms}", DATA)],
    "without rows": [lambda terms: lmpy.biglm(f"y ~ {terms}", DATA), loaded],
    "strata": [lambda terms: lmpy.aov(f"y ~ {terms} + Error(block/b)", DATA)],
    "local": [lambda terms: lmpy.local_lm(f"y ~ {terms}", DATA, by="x", bandwidth=3)],
    "generalised": [
        lambda terms: lmpy.glm(f"y > 100 ~ {terms}", DATA, "binomial"),
        lambda terms: lmpy.glm(f"y ~ {terms}", DATA, "Gamma", link="log"),
        lambda terms: lmpy.glm(f"y ~ {terms}", DATA, "negative.binomial"),
    ],
    "mixed": [lambda terms: lmpy.lmer(f"y ~ {terms} + (1 | block/b)", DATA)],
}

# What a refusal of each kind of fit must mention.
REASONS = {
    "plain": "absorb",
    "robust or clustered": "robust|cluster|classical|absorb",
    "absorbed": "absorb",
    "several responses": "response|absorb",
    "without rows": "rows|absorb",
    "strata": r"Error\(\)|strat",
    "local": "(?i)local|lm (or|and) biglm",
    "generalised": "least.squares|generalised|absorb",
    "mixed": "mixed model|MixedModel|random effects",
}


def cells():
    """Yield each call in the table, with each kind of fit and what the table says of the two."""
    page = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
    table = re.search(r"(?ms)^\| tool \|.*?\n\n", page)[0]
    (_, *kinds), _, *rows = (
        [cell.strip() for cell in line.strip("|").split("|")] for line in table.strip().split("\n")
    )
    assert kinds == list(KINDS)
    for tools, *answers in rows:
        for call in re.findall("`(.*?)`", tools):
            for kind, answer in zip(kinds, answers, strict=True):
                yield call, kind, answer


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize(("call", "kind", "answer"), list(cells()))
def test_a_cell_works_or_gives_the_reason(call, kind, answer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = call if call.startswith("lmpy.") else f"fit.{call}"
    for make in KINDS[kind]:
        names = {"lmpy": lmpy, "fit": make("a + x"), "smaller": make("a"), "new": DATA[:3], "path": "fit.json"}
        if answer == "yes":
            result = eval(code, names)
            assert result is not None or Path("fit.json").exists()
            plt.close("all")
        else:
            assert answer == "no"
            with pytest.raises(lmpy.LmpyError, match=REASONS[kind]):
                eval(code, names)
