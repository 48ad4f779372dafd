"""What only a fit with one set of coefficients has."""

import pytest

import lmpy

SMOOTH = lmpy.local_lm("accel ~ times", lmpy.datasets.load("mcycle"), bandwidth=1.5)


@pytest.mark.parametrize("name", ["coef", "tidy", "anova", "emmeans"])
def test_a_tool_of_lm_is_refused_with_the_reason(name):
    assert not hasattr(SMOOTH, name)
    with pytest.raises(lmpy.LmpyError, match=f"no {name}, because it is another fit at each point"):
        getattr(SMOOTH, name)


def test_any_other_name_is_an_ordinary_mistake():
    with pytest.raises(AttributeError, match="has no attribute 'bandwith'"):
        _ = SMOOTH.bandwith
