"""Tool definitions and calls, parsed once whatever shape they arrive in."""

import re
from typing import Any

from dataprep_assets.conversations.model import Tool, ToolCall
from dataprep_assets.conversations.unread.collector import Collector
from dataprep_assets.conversations.unread.model import KeyLevel
from dataprep_assets.conversations.unread.value_kinds import ValueKind
from dataprep_assets.conversations.values import checked_depth, maybe_structured, structured, take
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected

ARGUMENT_KEYS = ("arguments", "parameters", "input", "args")
_SCHEMA_KEYS = ("input_schema", "inputSchema")
_BESIDE = re.compile(r"(?i)meta|extra|provider|cache|usage|caller")
"""Objects that servers attach to a call or a tool."""
_TOOL_KEYS = frozenset(
    {"type", "function", "name", "description", "parameters", "required", "strict", "title"}
    | {"return", "returns", "response", "responses", "output_schema", "outputSchema", "examples"}
)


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
        for mapping in (tool, function):
            if not mapping.keys() <= _TOOL_KEYS:
                lacks = ValueKind.SCHEMA if "parameters" not in function else None
                _note(unread, KeyLevel.TOOL, mapping, set(_TOOL_KEYS), lacks)
        tools.append(checked_depth(tool))
    return tools or None


def parse_calls(value: Any, unread: Collector) -> list[ToolCall]:
    calls = []
    for call in _listed(value):
        function = _decoded(call.get("function", call)) if isinstance(call, dict) else None
        name = function.get("name") if isinstance(function, dict) else None
        if not isinstance(name, str) or not name.strip() or function is None:
            raise Rejected(Reason.INVALID_TOOL_CALL, f"a call has no name: {excerpt(call)}")
        read = {"type", "id", "function", "name"}
        # A logger that takes JSON text for a value encodes it once more.
        arguments = maybe_structured(_decoded(take(function, ARGUMENT_KEYS, read)))
        if not isinstance(arguments, dict | None):
            detail = f"the arguments of `{name}` are not a JSON object: {excerpt(arguments)}"
            raise Rejected(Reason.INVALID_TOOL_CALL, detail)
        calls.append(ToolCall(name=name, arguments=checked_depth(arguments or {})))
        if call.get("id") is not None:
            calls[-1]["id"] = str(call["id"])
        lacks = None if arguments else ValueKind.ARGUMENTS
        if not function.keys() <= read:
            _note(unread, KeyLevel.CALL, function, read, lacks)
        if call is not function and not call.keys() <= (outer := {"type", "id", "function"}):
            _note(unread, KeyLevel.CALL, call, outer, lacks)
    return calls


def _note(
    unread: Collector,
    place: KeyLevel,
    mapping: dict[str, Any],
    read: set[str],
    lacks: ValueKind | None,
) -> None:
    """Where a call lacks arguments or a tool parameters, any other object may be them."""
    for key in [key for key in mapping if key not in read]:
        value = maybe_structured(mapping[key])
        is_object = isinstance(value, dict) and value and not _BESIDE.search(key)
        if lacks and is_object and (lacks is ValueKind.ARGUMENTS or "properties" in value):
            unread.suspect(place, key, value, lacks)
            read = read | {key}
    unread.note(place, mapping, read)


def _decoded(value: Any) -> Any:
    if isinstance(value, str):
        return structured(value, Reason.INVALID_TOOL_CALL) if value.strip() else None
    return value


def _listed(value: Any) -> list[Any]:
    value = _decoded(value)
    if value is None:
        return []
    return [_decoded(item) for item in value] if isinstance(value, list) else [value]
