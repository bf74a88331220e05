"""Rows of model APIs. `apis/` translates each to a row of messages, which reads as usual."""

from dataclasses import replace

from dataprep_assets.conversations.apis import batches, exchanges
from dataprep_assets.conversations.formats.message_lists import MESSAGES
from dataprep_assets.conversations.formats.row_parser import CHAT_COLUMNS, RowParser
from dataprep_assets.conversations.model import Conversation
from dataprep_assets.reasons import Repair
from dataprep_assets.sources.model import Record


def _exchange(parse: RowParser, record: Record) -> Conversation:
    """Clients send earlier answers back without their reasoning, so those are not what the model
    wrote. The log has them whole in their own exchanges, where they are trained."""
    chat = MESSAGES.convert(parse, record)
    answers = [message for message in chat.messages if message.role == "assistant"]
    first = next((n for n, answer in enumerate(answers) if answer.reasoning), 0)
    if first and not parse.shape.drop_reasoning:
        parse.repairs[Repair.HISTORY_MASKED] += 1
        chat.simple = False
        for answer in answers[:first]:
            answer.train = bool(answer.train)
    return chat


WHOLE_CHATS = replace(
    MESSAGES,
    needs={},
    reads=MESSAGES.needs | MESSAGES.reads,
    recognizes=exchanges.is_tuning_row,
    rewrite=exchanges.translate,
)
LOG = replace(
    WHOLE_CHATS,
    convert=_exchange,
    reads=MESSAGES.needs | CHAT_COLUMNS | {"answer": (), "reasoning": ()},
    recognizes=exchanges.is_exchange,
    split=exchanges.split,
)
BATCH = replace(LOG, recognizes=batches.is_batch_line)
