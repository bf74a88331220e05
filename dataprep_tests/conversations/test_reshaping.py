"""The general tools: dotted paths, `transform` and `depends_on`, and advice on what to write."""

import json

import pytest

from dataprep_assets import DataprepError, RecipeError, load_recipe
from dataprep_assets.reports.show import preview
from dataprep_assets.reports.why import why
from dataprep_tests.conversations.reading import read
from dataprep_tests.conversations.test_shapes import HI, MESSAGES
from dataprep_tests.sources.support import said
from dataprep_tests.support import LENIENT, verdict

LOG = {
    "Request": {"model": "m-1", "Messages": MESSAGES[:1], "gen_ai.system": "Be brief."},
    "response": json.dumps({"choices": [{"index": 0, "message": MESSAGES[1]}]}),
    "meta": {"user": {"id": 7}},
}


@pytest.mark.parametrize("index", ["0", "-1"])
def test_a_dotted_path_reaches_into_objects_lists_and_json_text(index):
    columns = {"messages": "request.messages", "answer": f"response.choices.{index}.message"}
    assert read(LOG, columns=columns).asked == ["request.gen_ai.system"]
    found = read(
        LOG, columns=columns | {"system": "request.gen_ai.system"}, keep_columns="meta.user.id"
    )
    assert (found.said, found.findings) == ([["system: Be brief.", *HI]], [])
    assert found.results[0].fields == {"meta.user.id": 7}
    assert read(LOG, columns=columns, filters={"exclude": {"meta.user.id": 7}}).said == ["filtered"]


def test_a_path_that_leads_nowhere_stops_the_run(project):
    with pytest.raises(DataprepError, match=r"`columns\.messages` names `request\.mesages`"):
        said(project, [LOG], columns={"messages": "request.mesages"})


SPLIT = """
def questions(row):
    for question in row["questions"]:
        yield {"Question": question, "answer": f"{question[::-1]} " * row.get("times", 1)}
"""


def test_each_record_of_a_row_is_accounted_for_under_its_own_part(project):
    project.write("mine.py", SPLIT)
    rows = [
        {"ticket": "t1", "questions": ["ab", "", "cd", "ab"]},
        {"ticket": "t2", "questions": []},
        {"ticket": "t3", "questions": 7},
        {"ticket": "gone", "questions": 7},
        {"ticket": "gone", "questions": ["ef"]},
        {"ticket": "t6", "questions": [f"q{n}" for n in range(40)]},
    ]
    source = {"transform": "mine:questions", "keep_columns": ["ticket", "question"]}
    settings = {"dedup": "exact", "validation": 0.3, "checks": LENIENT, "exports": ["messages"]}
    build = project.build(rows, source, filters={"exclude": {"ticket": "gone"}}, **settings)
    assert [(r["row"], r["part"], r["reason"]) for r in build.rejects] == [
        (1, 1, "empty_labels"),
        (1, 3, "duplicate"),
        (2, 0, "filtered"),
        (3, 0, "function_error"),
        (4, 0, "filtered"),
        (5, 0, "filtered"),
    ]
    kept = [(e["row"], e["part"], e["ticket"], e["question"]) for e in build.examples()]
    assert kept == [
        (1, 0, "t1", "ab"),
        (1, 2, "t1", "cd"),
        *((6, n, "t6", f"q{n}") for n in range(40)),
    ]
    assert build.trained()[:2] == [["ba <|im_end|>"], ["dc <|im_end|>"]]
    assert {e["split"] for e in build.examples() if e["row"] == 6} == {"train", "validation"}
    counts = build.manifest["sources"]["data"]
    assert (counts["rows_read"], counts["rows_kept"]) == (48, 42)
    assert verdict(build.result, "data_tokens", "empty_labels").total == 44
    exported = b"".join(path.read_bytes() for path in build.folder.rglob("*.messages.jsonl"))
    assert exported.count(b"\n") == 42

    recipe = load_recipe(project.recipe)
    fates = [(fate.part, fate.fate) for fate in why(recipe, "data.jsonl:1").fates]
    assert fates == [(0, "kept"), (1, "rejected"), (2, "kept"), (3, "rejected")]
    assert [sample.part for sample in preview(recipe, row="1")] == [0, 1, 2, 3]


def test_the_windows_of_several_records_have_different_parts(project):
    project.write("mine.py", "def both(row):\n    return [{'text': t} for t in row['texts']]\n")
    rows = [{"texts": ["one two three four five", 7.5e20, "six seven"]}, {"texts": ["never"]}]
    source = {"transform": "mine:both", "limit": 1}
    build = project.build(rows, source, max_length=4, checks=LENIENT)
    parts = {
        example["part"]: text for example, text in zip(build.examples(), build.texts(), strict=True)
    }
    assert (list(parts), parts[2]) == ([0, 2, 3], "six seven<|im_end|>")
    assert parts[0] + parts[3] == "one two three four five<|im_end|>"
    assert [(r["row"], r["part"]) for r in build.rejects] == [(1, 1)]
    assert build.manifest["sources"]["data"]["rows_unread"] == 1


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("return {'prompt': 'Hi', 'answer': 'Yo'}", HI),
        ("return {'messages': tuple(row['m'])}", HI),
        ("return None", "filtered: mine:f gave no record"),
        ("return 'Hi'", "function_error: mine:f gave 'Hi', which is no mapping"),
        ("return {'prompt': {1}}", "function_error: mine:f: {1} cannot be written as JSON"),
        (
            "return {'prompt': '\\ud83d'}",
            "function_error: mine:f: '\\ud83d' is half of a character",
        ),
        ("raise SystemExit", "function_error: mine:f raised SystemExit()"),
    ],
)
def test_what_a_transform_may_give(project, body, outcome):
    project.write("mine.py", f"def f(row):\n    {body}\n")
    assert said(project, [{"m": MESSAGES}], transform="mine:f") == [outcome]


def test_an_edit_of_a_file_that_a_function_imports_or_depends_on_rebuilds_the_source(project):
    code = """
from pathlib import Path
import rows_test_helper
NAME = (Path(__file__).parent / "lists" / "name.txt").read_text()
def sign(row):
    return row | {"answer": rows_test_helper.GREETING + NAME}
"""
    project.write("mine.py", code)
    source = {"transform": "mine:sign", "depends_on": ["list*/*.txt", "lists"]}
    for greeting, name in (("Hi ", "Ann"), ("Hi ", "Bob"), ("Yo ", "Bob")):
        if name == "Ann" or greeting == "Yo ":
            project.write("rows_test_helper.py", f"GREETING = {greeting!r}")
        project.write("lists/name.txt", name)
        assert project.build([{"prompt": "Q"}], source).trained() == [
            [f"{greeting}{name}<|im_end|>"]
        ]
    with pytest.raises(RecipeError, match=r"`depends_on` names gone\.txt"):
        project.build([{"prompt": "Q"}], source | {"depends_on": "gone.txt"})


def test_imports_are_followed_through_packages(project):
    project.write("mine.py", "def f(row):\n    from rows_kit import sign\n    return sign(row)\n")
    project.write("rows_kit/__init__.py", "from .signing import sign")
    for name in ("Ann", "Bob"):
        project.write("rows_kit/signing.py", f"sign = lambda row: row | {{'answer': '{name}'}}")
        build = project.build([{"prompt": "Q"}], {"transform": "mine:f"})
        assert build.trained() == [[f"{name}<|im_end|>"]]
