"""The solver's centring stays inside linalg: other code asks `Solution`, and never reads its working."""

import ast
from pathlib import Path

import lmpy

PACKAGE = Path(lmpy.__file__).parent

# These are linalg's own, whatever they are read from.
WORKING = {"shift", "x_shift", "y_shift", "shifted_by", "origins", "to_x", "z_coef", "r_inverse", "pivoted", "r_kept"}
TRIANGLE_METHODS = {"merge", "recoded"}


def leaks(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            owner = getattr(node.value, "attr", None) or getattr(node.value, "id", None)
            if (
                node.attr in WORKING
                or (owner == "solution" and (node.attr == "basis" or node.attr.startswith("_")))
                or (owner == "triangle" and node.attr not in TRIANGLE_METHODS)
            ):
                yield ast.unparse(node)


def test_no_other_folder_reads_the_solvers_working():
    # A saved fit must keep the working, so storage may read it too.
    paths = [path for path in PACKAGE.rglob("*.py") if path.relative_to(PACKAGE).parts[0] not in ("linalg", "storage")]
    assert paths
    assert [(path.name, leak) for path in paths for leak in leaks(path.read_text(encoding="utf-8"))] == []


def test_a_leak_is_found():
    source = "fit.solution.triangle.r; solution.basis; s.z_coef; solution.coef; solution.triangle.merge(other)"
    assert set(leaks(source)) == {"fit.solution.triangle.r", "solution.basis", "s.z_coef"}
