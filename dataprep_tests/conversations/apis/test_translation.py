"""Each API's spelling gives the same chat, and what a chat cannot hold is counted or refused."""

import copy
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataprep_assets.conversations.apis.batches import is_batch_line
from dataprep_assets.conversations.apis.exchanges import is_exchange, is_tuning_row
from dataprep_assets.conversations.model import as_json
from dataprep_assets.reasons import Rejected
from dataprep_tests.conversations.apis.logs import CALL_STREAMS, LOGS, STREAMS
from dataprep_tests.conversations.apis.samples import (
    ANTHROPIC,
    ATTRIBUTES,
    BEDROCK,
    CHAT,
    GEMINI,
    LANGCHAIN,
    OTLP_SPAN,
    PAIRS,
    RESPONSES,
    SPAN,
    TOOL,
    TUNING_ROWS,
    otlp,
    said,
    text,
)
from dataprep_tests.conversations.apis.support import changed, translated, turns
from dataprep_tests.support import chat

EVERY_ROW = LOGS | {f"{name}_tuning": row for name, row in TUNING_ROWS.items()}
STOCK = ("stock", {"item": "nails"})
TURNS = [
    ("system", "Be brief.", None),
    ("user", "Any nails?", None),
    ("assistant", "Checking.", None, STOCK),
    ("tool", '{"left": 10}', None),
    ("assistant", "Yes, ten.", "Ten is some."),
]
ANSWER, ASKED = "gen_ai.output.messages/0", "gen_ai.input.messages/0"
CHOICE, CANDIDATE = "response/choices/0", "response/candidates/0"


@pytest.mark.parametrize("name", EVERY_ROW)
def test_every_spelling_gives_the_same_chat(name):
    row = copy.deepcopy(EVERY_ROW[name])
    assert turns(row) == TURNS
    repairs = Counter()
    (result,) = translated(row, repairs)
    assert as_json(result.pop("tools")) == as_json([TOOL])
    assert (list(result), repairs, row) == (["messages"], {}, EVERY_ROW[name])


@pytest.mark.parametrize("api", CALL_STREAMS)
def test_a_streamed_call_is_put_together(api):
    assert turns(PAIRS[api] | {"response": CALL_STREAMS[api]})[-1] == ("assistant", "", None, STOCK)


def test_one_stream_may_number_its_chunks_and_repeat_its_end():
    chunks = [*STREAMS["chat"], STREAMS["chat"][-1] | {"usage": {"total_tokens": 9}}]
    numbered = [chunk | {"id": f"c{n}"} for n, chunk in enumerate(chunks)]
    assert turns(CHAT | {"response": numbered})[-1] == ("assistant", "Yes, ten.", "Ten is some.")


