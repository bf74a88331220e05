"""Tool calls and results that a data set spells in its text, as some model would write them."""

import re
from collections.abc import Container
from typing import Any

from dataprep_assets.conversations.messages.tool_parser import ARGUMENT_KEYS, parse_calls
from dataprep_assets.conversations.model import ToolCall
from dataprep_assets.conversations.unread.collector import Collector
from dataprep_assets.conversations.values import maybe_structured
from dataprep_assets.reasons import Reason, Rejected

_CALL_TAGS = ("<tool_call>", "</tool_call>")
_RESULT_TAGS = ("<tool_response>", "</tool_response>")
_CALL_LIKE = re.compile(
    r"""\A\s*\[[^\n(]{1,100}\(|\A\s*[\w.]{1,100}\(|<(function|tool_?call|invoke)|\[TOOL_CALLS]"""
    r"""|^Action: |["']name["']: ?["'][^\n]{1,100}?["'],\s*["'](arguments|parameters|args)["']""",
    re.MULTILINE,
)


def looks_like_a_call(text: str) -> bool:
    """`[stock(item="nails")]`, `<function=stock>` and the like, which a result may follow."""
    return bool(_CALL_LIKE.search(text))


def _between(text: str, tags: tuple[str, str]) -> tuple[str, list[str]] | None:
    """The text before some tagged blocks, and the blocks; `None` if anything else follows."""
    before, *blocks = text.split(tags[0])
    parts = [block.partition(tags[1]) for block in blocks]
    if not parts or any(not closed or after.strip() for _, closed, after in parts):
        return None
    return before.strip(), [inside.strip() for inside, _, _ in parts]


def tagged_calls(text: str, unread: Collector) -> tuple[str, list[ToolCall]] | None:
    """`Wait.<tool_call>{"name": "f"}</tool_call>` as the remark `Wait.` and a call of `f`."""
    if _CALL_TAGS[0] not in text:
        return None
    if not (found := _between(text, _CALL_TAGS)):
        detail = "a `<tool_call>` is not closed, or text follows it"
        raise Rejected(Reason.INVALID_TOOL_CALL, detail)
    return found[0], parse_calls(found[1], unread)


def tagged_results(text: str) -> list[str] | None:
    """What stands inside, if a text is nothing but `<tool_response>` blocks."""
    found = _between(text, _RESULT_TAGS)
    return found[1] if found and not found[0] else None


def bare_calls(value: Any, tools: Container[str]) -> list[ToolCall] | None:
    """The calls, if a value is only the JSON of calls to these tools, and so no JSON answer."""
    value = maybe_structured(value)
    items = value if isinstance(value, list) else [value]
    if items and all(
        isinstance(item, dict)
        and len(item) == 2
        and isinstance(item.get("name"), str)
        and item["name"] in tools
        and item.keys() & ARGUMENT_KEYS
        for item in items
    ):
        return parse_calls(items, Collector())
    return None
