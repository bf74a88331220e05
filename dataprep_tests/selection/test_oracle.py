"""Random recipes, against a selection that is written out row by row in plain Python."""

import random
from collections import Counter
from math import ceil, floor

import pytest

from dataprep_tests.support import LENIENT, SMOLLM2, chat, reference_tokenizer

pytestmark = pytest.mark.slow

EXAM = "Which moon of Jupiter is the largest"
QUESTIONS = [f"{word} {n}" for word in ("Add", "Halve", "Name") for n in range(12)]
QUESTIONS += [f"Tell me: {EXAM}?", "Count " + "on and " * 40]
ANSWERS = ["Yes.", "No.", "I would rather say that it depends.", "As an AI, I cannot know."]
MAX_LENGTH = 80


def random_source(draw, name, split):
    rows = [
        (draw.choice([str, str.upper, "{}?".format])(draw.choice(QUESTIONS)), draw.choice(ANSWERS))
        for _ in range(draw.randint(8, 12) if split else draw.randint(40, 60))
    ]
    options = {
        "slice": {"start": draw.randint(1, 3), "stop": -draw.randint(1, 2)},
        "limit": len(rows) - draw.randint(3, 4),
        "filters": {"trained_tokens": {"max": 5}},
        "screen": {"boilerplate": "drop"},
    }
    if not split:
        options |= {"cap": draw.randint(4, 20), "repeat": draw.choice([2, 2.5])}
    chosen = {key: value for key, value in options.items() if draw.random() < 0.4}
    return rows, {"name": name, "path": f"{name}.jsonl", "split": split} | chosen


def own_fate(question, answer, source):
    """Why a row is left out whatever the other rows are, or `None`."""
    tokenizer = reference_tokenizer(SMOLLM2)
    ids = tokenizer.apply_chat_template(chat(question, answer)["messages"])["input_ids"]
    reasons = {
        "overlength": len(ids) > MAX_LENGTH,
        "boilerplate": "screen" in source and "As an AI" in answer,
        "filtered": "filters" in source and len(tokenizer.encode(answer)) + 1 > 5,
        "contaminated": not source["split"] and EXAM.lower() in question.lower(),
    }
    return next(filter(reasons.get, reasons), None)


def expected_fates(sources, dedup):
    """Each row's reason or split, before any cap. The held-out source is the first."""
    fates, seen, held_out = {}, set(), set()
    for rows, source in sources:
        start, stop = source.get("slice", {"start": 0, "stop": None}).values()
        fates |= {(source["name"], n + 1): "filtered" for n in range(start)}
        for n in range(len(rows))[start:stop][: source.get("limit")]:
            fate, asked = own_fate(*rows[n], source), rows[n][0].lower().rstrip("?")
            if source["split"] and fate != "overlength":
                held_out.add(asked)
            if not fate and dedup and rows[n] in seen:
                fate = "duplicate"
            if not fate:
                seen.add(rows[n])
                fate = source["split"] or ("in_validation" if asked in held_out else "train")
            fates[source["name"], n + 1] = fate
    return fates


@pytest.mark.parametrize("seed", range(10))
def test_every_row_has_the_fate_that_the_rules_give_it(project, seed):
    draw = random.Random(seed)
    splits = {"exam": draw.choice(["validation", "test"]), "a": None, "b": None}
    sources, dedup = [random_source(draw, *named) for named in splits.items()], seed % 2
    for rows, source in sources:
        project.write(source["path"], [chat(*row) for row in rows])
    project.write("eval.jsonl", [{"question": EXAM}])
    build = project.build(
        sources=[source for _, source in sources[1:] + sources[:1]],
        dedup="exact" if dedup else "none",
        decontaminate="eval.jsonl",
        max_length=MAX_LENGTH,
        checks=LENIENT | {"contamination_rate": {"fail": 1}},
    )
    expected = expected_fates(sources, dedup)
    found = {(e["source"], e["row"]): e["split"] for e in build.provenance}
    found |= {(r["source"], r["row"]): r["reason"] for r in build.rejects}
    assert {row: fate.replace("capped", "train") for row, fate in found.items()} == expected
    for _, source in sources[1:]:
        copies = Counter(e["row"] for e in build.provenance if e["source"] == source["name"])
        due = sum(fate == "train" for (name, _), fate in expected.items() if name == source["name"])
        assert len(copies) == min(due, source.get("cap", due))
        repeat = source.get("repeat", 1)
        assert set(copies.values()) <= {floor(repeat), ceil(repeat)}
        assert abs(copies.total() - repeat * len(copies)) <= 0.5
