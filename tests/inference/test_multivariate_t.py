"""The largest of correlated t statistics, against distributions that are known another way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from lmpy.inference.distributions import LargestT, range_p_value

T = np.array([0, 0.5, 1, 2, 3, 4, 8])


@pytest.mark.parametrize(("treatments", "df", "published"), [(2, 5, 3.03), (4, 10, 2.89), (9, 20, 2.95)])
def test_dunnetts_table(treatments, df, published):
    assert round(LargestT(0.5 + 0.5 * np.eye(treatments)).quantile(0.95, df), 2) == published


def test_all_pairs_have_the_studentized_range():
    first, second = np.triu_indices(5, 1)
    weights = np.eye(5)[first] - np.eye(5)[second]
    largest = LargestT(weights @ weights.T / 2)
    for df in (1, 7.5, 200):
        assert_allclose([largest.p_value(t, df) for t in T], range_p_value(2**0.5 * T, 5, df), rtol=2e-3)


def test_independent_and_identical_statistics():
    single = 2 * stats.norm.sf(T)
    independent, identical = LargestT(np.eye(3)), LargestT(np.ones((3, 3)))
    assert_allclose([independent.p_value(t, 1e9) for t in T], single * (3 - 3 * single + single**2), rtol=1e-3)
    assert_allclose([identical.p_value(t, 1e9) for t in T], single, rtol=1e-3)
