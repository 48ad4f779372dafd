"""Only fits to the same rows and response are compared."""

import numpy as np
import pytest

from lmpy import DataError, anova, lm

from ..support import simulated

DATA = simulated().assign(
    gap=[np.nan] * 3 + [1.5] * 77, far=[np.inf] + [1.0] * 79, count=np.arange(80), same="only", gone=np.nan
)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + gap", {}, r"different rows \(40 and 37"),
        ("y ~ x + z", {"subset": "count >= 40"}, "different rows"),
        ("z ~ x + u", {}, "different responses"),
        ("y ~ x + z", {"weights": "w"}, "different responses or weights"),
    ],
)
def test_anova_refuses_fits_that_do_not_compare(formula, options, message):
    first = {"subset": "count < 40"}
    with pytest.raises(DataError, match=message):
        anova(lm("y ~ x", DATA, **first), lm(formula, DATA, **first | options))
