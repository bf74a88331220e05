import csv
import datetime
import io
import json
import zipfile

import openpyxl
import pytest

from dataprep_assets import DataprepError
from dataprep_tests.sources.support import records

ROW = {"question": "Où, ça?", "answer": "007"}


@pytest.mark.parametrize(
    ("name", "content", "row"),
    [
        ("a.csv", 'question,answer\n"Où, ça?",007', 2),
        ("a.csv", "\ufeff Question ;ANSWER\r\n\r\n;\r\nOù, ça?;007\r\n", 4),
        ("a.csv", "Our FAQ, 2031\n\nquestion;answer\nOù, ça?;007\n", 4),
        ("a.csv", 'sep=,\n,question,answer,\n0,"Où, ça?",007,\n', 3),
        ("a.csv", 'question, answer\n"Où, ça?", "007"\n', 2),
        ("a.csv", 'answer, question\n007, "Où, ça?"\n', 2),
        ("a.tsv", "question\tanswer\rOù, ça?\t007\r", 2),
    ],
)
def test_the_way_a_table_is_saved_changes_nothing(project, name, content, row):
    assert records(project, name, content) == [(row, ROW)]


def test_cells_are_text_and_a_blank_answer_is_left_out(project):
    project.write("a.csv", "question,answer\na,007\nb,NA\nc,None\nd,\ne, 1.50\n")
    build = project.build(source={"path": "a.csv"}, checks={"empty_labels": {"fail": 1}})
    assert [text.split("assistant\n")[1] for text in build.texts()] == [
        f"{answer}<|im_end|>\n" for answer in ("007", "NA", "None", " 1.50")
    ]
    assert build.reasons() == {5: "empty_labels"}


def test_quoted_newlines_and_very_long_cells(project):
    text = io.StringIO()
    csv.writer(text).writerows([["question", "answer"], ['a\n"b"', "x" * 300_000], ["c", "d"]])
    assert records(project, "a.csv", text.getvalue()) == [
        (2, {"question": 'a\n"b"', "answer": "x" * 300_000}),
        (4, {"question": "c", "answer": "d"}),
    ]


def test_a_bad_row_costs_only_itself(project):
    content = b'question,answer\na\0,b\na,b,c\na\n"a"x,b\n\xff,b\nQuestion,Answer\na,b\n'
    reasons = ["invalid_encoding", *["invalid_row"] * 3, "invalid_encoding", "invalid_row"]
    good = {"question": "a", "answer": "b"}
    assert records(project, "a.csv", content) == list(enumerate([*reasons, good], 2))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("question,answer,Answer\na,b,c\n", "has `answer` twice"),
        ('question,answer\n"a,b\nc,d\n', "quote opened on line 2"),
        ("question,answer\na,b\n".encode("utf-16"), "`encoding:`"),
    ],
)
def test_a_table_whose_rows_cannot_be_told_is_refused(project, content, message):
    with pytest.raises(DataprepError, match=message):
        records(project, "a.csv", content)


def test_another_encoding_reads_once_it_is_named(project):
    content = "question;answer\nOù, ça?;007\n".encode("cp1252")
    assert records(project, "a.csv", content) == [(2, "invalid_encoding")]
    assert records(project, "a.csv", encoding="cp1252") == [(2, ROW)]


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def test_a_workbooks_cells_are_text(project):
    cells = ["007", 7, 0.1 + 0.2, True, datetime.date(2031, 4, 5), None]
    rows = [
        ["Our FAQ"],
        [],
        ["Question", "Answer"],
        *(["q", cell] for cell in cells),
    ]
    texts = ["007", "7", "0.3", "TRUE", "2031-04-05", ""]
    expected = [{"question": "q", "answer": text} for text in texts]
    content = workbook(notes=[["Read me"]], faq=rows)
    assert records(project, "a.xlsx", content) == list(enumerate(expected, 4))


def test_a_fraction_keeps_the_15_digits_that_a_spreadsheet_shows(project):
    content = workbook(faq=[[*ROW], ["q", 1234567.25], ["q", 2 / 3]])
    answers = [record["answer"] for _, record in records(project, "a.xlsx", content)]
    assert answers == ["1234567.25", "0.666666666666667"]


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.00001, "General", "0.00001"),
        (-2.5e-9, "General", "-0.0000000025"),
        (1.5e15, "0", "1500000000000000"),
        (6.02e23, "General", "6.02E+23"),
        (405, "000000", "000405"),
        (1234567, "00000", "1234567"),
        (78051120, "000\\-00\\-0000", "078-05-1120"),
        (405, '"C-"00000', "C-00405"),
        (405, "0.00", "405"),
        (405, '0 "kg"', "405"),
        (1.5, "[h]:mm", "36:00"),
        (1.5, "[h]:mm:ss", "36:00:00"),
        (100 + 1 / 86400, "[h]:mm", "2400:00:01"),
        (-1 / 48, "[hh]:mm", "-00:30"),
        (9.5 / 24, "h:mm", "9:30"),
        (9.5 / 24, "hh:mm:ss", "09:30:00"),
    ],
)
def test_a_number_or_a_duration_reads_as_it_is_typed(project, value, number_format, shown):
    book = openpyxl.Workbook()
    book.active.append([*ROW])
    book.active.append(["q", value])
    book.active["B2"].number_format = number_format
    book.save(project.folder / "a.xlsx")
    assert records(project, "a.xlsx") == [(2, {"question": "q", "answer": shown})]


