"""Questions with choices, which are lettered in the prompt. The answer's letter is trained.

`{"question": "A metal?", "choices": ["wood", "iron"], "answer": 1}` asks
`A metal?\\n\\nA. wood\\nB. iron`, and trains `B`.
"""

import re
from itertools import takewhile
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from dataprep_assets.conversations.formats.prompt_answer import FLAT_COLUMNS
from dataprep_assets.conversations.formats.row_parser import ANSWERS, Format, RowParser
from dataprep_assets.conversations.model import Conversation, Kind
from dataprep_assets.conversations.unread.model import KeyLevel
from dataprep_assets.conversations.unread.value_kinds import ValueKind
from dataprep_assets.conversations.values import filled, maybe_structured, pick
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.sources.model import Record

_LISTS = ("choices", "options")
_PREFIXES = ("", "option_", "choice_", "answer_", "op")
_QUESTIONS = ("question", "prompt", "instruction", "input", "query", "problem")
_KEYS = ("answerkey", "answer_key", "correct_answer", "answer_idx", "answer_index", "cop")
_ANSWERS = (*ANSWERS, *_KEYS, "label", "target")
_NUMBER = re.compile(r"-?[\d.]+")
_SEVERAL_NUMBERS = re.compile(r"\d(\s*[,;|]\s*\d)+")


def _choice_columns(record: Record) -> list[str]:
    """One column that lists the choices, or a column for each: `A`, `B`, or `option_a`."""
    if listed := [name for name in _LISTS if filled(record.get(name))]:
        return listed[:1]
    for prefix in _PREFIXES:
        # Just two answers are more likely to be compared than to be chosen from.
        if f"{prefix}a" in record and f"{prefix}{'c' if prefix == 'answer_' else 'b'}" in record:
            return list(takewhile(record.__contains__, (prefix + c for c in ascii_lowercase)))
    return []


def _labelled_choices(record: Record, names: list[str]) -> dict[str, Any]:
    """The choices in order, each under the label that the row gives it, or else its letter."""
    value = [record.get(name) for name in names]
    value = maybe_structured(value[0]) if len(names) == 1 else value
    if isinstance(value, dict) and value.keys() == {"label", "text"}:
        lists = [some if isinstance(some, list) else [] for some in (value["label"], value["text"])]
        value = [{"label": a, "text": b} for a, b in zip(*lists, strict=False)]
    if isinstance(value, dict):
        return {key: text for key, text in value.items() if filled(text)}
    if not isinstance(value, list) or len(value) > len(ascii_uppercase):
        return {}
    if all(isinstance(item, dict) and item.keys() == {"label", "text"} for item in value):
        return {str(item["label"]): item["text"] for item in value}
    while value and not filled(value[-1]):
        value = value[:-1]
    numbered = [re.fullmatch(rf"(?s){n}[.):] (.+)", str(text)) for n, text in enumerate(value, 1)]
    if all(numbered):
        return {str(n): found[1] for n, found in enumerate(filter(None, numbered), 1)}
    return dict(zip(ascii_uppercase, value, strict=False))


def _recognizes(record: Record) -> bool:
    labelled = _labelled_choices(record, names := _choice_columns(record))
    choices = list(labelled.values())
    if len(choices) < 2 or any(isinstance(choice, list | dict) for choice in choices):
        return False
    # `options` may be settings, such as `{"temperature": 0.2, "top_p": 1}`.
    if all(len(label) > 3 for label in labelled) and str(pick(record, _ANSWERS)) not in labelled:
        return False
    # Columns `a` and `b` of numbers are a sum's operands, unless the answer is a letter.
    operands = names[0] == "a" and all(_NUMBER.fullmatch(str(choice)) for choice in choices)
    if operands and str(pick(record, _ANSWERS)).strip("(). ").lower() not in names:
        return False
    # `options` may also be tags, which the answer has nothing to do with.
    if names == ["options"] and not _refers_to_one(str(pick(record, _ANSWERS)), labelled):
        return False
    asked = " ".join(str(record.get(name, "")) for name in _QUESTIONS)
    spelled_out = all(str(choice) in asked for choice in choices)
    return not spelled_out or type(pick(record, _ANSWERS)) is int


