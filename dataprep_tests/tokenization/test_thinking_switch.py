"""Where nothing else sets a template's thinking switch, the row's own reasoning does."""

import json
import re
from collections import Counter

import pytest

from dataprep_tests.support import SMOLLM3, chat, reference_tokenizer, trl_template
from dataprep_tests.tokenization.labelling import (
    TOOLS,
    assistant,
    calling,
    label,
    result,
    system,
    template_file,
    user,
)
from dataprep_tests.tokenization.template.oracle import TOKENIZER

QWEN3 = {"tokenizer": TOKENIZER, "chat_template": trl_template("qwen3")}
THOUGHT = "<think>\nAdd.\n</think>\n4"
PLAIN, REASONED = chat("1+1?", "2"), chat("2+2?", THOUGHT)


def smollm3(row, **arguments):
    write = reference_tokenizer(SMOLLM3).apply_chat_template
    text = write(row["messages"], tokenize=False, **arguments)
    return re.sub("Today Date: .*", "Today Date: 01 January 2026", text)


def test_each_row_is_trained_in_the_mode_of_its_answers(project):
    build = project.build([PLAIN, REASONED, chat("3+3?", "6", "4+4?", "8")], tokenizer=SMOLLM3)
    assert build.texts() == [
        smollm3(PLAIN, enable_thinking=False),
        smollm3(REASONED, enable_thinking=True),
        smollm3(chat("3+3?", "6", "4+4?", "8"), enable_thinking=False),
    ]
    ended = [[f"{text}<|im_end|>" for text in texts] for texts in (["2"], [THOUGHT], ["6", "8"])]
    assert build.trained() == ended
    assert build.manifest["sources"]["data"]["repairs"] == {"thinking_turned_off": 2}


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        (PLAIN, {"template_arguments": {"enable_thinking": True}}),
        (PLAIN | {"enable_thinking": True}, {}),
        (PLAIN | {"chat_template_kwargs": {"enable_thinking": 1}}, {}),
        (chat("1+1?", "2", system="/think"), {}),
    ],
)
def test_a_mode_that_the_recipe_or_the_row_sets_stays(row, settings):
    found = label(row, tokenizer=SMOLLM3, **settings)
    assert (found.texts, found.trained) == ([smollm3(row)], [["2<|im_end|>"]])
    assert "Reasoning Mode: /think" in found.texts[0]


@pytest.mark.parametrize("answer", ["2", "<think>\n\n</think>\n\n2", "<think></think>2"])
@pytest.mark.parametrize("instructions", [None, "Be brief. /no_think"])
def test_the_empty_think_block_is_written_once_and_not_trained(answer, instructions):
    found = label(chat("1+1?", answer, system=instructions), tokenizer=SMOLLM3)
    expected = smollm3(chat("1+1?", "2", system=instructions), enable_thinking=False)
    assert (found.texts, found.trained) == ([expected], [["2<|im_end|>"]])


def test_a_chat_with_answers_of_both_sorts_gives_an_example_in_each_mode(project):
    texts = ("1+1?", "2", "2+2?", THOUGHT, "3+3?", "6", "And 2+2?", THOUGHT)
    build = project.build([chat(*texts)], tokenizer=SMOLLM3)
    assert build.texts() == [
        smollm3(chat(*texts[:6]), enable_thinking=False),
        smollm3(chat(*texts), enable_thinking=True),
    ]
    assert build.trained() == [["2<|im_end|>", "6<|im_end|>"], [f"{THOUGHT}<|im_end|>"] * 2]


def test_so_it_does_where_the_template_also_strips_history(project):
    texts = ("1+1?", THOUGHT, "2+2?", THOUGHT, "3+3?", "6")
    thought = "<think>\nAdd.\n</think>\n\n4<|im_end|>"
    assert project.build([chat(*texts)], **QWEN3).trained() == [
        [thought],
        [thought],
        ["6<|im_end|>"],
    ]


