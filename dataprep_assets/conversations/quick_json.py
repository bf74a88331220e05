"""`json.dumps` and `json.loads`, with orjson doing the work wherever it gives the same."""

import json
from contextlib import suppress
from typing import Any

import orjson

_MOST_BYTES = 1 << 23
_STRICT = orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_PASSTHROUGH_DATACLASS
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


class _Texts(dict[bytes, str]):
    size = 0


_TEXTS = _Texts()
_encode = json.JSONEncoder(ensure_ascii=False).encode


def cached_json(value: Any) -> str:
    """`json.dumps(value, ensure_ascii=False)`, kept for values that recur, as tools do.

    It is looked up by orjson's spelling of the value, which takes a tenth of the time to write.
    """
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


def parse_stored(text: str) -> Any:
    """`json.loads` of what `json.dumps` wrote. orjson knows no NaN, and rounds beyond 64 bits."""
    content = text.encode()
    if b"0" * 19 not in content.translate(_DIGITS_AS_ZEROS):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(content)
    return json.loads(text)
