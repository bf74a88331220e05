"""Review decisions, applied to what rows say. A copy is found whatever its id, file or format."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields
from typing import Any, cast

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from dataprep_assets.cache.arrow import to_numpy
from dataprep_assets.conversations.linking.message_threads import Converted
from dataprep_assets.conversations.model import Conversation, Message, from_table
from dataprep_assets.conversations.rules.column_filters import reviewed
from dataprep_assets.conversations.shard_redaction import redact
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.source import Source
from dataprep_assets.screening.sensitive_values import mask_all, unnumbered

NAMES_AN_ID = re.compile(r"(?:.*[_.-])?(?:id|uid|uuid)")
_SAID = [f.name for f in fields(Message) if f.name not in ("tool_call_id", "think_opening")]


def chat_keys(source: Source) -> Callable[[Conversation], str]:
    """Hashes what a source's conversations say, alike before and after redaction.

    Review files store these hashes. Empty parts are left out, so that a new field changes none.
    """
    columns = set(source.layout.columns() if source.layout else ())
    if source.format == "prompt":  # Its kept columns hold the ground truth.
        columns |= {name for name in source.keep_columns if not NAMES_AN_ID.fullmatch(name)}
    redacted, allowed = source.screen.redacted, source.screen.allowed

    def said(chat: Conversation) -> dict[str, Any]:
        return _filled(
            messages=list(map(_message, chat.messages)),
            rejected=list(map(_message, chat.rejected or ())),
            label=chat.label,
            tools=chat.tools,
            arguments=chat.template_arguments,
            columns={name: v for name, v in (chat.fields or {}).items() if name in columns},
        )

    def key(chat: Conversation) -> str:
        own = said(chat)
        # Masking only tells whether it is worth it. Redaction also replaces a value's repeats.
        if redacted and mask_all(texts := [own, chat.fields], redacted, allowed) != texts:
            own = said(cast(Conversation, redact(chat, source)))
        text = json.dumps(own, sort_keys=True, default=str)
        return xxh3_64_hexdigest((unnumbered(text) if redacted else text).encode())

    return key


def _message(message: Message) -> dict[str, Any]:
    calls = [[call["name"], call["arguments"]] for call in message.tool_calls or ()]
    own = {"tool_calls": calls, "images": [image["id"] for image in message.images or ()]}
    return _filled(**{name: getattr(message, name) for name in _SAID} | own)


def _filled(**parts: Any) -> dict[str, Any]:
    return {name: part for name, part in parts.items() if part or part is False}


def without_reviewed(
    converted: Iterable[Converted], source: Source, excluded: Mapping[str, str]
) -> Iterator[Converted]:
    """`excluded` gives the decision for each hash. Rows with images wait for `reviewed_in`."""
    key = chat_keys(source)
    for row, record, result in converted:
        decision = (
            isinstance(result, Conversation) and not result.images() and excluded.get(key(result))
        )
        yield row, record, reviewed(decision) if decision else result


def reviewed_in(
    shard: pa.Table, source: Source, excluded: Mapping[str, str]
) -> dict[int, Rejected]:
    """The same for a shard whose images have been decoded, by each row's position in it."""
    key, valid = chat_keys(source), np.flatnonzero(to_numpy(shard["reason"].is_null())).tolist()
    decisions = (excluded.get(key(chat)) for _, chat in from_table(shard))
    return {at: reviewed(own) for at, own in zip(valid, decisions, strict=True) if own}
