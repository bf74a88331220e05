"""A streamed response, as the one body that the same request would have had without streaming."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from dataprep_assets.conversations.apis.fields import Fields, Json, keys, peek
from dataprep_assets.conversations.apis.outcomes import check_error, check_guardrail
from dataprep_assets.conversations.apis.streamed_calls import whole_calls
from dataprep_assets.conversations.values import as_list
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.sources.readers.json_text import parse_exactly

_GROWING = keys(
    """content refusal reasoning reasoning_content summary arguments text thinking partial_json
    input"""
)
"""The keys whose text arrives in pieces. Any other is repeated, or given once."""
_EVENT_TEXT = re.compile(r"\s*+((id|retry)?:.*\s++)*+(data|event):")
"""A line that starts with a colon is a comment."""
_HISTORY = "automatic_function_calling_history"
_ENDS = ("response.completed", "response.incomplete", "response.failed")


def is_event_text(value: Any) -> bool:
    return isinstance(value, str) and bool(_EVENT_TEXT.match(value))


def server_sent_events(text: str) -> list[Any]:
    data = (line[5:].strip() for line in text.lstrip().split("\n") if line.startswith("data:"))
    return [parse_exactly(item) for item in data if item != "[DONE]"]


def assemble(events: list[Any]) -> Any:
    for event in events:
        check_error(peek(event, "error") or (peek(event, "type") == "error" and event))
    check_guardrail(events)
    events = _last_round(events)
    if not (assemblers := set(filter(None, map(_assembler, events)))):
        raise Rejected(Reason.WRONG_TYPE, f"the response is no known stream: {excerpt(events)}")
    if len(assemblers) > 1 or _starts_twice(events):
        raise _several_streams()
    return assemblers.pop()([Fields(event, "a chunk of the stream").rest() for event in events])


def _last_round(events: list[Any]) -> list[Any]:
    """Where Gemini's SDK runs the functions, each chunk repeats all rounds before its own."""
    if not (history := events and peek(events[-1], _HISTORY)):
        return events
    last = [
        Fields(event, "").rest(keys(_HISTORY))
        for event in events
        if peek(event, _HISTORY) == history
    ]
    return [last[0] | {_HISTORY: history}, *last[1:]]


def _starts_twice(events: list[Any]) -> bool:
    """As where a logger appends a retry. Some servers give each chunk an id of its own."""
    kinds = Counter(str(peek(event, "type")) for event in events)
    starts = kinds["message_start"] + kinds["response.created"]
    starts += sum(peek(event, "message_start") is not None for event in events)
    given = (peek(e, "response_id") or peek(e, "response", "id") or _chunk_id(e) for e in events)
    ids = [str(given_id) for given_id in given if given_id]
    return starts > 1 or sum(map(kinds.__getitem__, _ENDS)) > 1 or 1 < len(set(ids)) < len(ids)


def _chunk_id(event: Any) -> Any:
    return peek(event, "choices") and peek(event, "id")


def _several_streams() -> Rejected:
    detail = "the response holds more than one stream. Give each a row of its own"
    return Rejected(Reason.ANSWER_FAILED, detail)


def _assembler(event: Any) -> Callable[[list[Json]], Any] | None:
    if any(peek(choice, "delta") is not None for choice in as_list(peek(event, "choices"))):
        return _chat_completion
    if str(peek(event, "type")).startswith("response."):
        return _response
    if peek(event, "type") == "message_start":
        return _anthropic
    if peek(event, "message_start") is not None:
        return _bedrock
    return _gemini if peek(event, "candidates") or peek(event, "prompt_feedback") else None


def _ended(ending: Any) -> None:
    if not ending:
        raise Rejected(Reason.ANSWER_CUT_OFF, "the stream stops before the answer's end")


