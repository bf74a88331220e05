"""Rows with a prompt and its answer in columns of their own, such as Alpaca's."""

from dataclasses import replace

from dataprep_assets.conversations.apis.exchanges import is_response_text
from dataprep_assets.conversations.formats.row_parser import (
    ANSWERS,
    CHAT_COLUMNS,
    Format,
    Names,
    RowParser,
)
from dataprep_assets.conversations.messages.calls_in_text import bare_calls
from dataprep_assets.conversations.messages.tool_parser import parse_tools
from dataprep_assets.conversations.model import Conversation, Kind, Message
from dataprep_assets.conversations.unread.collector import Collector
from dataprep_assets.conversations.values import pick
from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.sources.model import Record

REASONING = ("reasoning_content", "reasoning")


def answer_of(parse: RowParser, record: Record) -> list[Message]:
    """What the answer's column holds: text, messages, or the JSON of calls to the row's tools."""
    value = parse.get(parse.unpacked(record, "answer"), "answer")
    if is_response_text(value) and not parse.shape.converters:
        detail = "the answer is an API's whole response. Name its text with a dotted path"
        raise Rejected(Reason.WRONG_TYPE, f"{detail} in `columns.answer`")
    tools = pick(record, parse.columns["tools"])
    names = tools and [tool["function"]["name"] for tool in parse_tools(tools, Collector()) or ()]
    if names and (calls := bare_calls(value, names)):
        parse.repairs[Repair.CALLS_FROM_TEXT] += 1
        reply = [Message("assistant", "", tool_calls=calls)]
    else:
        reply = parse.reply(value)
    if reply and reply[0].reasoning is None and not reply[0].untrained:
        reply[0].reasoning = parse.words(record, "reasoning") or None
    return reply


def prompt_and_answer(parse: RowParser, record: Record) -> Conversation:
    record = parse.unpacked(record, "prompt")
    reply, prompt = answer_of(parse, record), parse.prompt(record)
    if any(isinstance(record.get(name), list) for name in parse.columns["prompt"]):
        # In TRL's conversational form, only the completion is trained.
        if prompt and reply and _continue(prompt[-1], reply[0]):
            prompt.pop()
        for message in prompt:
            message.train = False if message.role == "assistant" else message.train
    elif not prompt[-1].content and not all(message.blank for message in reply):
        raise Rejected(Reason.EMPTY_PROMPT, "the prompt is blank")
    return parse.chat(record, prompt + reply)


def _continue(prefill: Message, rest: Message) -> bool:
    """Put the start of an answer, with which a prompt ends, before its rest, and mask it."""
    if prefill.role != "assistant" or rest.role != "assistant" or prefill.tool_calls:
        return False
    start = prefill.content
    if start.strip() == "<think>" and rest.think_opening == "":
        rest.think_opening = start
        return True
    finished = start.endswith((".", "!", "?")) and rest.content[:1].isupper()
    repeated = " " in start.strip() and rest.content.startswith(start)
    if finished or repeated or prefill.reasoning or rest.reasoning is not None or rest.untrained:
        return False
    rest.content = start + rest.content
    rest.untrained = [[0, len(start)]] if start else None
    return True


FLAT_COLUMNS = CHAT_COLUMNS | {"history": ("history",), "reasoning": REASONING}


def _format(marks: Names, prompt: Names, *own_answers: str) -> Format:
    needs = {"prompt": marks, "answer": tuple(dict.fromkeys((*own_answers, *ANSWERS)))}
    return Format(prompt_and_answer, Kind.CHAT, needs, FLAT_COLUMNS | {"prompt": prompt})


ALPACA = _format(("instruction", "input"), ("instruction", "input", "context"), "output")
PROMPT_COMPLETION = _format(("prompt",), ("prompt", "input"), "completion")
QUESTION_ANSWER = _format(("question",), ("context", "question"), "answer")
# A `query` may be SQL and a `solution` a reference, so these two come after all the others.
QUERY_RESPONSE = replace(
    _format(("query",), ("context", "query"), "response", "answers"), recognizes=bool
)
PROBLEM_SOLUTION = replace(_format(("problem",), ("problem",), "solution"), recognizes=bool)