REJECTED = {
    "answer_cut_off": [
        (CHAT, f"{CHOICE}/finish_reason", "length"),
        (RESPONSES, "response/incomplete_details", {"reason": "max_output_tokens"}),
        (RESPONSES, "response/status", "in_progress"),
        (RESPONSES, "response/output/1/status", "incomplete"),
        (ANTHROPIC, "response/stop_reason", "max_tokens"),
        (ANTHROPIC, "response/stop_reason", "pause_turn"),
        (GEMINI, f"{CANDIDATE}/finishReason", "MAX_TOKENS"),
        (BEDROCK, "response/stopReason", "model_context_window_exceeded"),
        (LANGCHAIN, "response/response_metadata/finish_reason", "length"),
        (LANGCHAIN, "request/messages/2/response_metadata/stopReason", "max_tokens"),
        (
            LOGS["langchain_trace"],
            "outputs/generations/0/0/generation_info/finish_reason",
            "length",
        ),
        (ATTRIBUTES, f"{ANSWER}/finish_reason", "length"),
        (SPAN, "attributes/gen_ai.response.finish_reasons", ["length"]),
        *((PAIRS[api], "response", events[:-1]) for api, events in STREAMS.items()),
    ],
    "answer_filtered": [
        (CHAT, f"{CHOICE}/finish_reason", "content_filter"),
        (CHAT, f"{CHOICE}/message/refusal", "I cannot."),
        (RESPONSES, "response/incomplete_details", {"reason": "content_filter"}),
        (RESPONSES, "response/output/1/content/0", {"type": "refusal", "refusal": "I cannot."}),
        (ANTHROPIC, "response/stop_reason", "refusal"),
        (GEMINI, f"{CANDIDATE}/finishReason", "RECITATION"),
        (GEMINI, "response", {"promptFeedback": {"blockReason": "OTHER"}}),
        (BEDROCK, "response/stopReason", "guardrail_intervened"),
        (LANGCHAIN, "response/additional_kwargs/refusal", "I cannot."),
    ],
    "answer_failed": [
        (CHAT, "response", {"error": {"message": "Overloaded"}}),
        (CHAT, "response", None),
        (CHAT, "response/choices", []),
        (CHAT, "status", 500),
        *((PAIRS[api], "response", events * 2) for api, events in STREAMS.items()),
        *(
            (PAIRS[api], "response", STREAMS[api][:-1] + STREAMS[api])
            for api in ("responses", "anthropic", "bedrock")
        ),
        (CHAT, "response", [STREAMS["chat"][3] | {"id": "first"}, *STREAMS["chat"]]),
        (CHAT, "response", STREAMS["chat"] + STREAMS["anthropic"]),
        (CHAT, "response", "\n".join([LOGS["event_text"]["response"]] * 2)),
        (CHAT, f"{CHOICE}/finish_reason", "something_new"),
        (CHAT, "response", [*STREAMS["chat"][:2], {"error": {"message": "Lost"}}]),
        (LOGS["http"], "response", {"status_code": 502, "body": "<html>"}),
        (RESPONSES, "response/status", "cancelled"),
        (ANTHROPIC, "response", {"type": "error", "error": {"type": "api_error"}}),
        (GEMINI, f"{CANDIDATE}/finishReason", "MALFORMED_FUNCTION_CALL"),
        (
            BEDROCK,
            "response",
            [*STREAMS["bedrock"][:2], {"throttlingException": {"message": "Wait"}}],
        ),
        (SPAN, "status", {"status_code": "ERROR"}),
        (OTLP_SPAN, "status", {"code": 2}),
        (SPAN, "attributes/error.type", "timeout"),
    ],
    "history_on_server": [
        (RESPONSES, "request/previous_response_id", "resp_0"),
        (RESPONSES, "response/conversation", {"id": "conv_0"}),
        (RESPONSES, "request/prompt", {"id": "pmpt_0"}),
        (RESPONSES, "request/input/1", {"type": "item_reference", "id": "msg_0"}),
        (RESPONSES, "request/input/0", {"type": "compaction", "encrypted_content": "x"}),
        (ANTHROPIC, "request/thread", {"type": "continue", "previous_message_id": "msg_0"}),
        (ANTHROPIC, "response/context_management/applied_edits", [{"type": "clear_tool_uses"}]),
        (GEMINI, "request/cachedContent", "cachedContents/0"),
        (GEMINI, "request/config/cached_content", "cachedContents/0"),
        (BEDROCK, "request/promptVariables", {"item": {"text": "nails"}}),
    ],
    "server_tool": [
        (CHAT, f"{CHOICE}/message/annotations", [{"url_citation": {"title": "Nails"}}]),
        (RESPONSES, "response/output/0", {"type": "web_search_call", "id": "ws_0"}),
        (ANTHROPIC, "response/content/0", {"type": "server_tool_use", "name": "web_search"}),
        (ANTHROPIC, "request/tools/0", {"type": "bash_20250124", "name": "stock"}),
        (GEMINI, f"{CANDIDATE}/content/parts/0", {"executableCode": {"code": "1"}}),
        (GEMINI, f"{CANDIDATE}/groundingMetadata/webSearchQueries", ["nails"]),
        (BEDROCK, "request/messages/1/content/1/toolUse/type", "server_tool_use"),
        (ATTRIBUTES, f"{ANSWER}/parts/0", {"type": "server_tool_call", "name": "search"}),
    ],
    "unsupported_content": [
        (CHAT, "request/messages/1/content/+", {"type": "input_audio", "input_audio": {}}),
        (CHAT, "request/tools/+", {"type": "custom", "custom": {"name": "shell"}}),
        (RESPONSES, "request/input/3/output", [{"type": "input_file", "file_id": "x"}]),
        (ANTHROPIC, "request/messages/2/content/0/content/+", {"type": "document", "source": {}}),
        (GEMINI, "request/contents/0/parts/+", {"inlineData": {"data": "eA=="}}),
        (BEDROCK, "request/messages/0/content/+", {"document": {"name": "x"}}),
        (LANGCHAIN, "request/messages/1/content", [{"type": "audio", "url": "x"}]),
        (ATTRIBUTES, f"{ASKED}/parts/+", {"type": "uri", "uri": "x"}),
    ],
    "invalid_tool_call": [(LANGCHAIN, "response/invalid_tool_calls", [{"args": "{"}])],
    "wrong_type": [(CHAT, "response", {"object": "list", "data": []})],
    "missing_field": [(SPAN, "attributes", {"gen_ai.operation.name": "chat"})],
    "no_model_call": [
        (SPAN, "attributes", {"http.route": "/"}),
        (SPAN, "attributes/gen_ai.operation.name", "invoke_agent"),
    ],
}


