"""Chunks give `lm`'s answer, or an error."""

import io
import pickle
import sys
import weakref
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from lmpy import DataError, FormulaError, LmpyError, anova, biglm, datasets, lm
from lmpy.big import sources
from lmpy.common import progress

from ..strategies import formulas, options, tables
from ..support import LONGLEY, assert_same_fit, correct_digits, simulated

DATA = simulated(rows=120).sort_values(["s", "k"], ascending=False, ignore_index=True)


def cut(data, size=25):
    return [data[start : start + size] for start in range(0, len(data), size)]


@pytest.mark.filterwarnings("ignore:.*crossed with itself")
@given(formulas(), tables(100, 200), options, st.sampled_from(["y", "s", "k", "u"]), st.data())
def test_any_split_in_any_order(formula, data, options, sorted_by, choices):
    edges = [0, *sorted(choices.draw(st.lists(st.integers(0, len(data)), max_size=6))), len(data)]
    data = data.sort_values(sorted_by)
    chunks = choices.draw(st.permutations([data[start:end] for start, end in pairwise(edges)]))
    fit, want = biglm(formula, chunks, **options), lm(formula, data, **options)
    assert_same_fit(fit, want, 1e-9)
    assert fit.summary().dropped == want.summary().dropped


@pytest.mark.parametrize("size", [1, 3, 8, 16])
def test_longley(size):
    assert correct_digits(biglm("Employed ~ .", cut(datasets.load("longley"), size)).coef, LONGLEY) >= 10


def _parquet(data, folder, **options):
    ds.write_dataset(pa.Table.from_pandas(data), folder, format="parquet", max_rows_per_group=17, **options)
    return folder


SOURCES = {
    "list": lambda data, _: cut(data),
    "function": lambda data, _: lambda: pd.read_csv(io.StringIO(data.to_csv(index=False)), chunksize=25),
    "mixed list": lambda data, _: [data[:40], pl.from_pandas(data[40:80]), pa.Table.from_pandas(data[80:])],
    "pandas table": lambda data, _: data,
    "polars table": lambda data, _: pl.from_pandas(data),
    "Arrow table": lambda data, _: pa.Table.from_pandas(data),
    "dict": lambda data, _: data.to_dict("list"),
    "Parquet": lambda data, folder: ds.dataset(_parquet(data, folder)),
    "partitioned": lambda data, folder: ds.dataset(
        _parquet(data, folder, partitioning=["s"], partitioning_flavor="hive"), partitioning="hive"
    ),
    "filtered": lambda data, folder: ds.dataset(_parquet(pd.concat([data, data.assign(k=9)]), folder)).filter(
        ds.field("k") < 9
    ),
    "Arrow in memory": lambda data, _: ds.dataset(pa.Table.from_pandas(data)),
    "LazyFrame": lambda data, folder: pl.scan_parquet(_parquet(data, folder)),
}


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ s * poly(x, 2) + factor(k) + I(z - mean(z))", "y ~ . - u"])
def test_every_source(kind, formula, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_chunk_rows", lambda _: 31)
    data = DATA[["y", "x", "z", "u", "k", "w", "l", "s"]]
    assert_same_fit(biglm(formula, SOURCES[kind](data, tmp_path), weights="w"), lm(formula, data, weights="w"))


def test_only_the_formulas_columns_are_read():
    frame = pl.from_pandas(DATA).lazy().with_columns(broken=pl.col("s").cast(pl.Int64))
    assert_same_fit(biglm("y ~ x", frame), lm("y ~ x", DATA))


@pytest.mark.parametrize(
    "term",
    [
        *["relevel(factor(s), 'apple')", "relevel(factor(k), 2)", "C(s, sum)", "C(factor(k), base = 2)", "ordered(k)"],
        *["as.numeric(factor(s))", "factor(s, labels = 'L')", "ifelse(k > 1, s, 'one')", "ns(x, knots = 0)"],
        *["poly(scale(x), 3)", "I(x > mean(x))", "factor(round(x / sd(x)))", "cut(x - mean(x), 3):s", "I(x / max(k))"],
        *["poly(x, z, degree = 2)", "I(x - mean(x[l]))", "I(s == 'apple')", "I(s < 'Fig')", "droplevels(a)"],
        "I(ordered(k) > 2)",
    ],
)
def test_what_needs_a_first_pass(term):
    fit, want = biglm(f"y ~ {term}", cut(DATA, 11), subset="u > -0.9"), lm(f"y ~ {term}", DATA, subset="u > -0.9")
    assert_same_fit(fit, want)
    assert_allclose(fit.predict(DATA.loc[want.fitted.index]), want.fitted)


@pytest.mark.parametrize(("formula", "passes"), [("y ~ x + log(z) + l", 1), ("y ~ s + poly(x, 2) + scale(z)", 2)])
def test_passes_are_only_those_needed_and_hold_one_chunk(formula, passes):
    made = []

    def chunks():
        for chunk in cut(DATA, 10):
            assert sum(each() is not None for each in made) <= 2
            made.append(weakref.ref(chunk := chunk.copy()))
            yield chunk

    biglm(formula, chunks)
    assert len(made) == 12 * passes


def test_a_source_that_is_read_once():
    reader = pd.read_csv(
        io.StringIO(DATA.to_csv(index=False)),
        chunksize=7,
        dtype={"s": pd.CategoricalDtype(["apple", "no", "Fig", "pear"])},
    )
    formula = "y ~ x * s + factor(k, levels = 1:5) + cut(u, c(-1, 0, 1)) + l"
    assert_same_fit(biglm(formula, reader), lm(formula, DATA))


@pytest.mark.parametrize(
    ("term", "mend"),
    [
        ("s", r"factor\(x, levels = c"),
        ("factor(k)", r"factor\(x, levels = c"),
        ("poly(x, 2)", "raw = TRUE"),
        ("scale(x)", "center = 10"),
        ("I(x - mean(x))", "write the number"),
    ],
)
def test_what_one_reading_cannot_learn(term, mend):
    with pytest.raises(LmpyError, match=mend):
        biglm(f"y ~ {term}", iter(cut(DATA)))


def test_levels_that_a_reader_guessed_for_each_chunk_are_never_merged_by_position():
    def reader():
        return pd.read_csv(io.StringIO(DATA.to_csv(index=False)), chunksize=50, dtype={"s": "category"})

    assert_allclose(biglm("y ~ s", reader).predict(DATA), lm("y ~ s", DATA).fitted)
    with pytest.raises(DataError, match=r"'apple'.*[Dd]eclare"):
        biglm("y ~ s", reader())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ bs(x, df = 5)", {}, r"quantile knots cannot be found exactly.*knots = c"),
        ("y ~ I(x > median(x))", {}, "quantiles cannot be found exactly"),
        ("y ~ x", {"subset": "1:10"}, "by their position"),
        ("y ~ rank(x)", {}, "depends on the others"),
        ("y ~ f(x)", {"env": {"f": np.cumsum}}, "depends on the others"),
        ("y ~ x", {"weights": np.ones(120)}, "a column's name or an expression"),
    ],
)
def test_what_chunks_cannot_give_exactly(formula, options, message):
    with pytest.raises(LmpyError, match=message):
        biglm(formula, cut(DATA), **options)


