"""Repeated measures with 6 cells for each subject, beside R's aov, whose dense error model cannot fit the large cases.

python examples/benchmarks/aov_speed.py
"""

import json
import sys
import tempfile
import warnings
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from tabulate import tabulate

import lmpy

CROSSED = "y ~ group * time * task + Error(subject/(time * task))"
NESTED = "y ~ group * time * task + Error(block/subject/time)"

# The formula, the number of subjects, and the share of the rows that are missing.
CASES = [
    (CROSSED, 400, 0.0),
    (CROSSED, 10_000, 0.0),
    (CROSSED, 100_000, 0.0),
    (CROSSED, 100_000, 0.05),
    (NESTED, 100_000, 0.0),
    (NESTED, 100_000, 0.05),
]


def study(subjects, missing):
    rng = np.random.default_rng(1)
    subject, time, task = np.indices((subjects, 3, 2)).reshape(3, -1)
    codes = {"subject": subject, "block": subject // 10, "group": subject % 2, "time": time, "task": task}
    data = pd.DataFrame({name: pd.Categorical(each).rename_categories(str) for name, each in codes.items()})
    data["y"] = rng.normal(size=subjects)[subject] + 0.1 * time + rng.normal(size=len(data))
    return data[rng.random(len(data)) >= missing]


if __name__ == "__main__":
    if sys.argv[1:]:
        warnings.simplefilter("ignore", lmpy.LmpyWarning)
        formula, subjects, missing = CASES[int(sys.argv[1])]
        data = study(subjects, missing)
        print(json.dumps(harness.measure(lambda: lmpy.aov(formula, data).summary(), budget=1.0, least=1)))
        sys.exit()
    table = []
    for i, (formula, subjects, missing) in enumerate(CASES):
        own, r = harness.in_python(__file__, i), None
        if subjects <= 400:
            with tempfile.TemporaryDirectory() as folder:
                harness.write_for_r(study(subjects, missing), Path(folder))
                r = harness.in_r("aov", folder, formula)
        beside = [r["median"], r["median"] / own["median"]] if r else [None, None]
        table.append([formula.split(" + ")[-1], subjects, missing, own["median"], own["memory"] / 1e6, *beside])
    print(harness.machine())
    print(tabulate(table, ["strata", "subjects", "missing", "lmpy s", "extra MB", "R s", "R / lmpy"], floatfmt=".3f"))
