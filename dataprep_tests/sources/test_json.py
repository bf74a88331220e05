import gzip
import io
import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dataprep_assets import DataprepError
from dataprep_assets.reasons import Rejected
from dataprep_assets.sources.model import MAX_ROW_BYTES, UnreadableFile
from dataprep_assets.sources.readers.json_splitter import split_elements
from dataprep_assets.sources.readers.json_text import parse_exactly
from dataprep_tests.sources.support import records

A, B = {"text": "a"}, {"text": "b"}
TEXT = st.text('ab"\\[]{},: \n日\u2028', max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


class Trickle(io.StringIO):
    """A stream that gives a few characters at a time, so that blocks end everywhere."""

    def __init__(self, text, block):
        super().__init__(text)
        self.block = block

    def read(self, size):
        return super().read(self.block)


@given(st.lists(VALUES, max_size=4), st.integers(1, 7), st.sampled_from([None, 1]), st.booleans())
def test_an_array_splits_into_what_json_loads_gives(values, block, indent, escaped):
    text = " " + json.dumps(values, indent=indent, ensure_ascii=escaped)
    assert [
        json.loads(element.text) for element in split_elements(Trickle(text, block))
    ] == json.loads(text)


@given(st.lists(st.dictionaries(TEXT, VALUES, max_size=2), max_size=3), st.integers(1, 7))
def test_so_do_objects_that_follow_each_other(values, block):
    text = "\n".join(json.dumps(value, indent=1) for value in values)
    assert [json.loads(element.text) for element in split_elements(Trickle(text, block))] == values


def test_an_array_cut_anywhere_is_refused():
    text = json.dumps([{"a": ['x"]', {}]}, {"b": "\\"}])
    for end in range(1, len(text)):
        with pytest.raises(UnreadableFile, match="not closed"):
            list(split_elements(Trickle(text[:end], 3)))


def test_a_bad_line_costs_only_itself(project):
    content = (
        b'\xef\xbb\xbf{"text": "a"}\r\n\r\n{"text": "ok \\ud83d"}\n{"text": "\xff"}\n'
        + '{"text": "x\u2028y"}\n[1]\n{"text": NaN}\n{"text": "cut'.encode()
    )
    assert records(project, "a.jsonl", content) == [
        (1, A),
        (3, "invalid_encoding"),
        (4, "invalid_encoding"),
        (5, {"text": "x\u2028y"}),
        (6, "invalid_row"),
        (7, {"text": None}),
        (8, "invalid_json"),
    ]


def test_a_bad_element_whose_syntax_is_whole_costs_only_itself(project):
    content = b'[{"text": "a"}, {"text": 1e999}, {"text": "\xff"}, 7, {"Text ": "b"}]'
    expected = [A, "invalid_json", "invalid_encoding", "invalid_row", B]
    assert records(project, "a.json", content) == list(enumerate(expected, 1))


@pytest.mark.parametrize(("name", "frame"), [("a.jsonl", "{}\n{}\n"), ("a.json", "[{},{}]")])
def test_a_huge_row_costs_only_itself(project, name, frame):
    content = frame.format(json.dumps({"text": "x" * MAX_ROW_BYTES}), json.dumps(B))
    assert records(project, name, content) == [(1, "row_too_large"), (2, B)]


LINES = b'{"text": "a"}\n{"text": "b"}\n'


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("lines.json", LINES, {}),
        ("array.jsonl", json.dumps([A, B], indent=1), {}),
        ("a.JSONL.GZ", gzip.compress(LINES[:14]) + gzip.compress(LINES[14:]), {}),
        ("a.jsonl.zst", pa.compress(LINES, "zstd", asbytes=True), {}),
        ("a.json.gz", gzip.compress(json.dumps([A, B]).encode()), {}),
        ("a.jsonl", LINES.decode().encode("utf-16"), {"encoding": "utf-16"}),
        ("a.dat", LINES, {"file_type": "jsonl"}),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_the_same_rows_however_they_are_saved(project, name, content, settings):
    assert records(project, name, content, **settings) == [(1, A), (2, B)]


@pytest.mark.parametrize(("suffix", "codec"), [("gz", "gzip"), ("zst", "zstd")])
def test_a_compressed_file_cut_short_is_refused(project, suffix, codec):
    with pytest.raises(DataprepError, match=rf"a\.jsonl\.{suffix}"):
        records(project, f"a.jsonl.{suffix}", pa.compress(LINES * 9, codec, asbytes=True)[:-5])


@pytest.mark.parametrize(
    ("content", "hint"),
    [("```json\n[]", "Remove what stands around"), ("[{}]".encode("utf-16"), "`encoding:`")],
)
def test_a_file_that_is_no_json_says_why(project, content, hint):
    with pytest.raises(DataprepError, match=hint):
        records(project, "a.json", content)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"a": "\t"}', "Invalid control character"),
        *((cut + end, "it breaks off") for cut in ('{"a": "b', '{"a": [1') for end in ("", "\r\n")),
    ],
)
def test_broken_json_is_described_in_a_sentence(text, problem):
    with pytest.raises(Rejected) as raised:
        parse_exactly(text)
    assert raised.value.detail.startswith(f"not valid JSON: {problem} near ")
