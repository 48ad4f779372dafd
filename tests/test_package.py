"""The package as a whole: its layers, its imports and its documentation."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import lmpy
from lmpy.formula.functions import FUNCTIONS

ROOT = Path(__file__).parents[1]
LAYERS = [
    *[
        "errors",
        "habits",
        "options",
        "typing",
        "limits",
        "numerals",
        "linalg",
        "contrasts",
        "columns",
        "formula",
        "design",
        "fit",
    ],
    *["report", "plots", "inference", "variance", "means", "diagnostics", "selection", "storage"],
    *["linear_model", "regression", "experiments", "tools", "assumptions", "big", "loading", "local", "datasets"],
    *["__init__", "sklearn"],
]


def test_imports_go_one_way():
    place = {layer: i for i, layer in enumerate(LAYERS)}
    for path in (ROOT / "lmpy").rglob("*.py"):
        own = place[path.relative_to(ROOT / "lmpy").parts[0].removesuffix(".py")]
        imported = re.findall(r"(?m)^\s*from lmpy\.(\w+)", path.read_text("utf-8"))
        assert [layer for layer in imported if place[layer] > own] == [], path


def test_only_the_plots_use_matplotlib():
    """Others may name its types."""
    for path in (ROOT / "lmpy").rglob("*.py"):
        if path.parent.name != "plots":
            assert not re.search(
                r"(?m)^\s*(from|import) matplotlib(?!.* import (Figure|Axes)$)", path.read_text("utf-8")
            ), path


def test_no_module_shares_its_name_with_a_public_function():
    assert {path.stem for path in (ROOT / "lmpy").rglob("*.py")} & set(lmpy.__all__) == {"datasets"}


def test_nothing_calls_eval():
    for path in (ROOT / "lmpy").rglob("*.py"):
        names = {node.id for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.Name)}
        assert names.isdisjoint({"eval", "exec", "compile", "__import__"}), path


def test_a_fit_loads_no_optional_dependency():
    script = (
        "import sys, lmpy; lmpy.lm('Gas ~ Temp', lmpy.datasets.load('whiteside')).summary().to_html();"
        "print(sorted({'matplotlib', 'dask', 'distributed', 'polars', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("name", [name for name in lmpy.__all__ if name != "datasets"])
def test_public_names_have_examples_and_are_in_the_manual(name):
    manual = "".join(path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md"))
    public = getattr(lmpy, name)
    members = {key: member for key, member in vars(public).items() if key[0] != "_" and inspect.isfunction(member)}
    for key, each in ({name: public} | members).items():
        assert ">>>" in each.__doc__, key
        assert f"`{key}" in manual, key


def test_the_manual_lists_every_function_of_r_that_a_formula_may_call():
    listed = set(re.findall(r"[\w.]+", (ROOT / "docs/formulas.md").read_text("utf-8")))
    assert {name for name in FUNCTIONS if re.match(r"(?!np\.|math\.|len$)\w", name)} <= listed


@pytest.mark.parametrize("name", sorted(set(lmpy.datasets.names()) - {"bumpus"}))
def test_data_sets_are_as_described(name):
    data = lmpy.datasets.load(name)
    assert f"| `{name}` | {len(data)} |" in (ROOT / "datasets/README.md").read_text("utf-8")
    assert data.notna().all(axis=None) == (name != "airquality")
