"""Parsing one JSON value, with nothing lost or altered."""

import json
import math
from contextlib import suppress
from typing import Any

import orjson

from dataprep_assets.quoting import excerpt, excerpt_around
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.base import fold
from dataprep_assets.sources.model import ENCODING_HINT, Reader, Record
from dataprep_assets.text_decoding import line_text

MAX_NESTING = 254
"""How deeply a row's JSON may nest. It is as deep as orjson writes."""

_SPEAKERS = frozenset({"role", "from", "speaker", "sender"})
_EXPONENT_SIGN = b"+" if b"+" in orjson.dumps(1e20) else b""
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


def parse_row(text: str | bytes, reader: Reader) -> Record | Rejected | None:
    """`None` for a blank line. A bare list of messages is a chat."""
    if type(value := _parsed_quickly(text)) is dict:
        return value
    if not (text := line_text(text)).strip():
        return None
    value = value or parse_value(text, reader)
    if isinstance(value, Rejected) and value.reason is Reason.INVALID_ENCODING:
        value.columns = _despite_bad_bytes(text)
    if isinstance(value, dict | Rejected):
        return value
    if is_chat(value):
        return {"messages": value}
    return Rejected(Reason.INVALID_ROW, f"expected a JSON object, found {excerpt(value)}")


def parse_value(text: str, reader: Reader) -> Any:
    """The value, or the `Rejected` that says why there is none."""
    try:
        return reader.misencoded(text) or parse_exactly(text)
    except Rejected as rejected:
        rejected.__context__ = None  # It holds the text.
        return rejected.with_traceback(None)


def first_item(text: str) -> Any:
    """That of a list, of which the start is enough. `None` for anything else."""
    with suppress(ValueError, RecursionError):
        if text.startswith("["):
            return json.JSONDecoder().raw_decode(text[1:].lstrip())[0]
    return None


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value[:1]))


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and not _SPEAKERS.isdisjoint(map(fold, value))


def _parsed_quickly(text: str | bytes) -> Any:
    """orjson does the common case. `None` for whatever it refuses or might alter."""
    try:
        content = text if isinstance(text, bytes) else text.encode()
        value = orjson.loads(content)
        return value if _is_faithful(content, orjson.dumps(value)) else None
    except (orjson.JSONDecodeError, orjson.JSONEncodeError, UnicodeEncodeError):
        return None


def _despite_bad_bytes(text: str) -> Record | None:
    with suppress(Rejected):
        if isinstance(value := parse_exactly(text.encode(errors="replace").decode()), dict):
            return {fold(name): item for name, item in value.items()}
    return None


def _is_faithful(read: bytes, rewritten: bytes) -> bool:
    """Whether orjson surely lost nothing, going by what it writes back.

    It keeps the last of a repeated key, so `{"a": 1, "a": 2}` comes back a colon short. It rounds
    an integer beyond 64 bits, which has 19 digits or more and comes back with an exponent.
    """
    if _colons(read) != _colons(rewritten) or b"\\u003" in read:  # An escaped colon.
        return False
    rounded = _EXPONENT_SIGN in rewritten and b"e" + _EXPONENT_SIGN in rewritten
    return not rounded or b"0" * 19 not in read.translate(_DIGITS_AS_ZEROS)


def _colons(text: bytes) -> int:
    return len(text) - len(text.replace(b":", b""))  # Twice as fast as `count`.


def parse_exactly(text: str, reason: Reason = Reason.INVALID_JSON) -> Any:
    """Parse JSON keeping every number's value. NaN and the infinities count as missing."""
    if (value := _parsed_quickly(text)) is not None:
        return value
    try:
        value = _DECODER.decode(text)
        if text.count("[") + text.count("{") > MAX_NESTING and _nesting(value) > MAX_NESTING:
            raise RecursionError
        if "\\ud" in text or "\\uD" in text:
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        near = excerpt_around(text, error.pos)
        hint = f". {ENCODING_HINT}" if "\0" in text else ""
        if text[: error.pos].endswith("\r"):
            hint = ". Lines have to end in LF or CRLF, not in CR alone"
        problem = error.msg.removesuffix(" at")
        if problem.startswith("Unterminated") or not text[error.pos :].strip():
            near = excerpt_around(text.rstrip(), len(text.rstrip()))
            problem = "it breaks off" if text.strip() else problem
        raise Rejected(reason, f"not valid JSON: {problem} near {near}{hint}") from None
    except _RepeatedKey as error:
        detail = f"the key {excerpt(error.args[0])} is given twice, with different values"
        is_row = reason is Reason.INVALID_JSON
        raise Rejected(Reason.INVALID_ROW if is_row else reason, detail) from None
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start])
        raise Rejected(Reason.INVALID_ENCODING, f"{half} is half of a character") from None
    except RecursionError:
        detail = f"the JSON is nested more than {MAX_NESTING} levels deep"
        raise Rejected(Reason.TOO_DEEP, detail) from None
    except ValueError as error:
        raise Rejected(reason, f"not valid JSON: {error}") from None
    return value


class _RepeatedKey(Exception):
    """An object gives one key two values, and either may be the one that was meant."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        for key, value in pairs:
            if value is not found[key] and repr(value) != repr(found[key]):
                raise _RepeatedKey(key)
    return found


def _finite(number: str) -> float:
    if math.isinf(value := float(number)):
        raise ValueError(f"the number {excerpt(number)} is too large")
    return value


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=_finite, parse_constant=lambda name: None
)


def _nesting(value: Any) -> int:
    depth, level = 0, [value]
    while nested := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [x for item in nested for x in (item.values() if isinstance(item, dict) else item)]
    return depth
