"""The recorded answers of lme4 and lmerTest, for a generated model of each kind of random term and some more."""

import json
from pathlib import Path

import pytest

from ..oracle import mixed
from ..oracle.case import numbers, table_from_json, table_to_json
from ..oracle.compare import Tally

RECORDED = Path(__file__).parents[1] / "data/lmer_answers.jsonl"
MODELS = 24


@pytest.fixture(scope="module")
def records(request):
    """A model is kept with its call and its table, since NumPy's random numbers may change."""
    if request.config.getoption("--r-record"):
        cases = [mixed.case(seed) for seed in range(MODELS)]
        found = (
            {"formula": case.formula, "options": case.options, "table": table_to_json(case.data), "answers": answers}
            for case, answers in zip(cases, mixed.ask_lme4(cases))
        )
        RECORDED.write_text("".join(json.dumps(record) + "\n" for record in found))
    return [json.loads(line) for line in RECORDED.read_text().splitlines()]


def recorded(record):
    return mixed.lmer_case(record["formula"], table_from_json(record["table"]), **record["options"]), record["answers"]


@pytest.mark.parametrize("place", range(MODELS))
def test_recorded_answer(records, place):
    case, answers = recorded(records[place])
    tally = Tally()
    assert mixed.disagreements(case, answers, tally) == [], case.name
    assert tally.compared >= 9


def _bent(answer, factor):
    return answer | {"numbers": " ".join(map(str, numbers(answer) * factor))}


def test_an_error_in_the_third_digit_of_any_answer_is_noticed(records):
    case, answers = recorded(records[1])
    codes = [code for code, answer in answers.items() if "numbers" in answer and code != mixed.LIKELIHOOD]
    faults = mixed.disagreements(case, answers | {code: _bent(answers[code], 1.003) for code in codes}, Tally())
    assert [fault.split(": ")[0] for fault in faults] == codes


@pytest.mark.parametrize(("factor", "side"), [(1 - 1e-9, "below"), (1 + 1e-9, "above")])
def test_another_likelihood_is_noticed(records, factor, side):
    case, answers = recorded(records[1])
    bent = {mixed.LIKELIHOOD: _bent(answers[mixed.LIKELIHOOD], factor)}
    (fault,) = mixed.disagreements(case, answers | bent, Tally())
    assert side in fault
