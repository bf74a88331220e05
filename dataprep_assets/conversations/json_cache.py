"""JSON as `json.dumps` spells it, kept for values that recur, as tool definitions do."""

import json
from typing import Any

import orjson

_MOST_BYTES = 1 << 23
_STRICT = orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_PASSTHROUGH_DATACLASS


class _Texts(dict[bytes, str]):
    size = 0


_TEXTS = _Texts()
_encode = json.JSONEncoder(ensure_ascii=False).encode


def cached_json(value: Any) -> str:
    """`json.dumps(value, ensure_ascii=False)`, looked up by orjson's own, far quicker, spelling."""
    try:
        key = orjson.dumps(value, option=_STRICT)
    except TypeError:  # An integer beyond 64 bits, or something that `json` may refuse too.
        return _encode(value)
    if (text := _TEXTS.get(key)) is None:
        text = _encode(value)
        if _TEXTS.size > _MOST_BYTES:
            _TEXTS.clear()
            _TEXTS.size = 0
        if b"null" not in key:  # That is also how orjson spells NaN and the infinities.
            _TEXTS[key], _TEXTS.size = text, _TEXTS.size + len(key)
    return text
