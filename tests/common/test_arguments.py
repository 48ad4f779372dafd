"""Bad arguments get an error that names the cause and the mend."""

import numpy as np
import pytest

from lmpy import DataError, FormulaError, LmpyError, datasets, lm
from tests.support import simulated

DATA = simulated().assign(
    gap=[np.nan] * 3 + [1.5] * 77, far=[np.inf] + [1.0] * 79, count=np.arange(80), same="only", gone=np.nan
)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "cholseky"}, "Did you mean 'cholesky'"),
        ({"na_action": "exlude"}, "Did you mean 'exclude'"),
        ({"contrasts": "helmet"}, "Did you mean 'helmert'"),
        ({"contrasts": {"aa": "sum"}}, "Did you mean 'a'"),
        ({"weights": "cuont"}, r"(?s)Did you mean 'count'.*\^{5}"),
        ({"subset": "k"}, "must be a condition"),
        ({"tol": -1}, "tol must be"),
        ({"env": 3}, "env must be a dict"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(LmpyError, match=message):
        lm("y ~ a", DATA, **options)


def test_arguments_of_the_wrong_kind():
    with pytest.raises(FormulaError, match="comes first"):
        lm(DATA, "y ~ x")
    with pytest.raises(DataError, match=r"not str\. pandas can read"):
        lm("y ~ x", "data.csv")
    with pytest.raises(FormulaError, match="no response"):
        lm("~ x", DATA)
    with pytest.raises(DataError, match="'y' has 3, 'x' has 2"):
        lm("y ~ x", {"y": [1, 2, 3], "x": [1, 2]})
    with pytest.raises(LmpyError, match="Did you mean 'whiteside'"):
        datasets.load("whitside")
