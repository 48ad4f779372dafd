"""biglm on Dask: the local scheduler, and real worker processes on loopback."""

import io
import os
import sys

import dask
import dask.dataframe as dd
import pytest
from distributed import Client, LocalCluster, get_worker

from lmpy import DataError, biglm, lm
from lmpy.common import progress

from ..support import assert_same_fit, simulated

DATA = simulated(rows=600).sort_values("s", ignore_index=True)
FORMULA = "y ~ s * poly(x, 2) + a + b + I(z - mean(z)) + factor(k)"


@pytest.mark.parametrize("partitions", [1, 3, 70])
def test_the_default_scheduler(partitions):
    frame = dd.from_pandas(DATA, npartitions=partitions)
    assert_same_fit(biglm(FORMULA, frame, weights="w"), lm(FORMULA, DATA, weights="w"))


def test_empty_partitions_and_unknown_categories():
    frame = dd.from_pandas(DATA, npartitions=9).astype({"s": "category"})
    assert_same_fit(biglm("y ~ x * s", frame[frame["s"] != "Fig"]), lm("y ~ x * s", DATA, subset="s != 'Fig'"))


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50)
    with cluster, Client(cluster) as client:
        yield client


def test_two_workers(client):
    frame = dd.from_pandas(DATA, npartitions=12)
    assert_same_fit(biglm(FORMULA, frame), lm(FORMULA, DATA))
    with pytest.raises(DataError, match=r"weights \(x\) are negative"):
        biglm("y ~ z", frame, weights="x")


@pytest.mark.parametrize("partitions", [1, 4])
def test_a_cluster_shows_progress(client, partitions, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    assert biglm("y ~ x", dd.from_pandas(DATA, npartitions=partitions)).nobs == 600
    assert "Fitting" in terminal.getvalue()
    assert f"/{partitions} " in terminal.getvalue()


def test_a_worker_lost_during_the_fit(client, tmp_path):
    @dask.delayed
    def partition(start):
        # The first worker to reach its third partition dies, and the triangles that it holds are lost.
        worker = get_worker()
        worker.partitions_read = getattr(worker, "partitions_read", 0) + 1
        if worker.partitions_read == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return DATA[start : start + 30]

    frame = dd.from_delayed([partition(start) for start in range(0, 600, 30)], meta=DATA[:0])
    assert_same_fit(biglm("y ~ x * l + z", frame), lm("y ~ x * l + z", DATA))
    assert (tmp_path / "died").exists()
