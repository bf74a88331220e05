import random
import re

import pytest

from dataprep_tests.support import chat, public_data, read_lines, verdict

ALLOWED = {"contamination_rate": {"fail": 1}}
WORDS = [f"w{n}" for n in range(20)]
QUESTION = " ".join(WORDS)
JAPANESE = "ある町に三つの橋があり、そのうち二つは石でできています。木の橋はいくつですか。"


def caught(project, evaluation, rows, **settings):
    project.write("eval.jsonl", evaluation)
    files = [{"path": "eval.jsonl"} | settings]
    build = project.build([*rows, chat("Clean?", "Yes")], decontaminate=files, checks=ALLOWED)
    assert {r["reason"] for r in build.rejects} <= {"contaminated"}
    return {r["row"]: r["detail"] for r in build.rejects}


def test_thirteen_words_in_a_row_are_an_overlap_and_twelve_are_not(project):
    rows = [
        chat("See " + " ".join(WORDS[3:16]), "ok"),
        chat("See " + " ".join(WORDS[3:15]), "ok"),
        chat("Recite", ",\n ".join(WORDS).upper()),
        chat("Hi", "Hello", system=QUESTION),
    ]
    evaluation = [{"question": "Nothing like the rest"}, {"question": QUESTION}]
    assert caught(project, evaluation, rows) == dict.fromkeys((1, 3), "overlaps eval.jsonl:2")


def test_cjk_overlaps_by_characters_whatever_their_width_and_punctuation(project):
    rows = [
        chat("問題：そのうち 二つは、石でできています！", "一つ"),
        chat("そのうち二つは石でできて", "ない"),
        chat("请问小明有５个苹果又买了3个一共有几个", "八个"),
        chat("ｶﾀｶﾅﾃﾞｶｶﾚﾀﾅｶﾞｲﾓﾝﾀﾞｲﾌﾞﾝ", "はい"),
    ]
    texts = [
        JAPANESE,
        "小明有5个苹果，又买了3个。一共有几个？",
        "カタカナデカカレタナガイモンダイブン",
    ]
    assert caught(project, [{"question": text} for text in texts], rows) == {
        1: "overlaps eval.jsonl:1",
        3: "overlaps eval.jsonl:2",
        4: "overlaps eval.jsonl:3",
    }


@pytest.mark.parametrize(
    "shape",
    [
        lambda question, answer: {"question": question, "answer": answer},
        lambda question, answer: {"instruction": "Answer in a few words.", "input": question},
        lambda question, answer: chat(question, answer),
        lambda question, answer: {"frage": question, "antwort": answer},
    ],
)
def test_a_short_question_is_found_inside_a_message_from_four_words(project, shape):
    evaluation = [shape("Which moon is largest?", "It is our own"), shape("Name a moon", "Io")]
    rows = [
        chat("which moon is LARGEST", "Titan"),
        chat("Be brief.\n\nWhich moon is largest? Say why.", "Titan"),
        chat("Which moon is", "Largest of all is Titan"),
        chat("Answer in a few words. Which is nearest?", "I think it is our own."),
        chat("Please name a moon", "Io"),
    ]
    assert list(caught(project, evaluation, rows)) == [1, 2]


def test_a_short_answer_matches_only_a_whole_message(project):
    evaluation = [{"question": QUESTION, "answer": "None of the above"}]
    rows = [chat("Which?", "none of the above."), chat("Which?", "None of the above fits.")]
    assert list(caught(project, evaluation, rows)) == [1]


def test_short_columns_are_caught_once_joined_into_one_message(project):
    row = {"instruction": " ".join(WORDS[:8]), "input": " ".join(WORDS[8:14]), "output": "Yes"}
    assert list(caught(project, [row], [chat(" ".join(WORDS[:14]), "No")])) == [1]


def test_an_evaluations_system_text_is_not_compared(project):
    evaluation = [chat("Name the largest moon", "Ganymede", system=QUESTION) | {"system": QUESTION}]
    rows = [chat(QUESTION, "ok"), chat("Name the largest moon", "Titan")]
    assert list(caught(project, evaluation, rows)) == [2]


def test_columns_and_ngram_narrow_the_comparison(project):
    evaluation = [{"question": QUESTION, "rubric": "give one mark for each step"}]
    rows = [chat("w4 w5 w6 w7 w8", "ok"), chat("give one mark for each step", "ok")]
    assert list(caught(project, evaluation, rows, columns="question", ngram=5)) == [1]


