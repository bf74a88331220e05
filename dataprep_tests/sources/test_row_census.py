"""The census finds every row that is left out, and misses none that is there."""

import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataprep_assets.recipe.source import Reading
from dataprep_assets.sources import row_census
from dataprep_assets.sources.model import Reader, SourceFile
from dataprep_assets.sources.readers import READERS

TEXT = st.text('ab ,;"\n\\{}[]é', min_size=1, max_size=12).map(lambda text: f"x{text}")
ROWS = st.lists(st.fixed_dictionaries({"prompt": TEXT, "answer": TEXT}), min_size=1, max_size=6)


@pytest.fixture(scope="module")
def missing(tmp_path_factory):
    path = tmp_path_factory.mktemp("census") / "data"

    def missing(file_type, text, stored, **reading):
        size = path.write_bytes(text.encode())
        file = SourceFile(
            label="",
            path=path,
            file_type=file_type,
            compression=None,
            size=size,
            hash="",
            chunks=[],
        )
        reader = Reader(file, file.whole, Reading(**reading), frozenset({"prompt", "answer"}))
        return row_census.take_census(reader, set(stored)).missing

    return missing


def as_csv(rows):
    """The text, and the line on which each row starts."""
    text, starts = io.StringIO(), []
    writer = csv.DictWriter(text, ["prompt", "answer"])
    writer.writeheader()
    for row in rows:
        starts.append(text.getvalue().count("\n") + 1)
        writer.writerow(row)
    return text.getvalue(), starts


@settings(max_examples=40)
@given(ROWS)
def test_each_row_that_is_left_out_is_found(missing, rows):
    numbers = range(1, len(rows) + 1)
    files = {
        "csv": as_csv(rows),
        "json": (json.dumps(rows, indent=1), numbers),
        "jsonl": ("\n \n".join(map(json.dumps, rows)), range(1, 2 * len(rows), 2)),
    }
    for file_type, (text, starts) in files.items():
        assert missing(file_type, text, starts) == []
        for lost in starts:
            assert lost in missing(file_type, text, set(starts) - {lost})


@pytest.mark.parametrize(
    ("file_type", "text", "stored", "expected"),
    [
        ("csv", 'Export of 3 May\n\nprompt,answer\n,\n5" disk,"a\nb"\n"",""\nq,a', [5, 8], []),
        ("tsv", 'prompt\tanswer\n"To be\tor not\nq\ta\n', [2, 3], []),
        ("json", '{"a": 1}\n{\n"a": 2}', [1], [2]),
        ("json", '[{"a": 1}, ' + "[" * 9999 + "]" * 9999 + ', {"a": 2}]', [1, 3], [2]),
        ("json", '{"v": [1], "data": [{}, {}, {}, {}]}', [1, 3], [2, 4]),
        ("json", '[{"role": "user"}, {"role": "assistant"}]', [1], []),
        ("jsonl", '\ufeff\n{"a": 1}\r\n\u3000\nnot JSON', [2], [4]),
        ("txt", "\n\nOne\n\nTwo\n", [], [1]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_no_row(missing, file_type, text, stored, expected):
    assert missing(file_type, text, stored) == expected


def test_values_that_cross_the_blocks_of_a_large_file(missing, monkeypatch):
    monkeypatch.setattr(row_census, "_BLOCK", 8)
    rows = [{"text": "x" * size, "n": 10**size} for size in range(40)]
    assert missing("json", json.dumps(rows), range(1, 40)) == [40]
    assert missing("jsonl", "\n".join(map(json.dumps, rows)), range(1, 40)) == [40]


def test_every_file_type_has_a_census():
    assert row_census.COUNTERS.keys() == READERS.keys()
