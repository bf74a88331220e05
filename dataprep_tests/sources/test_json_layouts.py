"""Rows in JSON that is neither an array of objects nor an object on each line."""

import json
from contextlib import suppress

import pytest

from dataprep_assets import DataprepError
from dataprep_assets.sources.model import MAX_ROW_BYTES
from dataprep_tests.sources.support import records
from dataprep_tests.sources.test_fuzzing import damaged, read, record_of, seeds, text_of
from dataprep_tests.support import chat

CHATS = [chat("Two and two?", "Four."), chat("One and two?", "Three.")]
LISTS = [row["messages"] for row in CHATS]
ROWS = [{"instruction": "A fish?", "output": "Cod."}, {"instruction": "Red?", "output": "Yes."}]
COLUMNS = {"instruction": ["A fish?", "Red?"], "output": ["Cod.", "Yes."]}
TURNS = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yo"}]


def found(project, content, name="a.json", **settings):
    return [record for _, record in records(project, name, content, **settings)]


def each_with(rows, **shared):
    return [row | shared for row in rows]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"data": CHATS}, CHATS),
        ({"data": CHATS[:1]}, CHATS[:1]),
        ({"Conversations": CHATS}, CHATS),
        ({"chats": LISTS}, CHATS),
        ({"items": [{"q": 1}, {"q": 2}], "meta": {}}, each_with([{"q": 1}, {"q": 2}], meta={})),
        ({"v": 2, "rows": ROWS, "system": "Be brief."}, each_with(ROWS, v=2, system="Be brief.")),
        ({"authors": [{"n": 1}], "rows": ROWS}, each_with(ROWS, authors=[{"n": 1}])),
        ({"id": 0, "rows": each_with(ROWS, ID=7)}, each_with(ROWS, id=7)),
        (COLUMNS, ROWS),
        ({"version": 1} | COLUMNS, each_with(ROWS, version=1)),
        ({"messages": LISTS}, CHATS),
        ({"q": ["a", None], "a": [1, 2]}, [{"q": "a", "a": 1}, {"q": None, "a": 2}]),
        ({name: dict(enumerate(cells)) for name, cells in COLUMNS.items()}, ROWS),
        ({"x": ROWS[0], "y": ROWS[1]}, [ROWS[0] | {"key": "x"}, ROWS[1] | {"key": "y"}]),
        (LISTS, CHATS),
        (LISTS[0], CHATS[:1]),
        (TURNS, [{"messages": TURNS}]),
        (each_with(TURNS, chat_id=1), each_with(TURNS, chat_id=1)),
    ],
)
def test_the_rows_are_found(project, value, expected, indent):
    assert found(project, json.dumps(value, indent=indent)) == expected


@pytest.mark.parametrize(
    "row",
    [
        {},
        CHATS[0] | {"tools": [{"name": "f"}, {"name": "g"}]},
        {"chosen": LISTS[0], "rejected": LISTS[1]},
        {"dialogue": [{"speaker": "A", "text": "Hi"}, {"speaker": "B", "text": "Yo"}]},
        {"conversation": [{"input": "Hi", "output": "Yo"}, {"input": "So?", "output": "No."}]},
        {"text": "Oslo is cold.", "entities": [{"text": "Oslo"}]},
        {"question": "Which?", "choices": ["a", "b"], "answer": 1},
        {"instruction": "Hi", "completions": [{"response": "Yo", "rank": 0}]},
        {"request": {"model": "m"}, "result": {"model": "m"}},
        {"name": "chat", "attributes": {}, "events": [{"name": "start"}]},
    ],
)
def test_an_object_that_is_a_row_stays_one(project, row):
    assert found(project, json.dumps(row)) == [row]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_each_line_may_be_a_list_of_messages(project, name):
    numbered = each_with(TURNS, message_id=1)
    assert found(project, [*LISTS, numbered], name) == [*CHATS, {"messages": numbered}]
    assert found(project, LISTS[:1], name) == CHATS[:1]
    assert found(project, [[], *LISTS], name) == ["invalid_row", *CHATS]


