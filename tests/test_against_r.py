"""lmpy against R: its recorded answers always, and a live R when asked for."""

import json
from pathlib import Path

import pytest

from .oracle import generate, named, questions
from .oracle.case import ask_r, table_from_json, table_to_json
from .oracle.compare import disagreements

RECORDED = Path(__file__).parent / "data/r_answers.jsonl"
GENERATED = Path(__file__).parent / "data/generated_tables.jsonl"


@pytest.fixture(scope="module")
def recorded(request):
    if request.config.getoption("--r-record"):
        tables = (table_to_json(generate.table(seed)) for seed in named.FOUND)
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
    assert {question.code for question in case.questions} == set(record["answers"])
    assert disagreements(case, record["answers"], ties=[]) == []


def test_generated_models_against_a_live_r(request):
    models, first = request.config.getoption("--r-models"), request.config.getoption("--r-seed")
    if not models:
        pytest.skip("pass --r-models N to compare with a live R")
    faults, ties, answered = [], [], 0
    for start in range(first, first + models, 500):
        seeds = range(start, min(start + 500, first + models))
        cases = [generate.case(seed) for seed in seeds]
        for case in cases:
            case.questions = questions.standard(case)
        for seed, case, answers in zip(seeds, cases, ask_r(cases)):
            faults += [f"seed {seed}, {case.name}: {fault}" for fault in disagreements(case, answers, ties)]
            answered += sum("error" not in answer for answer in answers.values())
    print(f"{models} models, {answered} answers, {len(ties)} rounding ties")
    assert not faults, "\n".join(faults)
