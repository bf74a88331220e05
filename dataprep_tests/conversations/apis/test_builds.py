"""Logs and fine-tuning files build with no settings, to the text that the template writes."""

import csv
import io
import json

import pytest

from dataprep_tests.conversations.apis.logs import LOGS
from dataprep_tests.conversations.apis.samples import (
    ANTHROPIC,
    CHAT,
    GEMINI,
    TOOL,
    TUNING_ROWS,
    said,
    text,
)
from dataprep_tests.conversations.apis.support import QWEN3, changed, qwen3_text
from dataprep_tests.support import chat, numbered_chats, verdict

pytestmark = pytest.mark.slow

CALL = {"function": {"name": "stock", "arguments": {"item": "nails"}}}
MESSAGES = [
    said("system", "Be brief."),
    said("user", "Any nails?"),
    said("assistant", "Checking.", tool_calls=[CALL]),
    said("tool", '{"left": 10}'),
    said("assistant", "Yes, ten.", reasoning_content="Ten is some."),
]


def kept_texts(build):
    return {(e["file"], e["row"]): build.decode(e["input_ids"]) for e in build.examples()}


def test_every_log_and_tuning_file_builds_alone_and_mixed(project):
    files = {f"{name}.jsonl": [row] for name, row in LOGS.items()}
    files |= {f"{name}_tuning.jsonl": [row] for name, row in TUNING_ROWS.items()}
    files |= {"mixed.jsonl": list(LOGS.values()), "mixed_tuning.jsonl": list(TUNING_ROWS.values())}
    for name, rows in files.items():
        project.write(f"logs/{name}", rows)
    table = io.StringIO()
    csv.writer(table).writerows([["Request", "Response"], map(json.dumps, GEMINI.values())])
    project.write("logs/table.csv", table.getvalue())
    build = project.build(source={"path": "logs"}, **QWEN3)
    places = [(f"logs/{name}", n + 1) for name, rows in files.items() for n in range(len(rows))]
    expected = qwen3_text(MESSAGES, [TOOL])
    assert kept_texts(build) == dict.fromkeys([*places, ("logs/table.csv", 2)], expected)
    assert verdict(build.result, "logs_conversations", "unread_data").status == "pass"


@pytest.mark.parametrize("plain", [3, 250])
def test_a_rare_row_with_blocks_among_plain_chats_is_read(project, plain):
    build = project.build([*numbered_chats(plain), TUNING_ROWS["anthropic"]], **QWEN3)
    assert (build.rejects, build.texts()[-1]) == ([], qwen3_text(MESSAGES, [TOOL]))


def test_small_tuning_files(project):
    thinking = {"type": "thinking", "thinking": "Greet.", "signature": "x"}
    parts = [{"text": "Greet.", "thought": True}, {"text": "Hello"}]
    gemini = {
        "contents": [{"role": "user", "parts": [{"text": "Hi"}]}, {"role": "model", "parts": parts}]
    }
    files = {
        "anthropic": {"system": [text("Be brief.")]} | chat("Hi", [thinking, text("Hello")]),
        "bedrock": {"schemaVersion": "x", "system": [{"text": "Be brief."}]}
        | chat([{"text": "Hi"}], [{"text": "Hello"}]),
        "gemini": {"systemInstruction": {"role": "system", "parts": [{"text": "Be brief."}]}}
        | gemini,
        "mapped": gemini,
    }
    sources = [{"path": project.write(f"{name}.jsonl", [row]).name} for name, row in files.items()]
    sources[-1] |= {"columns": {"messages": "contents"}, "message_keys": {"content": "parts"}}
    build = project.build(sources=sources, **QWEN3)
    system, asked = "<|im_start|>system\nBe brief.<|im_end|>\n", "<|im_start|>user\nHi<|im_end|>\n"
    thought, bare = "<think>\nGreet.\n</think>\n\nHello<|im_end|>", "Hello<|im_end|>"
    assert build.trained() == [[thought], [bare], [thought], [thought]]
    openings = [whole.partition("<|im_start|>assistant")[0] for whole in build.texts()]
    assert openings == [system + asked] * 3 + [asked]


def test_a_recipe_that_maps_langchains_keys_itself_is_followed(project):
    row = {"messages": [{"type": "human", "content": "Hi"}, {"type": "ai", "content": "Hello"}]}
    source = {"message_keys": {"role": "type"}, "roles": {"ai": "assistant"}}
    assert project.build([row], source).trained() == [["Hello<|im_end|>"]]


def test_a_flag_on_a_message_with_blocks_is_honoured(project):
    row = changed(TUNING_ROWS["anthropic"], "messages/1/weight", 0)
    assert project.build([row], **QWEN3).trained() == [
        ["<think>\nTen is some.\n</think>\n\nYes, ten.<|im_end|>"]
    ]


def test_unknown_text_in_a_request_trips_the_check(project):
    documents = [{"title": "Stock list", "text": "The shop has ten nails and two hammers left."}]
    project.configure([changed(CHAT, "request/documents", documents)], **QWEN3)
    found = verdict(project.run(), "data_conversations", "unread_data")
    assert found.status != "pass"
    assert "documents" in found.model_dump_json()


def test_filters_and_kept_columns_see_the_logged_row(project):
    rows = [changed(CHAT, "request/model", model) | {"team": model} for model in ("big", "small")]
    source = {"filters": {"include": {"request.model": ["big"]}}, "keep_columns": ["team"]}
    build = project.build(rows, source, **QWEN3)
    assert (build.reasons(), build.provenance[0]["team"]) == ({2: "filtered"}, "big")


def test_unusable_exchanges_warn_and_can_be_made_to_block(project):
    rows = [
        ANTHROPIC,
        changed(ANTHROPIC, "response/stop_reason", "max_tokens"),
        changed(ANTHROPIC, "request/messages/0/content", [{"type": "image", "source": {}}]),
    ]
    build = project.build(rows, **QWEN3)
    assert build.reasons() == {2: "answer_cut_off", 3: "invalid_image"}
    found = verdict(build.result, "data_conversations", "unusable_exchanges")
    assert (found.status, found.count) == ("warn", 2)
    project.configure(checks={"unusable_exchanges": {"fail": 0.5}}, **QWEN3)
    assert not project.run().published
