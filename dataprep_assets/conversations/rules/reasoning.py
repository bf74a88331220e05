"""The settings `split_thinking` and `drop_reasoning`, which act on an answer's reasoning."""

import re

from dataprep_assets.conversations.model import Conversation, Message
from dataprep_assets.recipe.source import Shape

_THOUGHT = re.compile(
    r"\s*(?:<reasoning>(.*?)</reasoning>|<\|begin_of_thought\|>(.*?)<\|end_of_thought\|>)",
    re.DOTALL,
)
_SOLUTION = re.compile(r"<\|begin_of_solution\|>(.*?)<\|end_of_solution\|>\s*", re.DOTALL)


def rework_reasoning(conversation: Conversation, settings: Shape) -> None:
    for message in (*conversation.messages, *(conversation.rejected or ())):
        if message.role != "assistant":
            continue
        if settings.split_thinking:
            _split(message)
        if settings.drop_reasoning:
            drop_reasoning(message)


def drop_reasoning(message: Message) -> None:
    if message.think_opening is not None:
        _keep(message, message.content.lstrip("\n"))
    message.reasoning = message.think_opening = None


def _split(message: Message) -> None:
    """`<reasoning> Hm. </reasoning> Four.` becomes the reasoning `Hm.` and the content `Four.`"""
    if message.think_opening is not None:
        thought, rest = message.reasoning or "", message.content.lstrip()
    elif message.reasoning is None and (tagged := _THOUGHT.match(message.content)):
        thought, rest = tagged[1] or tagged[2] or "", message.content[tagged.end() :].lstrip()
    else:
        return
    solution = _SOLUTION.fullmatch(rest)
    message.reasoning, message.think_opening = thought.strip() or None, None
    _keep(message, solution[1].strip() if solution else rest)


def _keep(message: Message, part: str) -> None:
    """Cut the content down to a part of it. Its masked ranges move along."""
    start, message.content = message.content.rfind(part), part
    if message.untrained:
        moved = ([min(max(at - start, 0), len(part)) for at in span] for span in message.untrained)
        message.untrained = [span for span in moved if span[0] < span[1]] or None
