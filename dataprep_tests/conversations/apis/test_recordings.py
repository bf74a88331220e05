"""Real recorded exchanges, against an oracle that knows nothing of our parser.

The oracle walks the raw JSON. It collects the texts, calls and definitions that have to be in the
example, in order, and the marks that justify a rejection.
"""

import json
import re

import pytest

from dataprep_tests.conversations.apis.support import QWEN3
from dataprep_tests.support import public_data, read_lines

FILES = {"openai_chat": 21, "openai_responses": 36, "anthropic": 32, "gemini": 37, "bedrock": 20}
"""How many exchanges of each file have none of the marks below."""
MARKS = {
    "history_on_server": {"previous_response_id", "conversation", "compaction"},
    "answer_filtered": {"SAFETY", "MODEL_ARMOR"},
    "server_tool": {
        *("web_search_call", "file_search_call", "server_tool_use", "mcp_tool_use"),
        *("executableCode", "groundingChunks"),
    },
    "invalid_image": {"image", "input_image"},
    "unsupported_content": {
        *("document", "fileData", "inlineData"),
        *("tool_reference", "tool_addition"),
    },
}


def objects(value):
    """Every object in a value, outermost first."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from objects(item)


def true_reasons(exchange):
    words = set()
    for one in objects(exchange):
        if "compact_threshold" in one:  # It allows a compaction, and is none.
            continue
        words |= {key for key, value in one.items() if value}
        words |= {str(one.get(key)) for key in ("type", "finishReason")}
    return {reason for reason, marks in MARKS.items() if marks & words}


def pieces(value):
    """What some messages say, as (whether it is reasoning, text)."""
    for one in objects(value):
        for key in ("content", "text", "thinking", "output"):
            if isinstance(one.get(key), str) and one[key].strip():
                thought = key == "thinking" or one.get("type") == "summary_text"
                inline, _, spoken = one[key].rpartition("</think>")
                yield from ((True, t.strip()) for t in re.split("</?think>", inline) if t.strip())
                yield thought or one in reasoning_of(value), spoken.strip()
        given = [one[key] for key in ("arguments", "input", "args") if key in one]
        if "name" in one and given:
            arguments = json.loads(given[0]) if isinstance(given[0], str) else given[0]
            call = json.dumps({"name": one["name"], "arguments": arguments}, ensure_ascii=False)
            yield False, f"<tool_call>\n{call}\n</tool_call>"
        if "functionResponse" in one:
            yield False, json.dumps(one["functionResponse"]["response"], ensure_ascii=False)


def reasoning_of(value):
    return [one["reasoningText"] for one in objects(value) if "reasoningText" in one]


def holds_in_order(text, wanted):
    position = 0
    for piece in wanted:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return True


def definitions(request):
    """The name, description and schema of each function, in lower case: Gemini's types are not."""
    schemas = ("parameters", "parameters_json_schema", "input_schema", "inputSchema")
    for one in objects([request.get("tools"), request.get("toolConfig")]):
        if "name" in one and (schema := next((one[k] for k in schemas if k in one), None)):
            yield lowered([one["name"], one.get("description"), schema.get("json", schema)])


def lowered(value):
    return json.loads(json.dumps(value).lower())


@pytest.mark.parametrize("name", FILES)
def test_each_exchange_is_complete_or_has_a_true_reason(project, name):
    path = public_data(f"logs/{name}.jsonl")
    exchanges = dict(enumerate(read_lines(path), 1))
    build = project.build(source={"path": path}, drop_prefixes=False, **QWEN3)
    plain = [row for row, exchange in exchanges.items() if not true_reasons(exchange)]
    assert len(plain) == FILES[name]
    for row, reason in build.reasons().items():
        assert reason in true_reasons(exchanges[row]), row
    examples = list(zip(build.examples(), build.texts(), build.trained(), strict=True))
    assert sorted({example["row"] for example, _, _ in examples}) == plain
    for row in plain:
        request, response = exchanges[row]["request"], exchanges[row]["response"]
        texts, runs = zip(*((t, r) for e, t, r in examples if e["row"] == row), strict=True)
        whole, last = texts[-1], runs[-1][-1]
        system = [request.get(key) for key in ("system", "instructions", "systemInstruction")]
        system = [{"text": one} if isinstance(one, str) else one for one in system]
        asked = list(pieces([system, [request.get(k) for k in ("messages", "input", "contents")]]))
        answers = [c["message"] for c in response.get("choices", ())]
        answers += [c["content"] for c in response.get("candidates", ())]
        answered = list(pieces([answers, response.get("output"), response.get("content")]))
        assert holds_in_order(whole, [text for thought, text in asked + answered if not thought]), (
            row
        )
        # Qwen3 writes earlier reasoning only in the example that ends with its turn.
        assert all(text in "".join(texts) for thought, text in asked if thought), row
        reasoning, _, reply = last.rpartition("</think>")
        assert holds_in_order(reasoning, [text for thought, text in answered if thought]), row
        spoken = "".join(text for thought, text in answered if not thought) + "<|im_end|>"
        assert "".join(reply.split()) == "".join(spoken.split()), row
        listed = whole.partition("<tools>\n")[2].partition("\n</tools>")[0].splitlines()
        written = [json.loads(line)["function"] for line in listed]
        written = [lowered([f["name"], f.get("description"), f["parameters"]]) for f in written]
        assert written == list(definitions(request)), row