def test_the_match_named_is_the_one_that_shares_most(project):
    project.write("part.jsonl", [{"q": " ".join(WORDS[:13])}])
    project.write("whole.jsonl", [{"q": QUESTION}])
    rows, files = [chat(QUESTION, "ok"), chat("Q", "A")], ["part.jsonl", "whole.jsonl"]
    build = project.build(rows, decontaminate=files, checks=ALLOWED)
    assert [r["detail"] for r in build.rejects] == ["overlaps whole.jsonl:1"]


@pytest.mark.parametrize(
    ("content", "columns", "error"),
    [
        ([{"question": QUESTION}], ["question", "anwser"], "has no column `anwser`"),
        ([{"question": "Too short"}], [], "has no text to compare"),
        (f'{{"question": "{QUESTION}"}}\n{{"question": \n', [], "eval.jsonl, row 2"),
    ],
)
def test_an_evaluation_that_would_protect_too_little_fails(project, content, columns, error):
    project.write("eval.jsonl", content)
    files = [{"path": "eval.jsonl", "columns": columns}]
    result = project.configure([chat("Q", "A")], decontaminate=files).run()
    assert not result.published
    assert error in result.errors[0]


def test_too_much_overlap_blocks_the_build(project):
    project.write("eval.jsonl", [{"question": QUESTION}])
    rows = [chat(QUESTION, "ok"), chat("Q", "A")]
    result = project.configure(rows, decontaminate="eval.jsonl").run()
    found = verdict(result, "training_set", "contamination_rate")
    assert (result.published, found.status, found.value) == (False, "fail", 0.5)


def test_planted_gsm8k_rows_are_all_caught(project, record_property):
    path = public_data("gsm8k_test.jsonl")
    train, test = read_lines(public_data("gsm8k_train.jsonl")), read_lines(path)
    picked = random.Random(0).sample(range(len(test)), 100)
    planted = [{k: v.swapcase().replace(" ", " \t ") for k, v in test[n].items()} for n in picked]
    build = project.build(train + planted, decontaminate=path, max_length=4096)
    found = {r["row"]: int(r["detail"].rpartition(":")[2]) for r in build.rejects}
    assert [found.pop(len(train) + n + 1) for n in range(100)] == [n + 1 for n in picked]

    def runs(row):
        said = re.findall(r"\w+", f"{row['question']} {row['answer']}".lower())
        return {tuple(said[n : n + 13]) for n in range(len(said) - 12)}

    evaluated = set().union(*map(runs, test))
    record_property("also caught", found)
    assert set(found) == {n for n, row in enumerate(train, 1) if runs(row) & evaluated}


def test_a_table_whose_header_is_in_doubt_asks_for_its_columns(project):
    project.write("eval.csv", f"task\n{QUESTION}\nOne; two\nThree; four\n")
    result = project.configure([chat(QUESTION, "Yes")], decontaminate="eval.csv").run()
    assert not result.published and "Name its `columns`" in result.errors[0]


@pytest.mark.parametrize("address", ["ann@acme.org", "[EMAIL_7]"], ids=["raw", "redacted"])
def test_redaction_hides_no_overlap(project, address):
    asked = "Please find the last order that {} placed, and tell me where the parcel is now."
    leaked = asked.format("ann@acme.org")
    project.write("eval.jsonl", [{"question": asked.format(address)}])
    rows = [
        chat(leaked, "In Oslo."),
        chat(leaked, "In Rome.", system="Escalate to help@shop.org."),  # Now it is `[EMAIL_2]`.
        chat("Please send the invoice to ann@acme.org today.", "Done."),
    ]
    settings = {"decontaminate": "eval.jsonl", "checks": ALLOWED}
    project.build(rows, screen="flag", **settings)  # Its evaluation index must not be reused.
    build = project.build(rows, screen={"personal_data": "redact"}, **settings)
    assert build.reasons() == {1: "contaminated", 2: "contaminated"}


@pytest.mark.parametrize("columns", [[], ["question"]])
def test_a_short_question_is_found_above_its_choices(project, columns):
    choices = {"subject": "chemistry", "choices": ["wood", "iron", "glass"], "answer": 1}
    rows = [{"question": f"Which of these is {what}?"} | choices for what in ("metal", "heavy")]
    project.write("eval.jsonl", rows[:1])
    files = {"path": "eval.jsonl", "columns": columns}
    assert project.build(rows, decontaminate=files, checks=ALLOWED).reasons() == {1: "contaminated"}
