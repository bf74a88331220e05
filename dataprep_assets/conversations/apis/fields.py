"""Reading one JSON object of an API, so that what was not read is known afterwards."""

from functools import cache
from typing import Any

from dataprep_assets.conversations.values import as_list
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.sources.readers.json_text import parse_exactly

Json = dict[str, Any]


@cache
def key_spellings(name: str) -> tuple[str, ...]:
    """A key as Python's SDKs, the wire and a folded column spell it: `top_p`, `topP`, `topp`."""
    first, *others = name.split("_")
    camel = first + "".join(map(str.capitalize, others))
    return tuple(dict.fromkeys((name, camel, camel.lower())))


def keys(names: str) -> frozenset[str]:
    """Every spelling of some names that are separated by spaces."""
    return frozenset(key for name in names.split() for key in key_spellings(name))


def peek(value: Any, *path: str) -> Any:
    """What stands at a path, or `None`, whatever the types on the way."""
    for name in path:
        if not isinstance(value, dict):
            return None
        holder = value
        for key in key_spellings(name):
            if (value := holder.get(key)) is not None:
                break
    return value


def decoded(value: Any) -> Any:
    """Tables and many loggers hold a body as JSON text."""
    is_json = isinstance(value, str) and value.lstrip().startswith(("{", "["))
    return parse_exactly(value) if is_json else value


def blocks_of(body: Json) -> list[Any] | None:
    """The blocks of all messages. `None` unless each has a `role` and keeps its calls in blocks."""
    messages = as_list(body.get("messages"))
    if not messages or not all(peek(m, "role") and not peek(m, "tool_calls") for m in messages):
        return None
    return [block for message in messages for block in as_list(message.get("content"))]


class Fields:
    """An object whose keys are removed as they are read. A null is an absent key.

    >>> block = Fields({"text": "Hi", "cacheControl": {}, "mood": "glad"}, "a block")
    >>> block.text("text"), block.rest(keys("cache_control"))
    ('Hi', {'mood': 'glad'})
    """

    def __init__(self, value: Any, what: str) -> None:
        if not isinstance(value, dict):
            raise Rejected(Reason.WRONG_TYPE, f"{what} should be an object, not {excerpt(value)}")
        self._left = {key: item for key, item in value.items() if item is not None}

    def has(self, name: str) -> bool:
        return not self._left.keys().isdisjoint(key_spellings(name))

    def take(self, *names: str) -> Any:
        """The value of the first of some names that is there."""
        for name in names:
            for key in key_spellings(name):
                if key in self._left:
                    return self._left.pop(key)
        return None

    def text(self, *names: str) -> str:
        if not isinstance(value := self.take(*names), str | None):
            raise Rejected(Reason.WRONG_TYPE, f"`{names[0]}` should be text, not {excerpt(value)}")
        return value or ""

    def child(self, *names: str) -> "Fields":
        value = self.take(*names)
        return Fields({} if value is None else value, f"`{names[0]}`")

    def children(self, *names: str) -> list["Fields"]:
        return [Fields(item, f"an item of `{names[0]}`") for item in as_list(self.take(*names))]

    def flatten(self, name: str) -> None:
        """Read the keys of a nested object as this one's own."""
        self._left = self.child(name)._left | self._left

    def blocks(self, *names: str) -> list["Fields"]:
        """Content, in which a bare string stands for a text block."""
        return [
            Fields({"text": item} if isinstance(item, str) else item, f"an item of `{names[0]}`")
            for item in as_list(self.take(*names))
        ]

    def kind(self) -> str:
        """A block's `type`, which a text block may leave out."""
        return self.text("type") or ("text" if self.has("text") else "unknown")

    def rest(self, harmless: frozenset[str] = frozenset()) -> Json:
        """What has not been read, without the keys that are known to change nothing."""
        return {key: value for key, value in self._left.items() if key not in harmless}
