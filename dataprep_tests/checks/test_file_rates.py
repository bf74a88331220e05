"""One bad file does not hide among a source's good ones."""

import pytest

from dataprep_tests.support import chat, numbered_chats

pytestmark = pytest.mark.slow

WORDS = " ".join(f"word{n}" for n in range(20))
BAD = {
    "rejected_rows": {"messages": 1},
    "empty_labels": chat("Why?", ""),
    "truncation_rate": chat("Why? " * 99, "So."),
    "personal_data": chat("Who?", "ann@acme.org"),
    "contamination_rate": chat(WORDS, "Yes."),
}


def failures(project, row, bad, rows, **settings):
    project.write("days/1.jsonl", [row, *numbered_chats(600)])
    project.write("days/2.jsonl", [row] * bad + numbered_chats(rows - bad))
    project.write("eval.jsonl", [chat(WORDS, "Yes.")])
    project.configure(sources="days", max_length=99, decontaminate="eval.jsonl", **settings)
    return [found for found in project.run().verdicts if found.status == "fail"]


@pytest.mark.parametrize("check", BAD)
def test_a_file_that_is_mostly_bad_fails_and_is_named(project, check):
    (found,) = failures(project, BAD[check], 16, 20)
    assert (found.check, found.value, found.fail) == (check, 0.8, 0.5)
    assert "days/2.jsonl" in found.summary
    assert {offender.file for offender in found.offenders} == {"days/2.jsonl"}


@pytest.mark.parametrize(
    ("bad", "rows", "fail", "fails"),
    [(10, 20, None, False), (11, 20, 0.1, True), (18, 19, None, False), (16, 20, 0.8, False)],
)
def test_the_limits(project, bad, rows, fail, fails):
    checks = {"rejected_rows": {"fail": fail}}
    assert bool(failures(project, BAD["rejected_rows"], bad, rows, checks=checks)) == fails


def test_a_rate_that_only_warns_does_so_for_a_file_too(project):
    assert failures(project, chat("Who?", "I am ChatGPT."), 20, 20) == []


@pytest.mark.parametrize(("long", "published"), [(2, True), (3, False)])
def test_a_tenth_of_a_source_may_be_too_long(project, long, published):
    rows = [BAD["truncation_rate"]] * long + numbered_chats(20 - long)
    assert project.configure(rows, max_length=99).run().published == published


@pytest.mark.parametrize(("bad", "failed"), [(1, []), (2, [("training_set", "rejected_rows")])])
def test_rows_that_cannot_be_written_count_as_rejected(project, bad, failed):
    rows = [{"question": f"What is {n}?", "answer": 2**70 if n < bad else n} for n in range(20)]
    result = project.configure(rows, {"format": "prompt", "keep_columns": "answer"}).run()
    assert [(v.asset, v.check) for v in result.verdicts if v.status == "fail"] == failed
