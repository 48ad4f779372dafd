"""The summary of a fit without residual variation."""

import numpy as np
import pytest

from lmpy import LmpyWarning, lm

from ..support import simulated

DATA = simulated().assign(
    gap=[np.nan] * 3 + [1.5] * 77, far=[np.inf] + [1.0] * 79, count=np.arange(80), same="only", gone=np.nan
)


def test_a_perfect_fit_warns():
    with pytest.warns(LmpyWarning, match="essentially perfect"):
        assert lm("I(2 * count + 1) ~ count", DATA).summary().r_squared == 1
