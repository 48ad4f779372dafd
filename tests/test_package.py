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
    *["common", "typing", "linalg", "data", "formula", "design", "fit", "covariance", "report", "inference"],
    *["variance", "means", "diagnostics", "selection", "plots", "storage", "model", "linear_model", "regression"],
    *["tables", "mixed", "experiments", "assumptions", "big", "generalized", "local", "loading", "datasets"],
    *["__init__", "sklearn"],
]


def imported_layers(node, inside=None):
    """Each layer that the code imports in any way, with the name of the function that does so."""
    if isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "Imports are absolute."
        names = [f"{node.module}.{alias.name}" for alias in node.names]
    else:
        names = []
    for package, layer, *_ in (f"{name}.".split(".") for name in names):
        if package == "lmpy":
            yield layer if layer in LAYERS else "__init__", inside
    for child in ast.iter_child_nodes(node):
        yield from imported_layers(child, node.name if isinstance(node, ast.FunctionDef) else inside)


def test_imports_go_one_way():
    """The one exception is that a result's `plot` method imports its figure when it is called."""
    for path in (ROOT / "lmpy").rglob("*.py"):
        own = LAYERS.index(path.relative_to(ROOT / "lmpy").parts[0].removesuffix(".py"))
        imported = set(imported_layers(ast.parse(path.read_text("utf-8")))) - {("plots", "plot")}
        assert [layer for layer, _ in imported if LAYERS.index(layer) > own] == [], path


def test_every_spelling_of_an_import_is_seen():
    source = "import lmpy.fit.fit as f\nfrom lmpy import means, lm\nimport lmpy\ndef g():\n from lmpy.big import model"
    expected = {("fit", None), ("means", None), ("__init__", None), ("big", "g")}
    assert set(imported_layers(ast.parse(source))) == expected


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


def test_importing_leaves_out_the_slow_modules():
    slow = {"scipy.stats", "scipy.optimize", "scipy.interpolate", "scipy.integrate", "tqdm", "tabulate"}
    script = (
        "import sys, formulaic; before = set(sys.modules); import lmpy;"
        f"print(sorted({slow} & (set(sys.modules) - before)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
