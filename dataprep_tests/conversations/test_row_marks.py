"""What a row says beside its messages about what is trained, in spellings other than the cases'."""

import json

import pytest

from dataprep_tests.conversations.reading import read
from dataprep_tests.support import chat, trl_template
from dataprep_tests.tokenization.labelling import TOOLS, assistant, user

TWICE = chat("2+2?", "5", "Again.", "4")
LAST_ONLY = [["user: 2+2?", "(assistant: 5)", "user: Again.", "assistant: 4"]]


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        (TWICE | {"loss_mask": [False, True]}, {}),
        (TWICE | {"Loss Scale": "[1, 0, 1, 1]"}, {}),
        (TWICE | {"loss_scale": "last_round"}, {}),
        (TWICE | {"keep": [0, 1]}, {"columns": {"train": "keep"}}),
        ({"src": '["2+2?", "Again."]', "tgt": '["5", "4"]', "label": "[0, 1]"}, {}),
        (
            {"asked": ["2+2?", "Again."], "told": ["5", "4"], "label": [0, 1]},
            {"columns": {"prompt": "asked", "answer": "told"}},
        ),
    ],
)
def test_a_row_masks_its_answers(row, settings):
    found = read(row, **settings)
    assert (found.said, found.asked) == (LAST_ONLY, [])


@pytest.mark.parametrize(
    ("row", "detail"),
    [
        (TWICE | {"loss_mask": [0, 0, 1]}, "`loss_mask` has 3 flags for 4 messages"),
        ({"src": ["a", "b"], "tgt": ["c"]}, "it has 2 questions and 1 answers"),
        ({"src": ["Be brief.", "b"], "tgt": ["", "c"]}, "is blank"),
        ({"messages": None, "id": 1}, "its `messages` is null"),
        ({"messages": [user(None), assistant("Yo")]}, "message 1: its content is null"),
        ({"query": "When?", "answers": ["1820"]}, "as `answers.0` does"),
        ({"context": ["A.", "B."], "question": "Q?", "answer": "A"}, "The converter `json`"),
        ({"conversations": None}, "its `conversations` is null"),
        ({"query": "<audio>https://a.example/7</audio>", "response": "Rain."}, "`<audio>`"),
        ({"messages": [{"role": "user", "txt": "Hi"}, assistant("Yo")]}, "is the content"),
    ],
)
def test_what_does_not_fit_is_rejected_with_its_cause(row, detail):
    assert detail in read(row).results[0].detail


def test_html_about_an_image_stays_text():
    assert not read(chat("Is <img>cat</img> valid HTML?", "No.")).stopped


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [assistant("Oak is hard.")]},
        {"conversations": [{"from": "pretrain", "value": "Oak is hard."}]},
        {"conversation": [{"system": "", "input": "", "output": "Oak is hard."}]},
    ],
)
def test_a_document_may_stand_as_one_message(row):
    found = read(row, row, chat("Hi", "Yo"))
    assert (found.said, found.asked) == ([["text: Oak is hard."]] * 2 + ["wrong_type"], [])


@pytest.mark.parametrize(
    ("prefill", "completion", "whole"),
    [
        ('{"sum": ', "4}", '{"sum": 4}'),
        ("Sure.", [assistant(" It is 4.")], "Sure. It is 4."),
        ("[", "[0, 2], [3]]", "[[0, 2], [3]]"),
        ("3.", "14", "3.14"),
    ],
)
def test_a_completion_continues_a_prefill(prefill, completion, whole):
    (found,) = read(
        {"prompt": [user("2+2?"), assistant(prefill)], "completion": completion}
    ).results
    assert [(m.content, m.untrained) for m in found.messages[1:]] == [(whole, [[0, len(prefill)]])]


def test_a_prefill_may_open_the_reasoning():
    row = {"prompt": [user("2+2?"), assistant("<think>\n")], "completion": "Hm.</think>4"}
    assert read(row).said == [["user: 2+2?", "assistant: Hm. | 4"]]


def test_a_result_after_a_prefill_is_masked_too():
    rest = " Look.\nAction: f\nObservation: 4\nAnswer: 4"
    (found,) = read({"prompt": [user("2+2?"), assistant("Thought:")], "completion": rest}).results
    answer = found.messages[1]
    assert [answer.content[a:b] for a, b in answer.untrained] == ["Thought:", "Observation: 4\n"]


