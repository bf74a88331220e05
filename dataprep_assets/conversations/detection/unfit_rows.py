"""What to say of rows that fit no format: a mapping that was tried, or else what they hold."""

from collections.abc import Sequence
from typing import Any

from dataprep_assets.conversations.detection.mapping_guesses import rival_columns
from dataprep_assets.conversations.detection.setting_lines import setting_lines
from dataprep_assets.conversations.detection.trials import advised_mapping
from dataprep_assets.conversations.model import Conversation
from dataprep_assets.conversations.unread.key_names import Named, named
from dataprep_assets.conversations.unread.value_kinds import structure_kind
from dataprep_assets.conversations.values import filled, maybe_structured
from dataprep_assets.quoting import excerpt
from dataprep_assets.recipe.source import Source
from dataprep_assets.sources.model import Record

_TURNS_SHOWN, _COLUMNS_SHOWN = 4, 12
_PLAIN = '"prompt": ..., "answer": ...'
_PAIR = '"prompt": ..., "chosen": ..., "rejected": ...'


def advice_for(sample: Sequence[Record], source: Source) -> tuple[list[str], list[str]]:
    """The lines of a message, and the settings in them."""
    if trial := advised_mapping(sample, source):
        lines = setting_lines(trial.settings, source)
        message = ["Say in its source what they hold, for example", *_indented(lines)]
        return [*message, "which reads a row as", *_indented(_shown(trial.first))], [
            "\n".join(lines)
        ]
    firsts = {k: maybe_structured(v) for r in reversed(sample) for k, v in r.items() if filled(v)}
    seen = ", ".join(f"`{k}` {_held(v)}" for k, v in list(firsts.items())[:_COLUMNS_SHOWN])
    several = [f"`{k}`" for k, v in firsts.items() if named(k) is Named.ANSWER and _is_several(v)]
    if rivals := rival_columns(list(firsts)):
        listed = " and ".join(f"`{name}`" for name in rivals)
        hint, parts = f"{listed} may be pairs whose order another column decides.", _PAIR
    elif several:
        hint, parts = f"{several[0]} holds several answers or steps, and not one to train.", _PLAIN
    else:
        hint, parts = "Where a column holds a part as it is, name it under `columns`.", _PLAIN
        hint += " Prompts for RL need `format: prompt`." * ("prompt" in firsts)
    return [
        f"No mapping that was tried gives sensible chats. They hold: {seen or 'nothing'}.",
        f"{hint} To reshape the rows, give the source `transform: reshaping:reshape`, and "
        "complete this in reshaping.py, beside the recipe:",
        *_indented(["def reshape(row):", f"    return {{{parts}}}"]),
    ], []


def _held(value: Any) -> str:
    if isinstance(value, list | dict):
        return structure_kind(value) or ("a list" if isinstance(value, list) else "an object")
    return "text" if isinstance(value, str) else "a flag" if type(value) is bool else "a number"


def _is_several(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 1


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _shown(conversation: Conversation) -> list[str]:
    """Its first turns, each cut to a line."""
    turns = [(message.role, message) for message in conversation.messages]
    turns += [("rejected", message) for message in conversation.rejected or ()]
    lines = [f"{role}: {excerpt(' '.join(m.texts()), 80)}" for role, m in turns[:_TURNS_SHOWN]]
    more = len(turns) - _TURNS_SHOWN
    return lines + [f"and {more} more"] * (more > 0)
