"""The formats, which turn rows into conversations. A new one is a function and an entry below."""

from collections import Counter

from dataprep_assets.conversations.apis.exchanges import is_exchange, is_tuning_row
from dataprep_assets.conversations.formats import (
    api_rows,
    message_lists,
    message_rows,
    multiple_choice,
    parallel_lists,
    preference,
    prompt_answer,
    raw_text,
    squad,
)
from dataprep_assets.conversations.formats.prompt import PROMPT
from dataprep_assets.conversations.formats.row_parser import Format, RowParser
from dataprep_assets.conversations.messages.media import refuse_media
from dataprep_assets.conversations.model import Conversation, Kind
from dataprep_assets.conversations.unread.collector import Collector
from dataprep_assets.conversations.unread.model import KeyLevel
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.source import Shape
from dataprep_assets.sources.model import Record

__all__ = ["FORMATS", "Converter", "Format"]

FORMATS: dict[str, Format] = {
    "preference": preference.PAIR,
    "rejected_response": preference.WITH_REJECTED,
    "ranked_answers": preference.RANKED,
    "labelled_completion": preference.LABELLED,
    "api_log": api_rows.LOG,
    "api_batch": api_rows.BATCH,
    "api_messages": api_rows.WHOLE_CHATS,
    "squad": squad.SQUAD,
    "document_message": raw_text.DOCUMENT_MESSAGE,
    "messages": message_lists.MESSAGES,
    "sharegpt": message_lists.SHAREGPT,
    "input_output": raw_text.INPUT_OUTPUT,
    "parallel_lists": parallel_lists.PARALLEL_LISTS,
    "multiple_choice": multiple_choice.MULTIPLE_CHOICE,
    "alpaca": prompt_answer.ALPACA,
    "prompt_completion": prompt_answer.PROMPT_COMPLETION,
    "question_answer": prompt_answer.QUESTION_ANSWER,
    "query_response": prompt_answer.QUERY_RESPONSE,
    "problem_solution": prompt_answer.PROBLEM_SOLUTION,
    "message_rows": message_rows.MESSAGE_ROWS,
    "messages_in_text": message_lists.MESSAGES_IN_TEXT,
    "text": raw_text.TEXT,
    "prompt": PROMPT,
}
"""In the order in which `format: auto` prefers them."""


def without_ignored(record: Record, shape: Shape) -> Record:
    """No format sees a column that the recipe ignores."""
    if not shape.ignore or record.keys().isdisjoint(shape.ignore):
        return record
    return {name: value for name, value in record.items() if name not in shape.ignore}


class Converter:
    """Turns the records of one file into conversations, and notes what it leaves unread."""

    def __init__(self, name: str, shape: Shape, repairs: Counter[str], unread: Collector) -> None:
        self.format, self._shape, self._unread = FORMATS[name], shape, unread
        self._parser = RowParser(self.format, shape, repairs, unread)
        self._not_refused = {*shape.ignore, *self._parser.image_columns}
        # A file's first rows may all be plain, so a later one that has an API's blocks is retried.
        retries = name == "messages" and not shape.message_keys.model_fields_set
        self._translating = Converter("api_messages", shape, repairs, unread) if retries else None

    def __call__(self, record: Record) -> Conversation:
        try:
            return self._convert(record)
        except Rejected:
            if not (self._translating and self._is_of_an_api(record)):
                raise
            self._unread.forget()
            return self._translating(record)

    def _is_of_an_api(self, record: Record) -> bool:
        mapped = self._shape.columns.answer or self._shape.columns.messages
        return is_tuning_row(record) or (not mapped and is_exchange(record))

    def _convert(self, record: Record) -> Conversation:
        if self._shape.ignore:
            record = without_ignored(record, self._shape)
        if self.format.rewrite:
            record = without_ignored(self.format.rewrite(record, self._parser.repairs), self._shape)
        if len(record) > 1:
            refuse_media(record, self._not_refused, document=self.format.kind is Kind.TEXT)
        (read := self._parser.read).clear()
        self._parser.messages.tools = None
        conversation = self.format.convert(self._parser, record)
        if not record.keys() <= read:
            self._unread.note(KeyLevel.ROW, record, read)
        return conversation
