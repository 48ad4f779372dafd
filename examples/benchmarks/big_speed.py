"""biglm on 20 predictors: its rate beside R's biglm, its memory as the rows grow, Parquet, Dask, and panels.

    python examples/benchmarks/big_speed.py [rate] [memory] [parquet] [dask] [absorbed]

The Parquet part writes about 9 GB to a temporary folder.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from tabulate import tabulate

import lmpy

NAMES = [f"x{j}" for j in range(20)]
FORMULA = f"y ~ {' + '.join(NAMES)}"
CHUNK = 100_000


def chunk(seed, rows=CHUNK):
    rng = np.random.default_rng(seed)
    x = rng.random((len(NAMES), rows))
    return pd.DataFrame(dict(zip(NAMES, x), y=x.sum(axis=0) + rng.random(rows)))


def rate():
    """Both are handed the same chunks, already in memory."""
    chunks = [chunk(seed) for seed in range(20)]
    results = {"lmpy": harness.measure(lambda: lmpy.biglm(FORMULA, chunks).vcov())}
    with tempfile.TemporaryDirectory() as folder:
        harness.write_for_r(pd.concat(chunks), Path(folder))
        results["R biglm"] = harness.in_r("biglm", folder, FORMULA, CHUNK)
    own = results["lmpy"]["median"]
    table = [[tool, 20 * CHUNK / r["median"] / 1e6, r["median"] / own] for tool, r in results.items() if r]
    print(tabulate(table, ["tool", "million rows/s", "× lmpy's time"], floatfmt=".2f"), "\n")


def panel_chunk(seed):
    """Rows of 100,000 workers in 10 years, in no order, so that nearly every chunk has rows of any worker."""
    rng = np.random.default_rng(seed)
    return chunk(seed).assign(id=rng.integers(100_000, size=CHUNK), year=rng.integers(10, size=CHUNK))


def one_fit(kind, argument):
    """In a process of its own, so that the peak memory is this fit's."""
    formula = FORMULA
    if kind.startswith("|"):
        formula, source = f"{FORMULA} {kind}", map(panel_chunk, range(int(argument) // CHUNK))
    elif kind == "generated":
        source = map(chunk, range(int(argument) // CHUNK))
    elif kind == "Arrow dataset":
        import pyarrow.dataset

        source = pyarrow.dataset.dataset(argument)
    else:
        import polars

        source = polars.scan_parquet(argument)
    fits = []
    seconds = harness.seconds(lambda: fits.append(lmpy.biglm(formula, source)))
    print(json.dumps([kind, fits[0].nobs, seconds, harness.peak_memory() / 1e6]))


def show(results):
    print(tabulate(results, ["source", "rows", "seconds", "peak MB"], floatfmt=".1f", intfmt=","), "\n")


def memory():
    show([harness.in_python(__file__, "--one", "generated", rows) for rows in (2_000_000, 20_000_000)])


def absorbed():
    runs = [(bar, rows) for bar in ("| id", "| id + year") for rows in (2_000_000, 20_000_000)]
    show([harness.in_python(__file__, "--one", *run) for run in runs])


def parquet():
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(50):
            chunk(seed, 1_000_000).to_parquet(Path(folder, f"{seed}.parquet"))
        os.sync()  # Or the fits would share the disk with the writing.
        show([harness.in_python(__file__, "--one", kind, folder) for kind in ("Arrow dataset", "polars LazyFrame")])


def dask():
    """Each worker has one thread, and makes its own partitions."""
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    frame = dd.from_map(chunk, range(80), rows=500_000, meta=chunk(0, 0))
    times = {}
    for workers in (1, 2):
        with (
            LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
            Client(cluster),
        ):
            times[workers] = harness.measure(lambda: lmpy.biglm(FORMULA, frame), least=3)["median"]
    table = [[workers, seconds, times[1] / seconds] for workers, seconds in times.items()]
    print(tabulate(table, ["Dask workers", "seconds for 40,000,000 rows", "speed-up"], floatfmt=".2f"), "\n")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rate, memory, parquet, dask, absorbed)}
    if sys.argv[1:2] == ["--one"]:
        one_fit(*sys.argv[2:])
    else:
        print(harness.machine())
        for name in sys.argv[1:] or parts:
            parts[name]()
