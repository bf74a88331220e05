"""Prompts for reinforcement learning: rows without an answer, or chats without their last one."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from dataprep_assets.conversations.formats.prompt_answer import FLAT_COLUMNS, answer_of
from dataprep_assets.conversations.formats.row_parser import (
    ANSWERS,
    MESSAGE_LISTS,
    Format,
    RowParser,
)
from dataprep_assets.conversations.model import Conversation, Kind
from dataprep_assets.conversations.values import filled, pick
from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.sources.model import Record

_QUESTIONS = (
    ("prompt", "input"),
    ("instruction", "input", "context"),
    ("question", "context"),
    ("problem",),
    ("query",),
    ("input",),
)
"""Each column that can hold the question, with those that are joined to it."""
_PROMPT_COLUMNS = ("prompt", "instruction", "input", "context", "question", "problem", "query")
PROMPTS_ONLY = (
    "Every chat ends with the user. If they are prompts for RL, give the source "
    "`format: prompt`. If a column holds the answer, name it under `columns.answer`."
)


def are_prompts(chats: Iterable[Conversation]) -> bool:
    return {chat.messages[-1].role for chat in chats if chat.messages} == {"user"}


def _one_question(parse: RowParser, record: Record) -> Record:
    """Many sets hold a question twice, bare and as `prompt`, so only the first is read."""
    if parse.shape.columns.prompt:
        return record
    chosen = next((names for names in _QUESTIONS if record.get(names[0]) is not None), ())
    others = set(_PROMPT_COLUMNS).difference(chosen) if chosen else ()
    return {name: value for name, value in record.items() if name not in others}


def _prompt(parse: RowParser, record: Record) -> Conversation:
    if not parse.shape.columns.prompt and (listed := parse.get(record, "messages")):
        messages = parse.messages.parse_all(listed)
    else:
        record = parse.unpacked(record, "prompt")
        messages = parse.prompt(_one_question(parse, record))
    answered = bool(messages) and messages[-1].role == "assistant"
    if parse.shape.chain and not answered and filled(pick(record, parse.columns["answer"])):
        messages += answer_of(parse, record)
    conversation = parse.chat(record, messages)
    prompt = as_prompt(conversation)
    parse.repairs[Repair.LAST_ANSWER_REMOVED] += answered
    # The rows that continue this one need its answer, so it goes only once the chain is joined.
    return conversation if parse.shape.chain else prompt


def as_prompt(conversation: Conversation) -> Conversation:
    """Without its last answer, if it ends in one."""
    messages = conversation.messages
    if messages and messages[-1].role == "assistant":
        messages = messages[:-1]
    if not messages or messages[-1].role not in ("user", "tool"):
        raise Rejected(
            Reason.EMPTY_PROMPT, "it does not end in a user's message or a tool's result"
        )
    if messages[-1].role == "user" and messages[-1].blank:
        raise Rejected(Reason.EMPTY_PROMPT, "the prompt is blank")
    if any(one.role == other.role == "user" for one, other in pairwise(messages)):
        raise Rejected(Reason.BROKEN_CHAIN, "one of its ancestors has no answer")
    return replace(conversation, messages=messages)


_READS = FLAT_COLUMNS | {
    "answer": ANSWERS,
    "messages": MESSAGE_LISTS,
    "prompt": _PROMPT_COLUMNS,
}
PROMPT = Format(_prompt, Kind.PROMPT, {}, _READS, recognizes=lambda _: False)
"""Never chosen by `auto`: a missing answer is more often a mistake."""
