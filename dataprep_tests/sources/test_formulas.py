"""A workbook's formula reads as its saved result. Without one, a row that needs it is rejected."""

import io
import zipfile

import openpyxl
import pytest

from dataprep_assets.reasons import Rejected
from dataprep_tests.sources.support import conversations
from dataprep_tests.support import LENIENT, verdict

UNSAVED = b'<c r="C2"><f>A2</f><v /></c>'


def workbook(column, cell=UNSAVED, *, calculated=True):
    """Its first row has the given XML for a third cell."""
    book, saved, edited = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in (["instruction", "output", column], ["Say", "Hi", "=A2"], ["Wave", "Bye"]):
        book.active.append(row)
    book.calculation.fullCalcOnLoad = not calculated
    book.save(saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(edited, "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b"<v></v>", b"<v />").replace(b"<v/>", b"<v />")
            assert UNSAVED in content or "sheet1" not in name
            new.writestr(name, content.replace(UNSAVED, cell))
    return edited.getvalue()


def first_prompt(project, content, **settings):
    project.write("a.xlsx", content)
    (_, first), (_, second) = conversations(project.configure(source={"path": "a.xlsx"} | settings))
    assert not isinstance(second, Rejected) or "filters" in settings
    return first.reason if isinstance(first, Rejected) else first.messages[0].content


def test_the_row_is_rejected_with_the_cause(project):
    project.write("a.xlsx", workbook("input"))
    build = project.build(source={"path": "a.xlsx"}, checks=LENIENT)
    (reject,) = build.rejects
    assert (reject["row"], build.trained()) == (2, [["Bye<|im_end|>"]])
    assert "`input` (C2) is a formula with no saved result" in reject["detail"]


@pytest.mark.parametrize(
    ("cell", "calculated", "expected"),
    [
        (b'<c r="C2" t="str"><f>A2</f><v>Say</v></c>', True, "Say\n\nSay"),
        (b'<c r="C2" t="str"><f>""</f><v></v></c>', True, "Say"),
        (b'<c r="C2"><f>1-1</f><v>0</v></c>', True, "Say\n\n0"),
        (b'<c r="C2"><f>A2</f><v>0</v></c>', False, "missing_field"),
        (b'<c r="C2" t="str"><f>A2</f></c>', True, "missing_field"),
        (b"<c><f>A2</f></c>", True, "missing_field"),
    ],
)
def test_an_empty_text_is_a_result_and_a_writers_zero_is_none(project, cell, calculated, expected):
    assert first_prompt(project, workbook("input", cell, calculated=calculated)) == expected


@pytest.mark.parametrize(
    ("column", "settings", "expected"),
    [
        ("id", {}, "Say"),
        ("length", {}, "Say"),
        ("input", {"ignore": ["input"]}, "Say"),
        ("length", {"filters": {"where": {"length": {"max": 9}}}}, "missing_field"),
        ("length", {"transform": "f:same"}, "missing_field"),
        ("input", {"filters": {"exclude": {"output": "Hi"}}}, "filtered"),
    ],
)
def test_only_a_column_that_is_needed_costs_the_row(project, column, settings, expected):
    project.write("f.py", "def same(row):\n    return row\n")
    assert first_prompt(project, workbook(column), **settings) == expected


@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        ("ratio", b'<c r="C2" t="e"><f>1/0</f><v>#DIV/0!</v></c>', "Say"),
        ("note", b'<c r="C2" t="e"><v>#N/A</v></c>', "Say"),
        ("input", b'<c r="C2" t="e"><v>#REF!</v></c>', "wrong_type"),
        ("split", b'<c r="C2" t="e"><v>#N/A</v></c>', "wrong_type"),
    ],
)
def test_so_does_an_error(project, column, cell, expected):
    assert first_prompt(project, workbook(column, cell)) == expected


def test_an_unread_column_of_formulas_is_not_taken_for_empty(project):
    project.write("a.xlsx", workbook("passage"))
    outcome = project.configure(source={"path": "a.xlsx"}).run()
    assert verdict(outcome, "a_conversations", "unread_data").status == "fail"
