"""`dataprep find`, the rows that it writes for people, and `diff` by origin."""

import csv
import json

import openpyxl
import pytest

from dataprep_assets import RecipeError, open_build
from dataprep_tests.reports.asking import ask, say
from dataprep_tests.support import GPT2, LENIENT, chat, numbered_chats

pytestmark = pytest.mark.slow

FORMULAS = ["=1+1", "+1", "-2+3", "@SUM(A1)", " =A1", "\t=A1", "＝A1", "#N/A"]


@pytest.fixture(autouse=True)
def _inside(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def rows(*words):
    return [[(m["row"], m["fate"]) for m in build["matches"]] for build in ask("find", *words)]


def test_find_looks_in_latest_or_in_every_build(project):
    a, b, c = (row | {"Customer": n} for n, row in enumerate(numbered_chats(3)))
    settings = {"source": {"keep_columns": ["Customer"]}, "checks": LENIENT, "dedup": "exact"}
    project.build([a, b, c], **settings)
    project.build([c, chat("Is x=1?\x1b[2J", "It is."), c, a], **settings)

    assert rows("FOLLOWS 2") == rows("Customer=2.0") == [[(1, "kept"), (3, "rejected")]]
    assert rows("customer=1", "--all") == [[], [(2, "kept")]]
    assert rows("it is", "reason=duplicate") == [[(3, "rejected")]]
    assert rows("x=1") == rows("--text", "x=1") == [[(2, "kept")]]
    found = open_build(project.output).find("what follows")
    assert rows("what follows", "fate=kept") == [[(row, "kept") for row in found["row"]]]
    assert "1 more" in say("find", "follows 2", "-n", 1) and "\x1b" not in say("find", "x=1")
    with pytest.raises(RecipeError, match=r"`client` is no column.*customer"):
        say("find", "client=1")


@pytest.mark.parametrize("name", ["fix.xlsx", "fix.csv"])
def test_the_rows_to_fix_hold_no_formula(project, name):
    lines = ['{"question": "Why?", "answer": "So."}', *FORMULAS, "x" * 40_000]
    project.write("data.jsonl", "\n".join([*lines, '{"question": "Hi", "answer": "Hello"}']))
    assert not project.configure().run().published
    say("find", "--to-fix", "-o", name)
    if name == "fix.csv":
        with (project.folder / name).open(encoding="utf-8-sig", newline="") as file:
            head, *table = csv.reader(file)
        expected = [f"'{text}" for text in FORMULAS[:-1]] + FORMULAS[-1:]
    else:
        cells = list(openpyxl.load_workbook(project.folder / name).active.rows)
        assert {cell.data_type for row in cells for cell in row if cell.value} == {"s", "n"}
        (head, *table), expected = [[cell.value for cell in row] for row in cells], FORMULAS
        assert len(table[-1][-1]) < 32_767 and "more characters" in table[-1][-1]
    found = [dict(zip(head, row, strict=True)) for row in table]
    assert [row["text"] for row in found if int(row["row"]) in range(2, 10)] == expected


def test_the_rows_to_fix_have_their_ids_reasons_and_text(project):
    faulty = chat("Où\x01?", "") | {"ticket_id": 7, "mood": "sad"}
    project.build([*numbered_chats(2), faulty, *numbered_chats(1)], dedup="exact", checks=LENIENT)
    say("find", "--to-fix", "-o", "fix.xlsx")
    head, row = openpyxl.load_workbook(project.folder / "fix.xlsx").active.values
    found = dict(zip(head, row, strict=True))
    assert (found["row"], found["ids"], found["reason"]) == (3, "ticket_id: 7", "empty_labels")
    assert found["text"].startswith("user: Où\\x01?")


def by_origin():
    found = ask("diff", "-n", 9)["rows"]
    listed = {
        kind: [r["row"] for r in found[kind]["first"]] for kind in ("gained", "lost", "changed")
    }
    return listed | {"moved": found["moved"], "unchanged": found["unchanged"]}


def test_diff_tells_gained_lost_changed_and_moved_rows_apart(project):
    a, b, c, d, e, f = numbered_chats(6)
    project.build([a, b, c, d, e])
    edited = chat("What follows 1?", "Two.")
    project.build([a, edited, d, e, f, f], packing=True)
    assert by_origin() == {
        "gained": [5, 6],
        "lost": [3],
        "changed": [2],
        "moved": 2,
        "unchanged": 1,
    }
    assert "changed data.jsonl:2 (data): other content" in say("diff")


def test_diff_matches_rows_across_tokenizers(project):
    rows = [*numbered_chats(2), chat("富士山？" * 8, "はい。"), chat("Yes?", "No.")]
    project.build(rows)
    other = {"chat_template": "chatml", "checks": LENIENT}
    markers = {"additional_special_tokens": ["<|im_start|>", "<|im_end|>"]}
    other["tokenizer"] = {"name": GPT2, "special_tokens": markers}
    project.build(rows, max_length=50, overlength="drop", **other)
    assert by_origin() == {"gained": [], "lost": [3], "changed": [], "moved": 0, "unchanged": 3}
    assert "lost    data.jsonl:3 (data): now rejected as overlength" in say("diff")
    project.build([*rows[:3], chat("Yes?", "Never.")])
    assert by_origin() == {"gained": [3], "lost": [], "changed": [4], "moved": 0, "unchanged": 2}


def test_find_says_that_a_redacted_value_cannot_be_found(project):
    row = chat("Hi", "Hello") | {"customer": "ann@acme.org"}
    project.build([row], {"keep_columns": "customer"}, screen={"personal_data": "redact"})
    terms = ("customer=ann@acme.org", "ann@acme.org", "hello")
    assert ["redacts such values" in say("find", term) for term in terms] == [True, True, False]


def test_find_asks_which_file_a_short_name_means(project):
    for folder, row in zip("ab", numbered_chats(2), strict=True):
        (project.folder / "logs" / folder).mkdir(parents=True)
        (project.folder / "logs" / folder / "day.jsonl").write_text(json.dumps(row))
    project.configure(source={"path": "logs"}).build()
    assert rows("file=b/day.jsonl") == [[(1, "kept")]]
    with pytest.raises(RecipeError, match=r"any of: logs/a/day\.jsonl, logs/b/day\.jsonl"):
        say("find", "file=day.jsonl")
