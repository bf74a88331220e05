"""Small files share tasks and shards, and nothing that a user sees depends on it."""

import json
import random
from itertools import groupby
from pathlib import Path

import pytest

from dataprep_assets import load_recipe
from dataprep_assets.builds.reading.entries import Origin
from dataprep_assets.origins import MOST_FILES
from dataprep_assets.reports.rows.run_lookup import last_run
from dataprep_assets.sources import bundles
from dataprep_assets.sources.chunking import CHUNK_BYTES
from dataprep_assets.sources.model import Chunk, SourceFile
from dataprep_tests.support import LENIENT, Project, chat, numbered_chats, verdict


def bundled(sizes, old=()):
    """The labels in each bundle."""
    files = [
        SourceFile(
            **{"label": label, "path": Path(label), "file_type": "jsonl", "compression": None},
            **{"size": size, "hash": "", "chunks": [Chunk(start=0, size=size, hash="")]},
        )
        for label, size in sorted(sizes.items())
    ]
    names = bundles.bundle_names(files, {label: own[0] for own in old for label in own})
    runs = groupby(zip(names, sorted(sizes), strict=True), lambda pair: pair[0])
    return [tuple(label for _, label in run) for _, run in runs]


@pytest.mark.parametrize("largest", [2000, CHUNK_BYTES // 20])
def test_a_new_file_changes_one_bundle_wherever_it_stands(largest):
    draw = random.Random(largest)
    sizes = {f"{n:04}": draw.randint(0, largest) for n in range(1, 600)}
    before = bundled(sizes)
    assert 1 < len(before) < 40
    assert bundled(sizes, before) == before
    for label in ("0000", "9999", f"{before[1][-1]}a", *(f"{n:04}a" for n in range(5, 600, 90))):
        after = bundled(sizes | {label: largest}, before)
        (changed,) = set(after) - set(before)
        assert label in changed


def test_no_bundle_outgrows_a_task():
    draw, sizes, found = random.Random(0), {"a": 1, "c": 1}, []
    for _ in range(12):
        largest = draw.choice([100, 100, CHUNK_BYTES // 30])
        sizes |= {f"b{draw.random()}": draw.randint(0, largest) for _ in range(100)}
        found = bundled(sizes, found)
        assert [label for own in found for label in own] == sorted(sizes)
        assert max(map(len, found)) <= MOST_FILES
        assert max(sum(map(sizes.get, own)) for own in found) <= CHUNK_BYTES


def write_days(project):
    for day in range(1, 13):
        lines = [json.dumps(row) for row in numbered_chats(3, start=10 * day)]
        odd = ["{", json.dumps(chat("Hi", "Yo")), "", json.dumps(chat("Mail?", "jo@mailbox.org"))]
        lines.insert(1, odd[day % 4])
        project.write(f"days/{day:02}{'_test' * (day == 6)}.jsonl", "\n".join(lines))
    project.write("days/03b.jsonl", "")
    project.write("days/07b.csv", "prompt,completion\nWhy?,Because.\n")
    project.write("days/09b.json", json.dumps(numbered_chats(2, start=500)))


def test_the_build_and_its_verdicts_are_those_of_one_task_for_each_file(tmp_path, monkeypatch):
    shared, alone = Project(tmp_path / "a"), Project(tmp_path / "b")
    settings = {"checks": LENIENT, "validation": 0.2, "screen": {"personal_data": "flag"}}
    settings |= {"dedup": "exact"}
    write_days(shared), write_days(alone)
    together = shared.build(sources=["days"], **settings)
    monkeypatch.setattr(bundles, "MOST_FILES", 1)
    apart = alone.build(sources=["days"], **settings)
    assert together.manifest["files"] == apart.manifest["files"]
    for one, other in zip(together.result.verdicts, apart.result.verdicts, strict=True):
        assert one == other or one.check == "second_opinion"  # It samples a few shards.
    broken = verdict(together.result, "days_conversations", "rejected_rows").offenders
    assert [each.position for each in broken] == [f"days/{n:02}.jsonl:2" for n in (4, 8, 12)]
    copies = [entry for entry in together.rejects if entry["reason"] == "duplicate"]
    assert [(e["file"], e["row"], e["related_file"]) for e in copies] == [
        (f"days/{n:02}.jsonl", 2, f"days/{n % 4:02}.jsonl") for n in (5, 7, 9, 11)
    ]
    shards = last_run(load_recipe(shared.recipe)).shards
    assert len(shards.groups) == 4
    (third,) = shards.conversations(Origin("days", "days/11.jsonl", 3))
    assert third.messages[0].content == "What follows 111?"


@pytest.mark.slow
def test_a_limit_counts_on_from_file_to_file(project):
    for day in range(4):
        project.write(f"days/{day}.jsonl", numbered_chats(3, start=3 * day))
    build = project.build(sources=[{"path": "days", "slice": {"start": 2, "stop": 7}}])
    assert build.trained() == [[f"It is {n}.<|im_end|>"] for n in range(3, 8)]
    assert build.manifest["sources"]["days"]["rows_unread"] == 5


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["transform", "annotate"])
def test_a_function_that_hangs_is_named_with_its_own_file(project, setting):
    project.write("days/a.jsonl", numbered_chats(2))
    project.write("days/b.jsonl", [chat("Hi", "Yo"), chat("Hang?", "Yes.")])
    project.write("own.py", "def f(row):\n    while 'Hang' in str(row): pass\n    return row\n")
    sources = [{"path": "days", setting: "own.py:f"}]
    (error,) = project.configure(sources=sources, timeout_seconds=0.1).run().errors
    assert "days/b.jsonl, row 2: " in error
