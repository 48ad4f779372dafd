"""Firms that form a long chain, joined to firms that are all well linked, beside the two parts apart.

A factorisation suits the chain and an iteration suits the block, but neither suits both. Times are of the CPU.

python examples/benchmarks/absorb_chain_speed.py
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Threads that wait would count as work.

import statistics
import time

import harness
import numpy as np
import pandas as pd
from tabulate import tabulate

import lmpy


def parts(rows, reach):
    """A chain and a block that share one firm. Each worker has two jobs, in the chain at most `reach` places apart."""
    rng, workers = np.random.default_rng(1), rows // 4
    start = np.arange(workers) // 2
    chain = np.column_stack([start, start + rng.integers(1, reach + 1, workers)])
    block = -rng.integers(workers // 5, size=(workers, 2))
    firm = np.append(chain, block)
    x = rng.normal(size=rows)
    data = pd.DataFrame({"id": np.arange(rows) // 2, "firm": firm, "x": x, "y": x + rng.normal(size=rows)})
    return data[: rows // 2], data[rows // 2 :], data


def seconds(data):
    start = time.process_time()
    lmpy.lm("y ~ x | id + firm", data).vcov()
    return time.process_time() - start


def compare():
    for reach in (1, 10):
        smaller = None
        for rows, runs in ((112_000, 3), (448_000, 1)):
            tables = parts(rows, reach)
            times = [[seconds(data) for data in tables] for _ in range(runs)]
            chain, block, joined = map(statistics.median, zip(*times))
            yield {
                "reach": reach,
                "rows": rows,
                "parts s": chain + block,
                "joined s": joined,
                "joined / parts": joined / (chain + block),
                "growth": smaller and joined / smaller,
            }
            smaller = joined


if __name__ == "__main__":
    print(harness.machine())
    print(tabulate(list(compare()), "keys", floatfmt=".3g"))
