"""A reject's cause is data: programs read its fields, and never its sentence."""

from dataprep_assets import open_build
from dataprep_assets.recipe.review import REVIEW_FILE, Decision, as_yaml, decision_key
from dataprep_tests.support import LENIENT, SMOLLM2, chat, numbered_chats, reference_tokenizer

COMMON = ("source", "file", "row", "part", "reason", "detail")


def fields(build):
    return {e["row"]: {k: v for k, v in e.items() if k not in COMMON} for e in build.rejects}


def related(row):
    return {"related_source": "data", "related_file": "data.jsonl", "related_row": row}


def test_each_stage_gives_its_fields(project):
    good, long = numbered_chats(3), chat("Why? " * 99, "So.")
    rows = [
        good[0],
        good[0],
        good[1] | {"lang": "de"},
        good[2],
        long,
        chat(*"abcd"),
        chat("{x}", "y"),
    ]
    project.write(REVIEW_FILE, as_yaml([Decision(exclude=decision_key(good[2]))]))
    filters = {"exclude": {"lang": "de"}, "turns": {"max": 1}, "drop_matching": "{x}"}
    build = project.build(rows, filters=filters, dedup="exact", max_length=99, checks=LENIENT)
    length = len(reference_tokenizer(SMOLLM2).apply_chat_template(long["messages"])["input_ids"])
    assert fields(build) == {
        2: related(1),
        3: {"key": "filters.exclude.lang"},
        4: {"key": "review", "decision": decision_key(good[2])},
        5: {"key": "max_length", "length": length},
        6: {"key": "filters.turns", "length": 2},
        7: {"key": "filters.drop_matching"},
    }
    assert open_build(build.folder).rejects()["length"].dropna().tolist() == [length, 2]


def test_a_row_of_a_chain_names_the_row_that_decided(project):
    links = [("a", None), ("b", "a"), ("c", None), ("d", "c")]
    rows = [
        row | {"id": own, "parent_id": parent, "bad": own == "c"}
        for row, (own, parent) in zip(numbered_chats(4), links, strict=True)
    ]
    build = project.build(
        rows, {"chain": {"leaves_only": True}}, filters={"exclude": {"bad": True}}
    )
    assert (fields(build)[1], fields(build)[4]) == (
        related(2),
        related(3) | {"key": "filters.exclude.bad"},
    )
