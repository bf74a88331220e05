"""The envelopes that loggers, gateways and batches wrap around a request and its response."""

from typing import Any

from dataprep_assets.conversations.apis import langchain, streams
from dataprep_assets.conversations.apis.fields import Json, decoded, key_spellings, keys, peek
from dataprep_assets.conversations.apis.outcomes import check_error, check_guardrail
from dataprep_assets.reasons import Reason, Rejected


def _columns(names: str) -> tuple[str, ...]:
    return tuple(column for name in names.split() for column in key_spellings(name))


_REQUESTS = _columns("request request_body body params model_input inputs input")
_RESPONSES = _columns("response response_body result model_output outputs output")
_BATCH_ENDINGS = ("succeeded", "errored", "canceled", "expired")
PROMPTS = ("messages", "contents", "input")
"""A request has one of these keys."""
BOOKKEEPING = keys(
    """id custom_id key record_id method url status status_code headers processed_time schema_type
    schema_version account_id identity region inference_region request_id operation model_id"""
)


def find_request(record: Json) -> tuple[str, Json] | None:
    """The column that holds a request, and its body."""
    for column in filter(record.get, _REQUESTS):
        try:
            body = decoded(record[column])
            body = decoded(peek(body, "body") or peek(body, "input_body_json") or body)
        except Rejected:
            if column.startswith("input"):  # A prompt may start with a bracket.
                continue
            raise
        if column == "request" and langchain.API.is_request({"messages": body}):
            return column, {"messages": body}
        if any(peek(body, key) is not None for key in (*PROMPTS, "prompt")):
            return column, body
    return None


def response_column(record: Json) -> str | None:
    return next(filter(record.get, _RESPONSES), None)


def response_of(record: Json) -> Any:
    """The response's body, unwrapped and put together. Rejects a row whose request failed."""
    column = response_column(record)
    check_error(record.get("error") or peek(record, "error_code"))
    _check_status(record)
    if column is None:
        check_error(record.get("status"))  # Vertex AI's batches give their error there.
        raise Rejected(Reason.ANSWER_FAILED, "the request has no response")
    outer = decoded(record[column])
    if peek(outer, "type") in _BATCH_ENDINGS:
        check_error(None if outer["type"] == "succeeded" else outer.get("error") or outer["type"])
        return outer.get("message")
    body = decoded(peek(outer, "body") or peek(outer, "output_body_json") or outer)
    if streams.is_event_text(body):
        body = streams.server_sent_events(body)
    check_guardrail([record, outer, body])
    if isinstance(body, list) or peek(body, "object") == "chat.completion.chunk":
        body = streams.assemble(body if isinstance(body, list) else [body])
    check_error(peek(body, "error"))
    _check_status(outer)
    return body


def _check_status(holder: Any) -> None:
    status = str(peek(holder, "status_code") or peek(holder, "status"))
    if len(status) == 3 and status.isdecimal() and not status.startswith("2"):
        check_error(f"HTTP {status}")
