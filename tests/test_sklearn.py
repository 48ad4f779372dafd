"""The regressor and the transformer, against scikit-learn's own least squares and its estimator checks."""

import pickle
import sys
from importlib import import_module

import cloudpickle
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate, permutation_test_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, estimator_checks_generator

from lmpy import DataError, FormulaError, LmpyError, LmpyWarning, lm
from lmpy.sklearn import FormulaRegressor, FormulaTransformer

rng = np.random.default_rng(0)
X = pd.DataFrame({"a": list("pqr") * 20, "x": rng.uniform(1, 5, 60), "z": rng.normal(size=60)}, rng.permutation(60))
y = (X.x**2 + 3 * (X.a == "q") + X.z + rng.normal(size=60) / 4).rename("out")
WEIGHTS = rng.uniform(0.5, 2, 60)
BY_HAND = np.column_stack([X.a == "q", X.a == "r", X.x, X.z])
NUMBERS = X[["x", "z"]]
KINDS = {
    "pandas": lambda table: table,
    "polars": lambda table: pl.DataFrame(table.to_dict("list")),
    "arrow": lambda table: pa.table(table.to_dict("list")),
    "numbered": lambda table: table.set_axis(range(table.shape[1]), axis=1),
    "array": lambda table: table.to_numpy(),
    "lists": lambda table: table.to_numpy().tolist(),
}

EXPECTED_FAILURES = {
    "check_dtype_object": "A column that mixes numbers with a dict is a DataError, and the check wants a TypeError.",
    "check_sample_weight_equivalence_on_dense_data": (
        "It fits 30 columns to 15 rows, and asks for predictions that those rows do not determine."
    ),
}


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize(
    ("estimator", "check"),
    list(estimator_checks_generator(FormulaRegressor(), expected_failed_checks=EXPECTED_FAILURES, mark="xfail")),
    ids=lambda each: getattr(each, "func", type(each)).__name__,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_feature_names_follow_the_conventions():
    check_dataframe_column_names_consistency("FormulaRegressor", FormulaRegressor())
    regressor = FormulaRegressor("~ x + z").fit(NUMBERS, y)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_allclose(regressor.predict(NUMBERS.to_numpy()), regressor.predict(NUMBERS))
    assert not hasattr(regressor.set_params(formula="~ x1").fit(NUMBERS.to_numpy(), y), "feature_names_in_")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [None, WEIGHTS, 2.0], ids=["plain", "weighted", "one weight"])
def test_equals_linear_regression(kind, weights):
    table = KINDS[kind](X)
    ours, theirs = FormulaRegressor().fit(table, y, weights), LinearRegression().fit(BY_HAND, y, weights)
    assert_allclose(ours.model_.coef, [theirs.intercept_, *theirs.coef_])
    assert_allclose(ours.predict(table), theirs.predict(BY_HAND))
    assert ours.score(table, y, WEIGHTS) == pytest.approx(theirs.score(BY_HAND, y, WEIGHTS))
    named = kind in ("pandas", "polars", "arrow")
    assert ours.model_.formula == ("out ~ a + x + z" if named else "out ~ x0 + x1 + x2")
    assert list(getattr(ours, "feature_names_in_", [])) == (list(X) if named else [])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("width", [1, 2])
def test_a_matrix_of_responses_keeps_its_shape(kind, width):
    Y = pd.DataFrame({"u": y, "log u": np.log(y + 9)}).iloc[:, :width]
    predicted = FormulaRegressor().fit(X, KINDS[kind](Y), WEIGHTS).predict(X)
    assert predicted.shape == (60, width)
    assert_allclose(predicted, LinearRegression().fit(BY_HAND, Y, WEIGHTS).predict(BY_HAND))


def test_whole_weights_are_repeated_rows():
    counts = np.arange(60) % 4
    rows = np.repeat(np.arange(60), counts)
    regressor = FormulaRegressor("~ a * poly(x, 2)")
    repeated = clone(regressor).fit(X.iloc[rows], y.iloc[rows])
    assert_allclose(regressor.fit(X, y, counts).predict(X), repeated.predict(X))


