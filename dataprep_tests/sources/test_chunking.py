"""However a file is divided or edited, the build is that of reading it whole."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep_assets import load_recipe
from dataprep_assets.pipeline.stages import ANNOTATIONS, CONVERSATIONS, TOKENS
from dataprep_assets.pipeline.state import State
from dataprep_assets.sources import chunking
from dataprep_tests.support import LENIENT, Project, chat, numbered_chats, verdict

pytestmark = pytest.mark.slow

SETTINGS = {"checks": LENIENT, "dedup": "exact", "validation": 0.1}


def record(project, stage):
    return stage.of("data").stored(State(load_recipe(project.recipe)))


def messy_lines(count):
    """Every 50th line is broken, a copy, blank or a row with an address."""
    odd = ["{", json.dumps(chat("Hi", "Yo")), "", json.dumps(chat("Mail?", "jo@mailbox.org"))]
    rows = numbered_chats(count)
    for number in range(count // 2, count, 3):
        rows[number]["remark"] = f"nothing-reads-this-tag-about-row-{number}"
    lines = [json.dumps(row) for row in rows]
    lines[7::50] = [odd[n % 4] for n in range(len(lines[7::50]))]
    return lines


@pytest.mark.parametrize(
    ("removed", "added"), [(1, 1), (0, 1), (3, 0)], ids=["edited", "inserted", "deleted"]
)
def test_a_change_in_mid_file_redoes_only_the_lines_near_it(tmp_path, monkeypatch, removed, added):
    lines, changed, fresh = messy_lines(1000), Project(tmp_path / "a"), Project(tmp_path / "b")
    with monkeypatch.context() as patch:
        patch.setattr(chunking, "CHUNK_BYTES", 10_000)
        changed.build("\n".join(lines), **SETTINGS)
        lines[300 : 300 + removed] = [json.dumps(chat("New?", "Quite new."))] * added
        again = changed.build("\n".join(lines), **SETTINGS)
    whole = fresh.build("\n".join(lines), **SETTINGS)
    assert again.manifest["files"] == whole.manifest["files"]
    for stage in (CONVERSATIONS, TOKENS, ANNOTATIONS):
        assert 0 < record(changed, stage).fresh_rows < 200
    (key,), (same,) = (record(p, CONVERSATIONS).unread["data.jsonl"].keys for p in (changed, fresh))
    for each in (key, same):
        assert [seen.row for seen in each.seen.values()] == [501 + added - removed]
    broken = verdict(again.result, "data_conversations", "rejected_rows").offenders
    assert [each.row for each in broken] == [n for n, x in enumerate(lines, 1) if x == "{"]


def write_parquet(rows_per_group):
    return lambda path, rows: pq.write_table(
        pa.Table.from_pylist(rows), path, row_group_size=rows_per_group
    )


def write_compressed(path, rows):
    with pa.output_stream(path) as stream:
        stream.write("".join(json.dumps(row) + "\n" for row in rows).encode())


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *[("data.parquet", write_parquet(rows)) for rows in (1, 37, 400, 1000)],
        *[(f"data.jsonl.{suffix}", write_compressed) for suffix in ("gz", "zst")],
    ],
)
def test_tasks_share_a_file_that_has_no_lines_to_seek(project, monkeypatch, name, write):
    monkeypatch.setattr(chunking, "CHUNK_BYTES", 200_000)
    draw = random.Random(0)
    answers = [f"{n} {draw.randbytes(draw.randint(1, 600)).hex()}" for n in range(1, 1001)]
    write(project.folder / name, [chat("Q", answer) for answer in answers])
    converted = project.configure(source={"path": name}).materialize(CONVERSATIONS.of("data"))
    assert len(converted.outputs) > 2
    store = State(load_recipe(project.recipe)).store
    stored = [row for _, table in converted.tables(store) for row in table.to_pylist()]
    assert [(r["row"], r["messages"][1]["content"]) for r in stored] == [*enumerate(answers, 1)]
    assert not converted.unaccounted
