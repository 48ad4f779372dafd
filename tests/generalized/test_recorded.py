"""R's recorded answers for the calls in its help pages, and for a generated model of each family and link."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from ..oracle import generalized, help_pages
from ..oracle.case import ask_r, numbers, table_from_json, table_to_json
from ..oracle.compare import Tally, disagreements

RECORDED = Path(__file__).parents[1] / "data/glm_answers.jsonl"
HELP_PAGES = help_pages.glm_cases()
CASES = HELP_PAGES + [generalized.case(seed) for seed in range(len(generalized.PAIRS))]


@pytest.fixture(scope="module")
def records(request):
    """A generated model is kept with its call and its table, since NumPy's random numbers may change."""
    if request.config.getoption("--r-record"):
        found = [{"case": case.name, "answers": answers} for case, answers in zip(CASES, ask_r(CASES))]
        for case, record in list(zip(CASES, found))[len(HELP_PAGES) :]:
            record |= {"formula": case.formula, "options": case.options, "table": table_to_json(case.data)}
        RECORDED.write_text("".join(json.dumps(record) + "\n" for record in found))
    return [json.loads(line) for line in RECORDED.read_text().splitlines()]


def recorded(records, place):
    record = records[place]
    case = CASES[place]
    if "table" in record:
        case = generalized.glm_case(record["formula"], table_from_json(record["table"]), **record["options"])
        case = replace(case, questions=[q for q in case.asked if "numbers" in record["answers"].get(q.code, {})])
        assert len(case.questions) > 12  # All but any that R cannot answer.
    assert case.name == record["case"]
    return case, record["answers"]


@pytest.mark.parametrize("place", range(len(CASES)), ids=[case.name for case in CASES])
def test_recorded_answer(records, place):
    case, answers = recorded(records, place)
    tally = Tally()
    assert disagreements(case, answers, tally) == []
    assert tally.compared == len(case.asked) > 0


@pytest.mark.parametrize("place", range(len(HELP_PAGES), len(CASES), 4))
def test_an_error_in_the_fourth_digit_of_any_answer_is_noticed(records, place):
    case, answers = recorded(records, place)
    bent = {
        code: answer | {"numbers": " ".join(map(str, numbers(answer) * 1.001))}
        for code, answer in answers.items()
        if "numbers" in answer and (abs(numbers(answer)) > 0).any()
    }
    faults = disagreements(case, answers | bent, Tally())
    assert [code for code in bent if not any(fault.startswith(f"{code}: ") for fault in faults)] == []