@pytest.mark.parametrize("formula", ["~ .", "~ x + z | a"])
@pytest.mark.parametrize("kind", ["pandas", "polars"])
def test_cross_val_score(formula, kind):
    scores = cross_val_score(FormulaRegressor(formula), KINDS[kind](X), y, cv=3)
    assert_allclose(scores, cross_val_score(LinearRegression(), BY_HAND, y, cv=3))


def test_grid_search_finds_the_true_formula():
    formulas = ["~ 1", "~ .", "~ a + poly(x, 2) + z", "~ poly(x, 2)"]
    search = GridSearchCV(FormulaRegressor(), {"formula": formulas}, cv=3).fit(X, y, sample_weight=WEIGHTS)
    assert search.best_params_ == {"formula": formulas[2]}
    columns = np.column_stack([BY_HAND, X.x**2])
    assert_allclose(search.predict(X), LinearRegression().fit(columns, y, WEIGHTS).predict(columns))


@pytest.mark.parametrize(("output", "formula"), [("default", "~ x0 + x1"), ("pandas", "~ x + z"), ("polars", "~ .")])
def test_pipeline(output, formula):
    gappy = NUMBERS.assign(x=X.x.where(X.x > 1.5))
    ours = make_pipeline(SimpleImputer(), StandardScaler(), FormulaRegressor(formula)).set_output(transform=output)
    theirs = make_pipeline(SimpleImputer(), LinearRegression())
    assert_allclose(cross_val_score(ours, gappy, y, cv=2), cross_val_score(theirs, gappy, y, cv=2))


def test_each_fold_learns_its_own_bases():
    formula = "~ scale(z) + ns(x, df = 3)"
    folds = cross_validate(FormulaRegressor(formula), X, y, cv=3, return_estimator=True)
    everywhere = lm(f"out {formula}", X.assign(out=y))
    for regressor, (train, test) in zip(folds["estimator"], KFold(3).split(X)):
        z, rows = X.z.iloc[train], X.assign(out=y).iloc[train]
        assert_allclose(regressor.model_.model_matrix()["scale(z)"], (z - z.mean()) / z.std())
        assert_allclose(regressor.predict(X.iloc[test]), lm(f"out {formula}", rows).predict(X.iloc[test]))
        assert not np.allclose(regressor.model_.model_matrix().iloc[:, 2:], everywhere.model_matrix().iloc[train, 2:])


@pytest.mark.parametrize("dtype", [object, "category"])
def test_each_fold_learns_its_own_levels(dtype):
    rare = X.assign(a=["rare", *X.a.iloc[1:]]).astype({"a": dtype})
    with pytest.warns(UserWarning, match="a has a level that the fit did not see: 'rare'"):
        folds = cross_validate(FormulaRegressor(), rare, y, cv=3, return_estimator=True)
    assert ["rare" in each.model_.xlevels["a"] for each in folds["estimator"]] == [False, True, True]
    assert np.isnan(folds["test_score"]).tolist() == [True, False, False]
    with pytest.raises(DataError, match="did not see"):
        cross_val_score(FormulaRegressor(), rare, y, cv=3, error_score="raise")


def test_clone_set_params_and_pickle_keep_the_options():
    env = {"k": 2, "root": np.sqrt, "cuts": np.array([0.0, 3, 6])}
    original = FormulaRegressor("~ a + I(x^k) + root(x) + cut(x, cuts)", contrasts={"a": "sum"}, env=env).fit(X, y)
    copy = clone(original)
    assert not hasattr(copy, "model_")
    assert_allclose(copy.fit(X, y).model_.coef, original.model_.coef)
    assert "a1" in copy.model_.coef
    assert_allclose(pickle.loads(pickle.dumps(original)).predict(X), original.model_.fitted)
    copy.set_params(formula="~ I(x^k)", contrasts=None, env={"k": 3})
    assert_allclose(copy.predict(X), original.predict(X))
    assert_allclose(copy.fit(X, y).model_.coef, np.polyfit(X.x**3, y, 1)[::-1])


