"""Spans and events that follow OpenTelemetry's conventions for generative AI."""

import re
from typing import Any

from dataprep_assets.conversations.apis import anthropic
from dataprep_assets.conversations.apis.chat import Chat, Turn
from dataprep_assets.conversations.apis.fields import Fields, Json, decoded, keys, peek
from dataprep_assets.conversations.apis.outcomes import (
    check_error,
    judge,
    on_server,
    only_answer,
    server_tool,
    unsupported,
)
from dataprep_assets.conversations.values import as_list, maybe_structured
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected

_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_ENDINGS = "gen_ai.response.finish_reasons"
_MODEL_CALLS = ("chat", "generate_content", "text_completion")
_SPAN = keys(
    """name kind context trace_id span_id parent_id parent_span_id trace_state flags start_time
    end_time start_time_unix_nano end_time_unix_nano attributes events links resource"""
)
_HARMLESS = re.compile(
    r"gen_ai\.(request|response|usage|agent|conversation|openai|provider|workflow|operation)\."
    r"|gen_ai\.system$"
)


def is_span(record: Json) -> bool:
    """Whether a row is one span or event, or an OTLP export of many."""
    if "attributes" in record:
        identified = peek(record, "span_id") or peek(record, "context", "span_id")
        return bool(identified and "kind" in record) or _INPUT in _attributes(record)
    return _INPUT in record or peek(record, "resource_spans") is not None


def split(record: Json) -> list[Json]:
    """One span for each answer of each model call in a row."""
    spans = [record]
    if (resources := peek(record, "resource_spans")) is not None:
        scopes = [
            scope for one in as_list(resources) for scope in as_list(peek(one, "scope_spans"))
        ]
        every = [span for scope in scopes for span in as_list(peek(scope, "spans"))]
        spans = [span for span in every if _is_model_call(_attributes(span))] or spans
    return [one for span in spans for one in _per_answer(span)]


def _per_answer(span: Json) -> list[Json]:
    attributes = _attributes(span)
    try:
        answers, endings = _list(attributes.get(_OUTPUT)), _list(attributes.get(_ENDINGS))
    except Rejected:
        return [span]
    if len(answers) < 2 or not _is_model_call(attributes):
        return [span]
    per_answer = [
        {_OUTPUT: [answer], _ENDINGS: endings[n : n + 1]} for n, answer in enumerate(answers)
    ]
    return [
        span | ({"attributes": attributes | o} if "attributes" in span else o) for o in per_answer
    ]


def _list(value: Any) -> list[Any]:
    """An attribute that a span holds as JSON text, and an event as it is."""
    return as_list(decoded(value))


def _is_model_call(attributes: Json) -> bool:
    """An agent's span repeats the messages of the calls inside it, so it is none."""
    operation = attributes.get("gen_ai.operation.name")
    return operation in _MODEL_CALLS if operation else _INPUT in attributes


def read(chat: Chat, record: Json) -> None:
    span = Fields(record, "a span")
    found = _attributes(record)
    if not _is_model_call(found):
        name = found.get("gen_ai.operation.name") or span.take("name")
        what = f"the span {excerpt(name)}" if name else "the row"
        raise Rejected(Reason.NO_MODEL_CALL, f"{what} holds no call of a model")
    attributes, status = Fields(found, "the attributes"), span.take("status")
    check_error(attributes.take("error.type"))
    if str(peek(status, "status_code") or peek(status, "code")).endswith(("ERROR", "2")):
        check_error(peek(status, "description") or status)
    if _INPUT not in found or _OUTPUT not in found:
        detail = f"the span lacks `{_INPUT}` or `{_OUTPUT}`. Is the capture of content on?"
        raise Rejected(Reason.MISSING_FIELD, detail)

    def objects(name: str) -> list[Fields]:
        return Fields({name: _list(attributes.take(name))}, name).children(name)

    answer = only_answer(objects(_OUTPUT))
    endings = [{"finish_reason": ending} for ending in _list(attributes.take(_ENDINGS))]
    asked, told = (
        {key.removeprefix(start): value for key, value in found.items() if key.startswith(start)}
        for start in ("gen_ai.request.", "gen_ai.response.")
    )
    judge([asked], [*_list(found[_OUTPUT]), *endings, told])
    chat.instruct(_turn(Turn("system"), objects("gen_ai.system_instructions")))
    for message in [*objects(_INPUT), answer]:
        turn = _turn(Turn(message.text("role")), message.children("parts"))
        turn.rest |= message.rest(keys("finish_reason"))
        chat.add(turn, continues=message is answer)
    for tool in objects("gen_ai.tool.definitions"):
        anthropic.read_tool(chat, tool)
    chat.note_response_format(attributes.take("gen_ai.output.type"))
    # Attributes outside `gen_ai` describe the process and the network. Columns may be anything.
    left_over = {k: v for k, v in attributes.rest().items() if k.startswith("gen_ai.")}
    chat.carry({name: value for name, value in left_over.items() if not _HARMLESS.match(name)})
    chat.carry({k: v for k, v in span.rest(_SPAN).items() if not k.startswith("gen_ai.")})


def _turn(turn: Turn, parts: list[Fields]) -> Turn:
    for part in parts:
        kind = part.kind()
        if kind == "text":
            turn.say(part.text("content"), part.rest())
        elif kind in ("reasoning", "thinking"):
            turn.think(part.text("content"), part.rest(keys("signature")))
        elif kind == "tool_call":
            turn.call(part.take("name"), part.take("arguments"), part.take("id"), part.rest())
        elif kind == "tool_call_response":
            known = part.take("response", "result"), part.take("id"), part.take("name")
            turn.result(*known, part.rest())
        elif kind in ("blob", "uri") and part.take("modality") == "image":
            turn.show({"data": part.take("content"), "url": part.take("uri")} | part.rest())
        elif kind.startswith("server_tool_call"):
            raise server_tool(kind)
        else:
            raise on_server(kind) if kind == "compaction" else unsupported(kind)
    return turn


def _attributes(span: Any) -> Json:
    """A span's attributes. A table of spans has them as its columns."""
    attributes = maybe_structured(span.get("attributes", span)) if isinstance(span, dict) else None
    return attributes if isinstance(attributes, dict) else _pairs(attributes)


def _pairs(pairs: Any) -> Json:
    return {str(peek(pair, "key")): _value(peek(pair, "value")) for pair in as_list(pairs)}


def _value(value: Any) -> Any:
    """OTLP wraps each value in its type: `{"arrayValue": {"values": [{"intValue": "1"}]}}`."""
    if (array := peek(value, "array_value")) is not None:
        return [_value(item) for item in as_list(peek(array, "values"))]
    if (pairs := peek(value, "kvlist_value")) is not None:
        return _pairs(peek(pairs, "values"))
    if isinstance(digits := peek(value, "int_value"), str):
        return int(digits) if re.fullmatch(r"-?\d{1,19}", digits) else digits
    return next(iter(value.values()), None) if isinstance(value, dict) else value
