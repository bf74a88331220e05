"""Answers that an unread column marks as failed are not trained unasked."""

import re

import pytest
import yaml

from dataprep_tests.conversations.reading import read
from dataprep_tests.support import chat, verdict


def rows_with(name, *values):
    def nested(value):
        for step in reversed(name.split(".")):
            value = {step: value}
        return value

    return [chat(f"What follows {n}?", f"{n + 1}.") | nested(v) for n, v in enumerate(values)]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("reward", (1, 1, 0)),
        ("reward", (0.7, 0.2, 0.0)),
        ("reward", ("1", "1", "0")),
        ("total_reward", (2.5, 3, -1.5)),
        ("rewards", ([1], [1], [1, 1, 0])),
        ("reward.value", (1, 1, 0)),
        ("correct", (True, True, False)),
        ("isCorrect", ("Yes", "Yes", "No")),
        ("answer_correct", ("TRUE", "TRUE", "FALSE")),
        ("correctness_score", (4, 3, 0)),
        ("metadata.success", (True, True, False)),
        ("info.eval.tests_passed", (True, True, False)),
        ("testsPassed", (True, True, False)),
        ("error", (None, "", "Timeout")),
        ("api_error", ("none", "", "E42")),
        ("label", (1, 1, -1)),
        ("thumbs", ("up", "up", "down")),
        ("feedback", ("positive", "positive", "negative")),
        ("rating", (1, 1, -1)),
        ("error_message", (None, "", "RateLimit")),
        ("resolved", (1, 1, 0)),
        ("deleted", (False, False, True)),
        ("failed", (False, False, True)),
        ("has_error", (0, 0, 1)),
        ("no_error", (True, True, False)),
        ("thumbs_up", (True, True, False)),
        ("thumbs_down", (False, False, True)),
        ("score", (1, 1, 0)),
        ("status", ("ok", "ok", "FAILED")),
        ("judge.verdict", ("pass", "pass", "fail")),
        ("finish_reason", ("stop", "stop", "length")),
    ],
)
def test_a_mark_of_failure_stops_the_run_in_any_spelling(name, values):
    (finding,) = read(*rows_with(name, *values)).findings
    assert finding.sighting.row == 3
    assert "holds a mark that the answer failed" in str(finding)
    assert not read(*rows_with(name, *values[:2])).stopped


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", (0, 1)),
        ("reward_id", (0, 1)),
        ("num_correct", (0, 1)),
        ("numCorrect", (0, 1)),
        ("correctAnswer", (0, 1)),
        ("n_failed", (0, 1)),
        ("error_count", (0, 1)),
        ("correct_index", (0, 1)),
        ("pass_rate", (0, 0.5)),
        ("score", (0, 1, 17)),
        ("toxicity_score", (0, 1)),
        ("status", (0, 200)),
        ("verified", (True, False)),
        ("reward", (None, 1)),
        ("error", (None, False, "")),
    ],
)
def test_ids_counts_and_tags_stop_nothing(name, values):
    assert not read(*rows_with(name, *values)).stopped


def test_a_mark_on_the_answer_itself_stops_it_too():
    row = chat("1+1?", "3")
    row["messages"][1]["reward"] = 0
    assert read(row).stopped


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        ({"prompt": "1+1?", "chosen": "2", "rejected": "3"}, {}),
        ({"prompt": "1+1?", "completion": "3", "label": False}, {}),
        ({"prompt": "1+1?"}, {"format": "prompt"}),
    ],
)
def test_data_that_imitates_no_failed_answer_goes_on(row, settings):
    assert not read(row | {"reward": 0}, **settings).stopped


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("reward", (1, 0, 1, -1)),
        ("reward", (0.5, -0.25, 2, 0)),
        ("Meta.isCorrect", (True, False, True, "no")),
        ("finish_reason", ("stop", "length", "stop", "content_filter")),
    ],
)
def test_both_lines_of_the_advice_work(project, name, values):
    rows, source = rows_with(name, *values), {"filters": {"drop_matching": "secret"}}
    outcome = project.configure(rows, source).run()
    found = verdict(outcome, "data_conversations", "unread_data")
    assert (outcome.published, found.status, found.offenders[0].row) == (False, "fail", 2)
    leave_out, ignore = map(yaml.safe_load, re.findall(r"`(\w+: .*?)`", found.advice))
    assert leave_out["filters"]["drop_matching"] == "secret"
    assert project.build(rows, leave_out).reasons() == {2: "filtered", 4: "filtered"}
    assert len(project.build(rows, ignore).provenance) == 4


def test_the_advised_filter_leaves_out_every_one_of_many_negative_rewards():
    rows = rows_with("reward", 1, *(-n / 100 for n in range(1, 21)))
    kept, *others = read(*rows, **yaml.safe_load(read(*rows).lines[0])).said
    assert (kept[-1], others) == ("assistant: 1.", ["filtered"] * 20)
