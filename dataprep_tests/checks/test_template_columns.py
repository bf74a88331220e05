"""`unread_data` on tokens: a column that the template would have written."""

import pytest

from dataprep_tests.support import (
    SMOLLM2,
    chat,
    reference_tokenizer,
    trl_template,
    verdict,
)

pytestmark = pytest.mark.slow

ROW = chat("2+2?", "4")
BUDGETED = (
    "{% if thinking_budget is defined %}Think for {{ thinking_budget | int }} tokens.\n{% endif %}"
    "{% set ns = namespace(n=0) %}{% for turn in messages %}{% set task = turn.content %}"
    "<|im_start|>{{ turn.role }}\n{{ task }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def judged(project, rows, source=None, **settings):
    settings.setdefault("chat_template", project.write("budgeted.jinja", BUDGETED))
    return verdict(project.configure(rows, source, **settings).run(), "data_tokens", "unread_data")


@pytest.mark.parametrize(
    ("template", "name", "value"),
    [
        ("gptoss", "model_identity", "Abacus"),
        ("llama3_2", "date_string", "2025-03-01"),
        ("glm5", "clear_thinking", False),
        ("deepseekv4_1_flash", "thinking_mode", "chat"),
    ],
)
def test_it_stops_for_a_column_that_changes_what_transformers_writes(
    project, template, name, value
):
    path, first = trl_template(template), chat("1+1?", "2", "2+2?", "4")["messages"]
    first[1]["reasoning_content"] = "Count."
    write = reference_tokenizer(SMOLLM2).apply_chat_template
    given = {"chat_template": path.read_text(), "tokenize": False}
    assert write(first, **given, **{name: value}) != write(first, **given)
    project.configure([ROW, chat("3+3?", "6") | {name: value}], chat_template=path)
    found = verdict(project.run(), "data_tokens", "unread_data")
    assert (found.status, found.count, found.offenders[0].row) == ("fail", 1, 2)
    assert f"`{name}`" in found.summary


@pytest.mark.parametrize(
    ("outer", "inner"), [("options", "thinking_budget"), ("thinking_budget", "most")]
)
def test_a_nested_column_is_named_by_its_path(project, outer, inner):
    found = judged(project, [ROW | {outer: {inner: 64}}])
    assert found.status == "fail" and f"`ignore: [{outer}.{inner}]`" in found.advice


def test_the_templates_other_words_are_no_variables(project):
    row = ROW | {"task": "sums", "turn": 3, "namespace": "school", "tokens": 9, "n": 2}
    assert judged(project, [row]).status == "pass"


@pytest.mark.parametrize(
    ("row", "source", "settings"),
    [
        (ROW, {"columns": {"template_arguments": []}}, {}),
        (ROW, {}, {"chat_template": "chatml"}),
        ({"text": "Two and two make four."}, {}, {}),
    ],
)
def test_a_column_that_no_template_would_get_passes(project, row, source, settings):
    assert judged(project, [row | {"thinking_budget": 512}], source, **settings).status == "pass"


def test_moving_it_as_advised_writes_it(project):
    project.write(
        "f.py",
        "def move(row):\n"
        "    row['chat_template_kwargs'] = {'thinking_budget': row.pop('thinking_budget')}\n"
        "    return row\n",
    )
    rows, template = [ROW | {"thinking_budget": 512}], project.write("t.jinja", BUDGETED)
    build = project.build(rows, {"transform": "f.py:move"}, chat_template=template)
    assert verdict(build.result, "data_tokens", "unread_data").status == "pass"
    assert build.texts()[0].startswith("Think for 512 tokens.\n")


def test_ignoring_it_as_advised_builds(project):
    rows = [ROW | {"thinking_budget": 512}]
    assert judged(project, rows, {"ignore": ["thinking_budget"]}).status == "pass"