def test_a_stated_type_holds_whatever_the_first_line(project):
    assert found(project, [ROWS], "a.jsonl", file_type="jsonl") == ["invalid_row"]
    assert found(project, [[ROWS[0]], ROWS[1]], "a.jsonl") == ["invalid_row", ROWS[1]]
    cut = "{\n" + json.dumps(ROWS[1])
    assert found(project, cut, "a.log", file_type="ndjson") == ["invalid_json", ROWS[1]]
    logged = "[INFO] started\n" + json.dumps(ROWS[1])
    assert found(project, logged, "a.jsonl") == ["invalid_json", ROWS[1]]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ({"train": ROWS, "test": ROWS}, {}, r"`field:` \(train, test\)"),
        ({"train": ROWS}, {"field": "trian"}, "`trian`, but its lists are: train"),
        (ROWS, {"field": "train"}, "remove `field`"),
        (COLUMNS | {"output": ["Cod."]}, {}, "`instruction` and `output` do not line up in row 2"),
        ({"input": {"0": "a", "1": "b"}, "output": {"0": "c", "2": "d"}}, {}, "line up in row 2"),
        ('{"data": [{"text": "a"}], "data": [{"text": "b"}]}', {}, "a key twice"),
        ('{"data": [{"text": "a"}]\n"more": [{"text": "b"}]}', {}, "not valid JSON on line 2"),
        ('{"v": 1,\n"data":\n[{"text": "a"},\n{"text": b}]}', {}, "record 2 .* on line 4"),
    ],
)
def test_where_the_rows_cannot_be_told_the_run_stops(project, content, settings, message):
    with pytest.raises(DataprepError, match=rf"a\.json: .*{message}"):
        found(project, content if isinstance(content, str) else json.dumps(content), **settings)


def test_field_chooses_a_list_and_a_transform_is_otherwise_given_the_object(project):
    value = {"train": ROWS, "Test": CHATS, "v": 1}
    assert found(project, json.dumps(value), field="test") == each_with(CHATS, v=1)
    assert found(project, json.dumps({"data": ROWS}), transform="f:f") == [{"data": ROWS}]
    assert found(project, None, transform="f:f", field="data") == ROWS


def test_the_object_may_be_larger_than_a_row(project):
    rows = [{"text": letter * (MAX_ROW_BYTES // 2)} for letter in "abc"]
    assert found(project, json.dumps({"data": rows, "v": 1})) == each_with(rows, v=1)


def test_random_files_read_as_the_standard_library_reads_them():
    for rng in seeds(300):
        rows = [record_of(rng, n) | {"question": text_of(rng)} for n in range(rng.randrange(1, 4))]
        shared = {"about": text_of(rng)}
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        value = rng.choice([shared | {"data": rows}, {"data": rows} | shared, columns | shared])
        text = json.dumps(value, indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5)
        assert read(text, "json") == each_with(rows, **shared)
        try:
            json.loads(text := damaged(rng, text))
        except ValueError:
            with suppress(DataprepError):  # A stray comma costs nothing.
                assert read(text, "json") == each_with(rows, **shared), text


def test_each_is_trained_and_accounted_for(project):
    project.write("wrapped.json", json.dumps({"version": 1, "data": CHATS}))
    project.write("columns.json", json.dumps(COLUMNS))
    project.write("lists.jsonl", [chat(f"{n}?", f"{n}!")["messages"] for n in "ab"])
    project.write("one.json", json.dumps(TURNS, indent=1))
    build = project.build(sources=["wrapped.json", "columns.json", "lists.jsonl", "one.json"])
    answers = ["Cod.", "Yes.", "a!", "b!", "Yo", "Four.", "Three."]
    assert build.trained() == [[f"{answer}<|im_end|>"] for answer in answers]