def _refers_to_one(answer: str, choices: dict[str, Any]) -> bool:
    """By a number, a label or a choice's text, alone or in a sentence."""
    if _NUMBER.fullmatch(answer.strip()) or len(answer.strip("(). ")) == 1:
        return True
    words = re.findall(r"\w+", answer, re.ASCII)
    return any(k in words or str(v).lower() in answer.lower() for k, v in choices.items())


def _index(
    parse: RowParser, record: Record, choices: dict[str, Any], texts: list[str]
) -> int | None:
    """Which choice the answer names; `None` if it is an answer in its own words."""
    answer = parse.require(record, "answer")
    if isinstance(answer, bool | list | dict):
        raise Rejected(Reason.WRONG_TYPE, f"the answer {excerpt(answer)} names no single choice")
    said = str(answer).strip()
    by_label = [n for n, label in enumerate(choices) if label.upper() == said.strip("().").upper()]
    by_text = [n for n, text in enumerate(texts) if text.strip() == said]
    if by_label:
        return by_label[0]
    digits = said.removesuffix(".0")
    if "1" in choices and digits.isdecimal():  # They have their own numbers, so it is no index.
        if digits in choices:
            return list(choices).index(digits)
        if by_text:
            return by_text[0]
        raise Rejected(Reason.WRONG_TYPE, f"no choice has the answer's number, {said}")
    index = int(digits) if digits.isdecimal() and len(digits) < 3 else None
    if index is not None and index < len(texts):
        # Beside texts, a number is an index. Spelled as the choices are, it may be one of them.
        alike = isinstance(answer, str) or not any(type(c) is str for c in choices.values())
        if by_text and index not in by_text and alike:
            detail = f"the answer {said} is both an index and the text of another choice"
            raise Rejected(Reason.WRONG_TYPE, f"{detail}; give its letter instead")
        return index
    if by_text:
        return by_text[0]
    if _SEVERAL_NUMBERS.fullmatch(said):
        raise Rejected(Reason.WRONG_TYPE, f"the answer {excerpt(answer)} names no single choice")
    if index == len(texts):
        name = next(name for name in parse.columns["answer"] if name in parse.read)
        parse.unread.suspect(KeyLevel.ROW, name, answer, ValueKind.COUNTED_FROM_ONE)
    if len(said) == 1 or digits.lstrip("-").isdecimal():
        detail = f"the answer {excerpt(answer)} is none of the {len(texts)} choices"
        raise Rejected(Reason.WRONG_TYPE, f"{detail}, which count from 0 or from A")
    return None


def _question(parse: RowParser, record: Record) -> Conversation:
    names = list(parse.shape.columns.choices or _choice_columns(record))
    parse.read.update(names)
    choices = _labelled_choices(record, names)
    if not 1 < len(choices) <= len(ascii_uppercase) or not all(map(filled, choices.values())):
        raise Rejected(Reason.MISSING_FIELD, "a question needs 2 to 26 choices, none of them blank")
    texts = [parse.messages.text(choice, "a choice") for choice in choices.values()]
    index = _index(parse, record, choices, texts)
    messages = parse.prompt(record)
    if not messages or not messages[-1].content:
        raise Rejected(Reason.EMPTY_PROMPT, "the prompt is blank")
    lettered = zip(ascii_uppercase, texts, strict=False)
    lines = [t if re.match(rf"{a}[.:] |\(?{a}\)", t) else f"{a}. {t}" for a, t in lettered]
    messages[-1].content += parse.shape.separator + "\n".join(lines)
    said = str(parse.get(record, "answer")) if index is None else ascii_uppercase[index]
    answer = parse.messages.answer(said, parse.words(record, "reasoning"))
    return parse.chat(record, [*messages, answer])


MULTIPLE_CHOICE = Format(
    _question,
    Kind.CHAT,
    {"prompt": _QUESTIONS, "answer": _ANSWERS},
    FLAT_COLUMNS | {"prompt": ("context", "passage", "article", *_QUESTIONS), "choices": _LISTS},
    recognizes=_recognizes,
)