@pytest.mark.parametrize(
    ("reason", "row", "path", "value"),
    [(reason, *case) for reason, cases in REJECTED.items() for case in cases],
)
def test_an_exchange_that_cannot_be_trained_says_why(reason, row, path, value):
    (result,) = translated(changed(row, path, value))
    assert isinstance(result, Rejected)
    assert result.reason == reason


COUNTED = {
    "response_format_dropped": [
        (CHAT, "request/response_format", {"type": "json_object"}),
        (RESPONSES, "request/text/format", {"type": "json_schema", "schema": {}}),
        (ANTHROPIC, "request/output_config/format", {"type": "json_schema", "schema": {}}),
        (GEMINI, "request/generationConfig/responseMimeType", "application/json"),
        (BEDROCK, "request/outputConfig/textFormat", {"type": "json_schema"}),
        (ATTRIBUTES, "gen_ai.output.type", "json"),
    ],
    "tool_choice_dropped": [
        (CHAT, "request/tool_choice", "none"),
        (RESPONSES, "request/tool_choice", {"type": "function", "name": "stock"}),
        (ANTHROPIC, "request/tool_choice", {"type": "any"}),
        (GEMINI, "request/toolConfig/functionCallingConfig/mode", "ANY"),
        (BEDROCK, "request/toolConfig/toolChoice", {"any": {}}),
    ],
    "server_tool_unused": [
        (CHAT, "request/web_search_options", {}),
        (RESPONSES, "request/tools/+", {"type": "web_search"}),
        (ANTHROPIC, "request/tools/+", {"type": "web_search_20250305", "name": "web_search"}),
        (GEMINI, "request/tools/+", {"googleSearch": {}}),
    ],
    "reasoning_encrypted": [
        (RESPONSES, "response/output/+", {"type": "reasoning", "encrypted_content": "x"}),
        (ANTHROPIC, "response/content/+", {"type": "redacted_thinking", "data": "x"}),
        (
            BEDROCK,
            "response/output/message/content/+",
            {"reasoningContent": {"redactedContent": "x"}},
        ),
    ],
    "error_flag_dropped": [
        (ANTHROPIC, "request/messages/2/content/0/is_error", True),
        (BEDROCK, "request/messages/2/content/0/toolResult/status", "error"),
        (LANGCHAIN, "request/messages/3/status", "error"),
    ],
}


@pytest.mark.parametrize(
    ("repair", "row", "path", "value"),
    [(repair, *case) for repair, cases in COUNTED.items() for case in cases],
)
def test_what_a_chat_has_no_place_for_is_counted(repair, row, path, value):
    repairs = Counter()
    assert translated(changed(row, path, value), repairs) == translated(row)
    assert repairs == {repair: 1}


@pytest.mark.parametrize(
    "row",
    [
        changed(ANTHROPIC, "request/messages/+", said("assistant", "Well: ")),
        changed(BEDROCK, "request/messages/+", said("assistant", [{"text": "Well: "}])),
        changed(GEMINI, "request/contents/+", {"role": "model", "parts": [{"text": "Well: "}]}),
        changed(CHAT, "request/messages/+", said("assistant", "Well: ", prefix=True)),
    ],
)
def test_a_prefill_is_the_start_of_the_answer(row):
    assert turns(row) == [*TURNS[:-1], ("assistant", "Well: Yes, ten.", "Ten is some.")]


