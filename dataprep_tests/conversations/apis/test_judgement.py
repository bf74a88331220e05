"""A logged reply is trained only if it is whole and self-contained, whatever wraps it.

The lines of `suspect_logs.jsonl` are model-written, after each service's own documents.
"""

import json
from pathlib import Path

import pytest

from dataprep_tests.conversations.apis.support import QWEN3, changed, translated, turns
from dataprep_tests.support import read_lines

FILE = Path(__file__).with_name("suspect_logs.jsonl")
LINES = dict(enumerate(read_lines(FILE), 1))
REASONS = {
    4: "answer_filtered",
    **dict.fromkeys((5, 6, 16, 19, 21), "answer_failed"),
    **dict.fromkeys((7, 8, 9, 10, 11, 20), "history_on_server"),
    **dict.fromkeys((12, 13), "server_tool"),
    **dict.fromkeys((14, 15), "answer_cut_off"),
}
HINGES = ("", None, ("stock", {"item": "hinges"}))
ANSWERS = {
    1: [("The product is 51.", "Ten threes are 30, seven threes are 21.")],
    2: [("Half of 90 is 45.", "Ninety over two.")],
    3: [("One soft wood is pine.", None)],
    17: [HINGES, ("There are 12 hinges left.", None)],
    18: [HINGES, ("Yes, we have 12.", None)],
    22: [("Brass is yellow.", None)],
    23: [("It is 15.", "Six and nine make fifteen.")],
    24: [("", None, ("stock", {"item": "wood screws"}))],
    25: [("", None, ("lookup", {})), ("They open at nine.", None)],
    26: [
        ("It is 64.", "Eight times eight is sixty-four."),
        ("It is 49.", "Seven sevens are forty-nine."),
    ],
    27: [("It is 81.", "I multiply nine by itself to get the square.")],
}


def answers(row):
    return [turn[1:] for turn in turns(row) if turn[0] == "assistant"]


def reason(row):
    (result,) = translated(row)
    return getattr(result, "reason", None)


def test_a_build_keeps_the_whole_replies_and_only_warns_of_the_others(project):
    build = project.build(sources=[FILE], **QWEN3)
    assert build.reasons() == REASONS
    warned = {v.check for v in build.result.verdicts if v.status != "pass"}
    assert warned - {"prompt_parity"} == {
        "unusable_exchanges"
    }  # That one is about Qwen3's template.
    texts = {e["row"]: text for e, text in zip(build.examples(), build.texts(), strict=True)}
    assert "Doors open at nine." in texts[25] and "Doors" not in str(build.trained())
    assert texts[17].count("How many hinges") == texts[17].count('"result": 12') == 1


@pytest.mark.parametrize("line", ANSWERS)
def test_a_reply_in_pieces_is_read_once_and_in_order(line):
    assert answers(LINES[line]) == ANSWERS[line]


ASKED = [{"role": "user", "content": "Hi"}]


def chat_completion(settings, report, text="Hello"):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return {
        "request": {"model": "m", "messages": ASKED} | settings,
        "response": {"choices": [choice | report]},
    }


def sdk_call(settings, report, text="Hello"):
    return chat_completion({"extra_body": settings}, {"provider_specific_fields": report}, text)


def gemini(settings, report, text="Hello"):
    candidate = {"content": {"parts": [{"text": text}]}} | report
    return {
        "request": {"contents": "Hi", "config": settings},
        "response": {"candidates": [candidate]},
    }


def langchain(settings, report, text="Hello"):
    message = {"type": "ai", "content": text, "response_metadata": report}
    return {
        "inputs": {"messages": [{"type": "human", "content": "Hi"}]},
        "outputs": {"generations": [[{"message": message}]]},
        "extra": {"invocation_params": settings},
    }


def span(settings, report, text="Hello"):
    def said(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    attributes = {f"gen_ai.request.{key}": value for key, value in settings.items()}
    attributes |= {f"gen_ai.response.{key}": value for key, value in report.items()}
    attributes["gen_ai.input.messages"] = said("user", "Hi")
    return {"attributes": attributes | {"gen_ai.output.messages": said("assistant", text)}}


@pytest.mark.parametrize("wrapped", [chat_completion, sdk_call, gemini, langchain, span])
@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (({"temperature": 0}, {"native_finish_reason": "end_turn"}), None),
        (({}, {"amazon-bedrock-guardrailAction": "NONE", "groundingMetadata": {}}), None),
        (({"previousResponseId": "resp_1"}, {}), "history_on_server"),
        (({"conversation": {"id": "conv_1"}}, {}), "history_on_server"),
        (({"prompt": {"id": "pmpt_1"}}, {}), "history_on_server"),
        (({"cachedContent": "cachedContents/1"}, {}), "history_on_server"),
        (({"model_id": "arn:aws:bedrock:us-east-1:1:prompt/A"}, {}), "history_on_server"),
        (({"model": "openai/gpt-4o@preset/pirate"}, {}), "history_on_server"),
        (({}, {"amazon-bedrock-guardrailAction": "INTERVENED"}), "answer_filtered"),
        (({}, {"native_finish_reason": "MAX_TOKENS"}), "answer_cut_off"),
        (({}, {"native_finish_reason": "error"}), "answer_failed"),
        (({}, {"citations": ["https://example.com"]}), "server_tool"),
        (({}, {"groundingMetadata": {"webSearchQueries": ["hi"]}}), "server_tool"),
        (({}, {}, " \n"), "answer_failed"),
        (({}, {}, "<think>They greet me.</think>\n"), "answer_failed"),
        (({}, {}, "<think>They greet me, so"), "answer_failed"),
    ],
)
def test_a_wrapper_gets_the_judgement_of_the_api_inside_it(wrapped, facts, expected):
    assert reason(wrapped(*facts)) == expected


