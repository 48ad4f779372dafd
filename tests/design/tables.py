"""A small table, for which R's answers are recorded in these tests."""

import numpy as np
import pandas as pd


def doses():
    rng = np.random.default_rng(1)
    d = pd.DataFrame({name: rng.normal(size=48) for name in ["x", "z", "w", "e"]})
    d["g"] = np.tile(list("abc"), 16)
    d["id"] = np.repeat(np.arange(1, 13), 4)
    d["dose"] = np.tile([0, 1, 2, 10], 12)
    d["y"] = 1 + 2 * d.x + 0.5 * d.dose + d.e
    return d
