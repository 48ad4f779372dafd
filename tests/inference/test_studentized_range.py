"""The studentized range distribution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from lmpy.inference.distributions import range_p_value, range_quantile


@pytest.mark.parametrize(("means", "df"), [(3, 2), (3, 48), (10, 7), (40, 1000)])
def test_the_studentized_range_against_scipy(means, df):
    q = np.array([0.5, 3, 6])
    assert_allclose(range_p_value(q, means, df), stats.studentized_range.sf(q, means, df), rtol=1e-6)
    assert_allclose(stats.studentized_range.cdf(range_quantile(0.9, means, df), means, df), 0.9, rtol=1e-7)
