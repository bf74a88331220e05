"""A row's own variables for the chat template, such as `reasoning_effort`."""

from collections import Counter
from collections.abc import Container
from dataclasses import replace
from typing import Any

from dataprep_assets.conversations.model import Conversation
from dataprep_assets.conversations.quick_json import cached_json
from dataprep_assets.conversations.values import filled, is_switch
from dataprep_assets.reasons import Reason, Rejected, Repair


def with_usable_arguments(
    conversation: Conversation, variables: Container[str], repairs: Counter[str]
) -> Conversation:
    """A switch that the layout lacks is counted. A text that it would not write costs the row."""
    given = conversation.template_arguments or {}
    if not (unused := [name for name in given if name not in variables]):
        return conversation
    for name in unused:
        if filled(given[name]) and not is_switch(given[name]):
            detail = f"the template does not read the row's template argument `{name}`"
            raise Rejected(Reason.CONTENT_DROPPED, detail)
    repairs[Repair.TEMPLATE_ARGUMENT_UNUSED] += 1
    usable = {name: value for name, value in given.items() if name in variables}
    return replace(conversation, template_arguments=usable or None)


def switches_and_data(arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A switch may change how turns open and end, so the template is probed under each setting.

    The rest may differ in every row, and is only handed to it.
    """
    switches = {k: v for k, v in arguments.items() if isinstance(v, bool | str) and is_switch(v)}
    return switches, {name: value for name, value in arguments.items() if name not in switches}


def stored_arguments(copies: list[Conversation]) -> str:
    """A row's variables as JSON, with null for data and for a switch in which its copies differ."""
    first, last = copies[0].template_arguments or {}, copies[-1].template_arguments or {}
    return cached_json(
        {
            name: value if is_switch(value) and first.get(name) == last.get(name) else None
            for name, value in (first | last).items()
        }
    )
