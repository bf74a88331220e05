"""Tool results that stand inside an answer. Trained, they would teach a model to make them up."""

import re
from collections import Counter

from dataprep_assets.conversations.model import Message
from dataprep_assets.reasons import Reason, Rejected, Repair

_CALL_TAGS = "tool_call|function_calls?|search|python|code|execute|llm-code"
_RESULT_TAGS = (
    "tool_response|tool_result|function_results?|information|result|observation|interpreter|output"
    "|llm-code-output"
)
_TAGGED = re.compile(
    rf"</(?:{_CALL_TAGS})>\s*(?P<result>(?:\s*<({_RESULT_TAGS})>.*?(?:</\2>|\Z))+)", re.DOTALL
)
_FENCED = re.compile(r"```\s*\n(?P<result>```output\n.*?(?:\n```|\Z))", re.DOTALL)
_STEP = re.compile(
    r"(?m)^\**(Thought|Action|Action Input|Observation|Final Answer|Answer)(?: \d+)?\**:"
)


def mask_results(message: Message, repairs: Counter[str]) -> None:
    """Unless the row says itself whether that answer is trained."""
    if message.train is not None:
        return
    if message.reasoning and _results(message.reasoning):
        raise _unmaskable("its reasoning holds a tool's result, which cannot be masked there")
    if ranges := _results(message.content):
        message.untrained = sorted(ranges + (message.untrained or []))
        repairs[Repair.RESULT_MASKED] += 1


def _unmaskable(detail: str) -> Rejected:
    return Rejected(Reason.UNSUPPORTED_CONTENT, f"{detail}. Make the result a `tool` message")


def _results(text: str) -> list[list[int]]:
    """`<information>` after `</search>` and the like, `output` after code, and ReAct's steps."""
    # Looking for one character is ten times as fast as for several, and most texts end there.
    ranges = _observations(text) if "O" in text and "Observation" in text else []
    for sign, pattern in (("</", _TAGGED), ("```output", _FENCED)):
        if sign[0] in text and sign in text:
            ranges += [list(found.span("result")) for found in pattern.finditer(text)]
    return ranges


def _observations(text: str) -> list[list[int]]:
    """Each `Observation:` after an action, up to the next step."""
    steps, ranges = list(_STEP.finditer(text)), []
    ends = [step.start() for step in steps[2:]] + [len(text)]
    # A lab's notes have actions and observations too, but no other step and no call.
    of_an_agent = {step[1] for step in steps} - {"Action", "Observation"}
    for before, step, end in zip(steps, steps[1:], ends, strict=False):
        result = text[step.end() : end].strip("* \n")
        called = of_an_agent or text[before.end() : step.start()].rstrip().endswith((")", "]", "}"))
        if step[1] == "Observation" and "Action" in before[1] and called and result:
            if end == len(text) and "\n" in result:
                raise _unmaskable("nothing says where its last `Observation:` ends")
            ranges.append([step.start(), end])
    return ranges
