"""The options of the test run, and the names that the docstrings' examples take for granted."""

import os
import sys

import numpy as np
import pandas as pd
import pytest

import lmpy

os.environ["MPLBACKEND"] = "Agg"


def pytest_configure(config):
    # In pyproject.toml this would import an installed lmpy, before the checkout is on the path.
    config.addinivalue_line("filterwarnings", "error::lmpy.LmpyWarning")


def pytest_addoption(parser):
    parser.addoption("--r-models", type=int, default=0, help="compare this many generated models with a live R")
    parser.addoption("--r-seed", type=int, default=0, help="the seed of the first of those models")
    parser.addoption("--r-record", action="store_true", help="record R's answers to the named cases again")


@pytest.fixture(scope="session", autouse=True)
def _names_for_examples(doctest_namespace):
    tables = {name: lmpy.datasets.load(name) for name in ("whiteside", "mtcars", "warpbreaks", "mcycle")}
    fit = lmpy.lm("Gas ~ Insul * Temp", tables["whiteside"])
    doctest_namespace.update(tables, np=np, pd=pd, lmpy=lmpy, lm=lmpy.lm, datasets=lmpy.datasets, fit=fit)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
