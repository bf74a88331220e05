"""The ways to write a chat's turns other than as a list of messages."""

import re
from itertools import pairwise
from typing import Any

from dataprep_assets.conversations.messages.roles import ROLES
from dataprep_assets.conversations.messages.transcripts import parse_transcript
from dataprep_assets.conversations.values import filled, structured
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.source import MessageKeys

_ASKS = ("input", "human", "user", "question", "prompt", "query", "instruction")
_ANSWERS = ("output", "assistant", "answer", "response", "completion", "gpt", "bot")
_SPEAKER = re.compile(r"(\w[\w ]{0,20}):\s(.*)", re.DOTALL)


def _message(keys: MessageKeys, role: str, content: Any) -> dict[str, Any]:
    return {keys.role[0]: role, keys.content[0]: content}


def raw_messages(value: Any, keys: MessageKeys) -> list[Any]:
    """A list of messages from its JSON, a transcript, alternating texts, or a list for each key."""
    if isinstance(value, str) and (turns := parse_transcript(value)):
        return [_message(keys, turn["role"], turn["content"]) for turn in turns]
    value = structured(value)
    if isinstance(value, dict) and value.keys() & keys.role:
        lists = list(value.values())
        if all(isinstance(some, list) and len(some) == len(lists[0]) for some in lists):
            return [dict(zip(value, turn, strict=True)) for turn in zip(*lists, strict=True)]
    if not isinstance(value, list):
        raise Rejected(Reason.WRONG_TYPE, f"expected a list of messages, not {excerpt(value)}")
    if len(value) > 1 and all(isinstance(text, str) for text in value):
        if all(text.startswith("{") for text in value):
            return [structured(text) for text in value]
        return [_message(keys, *turn) for turn in _with_speakers(value)]
    return value


def _with_speakers(texts: list[str]) -> list[tuple[str, str]]:
    """Texts alternate, unless each starts with its speaker, as `User: Hi` or `Ann: Hi` does."""
    named = [(found[1], found[2]) for text in texts if (found := _SPEAKER.fullmatch(text))]
    if len(named) == len(texts):
        if all(name.lower() in ROLES for name, _ in named):
            return named
        if twice := next((a for (a, _), (b, _) in pairwise(named) if a == b), None):
            detail = f"`{twice}` speaks twice in a row, so the texts do not alternate"
            raise Rejected(Reason.ROLE_ORDER, detail)
    return [(("user", "assistant")[n % 2], text) for n, text in enumerate(texts)]


def unpaired(turn: Any, keys: MessageKeys) -> list[dict[str, Any]] | None:
    """The messages of `{"input": "Hi", "output": "Hello"}` or `["Hi", "Hello"]`.

    Other keys, such as a loss flag, go with the answer.
    """
    if isinstance(turn, list) and len(turn) == 2 and all(isinstance(text, str) for text in turn):
        return [_message(keys, "user", turn[0]), _message(keys, "assistant", turn[1])]
    if not isinstance(turn, dict) or not turn.keys().isdisjoint(keys.role):
        return None
    rest = {key.strip().lower(): value for key, value in turn.items()}
    ask, answer = (next((k for k in names if k in rest), None) for names in (_ASKS, _ANSWERS))
    if ask is None or answer is None or not rest.keys().isdisjoint(keys.role):
        return None
    said = {"system": rest.pop("system", None), "user": rest.pop(ask)}
    messages = [_message(keys, r, text) for r, text in said.items() if r == "user" or filled(text)]
    reply = _message(keys, "assistant", rest.pop(answer))
    return [*messages, rest | reply]
