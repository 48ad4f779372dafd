"""Data that cannot be fitted get an error that names the cause."""

import numpy as np
import pytest

from lmpy import DataError, lm

from ..support import simulated

DATA = simulated().assign(
    gap=[np.nan] * 3 + [1.5] * 77, far=[np.inf] + [1.0] * 79, count=np.arange(80), same="only", gone=np.nan
)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ far", {}, "far is infinite in 1 row"),
        ("far ~ x", {}, "far is infinite in 1 row"),
        ("y ~ log(count)", {}, r"log\(count\) is infinite in 1 row, from the log of zero"),
        ("y ~ x", {"weights": "far"}, r"weights\) is infinite"),
        ("y ~ x", {"weights": "x"}, r"weights \(x\) are negative"),
        ("y ~ x", {"weights": np.zeros(80)}, "weights are all zero"),
        ("y ~ x", {"weights": "s"}, "weights must be one column of numbers"),
        ("y ~ gone", {}, "No rows are left.*gone in 80 rows"),
        ("y ~ x", {"subset": "x > 100"}, "the subset chooses none"),
        ("y ~ same", {}, "same has only the level 'only'"),
        ("y ~ a", {"subset": "a == 'u'"}, "a has only the level 'u'"),
        ("y ~ gap", {"na_action": "fail"}, "gap in 3 rows"),
        ("y ~ x + I(2 * x)", {"singular_ok": False}, r"singular.*I\(2 \* x\)"),
        ("y ~ a", {"contrasts": {"a": [[1], [0]]}}, "contrasts for a.*2 rows, for 3 levels"),
        ("a ~ x", {}, "response a must be numbers"),
        ("y ~ I(1e200 * x):I(1e200 * z)", {}, "overflows"),
    ],
)
def test_bad_data(formula, options, message):
    with pytest.raises(DataError, match=message):
        lm(formula, DATA, **options)
