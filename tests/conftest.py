import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from lmpy import datasets

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), derandomize=False, max_examples=2000)
settings.load_profile(os.environ.get("LMPY_PROFILE", "quick"))


@pytest.fixture
def whiteside():
    return datasets.load("whiteside")


@pytest.fixture
def mtcars():
    return datasets.load("mtcars")


@pytest.fixture
def airquality():
    return datasets.load("airquality")


@pytest.fixture
def fake():
    return datasets.load("fake_data")


@pytest.fixture
def external():
    """The folder of data that may not be redistributed."""
    if not os.environ.get("LMPY_DATA"):
        pytest.skip("LMPY_DATA is not set")
    return Path(os.environ["LMPY_DATA"])
