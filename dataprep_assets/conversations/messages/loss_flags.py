"""Loss flags: the messages and characters that a row marks as trained, as other tools spell it."""

from typing import Any

from dataprep_assets.conversations.model import Message
from dataprep_assets.conversations.values import take, truth
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.source import MessageKeys

_WEIGHTS = ("weight", "loss_weight")
_SWITCHES = ("training", "trainable", "loss", "loss_mask", "step_loss_mask", "loss_scale")
"""Read only where they are 0 or 1, since a `loss` of 0.37 is a measurement."""


def flag_keys(keys: MessageKeys) -> frozenset[str]:
    return frozenset((*keys.train, *keys.mask, *_WEIGHTS, *_SWITCHES))


def train_flag(raw: dict[str, Any], keys: MessageKeys, read: set[str]) -> bool | None:
    """Whether a message or part is trained; `None` if it does not say. Any flag can mask it.

    Only `train` can ask for a user's turn to be trained. A weight of 1 is neutral.
    """
    flags = [_boolean(take(raw, [key], read)) for key in keys.train if key in raw]
    weights = [_boolean(take(raw, [key], read)) for key in _WEIGHTS if key in raw]
    for key in (*keys.mask, *_SWITCHES):
        if key in raw and key not in keys.train and (value := truth(raw[key])) is not None:
            read.add(key)
            weights.append(value != (key in keys.mask))
    return False if False in flags or False in weights else (True in flags or None)


def mask_by_row(value: Any, column: str, messages: list[Message]) -> bool:
    """Follow a flag for each message or answer, or ms-swift's `last_round`. False for all else."""
    if value in ("default", "last_round"):
        asked = max((n for n, m in enumerate(messages) if m.role == "user"), default=0)
        value = [value == "default" or n > asked for n in range(len(messages))]
    if not isinstance(value, list) or None in (flags := [truth(item) for item in value]):
        return False
    answers = [message for message in messages if message.role == "assistant"]
    if len(flags) not in (len(messages), len(answers)):
        detail = f"`{column}` has {len(flags)} flags for {len(messages)} messages"
        raise Rejected(Reason.WRONG_TYPE, f"{detail}, of which {len(answers)} are answers")
    flagged = messages if len(flags) == len(messages) else answers
    for message, flag in zip(flagged, flags, strict=True):
        if message.role == "assistant" and not flag:
            message.train = False
    return True


def _boolean(value: Any) -> bool | None:
    if value is not None and value != "" and truth(value) is None:
        detail = f"a train flag or weight is true, false, 0 or 1, not {excerpt(value)}"
        raise Rejected(Reason.WRONG_TYPE, detail)
    return truth(value)


def untrained_ranges(detail: Any, text: str, message: Message) -> list[list[int]] | None:
    """What is left of a text around the ranges that are marked as trained."""
    try:
        trained = sorted(
            (int(span["begin_offset"]), int(span["end_offset"]) + 1)
            for span in detail
            if span["train"]
        )
    except (KeyError, TypeError, ValueError):
        raise Rejected(Reason.WRONG_TYPE, f"unreadable train spans: {excerpt(detail)}") from None
    gaps, position = [], 0
    for start, end in [*trained, (len(text), len(text))]:
        gaps.append([position, min(start, len(text))])
        position = max(position, end)
    message.train = bool(trained) if message.train is None else message.train
    return masked_ranges(gaps, text, message)


def masked_ranges(ranges: list[list[int]], text: str, message: Message) -> list[list[int]] | None:
    ranges = [[start, end] for start, end in ranges if start < end]
    if ranges and text != message.content:
        detail = "train flags on parts of a message cannot be combined with inline reasoning"
        raise Rejected(Reason.UNSUPPORTED_CONTENT, detail)
    return ranges or None
