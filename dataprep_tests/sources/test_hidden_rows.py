"""Damage and odd quoting never lose, invent or alter rows without a word."""

import json

import pyarrow as pa
import pytest

from dataprep_assets import DataprepError
from dataprep_assets.sources.ids import id_text
from dataprep_assets.sources.model import MAX_ROW_BYTES
from dataprep_tests.sources.support import records
from dataprep_tests.sources.test_columnar import saved
from dataprep_tests.support import chat

LAST = {"question": "c", "answer": "d"}


@pytest.mark.parametrize(
    ("first", "second", "filler"),
    [
        ('{"text": "a 5" disk"}', '{"text": "a 3" disk"}', 1),
        ('{"text": "a 5" disk"}', '{"text": "a 3" disk"}', MAX_ROW_BYTES // 700),
        ('{"other": "a 5" disk"}', '{"text": "a 3" disk"}', 1),
        ('{"text": "open}', '{"text": "open}', 1),
        ('{"text": "a"', '{"text": "a"}}', 1),
        ('{"text": "a"} {"text": "b"}', '{"text": "a"}', 1),
    ],
)
def test_records_that_run_into_each_other_refuse_the_file(project, first, second, filler):
    texts = [json.dumps({"text": "x" * filler})] * 1000
    texts[99], texts[899] = first, second
    with pytest.raises(DataprepError, match=r"a\.json: .*record 100\b.* line 10[12]\b"):
        records(project, "a.json", "[\n" + ",\n".join(texts) + "]")


@pytest.mark.parametrize("content", ['say "hi" now', 'say "hi", now', 'use {"a": 1} here', "a\tb"])
def test_a_broken_array_is_refused_with_its_position(project, content):
    text = json.dumps([chat("a", "b"), chat("c", "HERE")], indent=1)
    line = text[: text.index("HERE")].count("\n") + 1
    with pytest.raises(DataprepError, match=f"a.json: record 2 is not valid JSON on line {line}: "):
        records(project, "a.json", text.replace("HERE", content))


@pytest.mark.parametrize(
    ("line", "count"), [("x" * MAX_ROW_BYTES, 1), ("x" * 9999, 1700)], ids=["long", "many"]
)
def test_a_huge_quoted_cell_costs_its_row_and_its_lines_are_no_rows(project, line, count):
    content = 'question,answer\na,"' + f"{line}\n" * count + 'not,a row\n""nor"",this"\nc,d\n'
    assert records(project, "a.csv", content) == [(2, "row_too_large"), (count + 4, LAST)]


@pytest.mark.parametrize(
    "rows", ['a,"He said "hi" and\nnot,a row\nend"\n', '"5 disk,a\nb,c\nd,size 5"\n']
)
def test_a_stray_quote_that_blurs_where_rows_end_refuses_the_table(project, rows):
    with pytest.raises(DataprepError, match="the quote opened on line 2 is still open"):
        records(project, "a.csv", f"question,answer\n{rows}c,d\n")


@pytest.mark.parametrize(
    ("written", "answers"),
    [
        (['"To be or not"', '"Hi," she said'], None),
        (['a 5" disk', 'say "hi"'], None),
        (['"Open', "plain"], None),
        (['"He said ""hi"""', "plain"], ['He said "hi"', "plain"]),
        (['"two\nlines"', '"a\ttab"'], ["two\nlines", "a\ttab"]),
        (['"one, two"', '"a ""b"" c"'], ["one, two", 'a "b" c']),
    ],
)
def test_quotes_in_tsv_enclose_cells_if_a_row_needs_that_and_are_text_if_one_is_no_csv(
    project, written, answers
):
    content = "question\tanswer\n" + "".join(f"q\t{cell}\n" for cell in written)
    found = records(project, "a.tsv", content)
    assert [record["answer"] for _, record in found] == (answers or written)


@pytest.mark.parametrize(
    ("written", "where", "as_csv"),
    [
        (['"Open', 'close"'], "line 2", ["Open\nq\tclose"]),
        (["plain", '"To be, or not"'], "line 3", ["plain", "To be, or not"]),
        (['"Hi," she said', *['"a ""b"""'] * 2000], "line 2 and line 3", None),
    ],
)
def test_tsv_that_shows_neither_or_both_asks_which(project, written, where, as_csv):
    project.write("a.tsv", "question\tanswer\n" + "".join(f"q\t{cell}\n" for cell in written))
    with pytest.raises(DataprepError, match=f"see {where}. Set `quoting: none` .* `quoting: csv`"):
        records(project, "a.tsv")
    for quoting, answers in (("none", written), ("csv", as_csv))[: 1 + bool(as_csv)]:
        assert [r["answer"] for _, r in records(project, "a.tsv", quoting=quoting)] == answers


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"input": {"n": 123456789012345678901234567890}}', None),
        ('{"answer": [-9223372036854775809, 1e+30]}', None),
        ('{"text": "a", "text": "a"}', None),
        ('{"text": "a", "text": "b"}', "invalid_row"),
        ('{"a": [{"b": 1, "b": true}], "c": "\\u003a"}', "invalid_row"),
        ('{"a": 1e999}', "invalid_json"),
        *(('{"a": ' + "[" * n + "]" * n + "}", None) for n in (253,)),
        *(('{"a": ' + "[" * n + "1" + "]" * n + "}", "too_deep") for n in (254, 990)),
    ],
    ids=lambda value: str(value)[:30],
)
def test_json_is_read_exactly_or_rejected(project, text, expected):
    for name, content in (("a.jsonl", text), ("a.json", f"[{text}]")):
        ((_, found),) = records(project, name, content)
        assert found == expected if expected else repr(found) == repr(json.loads(text))


@pytest.mark.parametrize("kind", [pa.string_view(), pa.dictionary(pa.int32(), pa.string())])
def test_rows_that_share_a_large_buffer_are_not_too_large(project, kind):
    texts = [letter * (MAX_ROW_BYTES // 2) for letter in "abc"]
    found = records(project, "a.arrow", saved(pa.table({"text": pa.array(texts, kind)}), "file"))
    assert [record == {"text": texts[row - 1]} for row, record in found] == [True] * 3


@pytest.mark.parametrize(
    "spellings",
    [
        (7, 7.0, "7", "7.0", " 7.00 "),
        (-7, -7.0, "-7.0"),
        (10**16, 1e16, "1e+16"),
        (1.5, "1.5"),
        (None, "", " "),
    ],
)
def test_an_id_is_the_same_in_every_kind_of_file(spellings):
    assert len(set(map(id_text, spellings))) == 1


def test_ids_that_differ_stay_apart():
    ids = ["7", "007", "1.1", "1.10", "1e5", "100000", "v1.0", "v1", 2**64, 2**64 + 1]
    assert len(set(map(id_text, ids))) == len(ids)
