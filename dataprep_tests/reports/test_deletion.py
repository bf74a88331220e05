"""Deleting a customer: exclude, run, `gc`. Then a search of the whole folder finds nothing."""

import json

import pyarrow.parquet as pq
import pytest

from dataprep_assets import run
from dataprep_tests.reports.asking import ask, say
from dataprep_tests.support import LENIENT, SMOLLM2, chat, numbered_chats, reference_tokenizer

CUSTOMER, WORD = "cust-48151", "Zanzibarquux"
QUOTING = """
def quote(rows):
    return [{"quoted": row["messages"][0]["content"]} for row in rows]
"""


def files_with_traces(folder):
    """As text, inside Parquet's compression, and as token ids."""
    ids = reference_tokenizer(SMOLLM2)(f" {WORD}")["input_ids"]
    traces = [CUSTOMER.encode(), WORD.encode(), b"".join(i.to_bytes(4, "little") for i in ids)]
    found = set()
    for path in (path for path in folder.rglob("*") if path.is_file()):
        content = path.read_bytes()
        if path.suffix == ".parquet":
            content += str(pq.read_table(path).to_pylist()).encode()
        if any(trace in content for trace in traces):
            found.add(path.relative_to(folder).as_posix())
    return found


@pytest.mark.slow
def test_nothing_is_left_but_what_gc_names(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    theirs = [
        chat(f"I am {WORD} of Oslo.", f"Hello {WORD}.") | {"notes": f"rang {WORD}"},
        {"messages": [{"role": f"agent {WORD}", "content": "Hi"}]},
    ]
    rows = [row | {"customer": CUSTOMER} for row in theirs]
    rows += [row | {"customer": f"other-{n}"} for n, row in enumerate(numbered_chats(20))]
    broken = f'{{"customer": "{CUSTOMER}" "messages": "{WORD}"}}\n'
    project.write("judging.py", QUOTING)
    project.write("deleted.txt", "")
    source = {"annotate": "judging:quote", "keep_columns": "customer"}
    filters = {"exclude_from": {"customer": "deleted.txt"}}
    project.configure(None, source, filters=filters, checks=LENIENT, exports="messages")
    builds = []
    for count in (15, 22):
        project.write(
            "data.jsonl", "".join(json.dumps(row) + "\n" for row in rows[:count]) + broken
        )
        builds.append(run(project.recipe, workers=1).build_id)
    say("pin", builds[0])
    before = " ".join(files_with_traces(project.folder))
    assert all(place in before for place in ("cache/", "index.db", "annotations.sqlite", *builds))

    project.write("deleted.txt", f"{CUSTOMER}\n")
    assert "`dataprep run` has to come first" in say("gc")
    last = run(project.recipe, workers=1)
    assert last.published
    done = ask("gc")
    assert done["builds_removed"] == [builds[1]]
    assert done["deletion"] == {
        "runs_removed": 2,
        "annotate_results_removed": 1,
        "remains": [f"build {builds[0]} (pinned)", "the source file data.jsonl"],
    }
    left = {path for path in files_with_traces(project.folder) if builds[0] not in path}
    assert left == {"data.jsonl", "deleted.txt"}

    say("pin", builds[0], "--remove")
    say("gc")
    assert files_with_traces(project.folder) == {"data.jsonl", "deleted.txt"}
    assert run(project.recipe, workers=1).unchanged


def test_another_recipe_that_read_the_same_file_is_named(project):
    rows = [row | {"customer": n} for n, row in enumerate(numbered_chats(3))]
    project.build(rows, name="other")
    project.recipe = project.folder / "second.yaml"
    project.write("deleted.txt", "1")
    project.build(filters={"exclude_from": {"customer": "deleted.txt"}})
    assert "the recipe `other`" in say("gc", project.recipe, "--dry-run")


def test_a_source_without_the_column_is_named(project):
    project.write("old.jsonl", [chat("Hi", "Hello") | {"client": 1}])
    project.write("new.jsonl", [row | {"customer": n} for n, row in enumerate(numbered_chats(2))])
    project.write("deleted.txt", "1")
    sources = [{"path": "old.jsonl"}, {"path": "new.jsonl"}]
    project.build(sources=sources, filters={"exclude_from": {"customer": "deleted.txt"}})
    remains = ask("gc", project.recipe, "--dry-run")["deletion"]["remains"]
    assert [place for place in remains if "column" in place] == [
        "every row of the source `old`, since none has the column `customer`"
    ]
