"""The size of a row, for whatever keeps rows in memory."""

import orjson


def size_of(value: object) -> int:
    """About the bytes of a record or a conversation as JSON, with its tools and other columns."""
    try:
        return len(orjson.dumps(value, default=str))
    except orjson.JSONEncodeError:  # An integer beyond 64 bits, or deep nesting.
        return len(repr(value))
