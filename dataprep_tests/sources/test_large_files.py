"""Memory follows the bytes of a shard, and time the cells that hold something."""

import gzip
import json
import tracemalloc

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep_assets import DataprepError
from dataprep_assets.conversations import tasks
from dataprep_assets.pipeline.stages import CONVERSATIONS
from dataprep_assets.sources import chunking
from dataprep_assets.sources.model import MAX_ROW_BYTES
from dataprep_assets.sources.readers import columnar, json_text, workbook
from dataprep_tests.sources.support import records
from dataprep_tests.support import Project, chat, numbered_chats


def conversations_record(project):
    return project.materialize(CONVERSATIONS.of("data"))


def counting(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given[0]) or function(*given))
    return calls


@pytest.mark.parametrize("column", ["tools", "note"])
def test_a_shard_s_size_counts_all_that_it_holds(project, monkeypatch, column):
    monkeypatch.setattr(tasks, "CHUNK_BYTES", 100_000)
    row = chat("Hi", "Yo") | {column: [{"name": "f", "description": "x" * 22_000}]}
    project.write("data.jsonl.gz", gzip.compress(f"{json.dumps(row)}\n".encode() * 50))
    project.configure(source={"path": "data.jsonl.gz", "keep_columns": "note"})
    sizes = [shard.size for _, shard in conversations_record(project).shards()]
    assert sum(sizes) > 50 * 22_000 and max(sizes) < 130_000


def test_rejected_rows_are_not_held_until_their_shard_is_written(project):
    broken = b'{"text": "' + b"x" * (1 << 20) + b"\n"
    project.write("data.jsonl.gz", gzip.compress(b'{"text": "a"}\n' + broken * 60, 1))
    project.configure(source={"path": "data.jsonl.gz"})
    tracemalloc.start()
    try:
        assert conversations_record(project).reasons == {"invalid_json": 60}
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()


def test_the_format_does_not_depend_on_how_the_file_grew(tmp_path, monkeypatch):
    for module in (chunking, tasks):
        monkeypatch.setattr(module, "CHUNK_BYTES", 1000)
    rows = numbered_chats(12) + [{"prompt": "Hi", "completion": "Yo"}] * 50
    fresh, grown = Project(tmp_path / "fresh"), Project(tmp_path / "grown")
    conversations_record(grown.configure(rows[:2]))
    formats = [conversations_record(each.configure(rows)).formats for each in (fresh, grown)]
    assert formats == [{"data.jsonl": "messages"}] * 2


@pytest.mark.parametrize("name", ["data.jsonl", "data.json", "data.parquet"])
def test_rows_past_the_limit_are_counted_unparsed(project, monkeypatch, name):
    rows = numbered_chats(3000)
    project.write(name, rows if name == "data.jsonl" else json.dumps(rows))
    if name == "data.parquet":
        pq.write_table(pa.Table.from_pylist(rows), project.folder / name)
    parsed = counting(monkeypatch, json_text, "_parsed_quickly")
    batches = counting(monkeypatch, columnar, "_rows")
    counts = conversations_record(project.configure(source={"path": name, "limit": 5})).counts
    assert (counts["rows"], counts["unread"]) == (5, 2995)
    assert 0 < len(parsed) + sum(map(len, batches)) < 1000


def test_formatting_far_to_the_right_is_no_data(project, monkeypatch):
    book = openpyxl.Workbook()
    book.active.append(["question", "answer"])
    for row in range(2, 60):
        book.active[f"XFD{row}"].number_format = "0.00"
    book.active["A59"], book.active["B59"] = "a", "b"
    book.save(project.folder / "a.xlsx")
    converted = counting(monkeypatch, workbook, "_cell_text")
    assert records(project, "a.xlsx") == [(59, {"question": "a", "answer": "b"})]
    assert len(converted) < 10


@pytest.mark.slow
def test_one_huge_value_repeated_in_parquet_is_unpacked_a_few_rows_at_a_time(project, monkeypatch):
    texts = pa.DictionaryArray.from_arrays([0] * 60 + [1], ["a" * (MAX_ROW_BYTES + 1), "fine"])
    path = project.folder / "a.parquet"
    pq.write_table(pa.table({"text": texts}), path, compression="zstd", store_schema=False)
    held, rows = [], columnar._rows
    monkeypatch.setattr(
        columnar, "_rows", lambda *given: held.append(pa.total_allocated_bytes()) or rows(*given)
    )
    found = [record for _, record in records(project, "a.parquet")]
    assert found == ["row_too_large"] * 60 + [{"text": "fine"}]
    assert max(held) < 15 * MAX_ROW_BYTES


@pytest.mark.slow
def test_a_row_group_of_huge_rows_is_refused_without_being_unpacked(project):
    table = pa.table({"text": pa.chunked_array([pa.array(["a" * (17 << 20)])] * 16)})
    pq.write_table(table, project.folder / "a.parquet", compression="zstd", use_dictionary=False)
    with pytest.raises(DataprepError, match=r"a\.parquet: rows 1 to 16 unpack to 272 MiB"):
        records(project, "a.parquet")
