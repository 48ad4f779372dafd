"""A formula runs nothing, and an absurd request is refused before it takes the memory."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lmpy import FormulaError, lm
from tests.support import simulated


@pytest.mark.parametrize(
    "code",
    [
        "__import__('pathlib').Path('{path}').touch()",
        "I(open('{path}', 'w'))",
        "eval(\"open('{path}', 'w')\")",
        "np.save('{path}', x)",
        "x.tofile('{path}')",
        "{{open('{path}', 'w')}}",
        "`open('{path}', 'w')`",
        "I((lambda: open('{path}', 'w'))())",
        "file.create('{path}')",
    ],
)
def test_a_formula_is_never_run(code, tmp_path):
    text = code.format(path=(tmp_path / "made").as_posix())
    for formula, options in [(f"y ~ {text}", {}), ("y ~ x", {"subset": text}), ("y ~ x", {"weights": text})]:
        with pytest.raises(FormulaError):
            lm(formula, simulated(), **options, env={"np": np})
    assert not list(tmp_path.iterdir())


CAPPED = """
import resource
import numpy as np, lmpy
wide = {name: np.arange(50.0) for name in ["y", *(f"x{j}" for j in range(40))]}
long = {"y": np.arange(1e6), "id": np.arange(1_000_000).astype(str).astype(object) + "x", "n": np.arange(1_000_000)}
tables = {"wide": wide, "long": long, "shorter": {name: column[:200_000] for name, column in long.items()}}
taken = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (taken + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for formula, table in (line.split(";") for line in open(0)):
    try:
        print("fitted", lmpy.lm(formula, tables[table.strip()]).rank)
    except lmpy.LmpyError as error:
        print(str(error).splitlines()[0])
"""
ABSURD = [
    ("y ~ " + "(" * 5000 + "x0" + ")" * 5000, "wide", "nested more than 100 deep"),
    ("y ~ " + "log(" * 5000 + "x0" + ")" * 5000, "wide", "nested more than 100 deep"),
    ("y ~ " + "-" * 5000 + "x0", "wide", "nested more than 100 deep"),
    ("y ~ I(x0" + "^1" * 5000 + ")", "wide", "nested more than 100 deep"),
    ("y ~ x0" + "[1]" * 5000, "wide", "nested more than 100 deep"),
    ("y ~ x0" + " + x0" * 300_000, "wide", "more than 1,000,000 characters"),
    ("y ~ .^40", "wide", "too many terms"),
    ("y ~ " + " * ".join(f"x{j}" for j in range(40)), "wide", "too many terms"),
    ("y ~ factor(x0):factor(x1):factor(x2):factor(x3):factor(x4)", "wide", "312,500,000 columns"),
    ("y ~ poly(x0, 1e9)", "wide", "degree must be"),
    ("y ~ bs(x0, df = 1e9)", "wide", "df must be"),
    ("y ~ cut(x0, 1e9)", "wide", "number of intervals"),
    ("y ~ I(x0 %in% 1:1e12)", "wide", "at most 1,000,000"),
    ("y ~ I(x0 %in% rep(1:1e6, 1e6))", "wide", "at most 1,000,000"),
    ("y ~ I(x0 %in% (matrix(1:1e6) %*% matrix(1:1e6, nrow = 1)))", "wide", "1,000,000 by 1,000,000"),
    ("y ~ I(x0 %in% c(" + ", ".join(["1:1e6"] * 1000) + "))", "wide", "more than 10,000,000 values"),
    ("y ~ interaction(x0, x1, x2, x3, x4, x5)", "wide", "combinations of levels"),
    ("y ~ id", "long", "id has 1,000,000 levels"),
    ("y ~ .", "shorter", "id has 200,000 levels"),
    ("y ~ factor(n)", "long", "has 1,000,000 levels"),
]


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_absurd_requests_are_refused_under_a_cap_on_memory_and_time():
    requests = "".join(f"{formula};{table}\n" for formula, table, _ in ABSURD)
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    run = subprocess.run(
        [sys.executable, "-c", CAPPED], input=requests, capture_output=True, text=True, env=environment
    )
    assert run.returncode == 0, run.stderr
    for answer, (_, _, expected) in zip(run.stdout.splitlines(), ABSURD, strict=True):
        assert expected in answer


def test_two_thousand_predictors_written_out():
    rng = np.random.default_rng(0)
    x, coef = rng.normal(size=(2000, 2100)), rng.normal(size=2000)
    data = {f"x{j}": column for j, column in enumerate(x)}
    assert_allclose(lm("y ~ " + " + ".join(data), data | {"y": coef @ x}).coef[1:], coef, atol=1e-10)