@pytest.mark.parametrize("once", [False, True])
def test_empty_and_all_missing_chunks(once):
    blank = pd.DataFrame({"y": [1.0, 2], "x": [None, None], "a": [np.nan, np.nan]})
    chunks = [pd.DataFrame(), DATA[:0], blank, DATA[:60], pd.DataFrame(), blank, DATA[60:], DATA[:0]]
    fit = biglm("y ~ x * a", iter(chunks) if once else chunks)
    assert_same_fit(fit, lm("y ~ x * a", DATA))
    assert fit.summary().dropped == 4


@pytest.mark.parametrize("formula", ["y ~ k", "y ~ factor(k)", "y ~ interaction(k, l)"])
def test_integers_that_become_floats(formula):
    data = DATA.assign(k=DATA["k"] * 100_000)
    fit = biglm(formula, [data[:60], data[60:].astype({"k": float})])
    assert_allclose(fit.coef, lm(formula, data).coef)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + s", "y ~ scale(x)"])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("other", ["n/a", True, pd.Timestamp("2020-01-01")])
def test_a_column_that_changes_kind(formula, order, other):
    chunks = [DATA[:60], DATA[60:].assign(x=other)][::order]
    with pytest.raises(LmpyError, match=r"'x' held .* but now holds|needs numbers"):
        biglm(formula, chunks)


def test_sources_that_are_wrong():
    used_up = iter(cut(DATA))
    for source, message in [
        ("data.csv", "pd.read_csv"),
        ([], "no chunks"),
        (lambda: None, "must return an iterator"),
        ([DATA, DATA.drop(columns="s")], "no column named 's'"),
        (lambda: used_up, "120 rows on one pass and 0 on the next|source has none"),
    ]:
        with pytest.raises(DataError, match=message):
            biglm("y ~ s", source)
    with pytest.raises(FormulaError, match="Did you mean 'x'"):
        biglm("y ~ xx", cut(DATA))


FORMULA = "y ~ a * b + x + s + offset(z)"
FROM_THE_TRIANGLE = {
    "confint": lambda fit: fit.confint(),
    "summary": lambda fit: fit.summary().coefficients,
    "glance": lambda fit: fit.glance(),
    "anova 1": lambda fit: fit.anova().table,
    "anova 2": lambda fit: fit.anova(2).table,
    "anova 3": lambda fit: fit.anova(3).table,
    "comparison": lambda fit: anova(lm("y ~ x + offset(z)", DATA, weights="w"), fit).table,
    "dummy_coef": lambda fit: fit.dummy_coef()["a:b"],
    "predict": lambda fit: fit.predict(DATA, "prediction", weights="w"),
    "vif": lambda fit: fit.vif(),
    "kappa": lambda fit: fit.kappa(),
    "hypothesis": lambda fit: fit.linear_hypothesis("x = 1").table,
    "emmeans": lambda fit: fit.emmeans("a", by="b").table.select_dtypes("number"),
    "drop1": lambda fit: fit.drop1().table,
    "step": lambda fit: fit.step().coef,
    "update": lambda fit: fit.update(". ~ . - a:b - s - 1").coef,
}


