"""The calls to BLAS, at the edges of its range."""

import numpy as np
import pytest

from lmpy.common.blas import all_finite


@pytest.mark.parametrize(("last", "finite"), [(1e308, True), (np.nan, False), (np.inf, False), (-np.inf, False)])
def test_all_finite_where_the_sum_overflows(last, finite):
    assert all_finite(np.array([1e308, -1e308, last])) is finite


def test_all_finite_past_32_bits():
    row = np.append(np.ones(4095), np.nan)
    assert not all_finite(np.broadcast_to(row, (2**19, 4096)))