def test_a_lambda_survives_the_pickling_that_n_jobs_uses():
    regressor = FormulaRegressor("~ a + twice(x) + z", env={"twice": lambda x: 2 * x})
    sent = pickle.loads(cloudpickle.dumps(clone(regressor)))
    returned = pickle.loads(cloudpickle.dumps(sent.fit(X, y)))
    assert_allclose(returned.predict(X), LinearRegression().fit(BY_HAND, y).predict(BY_HAND))


@pytest.mark.parametrize(("name", "used"), [("x", "x_"), (None, "y_"), (0, "y_"), (".", "y_"), ("a + b", "`a + b`")])
def test_the_name_of_y_never_hides_a_column(name, used):
    table = X.rename(columns={"z": "y"})
    regressor = FormulaRegressor().fit(table, y.rename(name))
    assert regressor.model_.formula == f"{used} ~ a + x + y"
    assert_allclose(regressor.predict(table), LinearRegression().fit(BY_HAND, y).predict(BY_HAND))
    assert list(table) == ["a", "x", "y"]


def test_the_name_of_y_is_not_that_of_the_weights():
    regressor = FormulaRegressor().fit(X, y.rename("(weights)"), WEIGHTS)
    assert_allclose(regressor.predict(X), LinearRegression().fit(BY_HAND, y, WEIGHTS).predict(BY_HAND))


def test_y_is_not_its_own_predictor():
    whole = X.assign(out=y)
    with pytest.raises(DataError, match="'out' of X is y itself"):
        FormulaRegressor().fit(whole, y)
    with pytest.raises(FormulaError, match="no column named 'out'"):
        FormulaRegressor("~ x + log(out)").fit(X, y)
    assert_allclose(FormulaRegressor("~ . - out").fit(whole, y).predict(whole), FormulaRegressor().fit(X, y).predict(X))


def test_rows_are_paired_by_position_whatever_their_indexes():
    weights = pd.Series(WEIGHTS, np.arange(len(y))[::-1])
    relabelled = y.set_axis(y.index[::-1])
    regressor = FormulaRegressor().fit(X, relabelled, weights)
    expected = FormulaRegressor().fit(X, y.to_numpy(), WEIGHTS)
    assert_allclose(regressor.predict(X), expected.predict(X))
    assert regressor.score(X, relabelled, weights) == pytest.approx(expected.score(X, y.to_numpy(), WEIGHTS))


def test_scikit_learn_may_permute_or_reset_an_index():
    numbers = X[["x", "z"]]
    expected = cross_val_score(LinearRegression(), numbers, y)
    steps = make_pipeline(SimpleImputer(), StandardScaler().set_output(transform="pandas"), FormulaRegressor())
    assert_allclose(cross_val_score(steps, numbers, y, error_score="raise"), expected)
    scores = [
        permutation_test_score(each, numbers, y, n_permutations=3)[1]
        for each in (FormulaRegressor(), LinearRegression())
    ]
    assert_allclose(*scores)


@pytest.mark.parametrize(
    ("formula", "given", "message"),
    [
        ("log(out) ~ x", {}, r"Write '~ x', and pass log\(out\) as y"),
        ("x + z", {}, "starts with ~"),
        (None, {}, "starts with ~"),
        ("~ x", {"X": X.assign(x=X.x.where(X.a != "p"))}, r"'x' of X is missing \(NaN\) in 20 rows"),
        ("~ a", {"X": X.assign(a=X.a.where(X.a != "p"))}, r"'a' of X is missing \(NaN\) in 20 rows"),
        ("~ .", {"X": np.ma.masked_equal(BY_HAND, 1)}, "'x0' of X is missing"),
        ("~ sqrt(x)", {"X": X.assign(x=X.x.where(X.a != "p"))}, r"missing: sqrt\(x\) in 20 rows"),
        ("~ x", {"X": X.to_dict("list")}, "pd.DataFrame"),
        ("~ x", {"X": KINDS["polars"](X).lazy()}, "collect"),
        ("~ x", {"y": y.where(y > 5)}, "y contains NaN"),
        ("~ x", {"y": np.ma.masked_less(y.to_numpy(), 5)}, "y contains NaN"),
        ("~ x", {"y": y.iloc[1:]}, "y has 59 rows, but X has 60"),
        ("~ x", {"y": pd.date_range("2020", periods=60)}, "y holds text or times"),
        ("~ x", {"sample_weight": "x"}, "sample_weight holds text"),
        ("~ x", {"sample_weight": -WEIGHTS}, "negative"),
        ("~ x", {"sample_weight": np.r_[np.nan, WEIGHTS[1:]]}, "sample_weight contains NaN"),
    ],
)
def test_a_fit_is_refused_with_the_cause(formula, given, message):
    regressor = FormulaRegressor().fit(X, y).set_params(formula=formula)
    with pytest.raises(ValueError, match=message):
        regressor.fit(**{"X": X, "y": y} | given)
    with pytest.raises(NotFittedError):
        regressor.predict(X)


