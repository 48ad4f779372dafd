"""lmpy against R: its recorded answers always, and a live R when asked for."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from .oracle import experiments, generalized, generate, mixed, named, questions
from .oracle.case import ask_r, numbers, table_from_json, table_to_json
from .oracle.compare import Tally, disagreements

RECORDED = Path(__file__).parent / "data/r_answers.jsonl"
GENERATED = Path(__file__).parent / "data/generated_tables.jsonl"


@pytest.fixture(scope="module")
def recorded(request):
    if request.config.getoption("--r-record"):
        tables = (table_to_json(case.data) for case in named.generated())
        GENERATED.write_text("".join(json.dumps(table) + "\n" for table in tables))
    cases = named.cases([table_from_json(json.loads(line)) for line in GENERATED.read_text().splitlines()])
    if request.config.getoption("--r-record"):
        lines = (json.dumps({"case": case.name, "answers": answers}) for case, answers in zip(cases, ask_r(cases)))
        RECORDED.write_text("".join(line + "\n" for line in lines))
    return list(zip(cases, map(json.loads, RECORDED.read_text().splitlines()), strict=True))


def _names():
    return [json.loads(line)["case"] for line in RECORDED.read_text().splitlines()]


@pytest.mark.parametrize("place", range(len(_names())), ids=_names())
def test_recorded_answer(recorded, place):
    case, record = recorded[place]
    assert case.name == record["case"]
    assert {question.code for question in case.asked} == set(record["answers"])
    tally = Tally()
    assert disagreements(case, record["answers"], tally) == []
    assert tally.compared == len(case.asked) > 0


def _ordinary(seed):
    case = generate.case(seed)
    return replace(case, questions=questions.standard(case))


def _dated(seed):
    case = generate.with_dates(seed)
    return replace(case, questions=questions.of_dates(case))


@pytest.mark.parametrize(
    ("make", "ask", "compare"),
    [
        pytest.param(_ordinary, ask_r, disagreements, id="ordinary"),
        pytest.param(_dated, ask_r, disagreements, id="dates"),
        pytest.param(experiments.case, ask_r, disagreements, id="strata"),
        pytest.param(generalized.case, ask_r, generalized.disagreements, id="generalized"),
        pytest.param(mixed.case, mixed.ask_lme4, mixed.disagreements, id="mixed"),
    ],
)
def test_generated_models_against_a_live_r(request, make, ask, compare):
    models, first = request.config.getoption("--r-models"), request.config.getoption("--r-seed")
    if not models:
        pytest.skip("pass --r-models N to compare with a live R")
    faults, tally = [], Tally()
    for start in range(first, first + models, 500):
        seeds = range(start, min(start + 500, first + models))
        cases = [make(seed) for seed in seeds]
        for seed, case, answers in zip(seeds, cases, ask(cases)):
            faults += [f"seed {seed}, {case.name}: {fault}" for fault in compare(case, answers, tally)]
    print(f"\n{models} models: {tally}")
    assert not faults, "\n".join(faults)


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
def test_vif_is_exact_where_car_has_seven_digits(recorded):
    """car has 33143209004705.18 for the second term.

    These are det(S₁₁)·det(S₂₂)/det(S), worked in fractions, where S is the centred cross-product of the model matrix.
    """
    exact = [
        *[81442.1229083444, 33143214772629.305, 23663.751663590458, 7351584.96353994, 574.0068237823997],
        *[88905.45055236755, 30133489844253.312, 2.4134422186116655, 7485913.147516573],
    ]
    case = next(case for case, _ in recorded if case.name == generate.case(700534).name)
    np.testing.assert_allclose(case.fit().vif()["GVIF"], exact, rtol=1e-10)


def _bent(answer, place, factor):
    values = numbers(answer)
    values[place] *= factor
    return answer | {"numbers": " ".join(map(str, values))}


def _significant(got, answer):
    """The places of the numbers that are more than rounding error, since both languages find their first ten digits."""
    table = getattr(got, "table", got)
    table = table.select_dtypes("number") if isinstance(table, pd.DataFrame) else table
    values, want = np.asarray(table, float).ravel(order="F"), numbers(answer)
    with np.errstate(invalid="ignore"):
        return np.flatnonzero(np.abs(values - want) < 1e-10 * np.abs(want))


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize("place", range(len(_names())), ids=_names())
def test_a_bent_number_is_noticed(recorded, place):
    """In every answer, the smallest number is set to zero or the last string is cut, then a number moves by 1%."""
    case, record = recorded[place]
    fit, answers, rng = case.fit(), record["answers"], random.Random(place)
    # Each question is put to lmpy once.
    got = {question.code: question.ask(fit, case.data) for question in case.asked}
    case = replace(case, questions=[replace(q, ask=lambda *_, code=q.code: got[code]) for q in case.asked])
    zeroed, moved = {}, {}
    for question in case.asked:
        answer = answers[question.code]
        if answer.get("strings"):
            zeroed[question.code] = {"strings": answer["strings"][:-1]}
        elif "numbers" in answer and len(places := _significant(got[question.code], answer)):
            zeroed[question.code] = _bent(answer, places[np.abs(numbers(answer)[places]).argmin()], 0)
            moved[question.code] = _bent(answer, rng.choice(places), 1.01)
    assert zeroed
    for bent in (zeroed, moved):
        faults = disagreements(case, answers | bent, Tally())
        assert [code for code in bent if not any(fault.startswith(f"{code}: ") for fault in faults)] == []


def test_any_row_of_an_interval_table_set_to_zero_is_noticed(recorded):
    code, rows = "confint(fit, level = 0.9)", 0
    for case, record in recorded:
        if answer := record["answers"].get(code):
            alone = replace(case, questions=[question for question in case.asked if question.code == code])
            size = len(answer["rows"])
            for row in np.flatnonzero(np.isfinite(numbers(answer)[:size])):
                assert disagreements(alone, {code: _bent(answer, [row, size + row], 0)}, Tally()), (case.name, row)
                rows += 1
    assert rows > 100


@pytest.mark.parametrize(
    ("code", "bend"),
    [
        ("coef(fit)", lambda _: {"error": "object 'x' not found"}),
        ("coef(fit)", lambda _: {}),
        ("coef(fit)", lambda answer: _bent(answer, 0, np.nan)),
        ("coef(fit)", lambda answer: _bent(answer, 0, np.inf)),
        ("coef(fit)", lambda answer: _bent(answer, 0, 1 + 1e-6)),
        ("coef(fit)", lambda answer: answer | {"numbers": answer["numbers"] + " 1"}),
        ("coef(fit)", lambda answer: answer | {"rows": answer["rows"][::-1]}),
        ("anova(fit)", lambda answer: answer | {"columns": answer["columns"][::-1]}),
        ("anova(fit)", lambda answer: answer | {"text": answer["text"].replace("***", "** ", 1)}),
        ("summary(fit)", lambda answer: answer | {"text": answer["text"].replace("0.323", "0.324")}),
        ("attr(terms(fit), 'term.labels')", lambda answer: {"strings": answer["strings"][::-1]}),
    ],
)
def test_other_damage_to_an_answer_is_noticed(recorded, code, bend):
    case, record = recorded[0]
    faults = disagreements(case, record["answers"] | {code: bend(record["answers"][code])}, Tally())
    assert any(fault.startswith(f"{code}: ") for fault in faults)


def test_skips_are_reported_by_reason(recorded):
    case, record = next(pair for pair in recorded if pair[0].name == "mpg ~ wt + I(2 * wt) + hp")
    tally = Tally()
    disagreements(case, record["answers"], tally)
    assert tally.compared + tally.skipped_questions.total() == len(case.questions)
    disagreements(case, {"fit": {"noise": True}}, tally)
    assert "1  R predicts what an aliased fit cannot estimate" in str(tally)
    assert "1  R fits a coefficient to rounding error" in str(tally)