def _grow(whole: Json, delta: Any) -> Json:
    """Add a delta in place. Items of a list that have one `index` are pieces of one item."""
    for key, value in Fields(delta, "a chunk of the stream").rest().items():
        before = whole.get(key)
        if key == "content" and {type(before), type(value)} == {str, list}:
            before, value = map(_as_parts, (before, value))  # Mistral sends both in one stream.
        if isinstance(value, dict):
            whole[key] = _grow(before if isinstance(before, dict) else {}, value)
        elif isinstance(value, list):
            whole[key] = items = before if isinstance(before, list) else []
            for item in value:
                index = peek(item, "index")
                begun = next((i for i in reversed(items) if peek(i, "index") == index), None)
                if index is not None and begun and not _starts_a_call(item, begun):
                    _grow(begun, item)
                else:
                    items.append(_grow({}, item) if isinstance(item, dict) else item)
        elif key in _GROWING and isinstance(value, str) and isinstance(before, str):
            whole[key] = before + value
        elif key == "name" and before and isinstance(value, str) and value != before:
            whole[key] = f"{before}{value}"  # A name is repeated, or else arrives in pieces.
        elif value != "" or before is None:
            whole[key] = value
    return whole


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _starts_a_call(piece: Any, begun: Any) -> bool:
    """Some servers give every call the index 0, so only a new id and a name set them apart."""
    given_id, before = peek(piece, "id"), peek(begun, "id")
    return bool(given_id and before and given_id != before and peek(piece, "function", "name"))


def _merged(events: list[Json], key: str, ending: str) -> Json:
    """Chunks that each have the shape of the whole, with a list of answers under `key`."""
    whole: Json = {}
    for event in events:
        answers = [{"index": 0} | answer.rest() for answer in Fields(event, "").children(key)]
        ended = [answer["index"] for answer in whole.get(key, ()) if peek(answer, ending)]
        if any(answer["index"] in ended and _says_more(answer) for answer in answers):
            raise _several_streams()
        _grow(whole, event | {key: answers})
    for answer in whole[key]:
        _ended(peek(answer, ending))
    return whole


def _says_more(answer: Json) -> bool:
    """After its end, an answer may still get a chunk with usage or a signature."""
    pieces = [answer.get("delta"), *as_list(peek(answer, "content", "parts"))]
    said = ("content", "text", "tool_calls", "function_call")
    return any(peek(piece, key) for piece in pieces for key in said)


def _chat_completion(events: list[Json]) -> Json:
    whole = _merged(events, "choices", "finish_reason")
    for choice in whole["choices"]:
        choice["message"] = choice.pop("delta", {})
    return whole | {"object": "chat.completion"}


def _gemini(events: list[Json]) -> Json:
    whole = _merged(events, "candidates", "finish_reason")
    for candidate in whole["candidates"]:
        if parts := as_list(peek(candidate, "content", "parts")):
            candidate["content"]["parts"] = list(_whole_thoughts(whole_calls(parts)))
    return whole


def _whole_thoughts(parts: list[Any]) -> Iterator[Any]:
    """Separate thoughts are paragraphs, but the pieces of a streamed one are not."""
    thought: Json = {}
    for part in parts:
        if peek(part, "thought"):
            _grow(thought, part)
        else:
            yield part
    if thought:
        yield thought


def _response(events: list[Json]) -> Any:
    whole = next((event.get("response") for event in events if event.get("type") in _ENDS), None)
    _ended(whole)
    return whole


def _anthropic(events: list[Json]) -> Json:
    whole: Json = {"type": "message", "content": []}
    for event in events:
        kind, index = event.get("type"), {"index": event.get("index", 0)}
        if kind in ("message_start", "message_delta"):
            _grow(whole, event.get("message") or event.get("delta"))
        elif kind in ("content_block_start", "content_block_delta"):
            piece = Fields(event.get("content_block") or event.get("delta"), "a block")
            unwanted = frozenset({"type", "citation"} if "delta" in event else ())
            _grow(whole, {"content": [piece.rest(unwanted) | index]})
    _ended(whole.get("stop_reason"))
    for block in _without_index(whole["content"]):
        if arguments := block.pop("partial_json", None):
            block["input"] = arguments
    return whole


def _bedrock(events: list[Json]) -> Json:
    message: Json = {"role": "assistant", "content": []}
    ending = None
    for event in events:
        check_error(next((v for k, v in event.items() if k.endswith("Exception")), None))
        ending = peek(event, "message_stop", "stop_reason") or ending
        for name, key in (("content_block_start", "start"), ("content_block_delta", "delta")):
            if piece := peek(event, name, key):
                index = {"index": peek(event, name, "content_block_index") or 0}
                _grow(message, {"content": [Fields(piece, "a block").rest() | index]})
    _ended(ending)
    for block in _without_index(message["content"]):
        if peek(block, "reasoning_content", "text"):
            block["reasoningContent"] = {"reasoningText": peek(block, "reasoning_content")}
    return {"output": {"message": message}, "stopReason": ending}


def _without_index(blocks: Any) -> list[Json]:
    objects = [block for block in as_list(blocks) if isinstance(block, dict)]
    for block in objects:
        block.pop("index", None)
    return objects