@pytest.mark.parametrize("wrapped", [chat_completion, gemini, langchain, span])
def test_a_null_ending_is_unfinished(wrapped):
    assert reason(wrapped({}, {"finish_reason": None})) == "answer_cut_off"


@pytest.mark.parametrize("stop", [None, "###", 128009])
def test_the_stop_text_beside_a_finish_reason_is_no_ending(stop):
    assert reason(chat_completion({}, {"stop_reason": stop})) is None


def test_a_teams_own_columns_are_no_history():
    row = chat_completion({}, {})
    own = {"agent_id": "billing", "conversation": "7", "prompt": "v2", "status": "reviewed"}
    assert reason(row["request"] | row["response"] | own) is None


def test_a_guardrail_is_seen_at_the_end_of_a_stream():
    events = [
        {"type": "message_start", "message": {"role": "assistant"}},
        {"type": "content_block_start", "content_block": {"type": "text", "text": "Not that."}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop", "amazon-bedrock-guardrailAction": "INTERVENED"},
    ]
    assert reason(LINES[4] | {"response": events}) == "answer_filtered"


@pytest.mark.parametrize(
    ("prefill", "reply", "whole"),
    [
        ("{", '{"a": 1}', '{"a": 1}'),
        ("[", "[1], [2]]", "[[1], [2]]"),
        ("Well", ", yes", "Well, yes"),
    ],
)
def test_a_prefill_is_trained_once(prefill, reply, whole):
    messages = [*ASKED, {"role": "assistant", "content": prefill, "prefix": True}]
    assert answers(chat_completion({"messages": messages}, {}, reply)) == [(whole, None)]
    assert reason(chat_completion({"messages": messages}, {}, prefill)) == "answer_failed"


def test_streamed_arguments_may_be_nested():
    pieces = [
        {"jsonPath": "$.items[0].name", "stringValue": "nail"},
        {"jsonPath": "$.items[0].count", "numberValue": 0},
        {"jsonPath": "$['in stock']", "boolValue": False},
    ]
    path = "response/2/candidates/0/content/parts/0/functionCall/partialArgs"
    arguments = {"item": "wood ", "items": [{"name": "nail", "count": 0}], "in stock": False}
    assert answers(changed(LINES[24], path, pieces)) == [("", None, ("stock", arguments))]
    assert reason(changed(LINES[24], path, [{"jsonPath": "$.item[3]"}])) == "invalid_tool_call"
    unfinished = "response/3/candidates/0/content/parts/0/functionCall/willContinue"
    assert reason(changed(LINES[24], unfinished, True)) == "answer_cut_off"


def test_a_citation_of_the_web_shows_a_search():
    path = "response/output/message/content/1/citationsContent/citations/0/location"
    row = changed(LINES[25], path, {"web": {"url": "https://example.com"}})
    assert reason(row) == "server_tool"


def test_anthropics_search_results_are_text_too():
    found = {"type": "search_result", "title": "Hours", "content": [{"text": "Nine to five."}]}
    asked = [{"role": "user", "content": [found, {"type": "text", "text": "When?"}]}]
    response = {"type": "message", "content": [{"type": "text", "text": "At nine."}]}
    row = {"request": {"messages": asked}, "response": response}
    assert turns(row)[0] == ("user", "Hours\nNine to five.\nWhen?", None)


def test_streamed_reasoning_items_and_event_ids_are_read():
    deltas = [
        {"reasoning_details": [{"index": 0, "summary": text}]} for text in ("A greet", "ing.")
    ]
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"delta": {"content": "Hello"}, "finish_reason": "stop"}]})
    text = "".join(f"id: {n}\r\n:\r\ndata: {json.dumps(c)}\r\n\r\n" for n, c in enumerate(chunks))
    assert answers(chat_completion({}, {}) | {"response": text}) == [("Hello", "A greeting.")]
