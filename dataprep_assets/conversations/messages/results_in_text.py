"""Tool results that stand inside an answer. Trained, they would teach a model to make them up."""

import re
from collections import Counter

from dataprep_assets.conversations.model import Message
from dataprep_assets.reasons import Reason, Rejected, Repair

_CALL_TAGS = "tool_call|function_calls?|search|python|code|execute|action"
_RESULT_TAGS = (
    "tool_response|tool_result|function_results?|information|result|observation|interpreter|output"
)
_TAGGED = re.compile(
    rf"</(?:{_CALL_TAGS})>\s*(?P<result>(?:\s*<({_RESULT_TAGS})>.*?(?:</\2>|\Z))+)", re.DOTALL
)
_FENCED = re.compile(r"```\s*\n(?P<result>```output\n.*?(?:\n```|\Z))", re.DOTALL)
_STEP = re.compile(r"(?m)^(Thought|Action|Action Input|Observation|Final Answer|Answer)(?: \d+)?:")


def mask_results(message: Message, repairs: Counter[str]) -> None:
    """Unless the row has flags of its own for that answer."""
    if message.train is not None or message.untrained:
        return
    if message.reasoning and _marked_up(message.reasoning):
        detail = "its reasoning holds a tool's result, which cannot be masked there"
        raise Rejected(Reason.UNSUPPORTED_CONTENT, f"{detail}. Make the result a `tool` message")
    if ranges := _marked_up(message.content) or _observations(message.content):
        message.untrained = ranges
        repairs[Repair.RESULT_MASKED] += 1


def _marked_up(text: str) -> list[list[int]]:
    """`<information>` after `</search>` and the like, or a block of `output` after one of code."""
    pattern = _FENCED if "```output" in text else _TAGGED if "</" in text else None
    return [list(found.span("result")) for found in pattern.finditer(text)] if pattern else []


def _observations(text: str) -> list[list[int]]:
    """ReAct's `Observation:` after an action, up to the next step. A lab's notes have no more."""
    steps = list(_STEP.finditer(text)) if "\nObservation" in text else []
    if {"Thought", "Action Input"}.isdisjoint(step[1] for step in steps):
        return []
    ends = [step.start() for step in steps[2:]] + [len(text)]
    return [
        [step.start(), end]
        for before, step, end in zip(steps, steps[1:], ends, strict=False)
        if step[1] == "Observation" and "Action" in before[1] and text[step.end() : end].strip()
    ]
