"""Tool definitions and calls, parsed once whatever shape they arrive in."""

import re
from typing import Any

from dataprep_assets.conversations.model import Tool, ToolCall
from dataprep_assets.conversations.unread.collector import Collector
from dataprep_assets.conversations.unread.model import KeyLevel
from dataprep_assets.conversations.unread.value_kinds import ValueKind
from dataprep_assets.conversations.values import (
    checked_depth,
    maybe_structured,
    pick,
    structured,
    take,
)
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected

ARGUMENT_KEYS = ("arguments", "parameters", "input", "args")
_SCHEMA_KEYS = ("input_schema", "inputSchema")
_BESIDE = re.compile(r"(?i)meta|extra|provider|cache|usage|caller")
"""Objects that servers attach to a call."""
_RETURNS = re.compile("return|response|output")
_IDS = ("call_id", "id")


def parse_tools(value: Any, unread: Collector) -> list[Tool] | None:
    """Definitions in the `{type: function, function: {...}}` form that templates expect."""
    tools = []
    for tool in _listed(value):
        function = tool.get("function", tool) if isinstance(tool, dict) else None
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            raise Rejected(Reason.INVALID_TOOL_CALL, f"a tool has no name: {excerpt(tool)}")
        if "function" not in tool:
            function = {k: v for k, v in tool.items() if (k, v) != ("type", "function")}
            tool = {"type": "function", "function": function}
        if "parameters" not in function:
            function = {"parameters" if k in _SCHEMA_KEYS else k: v for k, v in function.items()}
            tool = tool | {"function": function}
        if "parameters" not in function:  # A template is given all the rest, known or not.
            for key, item in (tool | function).items():
                schema = maybe_structured(item)
                if isinstance(schema, dict) and "properties" in schema and not _RETURNS.match(key):
                    unread.suspect(KeyLevel.TOOL, key, schema, ValueKind.SCHEMA)
        tools.append(checked_depth(tool))
    return tools or None


def parse_calls(value: Any, unread: Collector) -> list[ToolCall]:
    calls = []
    for call in _listed(value):
        function = _decoded(call.get("function", call)) if isinstance(call, dict) else None
        name = function.get("name") if isinstance(function, dict) else None
        if not isinstance(name, str) or not name.strip() or function is None:
            raise Rejected(Reason.INVALID_TOOL_CALL, f"a call has no name: {excerpt(call)}")
        read = {"type", *_IDS, "function", "name"}
        # A logger that takes JSON text for a value encodes it once more.
        arguments = maybe_structured(_decoded(take(function, ARGUMENT_KEYS, read)))
        if not isinstance(arguments, dict | None):
            detail = f"the arguments of `{name}` are not a JSON object: {excerpt(arguments)}"
            raise Rejected(Reason.INVALID_TOOL_CALL, detail)
        calls.append(ToolCall(name=name, arguments=checked_depth(arguments or {})))
        if (own_id := pick(call, _IDS)) is not None:
            calls[-1]["id"] = str(own_id)
        if not function.keys() <= read:
            _note(unread, function, read, bool(arguments))
        if call is not function and not call.keys() <= (outer := {"type", *_IDS, "function"}):
            _note(unread, call, outer, bool(arguments))
    return calls


def _note(unread: Collector, mapping: dict[str, Any], read: set[str], has_arguments: bool) -> None:
    """Where a call lacks arguments, any other object may be them."""
    for key in [] if has_arguments else [key for key in mapping if key not in read]:
        value = maybe_structured(mapping[key])
        if isinstance(value, dict) and value and not _BESIDE.search(key):
            unread.suspect(KeyLevel.CALL, key, value, ValueKind.ARGUMENTS)
            read = read | {key}
    unread.note(KeyLevel.CALL, mapping, read)


def _decoded(value: Any) -> Any:
    if isinstance(value, str):
        return structured(value, Reason.INVALID_TOOL_CALL) if value.strip() else None
    return value


def _listed(value: Any) -> list[Any]:
    value = _decoded(value)
    if value is None:
        return []
    return [_decoded(item) for item in value] if isinstance(value, list) else [value]
