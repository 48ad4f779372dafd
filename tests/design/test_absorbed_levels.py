"""Looking up the absorbed level of new rows, one call after another."""

import pickle

import pytest

from lmpy.data.values import number, strings
from lmpy.design.absorbed import AbsorbedFactor


@pytest.mark.parametrize("copied", [False, True])
def test_a_lookup_does_not_depend_on_the_earlier_ones(copied):
    factor, codes = AbsorbedFactor.of("id", [number([100000, 7, 100000, 12], "integer")])
    asked = [
        (number([12, 8], "integer"), [codes[3], -1]),
        (strings(["7", "x"]), [codes[1], -1]),
        (number([1e5, 7.5]), [codes[0], -1]),
    ]
    for new, expected in asked * 2:
        assert factor.codes_of([new]).tolist() == expected
        factor = pickle.loads(pickle.dumps(factor)) if copied else factor
