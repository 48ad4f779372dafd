"""What a loaded fit can do, what it refuses, and what its file leaves out."""

import datetime
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import lmpy
from lmpy import LmpyError, LmpyWarning, lm


def table(rows=90):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({name: rng.normal(size=rows) for name in ("x", "z", "y", "y2")})
    data = data.assign(a=rng.choice(["u", "v", "w"], rows), g=rng.integers(0, 9, rows), h=rng.integers(0, 4, rows))
    data = data.assign(
        w=rng.uniform(1, 2, rows), far=1.7e9 + 100 * data.z, id=pd.Categorical(map("id{}".format, data.index))
    )
    return data.set_axis([f"row{i}" for i in range(rows)])


DATA = table()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.json"


@pytest.fixture
def again(path):
    def again(fit, env=None):
        fit.save(path)
        return lmpy.load(path, env)

    return again


def assert_same(a, b):
    assert_frame_equal(pd.DataFrame(a), pd.DataFrame(b), check_exact=True)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ a * far",
        "y ~ 0 + far + a",
        "y ~ bs(x, df = 5) + I(z - median(z)) + cut(w, 3)",
        "cbind(y, y2) ~ x + a",
        "y ~ a * far + x | g",
        "y ~ x + z | g + h + a",
    ],
)
def test_more_rows_give_the_fit_of_all(again, formula):
    first = lm(formula, DATA, weights="w")
    more, whole = again(first).add_data(DATA[::2]), pd.concat([DATA, DATA[::2]], ignore_index=True)
    if "bs" in formula:  # The knots stay as they were.
        assert_allclose(more.coef, lmpy.lm_fit(first.model_matrix(whole), whole.y, weights=whole.w).coef)
    else:
        expected = lm(formula, whole, weights="w")
        assert_allclose(more.predict(DATA), expected.predict(DATA), atol=1e-9)
        assert_allclose(more.sigma, expected.sigma)
    assert "Residuals" not in str(more.summary())
    assert more.call == first.call
    assert_same(again(more).coef, more.coef)


@pytest.mark.parametrize("ending", ["", " | g + h"])
@pytest.mark.filterwarnings("ignore:Type III tests")
def test_refits_and_tables(again, ending):
    fit = lm("y ~ a * far + x" + ending, DATA)
    loaded = again(fit)
    smaller = loaded.update(". ~ . - a:far")
    assert_allclose(smaller.coef, fit.update(". ~ . - a:far").coef)
    assert "Residuals" not in str(smaller.summary())
    assert loaded.step().formula == fit.step().formula
    for ask in (lambda f: f.anova(3), lambda f: f.drop1(), lambda f: f.emtrends("a", "far")):
        assert_allclose(ask(loaded).table.select_dtypes("number"), ask(fit).table.select_dtypes("number"), rtol=1e-6)
    with pytest.raises(LmpyError, match="rows were not kept") as error:
        _ = loaded.resid
    assert "biglm" not in str(error.value)


def test_a_search_leaves_nothing_behind(again, path):
    fit = lm("y ~ 1", DATA.assign(y=DATA.y + 3 * DATA.x * DATA.z)).step("~ z * x + poly(w, 2) + rank(far)", k=10)
    assert str(again(fit).summary()) == str(fit.summary())
    assert "poly(w" not in path.read_text("utf-8")


def test_a_bare_matrix_keeps_its_names_and_order(again):
    x = pd.DataFrame({"y": DATA.x, "ones": 1.0, "a b": DATA.z})
    fit = lmpy.lm_fit(x, DATA.y, weights=DATA.w, vcov="HC2", cluster=DATA.g)
    loaded = again(fit)
    assert str(loaded.summary()) == str(fit.summary())
    assert_same(loaded.predict(x.to_numpy(), se_fit=True), fit.predict(x.to_numpy(), se_fit=True))
    assert_same(loaded.model_matrix(x), fit.model_matrix(x))


def test_dummies_that_were_coded_by_hand(again):
    dummies = pd.get_dummies(DATA.a, dtype=float)
    x = dummies.assign(t=1.7e12 + DATA.z)
    fit = lmpy.lm_fit(x, DATA.y)
    assert_same(again(fit).predict(x, "confidence"), fit.predict(x, "confidence"))
    with pytest.raises(LmpyError, match="coded by hand"):
        again(fit).add_data(x.assign(y=DATA.y))


def test_contrasts_constants_and_odd_text(again, path):
    data = DATA.assign(a=pd.Series(DATA.a, dtype=object).map({"u": 'é"[', "v": "中\\", "w": "{"}))
    matrix = pd.DataFrame({"p": [1, 0, -1], "q": [-0.0, 1, -1]}, ["{", "中\\", 'é"['])
    env = {"k": [-0.5, 0.1], "unused": 12345.678, "big": 2**63 - 1, "odd": "\ud800"}
    formula = "y ~ a + ns(x, knots = k) + I(z * 0.12345678901234567) + I(g %in% big | a == odd)"
    fit = lm(formula, data, contrasts={"a": matrix}, env=env)
    assert_same(again(fit, env).predict(data), fit.predict(data))
    assert "unused" not in path.read_text("utf-8")
    saved = json.loads(path.read_bytes(), parse_constant=pytest.fail)["fit"]["design"]["constants"]
    assert (saved[1]["exact"], saved[2]["levels"]) == ([str(2**63 - 1)], ["\ud800"])
    with pytest.raises(LmpyError, match="holds the k that was fitted"):
        again(fit, {"k": [0.0, 1.0]})


