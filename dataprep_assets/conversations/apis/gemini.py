"""Gemini's generateContent, as the wire, Google's SDK and Vertex AI's tuning files spell it."""

from typing import Any

from dataprep_assets.conversations.apis.chat import Api, Chat, Turn
from dataprep_assets.conversations.apis.fields import Fields, Json, key_spellings, keys, peek
from dataprep_assets.conversations.apis.outcomes import (
    REPORTS,
    only_answer,
    server_tool,
    unsupported,
)
from dataprep_assets.conversations.values import as_list, checked_depth

_SETTINGS = keys(
    """model temperature top_p top_k seed candidate_count max_output_tokens stop_sequences
    presence_penalty frequency_penalty logprobs response_logprobs response_modalities
    thinking_config safety_settings model_armor_config labels service_tier store http_options
    media_resolution routing_config model_selection_config automatic_function_calling
    enable_enhanced_civic_answers"""
)
_RESPONSE = keys(
    "usage_metadata model_version model_status response_id create_time sdk_http_response parsed"
)
_CANDIDATE = REPORTS | keys(
    """index finish_message safety_ratings citation_metadata avg_logprobs logprobs_result
    token_count"""
)
_PART = keys("thought_signature")
_SERVER_PARTS = ("executable_code", "code_execution_result", "tool_call", "tool_response")
_SCHEMAS = ("response_schema", "response_json_schema", "response_format")


def _read(chat: Chat, request: Fields, response: Fields | None) -> None:
    candidate = only_answer(response.children("candidates")) if response else None
    # The wire has most settings beside `contents`, and the SDK has them all in `config`.
    request.flatten("generation_config")
    request.flatten("config")
    for content in _contents(request.take("system_instruction")):
        content.take("role")
        chat.instruct(_turn("system", content))
    # Where the SDK ran the functions itself, the response has the longer history.
    history = response and response.take("automatic_function_calling_history")
    asked = request.take("contents")
    for content in _contents(history or asked):
        role = content.text("role") or "user"
        chat.add(_turn("assistant" if role == "model" else role, content))
    for tool in request.children("tools"):
        for function in tool.children("function_declarations"):
            schema = _json_schema(checked_depth(function.take("parameters")))
            chat.define(function, schema or function.take("parameters_json_schema"))
        for name, value in tool.rest().items():
            if isinstance(value, dict | list):
                chat.offer_built_in(f"{name} tool")
            else:
                chat.carry({name: value})
    chat.note_tool_choice(peek(request.take("tool_config"), "function_calling_config", "mode"))
    for name in ("response_mime_type", *_SCHEMAS):
        chat.note_response_format(request.take(name))
    if candidate:
        content = candidate.child("content")
        content.take("role")
        chat.add(_turn("assistant", content), continues=True)
        chat.carry(candidate.rest(_CANDIDATE))


def _contents(value: Any) -> list[Fields]:
    """The SDK also takes a text, or a list of parts, for one turn of the user."""
    items = as_list(value)
    if items and all(peek(item, "parts") is None and not peek(item, "role") for item in items):
        items = [{"parts": items}]
    return [Fields({"parts": i} if isinstance(i, str) else i, "a content") for i in items]


def _turn(role: str, content: Fields) -> Turn:
    turn = Turn(role)
    for part in content.blocks("parts"):
        thought = part.take("thought")
        if part.has("text"):
            (turn.think if thought else turn.say)(part.text("text"), part.rest(_PART))
        elif part.has("function_call"):
            call = part.child("function_call")
            known = call.take("name"), call.take("args"), call.take("id")
            turn.call(*known, call.rest() | part.rest(_PART))
        elif part.has("function_response"):
            result = part.child("function_response")
            if result.take("parts"):
                raise unsupported("functionResponse.parts")
            known = _output(result.take("response")), result.take("id"), result.take("name")
            turn.result(*known, result.rest() | part.rest(_PART))
        elif image := _image(part):
            turn.show(part.rest(_PART | keys("media_resolution")) | {"image": image})
        elif kind := next(filter(part.has, _SERVER_PARTS), None):
            raise server_tool(key_spellings(kind)[1])
        elif rest := part.rest(_PART):
            raise unsupported(next(iter(rest)))
    turn.rest |= content.rest()
    return turn


def _image(part: Fields) -> Any:
    for name in ("inline_data", "file_data"):
        if str(peek(part.rest(), name, "mime_type")).startswith("image/"):
            return part.take(name)
    return None


def _output(response: Any) -> Any:
    """A result has to be an object, so a text is sent as `{"output": text}`."""
    wrapped = isinstance(response, dict) and list(response) == ["output"]
    return response["output"] if wrapped and isinstance(response["output"], str) else response


def _json_schema(schema: Any) -> Any:
    """Gemini's `{"type": "ARRAY", "max_items": 2}` as `{"type": "array", "maxItems": 2}`."""
    if isinstance(schema, list):
        return list(map(_json_schema, schema))
    if not isinstance(schema, dict):
        return schema
    converted = {}
    for key, value in Fields(schema, "a schema").rest().items():
        key = _SCHEMA_KEYS.get(key, key)
        if key == "type" and isinstance(value, str):
            value = value.lower()
        elif key in ("properties", "defs", "$defs") and isinstance(value, dict):
            value = {name: _json_schema(item) for name, item in value.items()}
        elif key in ("items", "anyOf", "additionalProperties"):
            value = _json_schema(value)
        converted[key] = value
    return converted


_SCHEMA_KEYS = {
    name: key_spellings(name)[1]
    for name in (
        *("any_of", "additional_properties", "property_ordering"),
        *(f"{end}_{what}" for end in ("min", "max") for what in ("items", "length", "properties")),
    )
}


def _is_request(body: Json) -> bool:
    return any(peek(content, "parts") is not None for content in as_list(body.get("contents")))


def _is_response(body: Json) -> bool:
    return peek(body, "prompt_feedback") is not None or any(
        peek(candidate, "content", "parts") is not None or peek(candidate, "finish_reason")
        for candidate in as_list(body.get("candidates"))
    )


API = Api(_is_request, _is_response, _read, _SETTINGS, _RESPONSE)
