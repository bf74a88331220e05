"""Logged exchanges: a row's request and response, and the API that they belong to."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

from dataprep_assets.conversations.apis import (
    anthropic,
    bedrock,
    envelopes,
    gemini,
    langchain,
    openai_chat,
    openai_responses,
    opentelemetry,
)
from dataprep_assets.conversations.apis.chat import Api, Chat
from dataprep_assets.conversations.apis.fields import Fields, Json, peek
from dataprep_assets.conversations.apis.outcomes import REPORTS, judge
from dataprep_assets.conversations.values import as_list, maybe_structured
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected

APIS: tuple[Api, ...] = (
    langchain.API,
    openai_chat.API,
    openai_responses.API,
    anthropic.API,
    gemini.API,
    bedrock.API,
)
_ANSWER_LISTS = ("choices", "candidates", "generations")
_ENVELOPE = re.compile(r"""(finish|stop)_?[rR]eason["']|["']object["']: ?["']response""")
_OUTCOMES = (Reason.ANSWER_FAILED, Reason.ANSWER_CUT_OFF)


def is_exchange(record: Json) -> bool:
    """Whether a row logs one call of a known API, or is a span of a trace."""
    if opentelemetry.is_span(record):
        return True
    with suppress(Rejected):
        if envelopes.find_request(record):
            return has_response(record)
        return _asks(record) and (_merged_api(record) or _api_beside(record)) is not None
    return False


def has_response(record: Json) -> bool:
    """Whether a row holds a known API's response, or says that the request failed."""
    try:
        return _api_of(envelopes.response_of(record)) is not None
    except Rejected as fault:
        said = envelopes.response_column(record) or record.get("error") or "response" in record
        return bool(said) and fault.reason in _OUTCOMES


def is_response_text(value: Any) -> bool:
    """Whether it is the JSON of a whole response, which nobody means to train as an answer."""
    if not (isinstance(value, str) and value.startswith("{") and _ENVELOPE.search(value)):
        return False
    return _api_of(maybe_structured(value)) is not None


def is_tuning_row(record: Json) -> bool:
    """Whether a row is a whole conversation in the spelling of a known API."""
    return any(api.is_request(record) for api in APIS)


def split(record: Json) -> list[Json]:
    """One record for each answer: a response may have several, and a trace several calls."""
    if opentelemetry.is_span(record):
        return opentelemetry.split(record)
    if (column := envelopes.response_column(record)) is None:
        return _per_answer(record) if _asks(record) else [record]
    try:
        body = envelopes.response_of(record)
    except Rejected:
        return [record]  # `translate` says why, once the source's filters have seen the row.
    return [record | {column: one} for one in _per_answer(body)] if _api_of(body) else [record]


def _per_answer(body: Json) -> list[Json]:
    for key in _ANSWER_LISTS:
        if len(answers := langchain.batch_of_one(body.get(key))) > 1 and _api_of(body):
            return [body | {key: [answer]} for answer in answers]
    return [body]


def translate(record: Json, repairs: Counter[str]) -> Json:
    """A record of any known API as `{messages, tools}`, with every key that was not understood.

    >>> translate({"contents": [{"parts": [{"text": "Hi"}]}], "topK": 3, "mood": "glad"}, Counter())
    {'mood': 'glad', 'messages': [{'role': 'user', 'content': 'Hi'}]}

    A record in our own shape is returned as it is, so that one file may mix them.
    """
    chat, row = Chat(), Fields(record, "the row")
    if opentelemetry.is_span(record):
        opentelemetry.read(chat, record)
        chat.require_answer()
    elif found := envelopes.find_request(record):
        row.take(found[0])
        _read_pair(chat, record, row, Fields(found[1], "the request"))
        chat.carry(row.rest(envelopes.BOOKKEEPING))
    elif _asks(record) and (api := _merged_api(record)):
        judge([record], [record])
        api.read(chat, row, row)
        chat.require_answer()
        chat.carry(row.rest(api.settings | api.bookkeeping | REPORTS))
    elif _asks(record) and has_response(record):
        _read_pair(chat, record, row, row)
    elif api := next((api for api in APIS if api.is_request(record)), None):
        judge([record], [record.get("output")])
        api.read(chat, row, None)
        # Beside a whole chat, prose under a setting's name, such as `thinking`, is something else.
        prose = {key for key, value in record.items() if isinstance(value, str) and " " in value}
        chat.carry(row.rest(api.settings - prose))
    else:
        return record
    translated = chat.row()
    repairs.update(chat.repairs)
    return translated


def _read_pair(chat: Chat, record: Json, row: Fields, request: Fields) -> None:
    body = envelopes.response_of(record)
    if not (api := _api_of(body)):
        detail = f"the response is not a chat answer of a known API: {excerpt(body)}"
        raise Rejected(Reason.WRONG_TYPE, detail)
    row.take(envelopes.response_column(record) or "")
    # A trace keeps the model's settings, and an invocation log its id, beside the request.
    traced = peek(row.take("extra"), "invocation_params") if api is langchain.API else None
    judge([request.rest(), traced, {"modelId": peek(record, "model_id")}], [body])
    if not request.has("tools"):
        for tool in as_list(peek(traced, "tools")):
            anthropic.read_tool(chat, Fields(tool, "a tool"))
    request.flatten("extra_body")  # The SDKs send these keys beside the others.
    response = Fields(body, "the response")
    api.read(chat, request, response)
    chat.require_answer()
    chat.carry(request.rest(api.settings))
    chat.carry(response.rest(api.bookkeeping | REPORTS))


def _api_of(response: Any) -> Api | None:
    found = (api for api in APIS if isinstance(response, dict) and api.is_response(response))
    return next(found, None)


def _asks(record: Json) -> bool:
    """Whether the row itself is a request. One that ends with an answer is a whole chat."""
    prompt = next(filter(None, map(record.get, envelopes.PROMPTS)), None)
    if isinstance(prompt, list):
        return peek(prompt[-1], "role") not in ("assistant", "model")
    # Beside a plain text, an answer in JSON is more likely to be what the row teaches.
    return bool(prompt) and "response" in (record.get("object"), peek(record, "response", "object"))


def _merged_api(record: Json) -> Api | None:
    """The API of a row that has the keys of a request and of its response side by side."""
    return _api_of(record) if any(map(record.get, (*_ANSWER_LISTS, "output"))) else None


def _api_beside(record: Json) -> Api | None:
    return _api_of(envelopes.response_of(record))
