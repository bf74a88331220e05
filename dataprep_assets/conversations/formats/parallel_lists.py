"""A chat as a list of questions beside a list of answers, as ERNIE's `src` and `tgt` are."""

from dataprep_assets.conversations.formats.row_parser import CHAT_COLUMNS, Format, RowParser
from dataprep_assets.conversations.model import Conversation, Kind, Message
from dataprep_assets.conversations.values import as_list, filled, maybe_structured, pick
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.sources.model import Record


def _recognizes(record: Record) -> bool:
    sides = (
        maybe_structured(pick(record, keys)) for keys in (("prompt", "src"), ("answer", "tgt"))
    )
    return all(isinstance(side, list) and set(map(type, side)) == {str} for side in sides)


def _exchanges(parse: RowParser, record: Record) -> Conversation:
    questions, answers = (
        as_list(maybe_structured(parse.require(record, part))) for part in ("prompt", "answer")
    )
    if len(questions) != len(answers):
        detail = f"it has {len(questions)} questions and {len(answers)} answers"
        raise Rejected(Reason.ROLE_ORDER, detail)
    if not all(map(filled, questions + answers)):
        raise Rejected(Reason.MISSING_FIELD, "one of its questions or answers is blank")
    messages = []
    for question, answer in zip(questions, answers, strict=True):
        messages.append(Message("user", parse.messages.text(question, "a question")))
        messages.append(parse.messages.answer(parse.messages.text(answer, "an answer")))
    return parse.chat(record, messages)


PARALLEL_LISTS = Format(
    _exchanges,
    Kind.CHAT,
    {"prompt": ("src",), "answer": ("tgt",)},
    CHAT_COLUMNS | {"train": ("label", *CHAT_COLUMNS["train"])},
    recognizes=_recognizes,
)
