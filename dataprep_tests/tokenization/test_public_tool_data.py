"""Real tool and reasoning data under Qwen3's template, against `apply_chat_template`."""

import json

from dataprep_tests.support import (
    SMOLLM2,
    public_data,
    read_lines,
    reference_tokenizer,
    trl_template,
)

QWEN3 = trl_template("qwen3")
HEADER = "<|im_start|>assistant\n"


def calls_in(text):
    calls = json.loads(text)
    calls = calls if isinstance(calls, list) else [calls]
    return [{"type": "function", "function": call} for call in calls]


def from_sharegpt(message):
    if message["from"] == "function_call":
        return {"role": "assistant", "content": "", "tool_calls": calls_in(message["value"])}
    role = {"human": "user", "gpt": "assistant", "observation": "tool"}[message["from"]]
    return {"role": role, "content": message["value"]}


def from_parts(message):
    def values(kind):
        return [part["value"] for part in message["content"] if part["type"] == kind]

    return {
        "role": message["role"],
        "content": "".join(values("text")),
        "reasoning_content": "".join(values("reasoning")),
        "tool_calls": [call for text in values("tool_call") for call in calls_in(text)],
    }


def tools_of(row):
    tools = json.loads(row.get("tools") or "[]")
    return [t if "function" in t else {"type": "function", "function": t} for t in tools] or None


def expected(messages, tools):
    """Each example's text and trained runs: one per answer if the template strips a thought."""

    def render(some):
        return reference_tokenizer(SMOLLM2).apply_chat_template(
            some, tools, chat_template=QWEN3.read_text(), tokenize=False
        )

    def answers(text):
        turns = [turn.partition("<|im_end|>")[0] + "<|im_end|>" for turn in text.split(HEADER)[1:]]
        # With thinking off, the generation prompt writes the empty block.
        return turns if reasons else [t.removeprefix("<think>\n\n</think>\n\n") for t in turns]

    reasons = any(message.get("reasoning_content", "").strip() for message in messages)
    whole = render(messages)
    if all(message.get("reasoning_content", "").strip() in whole for message in messages):
        return [(whole, answers(whole))]
    ends = [n for n, message in enumerate(messages, 1) if message["role"] == "assistant"]
    return [(text, answers(text)[-1:]) for text in (render(messages[:end]) for end in ends)]


def test_every_row_is_kept_with_each_answer_trained_once(project):
    glaive = public_data("glaive_toolcall_en_demo.json")
    reasoning = public_data("reason_tool_use_demo_50.jsonl")
    chats = {
        glaive.stem: [
            ([*map(from_sharegpt, row["conversations"])], tools_of(row))
            for row in json.loads(glaive.read_bytes())
        ],
        reasoning.stem: [
            ([*map(from_parts, row["messages"])], tools_of(row)) for row in read_lines(reasoning)
        ],
    }
    build = project.build(
        sources=[glaive, reasoning], chat_template=QWEN3, max_length=16384, screen="flag"
    )
    assert build.rejects == []
    for source, rows in chats.items():
        texts, trained = zip(*(example for row in rows for example in expected(*row)), strict=True)
        ids = reference_tokenizer(SMOLLM2)(list(texts), verbose=False)["input_ids"]
        assert [example["input_ids"] for example in build.examples(source)] == ids
        assert build.trained(source) == list(trained)