@pytest.mark.parametrize("option", ["method", "tol", "singular_ok", "env", "contrasts"])
def test_fit_checks_the_options(option):
    with pytest.raises(LmpyError, match=option[:-1]):
        FormulaRegressor(**{option: "nonsense"}).fit(X, y)


def test_gaps_that_no_term_has_are_allowed():
    gappy = X.assign(a=None, z=X.z.where(X.z > 0))
    columns = np.column_stack([X.x, gappy.z.fillna(0)])
    regressor = FormulaRegressor("~ x + ifelse(is.na(z), 0, z)").fit(gappy, y)
    assert_allclose(regressor.predict(gappy), LinearRegression().fit(columns, y).predict(columns))


def test_predict_never_gives_nan():
    with pytest.raises(DataError, match=r"'x' of X is missing \(NaN\) in 20 rows"):
        FormulaRegressor().fit(X, y).predict(X.assign(x=X.x.where(X.a != "p")))
    for formula, change, cause in [
        ("~ x | a", {"a": "new"}, "did not see"),
        ("~ x + z", {"z": 1.0}, "rank-deficient"),
        ("~ log(x)", {"x": -1.0}, "log"),
    ]:
        regressor = FormulaRegressor(formula).fit(X.assign(z=2 * X.x), y)
        with pytest.warns(LmpyWarning, match=cause), pytest.raises(DataError, match="cannot predict 2 rows"):
            regressor.predict(X.iloc[:2].assign(**change))


def test_without_scikit_learn_the_error_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "lmpy.sklearn")
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    with pytest.raises(ImportError, match=r"lmpy\[sklearn\]"):
        import_module("lmpy.sklearn")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_transformer_passes_the_estimator_checks():
    for estimator, check in estimator_checks_generator(FormulaTransformer()):
        if check.func.__name__ not in ("check_dtype_object", "check_array_api_input"):
            check(estimator)
    for check in (
        check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
    ):
        check("FormulaTransformer", FormulaTransformer())


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow"])
def test_the_transformer_keeps_what_it_learned(kind):
    columns = FormulaTransformer("~ a + scale(x)").set_output(transform="pandas").fit(KINDS[kind](X))
    new = pickle.loads(pickle.dumps(columns)).transform(KINDS[kind](X[1:2]))
    assert list(new) == ["aq", "ar", "scale(x)"]
    assert_allclose(new, [[1, 0, (X.x.iloc[1] - X.x.mean()) / X.x.std()]])


def test_a_lasso_of_a_formula_is_that_of_its_columns():
    pipeline = make_pipeline(FormulaTransformer(), Lasso(0.1)).fit(X, y)
    assert_allclose(pipeline.predict(X), Lasso(0.1).fit(BY_HAND, y).predict(BY_HAND))


def test_the_transformer_refuses_what_has_no_columns():
    for formula in ("z ~ x", "~ x | a", "~ x + offset(z)"):
        with pytest.raises(FormulaError):
            FormulaTransformer(formula).fit(X)
    columns = FormulaTransformer("~ a + x").fit(X)
    for new in (X.assign(x=np.nan), X.assign(a="new")):
        with pytest.raises(DataError):
            columns.transform(new)