@pytest.mark.parametrize(("first", "second"), [("Five.", "Four."), ("It is", "It is 4.")])
def test_two_answers_are_no_prefill(first, second):
    (found,) = read({"prompt": [user("2+2?"), assistant(first)], "completion": second}).results
    assert "keep them from being joined" in found.detail


@pytest.mark.parametrize(("key", "tools"), [("tools", TOOLS), ("functions", json.dumps(TOOLS))])
def test_a_system_message_may_carry_the_tools(key, tools):
    carrier = {"role": "system", "content": "", key: tools}
    row = {"messages": [carrier, user("Hi"), assistant("Yo")]}
    first, second = read(row, chat("Hi", "Yo")).results
    assert (first.tools, second.tools, first.messages) == (TOOLS, None, second.messages)
    assert read(row | {"tools": [{"name": "other"}]}).said == ["invalid_tool_call"]
    assert read(row, ignore=key).results[0].tools is None


@pytest.mark.parametrize(
    "pieces",
    [
        (
            "Thought 1: Look.\nAction 1: Search[mill]\n",
            "Observation 1: Old.\nVery.\n",
            "Thought 2: So.",
        ),
        ("<search>mill</search>\n", "<information>Old.</information>", "\n<answer>1820</answer>"),
        (
            "<tool_call>{}</tool_call>",
            "<tool_response>1</tool_response>\n<tool_response>2</tool_response>",
            "",
        ),
        ("Action: add(2, 2)\n", "Observation: 4", ""),
        ("**Thought:** Hm.\n**Action:** add\n", "**Observation:** 4\n", "**Answer:** 4"),
        ("<llm-code>2+2</llm-code>\n", "<llm-code-output>4</llm-code-output>", " So 4."),
        ("```python\nprint(4)\n```\n", "```output\n4\n```", "\nIt is 4."),
    ],
)
def test_a_result_inside_an_answer_is_masked(pieces):
    before, result, _ = pieces
    found = read(chat("Go.", "".join(pieces)))
    assert found.results[0].messages[1].untrained == [[len(before), len(before + result)]]
    assert found.repairs == {"result_masked": 1}


@pytest.mark.parametrize(
    "answer",
    [
        assistant("Action: heat the water\nObservation: it boils"),
        assistant("Action: stock\nAction Input: {}\nObservation:"),
        assistant("<step><action>click</action><result>It opens.</result></step>"),
        assistant("Put it in <result>4</result>."),
        assistant("<search>a</search><information>b</information>", train=True),
    ],
)
def test_what_is_no_result_or_is_asked_for_stays_trained(answer):
    assert read({"messages": [user("Go."), answer]}).results[0].messages[1].untrained is None


@pytest.mark.parametrize(
    "thought",
    [
        "<think><code>2+2</code><interpreter>4</interpreter></think>4",
        "<think>Thought: Hm.\nAction: add\nObservation: 4\nThought: So.</think>4",
        "Thought: Hm.\nAction: add\nObservation: 4\nIt is four.",
    ],
)
def test_a_result_that_cannot_be_masked_exactly_costs_the_row(thought):
    assert read(chat("2+2?", thought)).said == ["unsupported_content"]


@pytest.mark.parametrize("template", [{}, {"chat_template": str(trl_template("qwen3"))}])
def test_a_result_after_reasoning_is_masked_in_the_tokens(project, template):
    answer = "<think>\nLook.\n</think>\n\n<search>mill</search><information>Old.</information>1820"
    (trained,) = project.build([chat("When?", answer)], **template).trained()
    assert "Look." in trained[0] and "<search>mill</search" in trained[0]
    assert ("Old" in "".join(trained), trained[-1]) == (False, "1820<|im_end|>")


def test_an_r1_style_row_does_not_train_its_bare_answer():
    row = {"problem": "What is 3+4?", "solution": "7", "answer": "7"}
    row["generations"] = ["<think>What is 3+4? Add them.</think>It is 7."]
    found = read(row)
    assert found.asked == ["generations"]
    assert read(row | {"generations": row["generations"][0]}).asked == ["generations"]
