"""Chains, bands and trees that are joined to well linked blocks are solved in few steps, to the dummies' answer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lmpy
from lmpy.linalg.absorb import equations, precondition
from lmpy.linalg.absorb.tables import cross_tabulate

SHAPES = ["chain", "band", "tree", "blocks"]


def jobs(rng, shape, firms):
    """The workers and firms of a thin part and a block that share a firm. Each worker has two jobs."""
    start = np.arange(firms)
    step = {"band": rng.integers(1, 9, (3, firms)), "tree": rng.integers(1, 6, (1, firms))}.get(shape, np.ones((1, 1)))
    thin = [np.column_stack([start, np.minimum(start + own, firms)]) for own in step]
    size = firms // 3
    blocks = [-rng.integers(size, size=(5 * size, 2))]
    if shape == "blocks":
        blocks.append(firms + rng.integers(size, size=(5 * size, 2)))
    firm = np.unique(np.vstack(thin + blocks).ravel(), return_inverse=True)[1]
    return np.arange(len(firm)) // 2, firm


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("factors", "spread"), [(["firm"], 0), (["firm"], 3), (["firm", "year"], 1)])
def test_multigrid_gives_the_answer_of_dummies(shape, factors, spread, monkeypatch):
    # With no factorisation to fall back on, and little work allowed, a small table needs several grids.
    monkeypatch.setattr(equations, "MOST_WORK", 0)
    monkeypatch.setattr(equations, "PATIENCE", 10)
    monkeypatch.setattr(equations, "QUICK_WORK", 0)
    monkeypatch.setattr(precondition, "QUICK_WORK", 1e4)
    rng = np.random.default_rng(0)
    worker, firm = jobs(rng, shape, 240)
    rows = len(firm)
    data = pd.DataFrame({"id": worker, "firm": firm, "year": rng.integers(4, size=rows)})
    data["x"] = rng.normal(size=rows) + firm / 10
    data["y"] = rng.normal(size=rows) + data["x"] + firm
    data["w"] = 10 ** rng.uniform(-spread, spread, rows)
    fit = lmpy.lm(f"y ~ x | id + {' + '.join(factors)}", data, weights="w")

    # The difference of a worker's two rows has no worker's effect, and a variance that is the sum of theirs.
    columns = np.column_stack([pd.get_dummies(data[factors].astype(str), dtype=float), data[["x", "y"]]])
    w = data["w"].to_numpy()
    differences = (columns[::2] - columns[1::2]) / np.sqrt(1 / w[::2] + 1 / w[1::2])[:, None]
    dummies, xy = differences[:, :-2], differences[:, -2:]
    x, y = (xy - dummies @ np.linalg.lstsq(dummies, xy, rcond=1e-10)[0]).T
    slope = x @ y / (x @ x)
    assert_allclose(fit.coef["x"], slope, rtol=1e-10)
    assert_allclose(w @ fit.residuals() ** 2, np.sum((y - slope * x) ** 2), rtol=1e-10)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_long_chain_needs_few_steps(shape):
    rng = np.random.default_rng(0)
    codes = jobs(rng, shape, 6000)
    tables = cross_tabulate(codes, [own.max() + 1 for own in codes], rng.uniform(0.1, 10, len(codes[0])))
    s = tables.schur_complement
    s = s + equations.diagonal_matrix(np.where(s.diagonal() > 0, 1e-9, 1.0))
    effects = rng.normal(size=(s.shape[0], 1))
    multigrid = precondition.multigrid(s, np.zeros(len(effects), int))
    found = equations.conjugate_gradients(s.dot, multigrid, s @ effects, steps=80)
    assert_allclose(s @ found, s @ effects, atol=1e-9)
