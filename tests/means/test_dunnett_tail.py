"""The multivariate t where it is hardest to interpolate."""

import numpy as np
from numpy.testing import assert_allclose

from lmpy.inference.distributions import LargestT


def test_two_nearly_collinear_comparisons_against_mvtnorm():
    assert_allclose(LargestT(np.array([[1, 0.9988133], [0.9988133, 1]])).p_value(0.040262, 4), 0.98358, atol=2e-5)
