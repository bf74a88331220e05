import datetime
import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep_assets import DataprepError
from dataprep_tests.sources.support import records

ROWS = [{"text": str(number)} for number in range(600)]


def saved(table, container, batch=300):
    sink = pa.BufferOutputStream()
    if container == "parquet":
        pq.write_table(table, sink, row_group_size=batch)
    else:
        with getattr(pa.ipc, f"new_{container}")(sink, table.schema) as writer:
            writer.write_table(table, batch)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    ("name", "container"), [("a.parquet", "parquet"), ("a.arrow", "stream"), ("a.arrow", "file")]
)
def test_every_container_gives_the_same_rows(project, name, container, compressed):
    content = saved(pa.Table.from_pylist(ROWS), container)
    name, content = (f"{name}.gz", gzip.compress(content)) if compressed else (name, content)
    assert records(project, name, content) == list(enumerate(ROWS, 1))


def test_a_stream_cut_between_batches_fails_the_source(project):
    table = pa.Table.from_pylist(ROWS[:6])
    whole, first = saved(table, "stream", 3), saved(table[:3], "stream")[:-8]
    assert whole.startswith(first)
    assert pa.ipc.open_stream(first).read_all().num_rows == 3  # Arrow itself sees nothing wrong.
    project.write("a.arrow", first)
    result = project.configure(source={"path": "a.arrow"}).run()
    assert not result.published
    assert "a.arrow: the Arrow stream has no end marker" in str(result.errors)


@pytest.mark.parametrize("container", ["parquet", "stream", "file"])
def test_no_cut_reads_silently(project, container):
    content = saved(pa.Table.from_pylist(ROWS[:6]), container, 3)
    name = "a.parquet" if container == "parquet" else "a.arrow"
    for end in [*range(0, len(content), 56), len(content) - 4]:
        with pytest.raises(DataprepError, match=name):
            records(project, name, content[:end])


def test_two_streams_joined_are_not_read_as_the_first(project):
    with pytest.raises(DataprepError, match="more data follows"):
        records(project, "a.arrow", saved(pa.Table.from_pylist(ROWS[:2]), "stream") * 2)


def test_typed_columns_read_as_json_would_hold_them(project):
    columns = {
        "Score": [float("nan")],
        "day": [datetime.date(2031, 4, 5)],
        "kind": pa.array(["a"]).dictionary_encode(),
        "messages": [[{"role": "user", "name": None}, {"role": "tool", "name": "add"}]],
        "free": pa.array(['{"note": null}'], pa.json_()),
    }
    expected = {
        "score": None,
        "day": "2031-04-05",
        "kind": "a",
        "messages": [{"role": "user"}, {"role": "tool", "name": "add"}],
        "free": {"note": None},
    }
    assert records(project, "a.arrow", saved(pa.table(columns), "file")) == [(1, expected)]


def test_a_bad_value_costs_only_its_row(project):
    table = pa.table({"text": pa.array([b"a", b"\xff", b"c"]).view(pa.string())})
    expected = [{"text": "a"}, "invalid_encoding", {"text": "c"}]
    assert records(project, "a.arrow", saved(table, "stream")) == list(enumerate(expected, 1))
