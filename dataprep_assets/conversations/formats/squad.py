"""Questions about a passage, as SQuAD has them: one to a row, or nested under their passages."""

from collections.abc import Iterator
from typing import Any

from dataprep_assets.conversations.formats.prompt_answer import FLAT_COLUMNS, prompt_and_answer
from dataprep_assets.conversations.formats.row_parser import MESSAGE_LISTS, Format, RowParser
from dataprep_assets.conversations.model import Conversation, Kind
from dataprep_assets.conversations.values import maybe_structured, pick
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.base import fold
from dataprep_assets.sources.model import Record

_LEVELS = ("data", "paragraphs", "qas")


def _questions(record: Record, levels: tuple[str, ...] = _LEVELS) -> Iterator[Record]:
    """Each question, with the columns of its paragraph and its article."""
    level = next((name for name in levels if name in record), None)
    nested = maybe_structured(record[level]) if level else None
    if not level or not isinstance(nested, list) or not all(type(x) is dict for x in nested):
        yield record
        return
    shared = {name: value for name, value in record.items() if name != level}
    for item in nested:
        folded = {fold(name): value for name, value in item.items()}
        yield from _questions(shared | folded, levels[levels.index(level) + 1 :])


def _accepted(value: Any) -> list[Any] | None:
    """The texts of `{"text": ["a"]}`, `[{"text": "a"}]` or `["a"]`."""
    value = maybe_structured(value)
    if isinstance(value, dict):
        value = value.get("text")
    if not isinstance(value, list) or any(type(x) is dict and "text" not in x for x in value):
        return None
    return [item["text"] if isinstance(item, dict) else item for item in value]


def _recognizes(record: Record) -> bool:
    first = next(_questions(record), {})
    if first is record and not record.keys().isdisjoint(MESSAGE_LISTS):
        return False
    answers = _accepted(pick(first, ("answer", "answers")))
    return answers is not None and {"context", "question", "answers"} <= first.keys()


def _question(parse: RowParser, record: Record) -> Conversation:
    """Any of the accepted answers is right, so the first is trained."""
    value = parse.require(record, "answer")
    if (answers := _accepted(value)) is None:
        raise Rejected(Reason.WRONG_TYPE, f"expected a list of answers, not {excerpt(value)}")
    if not answers:
        raise Rejected(Reason.UNANSWERED, "the passage does not answer the question")
    name = next(name for name in parse.columns["answer"] if name in parse.read)
    return prompt_and_answer(parse, record | {name: answers[0]})


SQUAD = Format(
    _question,
    Kind.CHAT,
    {},
    FLAT_COLUMNS | {"messages": _LEVELS, "prompt": ("context", "question"), "answer": ("answers",)},
    recognizes=_recognizes,
    split=_questions,
)