@pytest.mark.parametrize(
    ("settings", "mode", "trained"),
    [
        ({"train": {"turns": "last"}}, "/no_think", ["2"]),
        ({"rewritten_history": "last"}, "/no_think", ["2"]),
        ({"rewritten_history": "reject"}, "/think", [THOUGHT, "2"]),
    ],
)
def test_settings_that_want_one_example_get_one(settings, mode, trained):
    found = label(chat("2+2?", THOUGHT, "1+1?", "2"), tokenizer=SMOLLM3, **settings)
    assert found.trained == [[f"{text}<|im_end|>" for text in trained]]
    assert f"Reasoning Mode: {mode}" in found.texts[0]


def test_the_steps_of_one_exchange_share_a_mode():
    steps = [calling({"town": "Oslo"}, reasoning_content="Look."), result("Dry"), assistant("Dry.")]
    found = label({"messages": [user("Oslo?"), *steps], "tools": TOOLS}, **QWEN3)
    assert (len(found.kept), found.repairs) == (1, {})


def test_a_template_that_thinks_only_if_asked_is_asked():
    row = [user("2+2?"), assistant("4", reasoning_content="Add.")]
    found = label(row, PLAIN, tokenizer=TOKENIZER, chat_template=trl_template("gemma4_v5"))
    assert ["<|think|>" in text for text in found.texts] == [True, False]
    assert found.repairs == {"thinking_turned_on": 1}


def switched(condition, on, off):
    head = f"{{% if {condition} %}}{on}{{% else %}}{off}{{% endif %}}"
    turns = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
    prompt = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    return template_file(head + turns + prompt)


@pytest.mark.parametrize(
    ("condition", "on", "off"),
    [
        ("thinking", "Slow. ", "Fast. "),
        ("not skip_reasoning", "Slow. ", "Fast. "),
        ("deliberate", "Think first. ", "Fast. "),
        ("not terse", "/think ", "/no_think "),
        ("thinking_mode != 'disabled'", "Slow. ", "Fast. "),
    ],
)
def test_a_switch_is_found_by_its_name_or_by_what_it_writes(condition, on, off):
    found = label(REASONED, PLAIN, chat_template=switched(condition, on, off))
    assert [text.partition("<|im_start|>")[0] for text in found.texts] == [on, off]


def test_a_variable_of_another_meaning_is_left_unset():
    found = label(REASONED, PLAIN, chat_template=switched("cite", "Cite. ", "Chat. "))
    assert [text.partition("<|im_start|>")[0] for text in found.texts] == ["Chat. "] * 2


def test_the_fast_path_serves_a_row_whose_switch_was_set():
    found = label([system("Be brief."), user("1+1?"), assistant("2")], tokenizer=SMOLLM3)
    ((_, stored),) = found.conversations
    (given,) = found.labeller.prepared(stored, counts := Counter())
    assert found.labeller.layout_for(given).fast_path.example(given, counts).text == found.texts[0]


def test_a_pair_carries_its_mode_for_the_trainer(project):
    answers = [("2", "3"), (THOUGHT, "5"), ("4", "<think>\nGuess.\n</think>\n5")]
    rows = [{"prompt": f"Q{n}", "chosen": a, "rejected": b} for n, (a, b) in enumerate(answers)]
    examples = project.build(rows, tokenizer=SMOLLM3).examples()
    arguments = [json.loads(example["chat_template_kwargs"]) for example in examples]
    assert arguments == [{"enable_thinking": False}, {}, {}]


def test_a_prompt_has_no_answer_to_set_it(project):
    build = project.build([{"prompt": "1+1?"}], {"format": "prompt"}, tokenizer=SMOLLM3)
    ids = reference_tokenizer(SMOLLM3).encode(smollm3(chat("1+1?"), add_generation_prompt=True))
    assert build.manifest["splits"]["train"]["tokens"] == len(ids)
