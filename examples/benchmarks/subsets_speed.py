"""Best subsets of 19 terms, beside a loop of numpy's lstsq that is timed on a sample of the subsets.

python examples/benchmarks/subsets_speed.py
"""

import harness
import numpy as np

import lmpy

TERMS = 19
SAMPLE = 1000

if __name__ == "__main__":
    rng = np.random.default_rng(1)
    x = np.column_stack([np.ones(263), rng.normal(size=(263, TERMS)) + rng.normal(size=(263, 1))])
    y = x @ rng.normal(size=TERMS + 1) + 5 * rng.normal(size=263)
    fit = lmpy.lm_fit(x, y)
    sample = rng.random((SAMPLE, TERMS + 1)) < 0.5
    sample[:, 0] = True

    own = harness.measure(lambda: lmpy.best_subsets(fit))["median"]
    loop = harness.seconds(lambda: [np.linalg.lstsq(x[:, some], y, rcond=None) for some in sample]) * 2**TERMS / SAMPLE
    print(harness.machine())
    print(f"lmpy: {own:.3f} s. The loop would take {loop:.0f} s, which is {loop / own:.0f} times as long.")
