"""Preference data: a chosen and a rejected answer, or one answer with a good or bad label."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dataprep_assets.conversations.formats.row_parser import (
    ANSWERS,
    CHAT_COLUMNS,
    MESSAGE_LISTS,
    Format,
    RowParser,
)
from dataprep_assets.conversations.messages.transcripts import is_transcript
from dataprep_assets.conversations.model import Conversation, Kind, Message
from dataprep_assets.conversations.values import filled, maybe_structured, pick, truth
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.sources.model import Record


def _is_open_transcript(value: Any) -> bool:
    return isinstance(value, str) and value.rstrip().endswith("Assistant:") and is_transcript(value)


def _context(parse: RowParser, record: Record) -> list[Message]:
    """What preference data gives as the prompt: a list of messages, else prompt columns."""
    if messages := parse.get(record, "messages"):
        return parse.messages.parse_all(messages)
    if _is_open_transcript(pick(record, parse.columns["prompt"])):
        return parse.messages.parse_all(parse.get(record, "prompt"))[:-1]
    return parse.prompt(record)


def _side(parse: RowParser, record: Record, side: str) -> list[Message]:
    value = parse.get(parse.unpacked(record, side), side)
    prompt = pick(record, parse.columns["messages"] + parse.columns["prompt"])
    if isinstance(value, str):
        if _is_open_transcript(prompt):
            value = value.removeprefix(" ")  # It belongs to the header `Assistant: `.
        elif is_transcript(value) and (not filled(prompt) or value.startswith("\n\nHuman:")):
            return parse.messages.parse_all(value)
    return parse.reply(value)


def _pair(parse: RowParser, record: Record) -> Conversation:
    record = parse.unpacked(record, "prompt")
    sides = [_side(parse, record, side) for side in ("chosen", "rejected")]
    if not all(side and side[0].role != "assistant" for side in sides):
        sides = [_context(parse, record) + side for side in sides]
    elif isinstance(pick(record, parse.columns["prompt"]), list):
        prompt = parse.prompt(record)
        sides = [side if side[: len(prompt)] == prompt else prompt + side for side in sides]
    return _compared(parse, record, sides)


def _compared(parse: RowParser, record: Record, sides: list[list[Message]]) -> Conversation:
    """Two whole chats as their shared beginning and its two answers."""
    chosen, rejected = (parse.chat(record, side) for side in sides)
    pairs = zip(chosen.messages, rejected.messages, strict=False)
    at = next((index for index, (a, b) in enumerate(pairs) if a != b), None)
    if at is None:
        raise Rejected(Reason.INVALID_PAIR, "the two sides give the same answer")
    for side in (chosen.messages[at:], rejected.messages[at:]):
        if side[0].role != "assistant" or any(message.role == "user" for message in side):
            raise Rejected(Reason.INVALID_PAIR, "the two sides answer different prompts")
    if rejected.images() and not chosen.images():  # No later step looks for one there.
        raise Rejected(Reason.INVALID_IMAGE, "an image stands in its rejected answer")
    chosen.answer_at, chosen.rejected = at, rejected.messages[at:]
    return chosen


def _with_rejected(parse: RowParser, record: Record) -> Conversation:
    """An ordinary example, and beside it a worse answer to its last question."""
    record = parse.unpacked(record, "prompt")
    chosen = _context(parse, record)
    if not chosen or chosen[-1].role != "assistant":
        chosen += parse.reply(parse.require(record, "answer"))
    parse.require(record, "rejected")
    rejected = _side(parse, record, "rejected")
    if not rejected or rejected[0].role == "assistant":
        asked = max((n for n, m in enumerate(chosen, 1) if m.role == "user"), default=0)
        rejected = [*map(replace, chosen[:asked]), *rejected]
    return _compared(parse, record, [chosen, rejected])


def _has_rejected_answer(record: Record) -> bool:
    answered = pick(record, (*MESSAGE_LISTS, *ANSWERS)) is not None
    return answered and filled(pick(record, (*_WORSE, "rejected"))) and "chosen" not in record


def _ranked_answers(record: Record) -> tuple[str, list[dict[str, Any]]] | None:
    for name in ("completions", "answers", "responses"):
        answers = maybe_structured(record.get(name))
        listed = answers if isinstance(answers, list) else []
        ranks = [answer.get("rank") if isinstance(answer, dict) else None for answer in listed]
        if ranks and all(type(rank) in (int, float) for rank in ranks):
            return name, sorted(answers, key=lambda answer: answer["rank"])
    return None


def _ranked_pairs(record: Record) -> Iterator[Record]:
    """The answer with the lowest `rank` against each that ranks behind it."""
    if not (found := _ranked_answers(record)):
        raise Rejected(Reason.MISSING_FIELD, "no `completions` that each have a `rank`")
    name, (best, *others) = found
    if not (worse := [other for other in others if other["rank"] > best["rank"]]):
        raise Rejected(Reason.INVALID_PAIR, "no answer ranks behind the first")
    rest = {key: value for key, value in record.items() if key != name}
    for other in worse:
        pair, left = dict(rest), []
        for side, answer in (("chosen", best), ("rejected", other)):
            key = next((k for k in (*ANSWERS, "text", "content") if k in answer), "")
            pair[side] = answer.get(key)
            left.append({k: value for k, value in answer.items() if k != key})
        yield pair | {name: left}


def _labelled(parse: RowParser, record: Record) -> Conversation:
    if (label := truth(parse.require(record, "label"))) is None:
        detail = f"the label should be true or false, not {excerpt(parse.get(record, 'label'))}"
        raise Rejected(Reason.WRONG_TYPE, detail)
    record = parse.unpacked(parse.unpacked(record, "prompt"), "answer")
    messages = _context(parse, record)
    whole = bool(messages) and messages[-1].role == "assistant"
    reply = [] if whole else parse.reply(parse.get(record, "answer"))
    conversation = parse.chat(record, messages + reply)
    conversation.answer_at = len(conversation.messages) - max(len(reply), 1)
    conversation.label = label
    return conversation


def _spellings(*sides: str) -> tuple[str, ...]:
    nouns = ("response", "messages", "conversation", "answer", "output", "completion")
    return tuple(f"{a}_{b}" for s in sides for noun in nouns for a, b in ((s, noun), (noun, s)))


_BETTER = _spellings("chosen", "preferred")
_WORSE = _spellings("rejected", "non_preferred", "dispreferred")
_READS = CHAT_COLUMNS | {
    "history": ("history",),
    "messages": MESSAGE_LISTS,
    "prompt": ("prompt", "instruction", "input", "context", "question"),
}
_ANY_PROMPT = _READS | {"prompt": (*_READS["prompt"], "query")}
_SIDES = {"chosen": ("chosen", *_BETTER), "rejected": ("rejected", *_WORSE)}

PAIR = Format(_pair, Kind.PAIR, _SIDES, _READS)
WITH_REJECTED = Format(
    _with_rejected,
    Kind.PAIR,
    {"rejected": _WORSE},
    _ANY_PROMPT | {"answer": ANSWERS},
    recognizes=_has_rejected_answer,
)
RANKED = Format(
    _pair,
    Kind.PAIR,
    {},
    _ANY_PROMPT | _SIDES,
    recognizes=lambda record: bool(_ranked_answers(record)),
    split=_ranked_pairs,
)
LABELLED = Format(
    _labelled, Kind.LABELLED, {"label": ("label", "kto_tag")}, _READS | {"answer": ANSWERS}
)