def test_blocks_join_with_nothing_and_separate_texts_with_a_blank_line():
    use = {"type": "tool_use", "id": "c", "name": "stock", "input": {"item": "nails"}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": [text("a"), text("b")]}
    messages = [
        said("user", [text("He"), text("llo")]),
        said("user", "Nails?"),
        said("assistant", [text("Before."), use, text("After.")]),
        said("user", [result, text("And?")]),
    ]
    assert turns({"system": [text("One."), text("Two.")], "messages": messages}) == [
        ("system", "One.\n\nTwo.", None),
        ("user", "Hello\n\nNails?", None),
        ("assistant", "Before.\n\nAfter.", None, STOCK),
        ("tool", "a\n\nb", None),
        ("user", "And?", None),
    ]


def test_full_reasoning_is_preferred_to_its_summary():
    row = changed(RESPONSES, "response/output/0/content", [text("In full.", "reasoning_text")])
    assert turns(row)[-1] == ("assistant", "Yes, ten.", "In full.")


def test_the_history_of_calls_that_googles_sdk_made_is_read():
    history = GEMINI["request"]["contents"]
    row = changed(GEMINI, "response/automatic_function_calling_history", history)
    assert turns(changed(row, "request/contents", "Any nails?")) == TURNS


def test_a_gemini_schema_becomes_json_schema_and_keeps_its_values():
    given = {"type": "ARRAY", "max_items": 2, "items": {"type": "STRING", "enum": ["OBJECT"]}}
    wanted = {"type": "array", "maxItems": 2, "items": {"type": "string", "enum": ["OBJECT"]}}
    path = "request/tools/0/functionDeclarations/0/parameters/properties"
    (row,) = translated(changed(GEMINI, path, {"max_items": given}))
    assert row["tools"][0]["function"]["parameters"]["properties"] == {"max_items": wanted}


@pytest.mark.parametrize(
    ("row", "path", "other"),
    [
        (CHAT, "response/choices/+", {"finish_reason": "length", "message": {"content": "Ye"}}),
        (LOGS["side_by_side"], "choices/+", {"finish_reason": "length", "message": {}}),
        (GEMINI, "response/candidates/+", {"finishReason": "MAX_TOKENS"}),
        (ATTRIBUTES, "gen_ai.output.messages/+", {"parts": [], "finish_reason": "length"}),
    ],
)
def test_each_choice_is_a_record_with_a_fate_of_its_own(row, path, other):
    first, second = translated(changed(row, path, other))
    assert ([first], second.reason) == (translated(row), "answer_cut_off")


def test_each_model_call_of_an_export_is_a_record():
    assert translated(otlp(OTLP_SPAN, {"name": "GET /"}, OTLP_SPAN)) == translated(SPAN) * 2


@pytest.mark.parametrize(
    "row",
    [
        chat("Hi", "Hello") | {"type": "chat", "key": 1, "response": CHAT["response"]},
        {"messages": [said("user", [{"text": "Hi"}]), said("assistant", "Hello", type="ai")]},
        {"request": "Hi", "response": "Hello", "custom_id": 1},
        {"input": '{"messages": 3', "output": "[1]", "error": "none"},
        {"input": {"messages": [said("user", "Hi")]}, "preferred_output": [], "key": 1},
        {"input": "Route this.", "output": '{"type": "ai", "content": "Sales"}'},
        chat("Route this.") | {"response": '{"type": "message", "content": "Sales"}'},
        {"question": "Which?", "choices": ["a", "b"], "answer": 1},
        {"context": "Nails.", "attributes": ["iron"], "kind": "qa", "contents": "Nails."},
    ],
)
def test_ordinary_rows_are_not_taken_for_an_api(row):
    assert not (is_exchange(row) or is_tuning_row(row) or is_batch_line(row))


def _places(value, path=""):
    """The path and value of everything in a row."""
    yield path.removeprefix("/"), value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _places(item, f"{path}/{key}")


@pytest.mark.parametrize("name", [*PAIRS, *(f"{name}_tuning" for name in TUNING_ROWS)])
def test_a_key_that_nobody_knows_is_carried_over_or_named(name):
    row = EVERY_ROW[name]
    # LangChain repeats a call's arguments in a block of the provider's.
    dropped = ("usage", "metrics", "cache_control", "cachePoint", "response_metadata")
    dropped += ("content/1/input",) * name.startswith("langchain")
    lost = []
    for path, value in _places(row):
        if isinstance(value, dict) and not path.endswith(dropped):
            (result,) = translated(changed(row, f"{path}/novel".lstrip("/"), "surprise"))
            lost += [path] * ("novel" not in repr(result))
    assert lost == []


@settings(max_examples=400)
@given(st.data())
def test_a_damaged_row_is_translated_or_rejected(data):
    row = EVERY_ROW[data.draw(st.sampled_from(sorted(EVERY_ROW)))]
    path = data.draw(st.sampled_from([path for path, _ in _places(row)][1:]))
    damaged = changed(row, path, data.draw(st.sampled_from([None, 7, "", "{", [], [[]], [7], {}])))
    assert {type(f(damaged)) for f in (is_exchange, is_tuning_row, is_batch_line)} == {bool}
    for result in translated(damaged):
        assert isinstance(result, Rejected | dict)
