"""Reasoning, and templates that strip it from earlier turns."""

import pytest

from dataprep_tests.support import SMOLLM2, chat, reference_tokenizer, trl_template
from dataprep_tests.tokenization.labelling import assistant, label, template_file, user

QWEN3 = trl_template("qwen3")
THINKING = chat("3+4?", "<think>add</think>7", "Twice?", "<think>double</think>14")
FIRST_THOUGHT = "<think>\nadd\n</think>\n\n7<|im_end|>"
SECOND_THOUGHT = "<think>\ndouble\n</think>\n\n14<|im_end|>"


def test_rewritten_history_gives_each_turn_the_context_that_it_has_at_inference():
    found = label(THINKING, chat_template=QWEN3)
    assert found.trained == [[FIRST_THOUGHT], [SECOND_THOUGHT]]
    history = chat("3+4?", "7", "Twice?")["messages"]
    prompt = reference_tokenizer(SMOLLM2).apply_chat_template(
        history, chat_template=QWEN3.read_text(), add_generation_prompt=True, tokenize=False
    )
    assert found.texts[1] == f"{prompt}{SECOND_THOUGHT}\n"
    assert ([row["part"] for row in found.table], found.repairs) == ([0, 1], {"split_per_turn": 1})


@pytest.mark.parametrize(
    ("settings", "repairs"),
    [
        ({"rewritten_history": "last"}, {"history_stripped": 1}),
        ({"train": {"turns": "last"}}, {"history_stripped": 1}),
    ],
)
def test_rewritten_history_can_train_the_last_turn_alone(settings, repairs):
    found = label(THINKING, chat_template=QWEN3, **settings)
    assert (found.trained, found.repairs) == ([[SECOND_THOUGHT]], repairs)


def test_rewritten_history_can_be_rejected():
    detail = "the template drops the reasoning of message 2 (assistant)"
    found = label(THINKING, chat_template=QWEN3, rewritten_history="reject")
    assert found.rejects == [("content_dropped", detail)]


def test_everything_is_trained_once_where_history_is_rewritten():
    found = label(THINKING, chat_template=QWEN3, train={"turns": "everything"})
    assert found.trained == [found.texts]
    assert found.repairs == {"history_stripped": 1}


def test_reasoning_is_trained_although_a_user_has_the_last_word():
    found = label(chat("3+4?", "<think>add</think>7", "Thanks"), chat_template=QWEN3)
    assert found.trained == [[FIRST_THOUGHT]]


@pytest.mark.parametrize(
    "answer",
    [
        assistant("<think>add</think>7"),
        assistant("<think>\nadd\n</think>\n\n7"),
        assistant("add</think>7"),
        assistant("7", reasoning_content="add"),
        assistant("7", thinking="add"),
        assistant([{"type": "thinking", "thinking": "add"}, {"type": "text", "text": "7"}]),
    ],
)
def test_reasoning_is_the_same_however_it_is_written(answer):
    assert label([user("3+4?"), answer], chat_template=QWEN3).trained == [[FIRST_THOUGHT]]


def test_a_template_without_a_reasoning_field_gets_it_inline():
    rows = chat("Q", "<think>add</think> 7"), [user("Q"), assistant("7", reasoning="add")]
    found = label(*rows, chat_template="chatml")
    assert found.trained == [["<think>add</think> 7<|im_end|>"], [FIRST_THOUGHT]]
    assert found.repairs == {"reasoning_inlined": 1}


def test_an_answer_that_the_template_would_mistake_for_reasoning_stays_whole_or_is_rejected():
    found = label(chat("Q", "Write <think> and </think> around it."), chat_template=QWEN3)
    assert found.trained == [["Write <think> and </think> around it.<|im_end|>"]]
    turn = "{{ m.role }}:{{ m.content | replace(' </think> ', '\\n</think>\\n') }}{{ eos_token }}"
    cutting = template_file("{% for m in messages %}" + turn + "{% endfor %}")
    found = label(chat("Q", "Write </think> after it."), chat_template=cutting)
    assert found.rejects == [
        ("content_dropped", "the template cuts message 2 at the `</think>` that it mentions")
    ]