def test_a_cell_that_is_merged_downwards_counts_for_each_of_its_rows(project):
    book = openpyxl.Workbook()
    sheet = book.active
    rows = ["FAQ"], ["question", "answer", "customer"], ["a", "A", 7], ["b"], ["c", "C"], ["d", "D"]
    for row in rows:
        sheet.append(row)
    for cells in "A1:C1", "B3:B4", "C3:D5":
        sheet.merge_cells(cells)
    book.save(project.folder / "a.xlsx")
    assert [(row, *record.values()) for row, record in records(project, "a.xlsx")] == [
        (3, "a", "A", "7"),
        (4, "b", "A", "7"),
        (5, "c", "C", "7"),
        (6, "d", "D", ""),
    ]


@pytest.mark.parametrize("part", ["xl/sharedStrings.xml", "xl/worksheets/sheet2.xml"])
def test_a_workbook_that_unpacks_past_the_limit_is_refused_unparsed(project, monkeypatch, part):
    monkeypatch.setattr("dataprep_assets.sources.readers.workbook.MAX_WORKBOOK_BYTES", 1 << 20)
    whole = zipfile.ZipFile(io.BytesIO(workbook(a=[[*ROW], ["a", "b"]])))
    with zipfile.ZipFile(project.folder / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in {*whole.namelist(), part}:
            archive.writestr(name, b"<" * (3 << 20) if name == part else whole.read(name))
    with pytest.raises(DataprepError, match=r"a\.xlsx: it unpacks to 3 MiB, .* at most 1 MiB"):
        records(project, "a.xlsx")


def test_of_two_sheets_with_data_one_has_to_be_chosen(project):
    content = workbook(old=[[*ROW], ["a", "b"]], new=[[*ROW], [*ROW.values()]])
    with pytest.raises(DataprepError, match=r"`sheet:` \(Sheet, old, new\)"):
        records(project, "a.xlsx", content)
    assert records(project, "a.xlsx", sheet="new") == [(2, ROW)]


def test_a_sheet_is_passed_over_only_without_known_columns_and_is_counted(project):
    content = workbook(a=[[*ROW], [*ROW.values()]], b=[["Questions", "Answer"], ["c", "d"]])
    with pytest.raises(DataprepError, match="`sheet:`"):
        records(project, "a.xlsx", content)
    project.write("a.xlsx", workbook(a=[[*ROW], [*ROW.values()]], notes=[["Read me"]]))
    repairs = project.build(source={"path": "a.xlsx"}).manifest["sources"]["a"]["repairs"]
    assert repairs == {"other_sheets_unread": 1}


def test_a_workbook_with_a_damaged_sheet_is_refused(project):
    whole, damaged = zipfile.ZipFile(io.BytesIO(workbook(a=[[*ROW], ["a", "b"]]))), io.BytesIO()
    with zipfile.ZipFile(damaged, "w") as archive:
        for name in whole.namelist():
            archive.writestr(name, whole.read(name).replace(b"</row>", b"</wor>"))
    with pytest.raises(DataprepError, match=r"a\.xlsx does not read as xlsx"):
        records(project, "a.xlsx", damaged.getvalue())


@pytest.mark.parametrize(
    "content",
    [
        "id,topic,task\n1,maths,a\n2,reasoning,b\n",
        ",task\n0,a\n1,b\n",
        'task,how\na,"x\ny, z, w"\nb,x\n',
    ],
)
def test_a_row_of_data_is_not_taken_for_the_header(project, content):
    assert [record["task"] for _, record in records(project, "a.csv", content)] == ["a", "b"]


def test_a_cell_with_messages_is_a_list_and_other_json_is_text(project):
    messages, text = [{"content": "Yo", "role": "assistant"}], io.StringIO()
    cells = [json.dumps(messages), '[{"value": 3}]', json.dumps(messages)[:-1]]
    csv.writer(text).writerows([["prompt", "completion"], *(["Hi", cell] for cell in cells)])
    (_, listed), (_, plain), (_, broken) = records(project, "a.csv", text.getvalue())
    assert (listed["completion"], plain["completion"]) == (messages, cells[1])
    assert broken == "invalid_json"