@pytest.mark.parametrize("ask", FROM_THE_TRIANGLE.values(), ids=FROM_THE_TRIANGLE)
@pytest.mark.filterwarnings("ignore:With an interaction")
def test_what_needs_only_the_triangle(ask):
    assert_allclose(ask(biglm(FORMULA, cut(DATA), weights="w")), ask(lm(FORMULA, DATA, weights="w")), rtol=1e-8)


@pytest.mark.parametrize(
    "name",
    [
        *["resid", "fitted", "effects", "model_frame", "model_matrix", "predict", "hatvalues", "rstandard", "rstudent"],
        *["cooks_distance", "dffits", "dfbetas", "augment", "plot", "plot_fit", "plot_terms"],
    ],
)
def test_what_needs_the_rows_says_so(name):
    with pytest.raises(LmpyError, match="rows were not kept"):
        getattr(biglm(FORMULA, cut(DATA)), name)()


def test_more_that_needs_the_rows():
    fit = biglm("y ~ x", cut(DATA))
    for ask in (
        lambda: fit.summary("HC1"),
        lambda: fit.vcov(cluster="s"),
        lambda: fit.add1("~ . + z"),
        lambda: fit.update(". ~ . + z"),
    ):
        with pytest.raises(LmpyError, match="rows were not kept"):
            ask()
    assert_same_fit(fit.update(". ~ . + z", cut(DATA)), lm("y ~ x + z", DATA))


def test_several_responses():
    fit, want = biglm("cbind(y, u) ~ x + s", cut(DATA)), lm("cbind(y, u) ~ x + s", DATA)
    assert_same_fit(fit, want)
    assert_allclose(fit.anova().table, want.anova().table)


def test_the_fit_is_a_few_kilobytes_however_many_the_rows():
    sizes = [len(pickle.dumps(biglm("y ~ x * a + s + poly(z, 2)", [DATA] * times))) for times in (1, 200)]
    assert sizes[1] < sizes[0] + 200 < 8000


def test_add_data():
    formula = "y ~ x * factor(k, levels = 1:4) + a"
    data = DATA.sort_values("k")
    first = biglm(formula, [data[:70]])
    assert first.xlevels != lm(formula, data).xlevels
    assert_same_fit(first.add_data(data[70:90]).add_data(iter(cut(data[90:]))), lm(formula, data))
    assert_same_fit(first, lm(formula, data[:70]))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (DATA.assign(s="quince"), r"'quince'.*[Dd]eclare"),
        (DATA.assign(x="n/a"), "'x' held numbers"),
        (DATA.assign(x=np.inf), "infinite"),
        (DATA.drop(columns="x"), "no column named 'x'"),
    ],
)
def test_a_bad_chunk_leaves_the_fit_whole(bad, message):
    fit = biglm("y ~ x + s", cut(DATA))
    with pytest.raises(DataError, match=message):
        fit.add_data([DATA, bad])
    assert_same_fit(fit.add_data(DATA[:5]), lm("y ~ x + s", pd.concat([DATA, DATA[:5]])))


@pytest.mark.parametrize(
    ("terminal", "wanted", "shown"), [(True, True, True), (False, True, False), (True, False, False)]
)
def test_the_bar_shows_only_on_a_terminal(terminal, wanted, shown, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    biglm("y ~ x", cut(DATA), progress=wanted)
    assert ("Fitting" in screen.getvalue()) == shown


def test_a_function_of_the_whole_column_is_refused_though_each_chunk_is_constant():
    with pytest.raises(FormulaError, match="depends on the others"):
        biglm("y ~ 0 + f(k)", [chunk for _, chunk in DATA.groupby("k")], env={"f": lambda k: k / k.max()})
    lookup = {"f": lambda k: [{1: 5, 2: 3, 3: 9, 4: 1}[each] for each in k]}
    chunks = [chunk for _, chunk in DATA.groupby("k")]
    assert_same_fit(biglm("y ~ f(k)", chunks, env=lookup), lm("y ~ f(k)", DATA, env=lookup))


def test_marginal_means_after_an_update_from_the_triangle():
    smaller = biglm("y ~ s + factor(k) + k", cut(DATA)).update(". ~ . - factor(k)")
    assert_allclose(smaller.emmeans("s").table["emmean"], lm("y ~ s + k", DATA).emmeans("s").table["emmean"])
    with pytest.raises(DataError, match="no typical value of 'x'"):
        biglm("y ~ s + cut(x, 3) + x", cut(DATA)).update(". ~ . - x").add_data(DATA).emmeans("s")


def test_arrow_files_of_different_types(tmp_path):
    DATA[:60].assign(x=1).to_parquet(tmp_path / "0.parquet")
    DATA[60:].to_parquet(tmp_path / "1.parquet")
    with pytest.raises(DataError, match="schema="):
        biglm("y ~ x", ds.dataset(tmp_path))
