"""The options of the test run."""

import os
import sys

import pytest

os.environ["MPLBACKEND"] = "Agg"


def pytest_configure(config):
    # In pyproject.toml this would import an installed lmpy, before the checkout is on the path.
    config.addinivalue_line("filterwarnings", "error::lmpy.LmpyWarning")


def pytest_addoption(parser):
    parser.addoption("--r-models", type=int, default=0, help="compare this many generated models with a live R")
    parser.addoption("--r-seed", type=int, default=0, help="the seed of the first of those models")
    parser.addoption("--r-record", action="store_true", help="record R's answers to the named cases again")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@pytest.fixture(autouse=True)
def _examples_start_with_no_names(request):
    """An example must run when pasted. Only the one that opens a module may use that module's names."""
    if isinstance(request.node, pytest.DoctestItem):
        example = request.node.dtest
        if example.name != example.globs["__name__"]:
            example.globs.clear()