def test_long_identifiers_stay_apart(again):
    data = DATA.assign(g=DATA.g.astype(np.uint64) + np.uint64(2**63))
    fit = lm("y ~ x | g", data)
    assert_same(again(fit).fixef()["g"], fit.fixef()["g"])
    assert_same(again(fit).predict(data), fit.predict(data))


def test_functions_are_asked_for_by_name(again):
    env = {"log": np.sqrt, "double": lambda x: 2 * x}
    fit = lm("y ~ log(w) + double(x)", DATA, env=env)
    with pytest.raises(LmpyError, match=r"needs your own functions.*'double', 'log'"):
        again(fit)
    assert_same(again(fit, env).predict(DATA), fit.predict(DATA))


TIMES = pd.Series(pd.date_range("2020-01-01", periods=len(DATA), freq="97h", tz="UTC"), DATA.index)


@pytest.mark.parametrize(
    "times",
    [
        TIMES,
        TIMES.dt.tz_convert("Asia/Tokyo"),
        TIMES.dt.tz_convert(datetime.timezone(datetime.timedelta(hours=-9.5))),
        TIMES.dt.tz_localize(None).dt.to_period("D"),
        TIMES.dt.date,
    ],
)
def test_times_keep_their_calendar(again, times):
    data = DATA.assign(t=times)
    fit = lm("y ~ t + weekday(t)", data)
    new = data.assign(t=TIMES) if isinstance(times.dtype, pd.DatetimeTZDtype) else data
    assert_same(again(fit).predict(new), fit.predict(data))


def test_a_zone_from_dateutil_is_saved_by_its_name(path):
    lm("y ~ t", DATA.assign(t=TIMES.dt.tz_convert("dateutil/America/New_York"))).save(path)
    assert '"name":"America/New_York"' in path.read_text("utf-8")


def test_times_in_several_zones(again):
    zones = [datetime.timezone(datetime.timedelta(hours=int(h))) for h in DATA.h]
    data = DATA.assign(t=[t.to_pydatetime().astimezone(zone) for t, zone in zip(TIMES, zones)])
    fit = lm("y ~ t", data)
    assert_same(again(fit).predict(data), fit.predict(data))


ROBUST = [
    {"vcov": "HC3"},
    {"cluster": "g"},
    {"cluster": DATA.g, "vcov": "HC2"},
    {"vcov": lmpy.newey_west(2, time=np.arange(len(DATA)))},
]


@pytest.mark.parametrize("response", ["y", "cbind(y, y2)"])
@pytest.mark.parametrize("options", ROBUST)
def test_a_robust_default_is_kept_and_bars_refits(again, response, options):
    fit = lm(f"{response} ~ x + a", DATA, **options)
    loaded = again(fit)
    assert str(loaded.summary(correlation=True)) == str(fit.summary(correlation=True))
    assert_same(loaded.tidy(True), fit.tidy(True))
    assert_same(loaded.vcov(), fit.vcov())
    assert_frame_equal(loaded.glance(), fit.glance(), rtol=1e-10)
    for refit in (loaded.step, loaded.update, lambda: loaded.update(data=DATA), lambda: loaded.add_data(DATA)):
        with pytest.raises(LmpyError, match="own covariance"):
            refit()
    assert str(loaded.update(vcov="iid").summary()) == str(fit.update(vcov="iid").summary())
    assert again(loaded.update(vcov="iid")).add_data(DATA).nobs == 2 * len(DATA)


def test_a_given_covariance(again):
    fit = lm("y ~ x + a", DATA, vcov=lm("y ~ x + a", DATA).vcov("HC0"))
    assert str(again(fit).summary()) == str(fit.summary())
    assert_same(again(fit).emmeans("a").table, fit.emmeans("a").table)


def test_new_cr2_contrasts_have_the_clusters_less_one(again):
    fit = lm("y ~ x + a", DATA, vcov="HC2", cluster="g")
    loaded = again(fit)
    pairs = loaded.emmeans("a").pairs()
    assert pairs.table["df"].tolist() == [8] * 3
    assert_allclose(pairs.table["SE"], fit.emmeans("a").pairs().table["SE"], rtol=1e-12)
    assert "Tests on 8 df" in str(pairs)
    assert_same(loaded.anova(2, vcov="HC2").table, fit.anova(2, vcov="HC2").table)
    assert str(lmpy.model_table(loaded)) == str(lmpy.model_table(fit))
    with pytest.warns(LmpyWarning, match="have 8 df"):
        loaded.predict(DATA, "confidence")


