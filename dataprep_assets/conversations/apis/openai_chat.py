"""OpenAI's Chat Completions, and the servers that imitate it. Its messages are our own shape."""

from typing import Any

from dataprep_assets.conversations.apis.chat import Api, Chat, Turn
from dataprep_assets.conversations.apis.fields import Fields, Json, keys, peek
from dataprep_assets.conversations.apis.outcomes import (
    check_error,
    check_finish,
    check_refusal,
    only_answer,
    server_tool,
    unsupported,
)
from dataprep_assets.conversations.values import as_list

SETTINGS = keys(
    """model temperature top_p top_k min_p seed stop n max_tokens max_completion_tokens
    frequency_penalty presence_penalty repetition_penalty logit_bias logprobs top_logprobs
    stream stream_options store user safety_identifier service_tier moderation metadata
    parallel_tool_calls prediction modalities verbosity timeout extra_headers
    prompt_cache_key prompt_cache_options prompt_cache_retention"""
)
_RESPONSE = SETTINGS | keys(
    """id object created usage system_fingerprint prompt_filter_results prompt_logprobs
    prompt_token_ids provider obfuscation"""
)
_CHOICE = keys("index logprobs content_filter_results stop_reason native_finish_reason token_ids")
_MESSAGE = keys("annotations cache_control parsed")
_CALL = keys("index parsed_arguments")
_PART = keys("cache_control prompt_cache_breakpoint")


def _read(chat: Chat, request: Fields, response: Fields | None) -> None:
    choice = _choice(response) if response else None
    prefilled = bool(request.take("continue_final_message"))
    for message in request.children("messages"):
        prefilled = bool(message.take("prefix", "partial")) or prefilled
        _message(chat, message)
    for tool in as_list(request.take("tools", "functions")):
        if (kind := peek(tool, "type")) not in (None, "function"):
            raise unsupported(f"{kind} tool")
        chat.tools.append(tool)
    if request.take("web_search_options") is not None:
        chat.offer_built_in("web_search")
    chat.note_tool_choice(request.take("tool_choice", "function_call"))
    chat.note_response_format(peek(request.take("response_format"), "type"))
    if choice:
        answer = choice.child("message")
        check_refusal(answer.take("refusal"))
        if any(peek(note, "url_citation") for note in as_list(answer.take("annotations"))):
            raise server_tool("url_citation")
        _message(chat, answer, "assistant", continues=prefilled)
        chat.carry(choice.rest(_CHOICE))


def _choice(response: Fields) -> Fields:
    choice = only_answer(response.children("choices"))
    check_error(choice.take("error"))
    check_finish(choice.take("finish_reason"), "finish_reason")
    if not choice.has("message"):
        raise unsupported("text_completion")
    return choice


def _message(chat: Chat, message: Fields, role: str = "", *, continues: bool = False) -> None:
    turn = Turn(message.text("role") or role)
    if turn.role not in ("user", "assistant"):
        chat.add_message({"role": turn.role or None, "content": ""} | message.rest(_MESSAGE))
        return
    for part in [*message.blocks("content"), *message.blocks("refusal")]:
        if (kind := part.kind()) not in ("text", "refusal"):
            raise unsupported(kind)
        turn.say(part.text(kind), part.rest(_PART))
    for thought in dict.fromkeys((message.text("reasoning_content"), message.text("reasoning"))):
        turn.think(thought, {})
    for call in as_list(message.take("tool_calls")) or as_list(message.take("function_call")):
        read_call(turn, call)
    turn.rest = message.rest(_MESSAGE)
    chat.add(turn, continues=continues)


def read_call(turn: Turn, raw: Any) -> None:
    call = Fields(raw, "a call")
    if (kind := call.text("type")) not in ("", "function"):
        raise unsupported(f"{kind} tool call")
    function = call.child("function") if call.has("function") else call
    known = function.take("name"), function.take("arguments"), call.take("id")
    turn.call(*known, function.rest(_CALL) | call.rest(_CALL))


def _is_response(body: Json) -> bool:
    choices = body.get("choices")
    return body.get("object") == "chat.completion" or (
        isinstance(choices, list) and any(peek(choice, "message") for choice in choices)
    )


API = Api(lambda body: False, _is_response, _read, SETTINGS, _RESPONSE)
