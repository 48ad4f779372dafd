"""The scripts, the notebook and the manual's code all run, and print what they are said to."""

import json
import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# Each with a published figure, or one of R's, that it must print.
SCRIPTS = {
    "whiteside": "Residual standard error: 0.2813 on 24 degrees of freedom",
    "longley": "23845862",
    "fake_data": "(Intercept) x1 bmd blg bsm:x2 bmd:x2 blg:x2",
    "bumpus": "0.69097",
    "solvers": "-3482.2586346",
    "conditioning": "9.359",
    "routes": "200 × 50 × 100",
    "mcycle": "Number of observations: 133",
    "forecast": "DW = 0.42518",
    "ozone": "RESET = 16.858",
    "solar": "-6.26276",
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("script", sorted(path.stem for path in (ROOT / "examples").glob("*.py")))
def test_script(script, capsys, monkeypatch, request, tmp_path):
    if script == "solar":
        monkeypatch.setattr(sys, "argv", [script, str(request.getfixturevalue("external") / "solarAU.csv")])
    monkeypatch.setenv("LMPY_DATA", str(tmp_path))  # So that nothing is downloaded.
    runpy.run_path(str(ROOT / f"examples/{script}.py"), run_name="__main__")
    assert SCRIPTS[script] in capsys.readouterr().out


def test_the_tour_prints_what_it_shows(capsys):
    names = {}
    for cell in json.loads((ROOT / "examples/tour.ipynb").read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
            assert capsys.readouterr().out == "".join(line for out in cell["outputs"] for line in out.get("text", ()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_of_the_manual(page, capsys):
    text, names = page.read_text("utf-8"), {}
    for code, shown in re.findall(r"(?s)```python\n(.*?)```(?:\s*```text\n(.*?)```)?", text):
        exec(code, names)
        assert capsys.readouterr().out.split() == shown.split()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_the_links_of_the_manual(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], path


def test_the_index_of_the_manual_lists_every_page():
    listed = set(re.findall(r"\]\(([\w-]+\.md)", (ROOT / "docs/index.md").read_text("utf-8")))
    assert listed | {"index.md"} == {page.name for page in (ROOT / "docs").glob("*.md")}
