"""What a fit without its rows says when it is asked for them."""

import pytest

import lmpy


@pytest.mark.parametrize("name", ["resid", "fitted", "effects"])
def test_an_attribute_that_needs_the_rows_is_absent(name):
    data = lmpy.datasets.load("whiteside")
    fit = lmpy.biglm("Gas ~ Temp", [data[:20], data[20:]])
    assert hasattr(lmpy.lm("Gas ~ Temp", data), name)
    assert not hasattr(fit, name)
    with pytest.raises(lmpy.LmpyError, match="the rows were not kept"):
        getattr(fit, name)