def test_many_responses_keep_their_cross_products(again):
    fit = lm("Y ~ x", {"Y": np.random.default_rng(0).normal(size=(len(DATA), 40)), "x": DATA.x.to_numpy()})
    assert_same(again(again(fit)).anova().table, fit.anova().table)


def test_aov_is_still_aov(again):
    fit = lmpy.aov("y ~ a * factor(h)", DATA)
    loaded = again(fit)
    assert isinstance(loaded, lmpy.AovModel)
    assert str(lmpy.tukey_hsd(loaded)) == str(lmpy.tukey_hsd(fit))
    assert loaded.add_data(DATA).call == fit.call


def test_a_tiny_fit_has_no_residuals(again, path):
    assert "Residuals" not in str(again(lm("y ~ x", DATA[:7])).summary())
    assert json.loads(path.read_bytes())["fit"]["residuals"]["quartiles"] is None


def test_the_size_does_not_grow_with_the_rows(path):
    sizes = []
    for data in (table(300), table(30_000)):
        options = {"weights": "v", "env": {"v": data.w}, "subset": 'id != "none"', "cluster": "id", "vcov": "HC2"}
        lm("y ~ a * poly(x, 2) + ns(z, 3) | g", data, **options).save(path)
        sizes.append(path.stat().st_size)
        assert "id17" not in path.read_text("utf-8")
        assert "row17" not in path.read_text("utf-8")
    assert sizes[1] < 1.05 * sizes[0]


@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [
        ("y ~ x", {"weights": DATA.w}, "weights was an array"),
        ("y ~ x", {"subset": DATA.x > 0}, "subset was an array"),
        ("y ~ x", {"subset": "1:50"}, "only for the fitted rows"),
        ("y ~ x", {"weights": "pi", "env": {"pi": DATA.w}}, "pi has values only for the fitted rows"),
        ("rank(y) ~ x", {}, "only for the fitted rows"),
        ("f(y) ~ x", {"env": {"f": np.cumsum}}, "only for the fitted rows"),
    ],
)
def test_more_rows_are_refused_where_an_option_was_for_the_old_ones(again, formula, options, reason):
    fit = lm(formula, DATA, **options)
    loaded = again(fit, options.get("env"))
    assert_same(loaded.predict(DATA), fit.predict(DATA))
    with pytest.raises(LmpyError, match=reason):
        loaded.add_data(DATA[:1])


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: lm("y ~ rank(x)", DATA), "depends on the others"),
        (lambda: lm("y ~ f(x)", DATA, env={"f": np.cumsum}), "depends on the others"),
        (lambda: lm("y ~ x", DATA, offset=DATA.z), "offset was given as an array"),
        (lambda: lm("y ~ v", DATA, env={"v": DATA.z}), "no values for new rows"),
        (lambda: lm("y ~ I(x - mean(v))", DATA, env={"v": DATA.z}), "a value for each row"),
        (lambda: lm("d$y ~ d$x", env={"d": DATA}), "name the column alone"),
        (lambda: lmpy.local_lm("y ~ x", DATA, bandwidth=1), "new fit to the rows"),
        (lambda: lmpy.aov("y ~ x + Error(a)", DATA), "strata"),
    ],
)
@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
def test_what_cannot_be_saved_says_why(path, make, reason):
    fit = make()
    with pytest.raises(LmpyError, match=f"cannot be saved.*{reason}"):
        fit.save(path)
    assert not path.exists()


@pytest.mark.parametrize("kind", [str, "category", pd.CategoricalDtype(ordered=True)])
@pytest.mark.parametrize(("ending", "subset"), [(" + I(id == 'id3')", None), ("", "id != 'id3'")])
def test_identifiers_that_are_only_matched_are_left_out(again, path, kind, ending, subset):
    data = DATA.assign(id=DATA.id.astype(kind))
    fit = lm("y ~ a + x" + ending, data, subset=subset)
    loaded = again(fit)
    assert "id17" not in path.read_text("utf-8")
    assert_same(loaded.predict(data), fit.predict(data))
    grown = loaded.add_data(data)
    assert_allclose(grown.coef, fit.coef)
    if ending:
        for each in (loaded, again(grown)):
            with pytest.raises(LmpyError, match="identify rows"):
                each.emmeans("a", at={"id": "id5"})
        loaded, fit = (each.update(". ~ a + x") for each in (loaded, fit))
    assert_allclose(loaded.emmeans("a", weights="cells").table.emmean, fit.emmeans("a", weights="cells").table.emmean)


def test_levels_that_number_an_option_are_kept(again):
    data = DATA.assign(k=pd.Categorical(DATA.a, ["w", "u", "v"]))
    more = data[data.a != "w"].assign(k=lambda d: d.k.cat.remove_unused_categories())
    grown = again(lm("y ~ x", data, weights="as.numeric(k)")).add_data(more)
    assert_allclose(grown.coef, lm("y ~ x", pd.concat([data, data[data.a != "w"]]), weights="as.numeric(k)").coef)
