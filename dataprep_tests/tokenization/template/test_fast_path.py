"""The fast path gives a row what the general path gives it with transformers alone."""

import json
import random
from collections import Counter

import pytest

from dataprep_assets.conversations.quick_json import cached_json, parse_stored
from dataprep_tests.support import trl_template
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
from dataprep_tests.tokenization.template import oracle

PLAIN = [user("Q"), assistant("A")]
WORDS = ["Oslo", "rain", "富士", "7", '"', "\\", "{}", "\n", " ", "/no_think", "Zq000001Z"]
MARKUP = ["</think>", "<think>", "<|im_end|>", "<tool_response>", "</tool_response>", "[INST]"]
VALUES = [1, 1.0, -0.0, 1e20, 1e-7, 2**70, True, None, "é\n", [], {}, {"a": [1, {"b": "c"}]}]
OTHER_TRAINING = [{"turns": "everything"}, {"roles": ["tool", "assistant"]}, {"terminators": "all"}]
TRAINING = [{}, {}, {}, {"turns": "last"}, {"terminators": "last"}, *OTHER_TRAINING]


def random_rows(seed, outlines, rows):
    """Some rows of each outline, so that what was learned from one is used for the others."""
    for number in range(outlines * rows):
        yield random_row(*(random.Random(f"{seed} {n}") for n in (number // rows, -number - 1)))


def random_row(shape, data):
    def text():
        left, right = (shape.choice(["", "", "", "", " ", "\n", "\n\n", "\u2003"]) for _ in "lr")
        words = data.choices(WORDS + MARKUP * (data.random() < 0.04), k=data.randint(1, 3))
        return f"{left}{''.join(words).strip() or 'x'}{right}"

    def more():
        flag = {"train": False} if shape.random() < 0.05 else {}
        return flag | ({"reasoning_content": text()} if thinks and shape.random() < 0.8 else {})

    thinks, acts, ids, long = (shape.random() < 0.5 for _ in range(4))
    messages = [system(text())] if shape.random() < 0.3 else []
    for _ in range(shape.choice([1, 1, 2]) if acts or not long else 5):
        messages.append(user(text()))
        for _ in range(shape.randint(1, 2 + 4 * long) * acts):
            arguments = [
                {"town": data.choice([*VALUES, *WORDS])} for _ in range(shape.randint(1, 2))
            ]
            messages.append(
                calling(*arguments, content=shape.choice([None, None, text()]), **more())
            )
            for call in messages[-1]["tool_calls"]:
                call |= {"id": f"{data.randrange(10**9):09}"} if ids else {}
                messages.append(result(text()) | {"tool_call_id": call.get("id")})
        inline = f"<think>{text()}</think>" if thinks and shape.random() < 0.3 else ""
        messages.append(assistant(inline + text(), **({} if inline else more())))
    tool = {"type": "function", "function": TOOLS[0]["function"] | {"description": text()}}
    return {"messages": messages, "tools": [tool] * shape.randint(0, 2) * acts}


def fast_rows(found):
    """Those that take the fast path, once each row is seen to agree with the general one."""
    layout, fast = found.labeller.layouts[-1], []
    for _, conversation in found.conversations:
        assert layout.agrees(conversation), conversation
        fast += [conversation] if layout.fast_path.example(conversation, Counter()) else []
    return fast


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n == "qwen3" else pytest.mark.slow) for n in oracle.NAMES]
)
def test_random_rows_agree_with_the_general_path(name):
    train = random.Random(name).choice(TRAINING) if name != "qwen3" else {}
    rows = random_rows(name, 30 if name == "qwen3" else 8, 2)
    fast = fast_rows(label(*rows, PLAIN, chat_template=trl_template(name), train=train))
    assert fast
    if name == "qwen3":
        assert sum(bool(chat.tools and chat.messages[-1].reasoning) for chat in fast) > 2


@pytest.mark.parametrize(
    ("name", "train"),
    [
        ("qwen3", {}),
        pytest.param("qwen2_5", {}, marks=pytest.mark.slow),
        *(pytest.param("qwen3", train, marks=pytest.mark.slow) for train in OTHER_TRAINING),
    ],
)
def test_a_long_trajectory_is_spliced_from_its_steps(name, train):
    rng, thinks, rows = random.Random(name), name == "qwen3", []
    for steps in (55, 70):
        messages = [user("Where?")]
        for step in range(steps):
            more = {"reasoning_content": f"Try {step}"} if thinks else {}
            remark = rng.choice([None, "Wait"])
            messages += [calling({"town": step}, content=remark, **more)]
            messages += [result(f"Sleet {step}" + rng.choice(["", "\n"]))]
        rows.append({"messages": [*messages, assistant("Lima")], "tools": TOOLS * 2})
    found = label(*rows, chat_template=trl_template(name), train=train, max_length=9999)
    assert len(fast_rows(found)) == 2


CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for c in m.tool_calls or [] %}{{ c.function.name }}{{ c.function.arguments | tojson }}"
    "TAIL{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\nPREFILL{% endif %}"
)


def test_a_template_that_reacts_to_one_call_is_noticed():
    tail = "{% if c.function.arguments.town == 'Lima' %}!{% endif %}"
    template = template_file(CHATML.replace("TAIL", tail).replace("PREFILL", ""))
    rows = [[user("Q"), calling({"town": town})] for town in ("Oslo", "Lima")]
    found = label(*rows, chat_template=template)
    ends = [text.partition("look_up")[2] for (text,) in found.trained]
    assert ends == ['{"town": "Oslo"}<|im_end|>', '{"town": "Lima"}!<|im_end|>']
    assert len(fast_rows(found)) == 1


def test_a_template_that_counts_its_turns_is_not_spliced():
    text = CHATML.replace("<|im_end|>\n", "<|im_end|>{{ loop.index }}").replace("PREFILL", "")
    found = label([user("Q"), assistant("A")] * 7, chat_template=template_file(text))
    assert found.marked[0].endswith("13<|im_start|>assistant\n«A<|im_end|>»14")
    assert len(fast_rows(found)) == 1


def test_a_generation_prompt_that_reacts_to_one_question_is_noticed():
    """The text of the chat is as predicted. Only the prompt shows that `Yes:` is given."""
    answer = "{% if m.role == 'assistant' %}Yes:{% endif %}{{ m.content }}"
    prefill = "{% if messages[-1].content == 'Sure?' %}Yes:{% endif %}"
    text = CHATML.replace("{{ m.content }}", answer).replace("PREFILL", prefill)
    rows = [[user(question), assistant("A")] for question in ("Well?", "Sure?")]
    found = label(*rows, chat_template=template_file(text))
    assert found.trained == [["Yes:A<|im_end|>"], ["A<|im_end|>"]]


def test_quick_json_tells_equal_values_apart():
    values = [
        *VALUES,
        0,
        0.0,
        False,
        float("nan"),
        float("inf"),
        {"a": 1, "b": 2},
        {"b": 2, "a": 1},
    ]
    for value in values * 2:
        assert cached_json([value]) == json.dumps([value], ensure_ascii=False)
        assert repr(parse_stored(json.dumps(value))) == repr(value)
