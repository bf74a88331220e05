"""The lengths of a conversation's per-turn examples, found without rendering them."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import NamedTuple

from dataprep_assets.conversations.model import Conversation
from dataprep_assets.conversations.turn_order import INSTRUCTING
from dataprep_assets.tokenization.examples import FIELD, Example
from dataprep_assets.tokenization.template.content_offsets import ContentOffsets
from dataprep_assets.tokenization.template.dropped_content import is_rewritable
from dataprep_assets.tokenization.token_batch import Tokens


class TokenLimit(NamedTuple):
    """An example is rejected if its trained turn starts after more tokens than this."""

    tokens: int
    encode: Callable[[Example], Tokens]


def least_history(
    conversation: Conversation, whole: ContentOffsets, limit: TokenLimit
) -> list[int]:
    """For each message, how many tokens at least precede it in any example that holds it.

    An example may lack earlier reasoning, and remarks beside a call. If it lacked any other text,
    its row would be rejected. So the tokens of those others are counted in the whole conversation,
    with what the template writes between two of them:

        <|user|>«Hi<|end|><|assistant|>Hello<|end|><|user|>Bye»<|end|><think>Hm</think>«Bye»

    Instructions and tools are not counted, since a template may move them to the last question.
    """
    messages, spans, owners = conversation.messages, list[int](), []
    texts = sorted((extent, text_id) for text_id, extent in whole.extents.items())
    stays = [
        (extent, at.message)
        if at.message >= 0
        and messages[at.message].role not in INSTRUCTING
        and not is_rewritable(at, messages)
        else None
        for extent, at in texts
    ]
    for before, text in pairwise([None, *stays]):
        if text:
            (start, end), owner = text
            spans += (before[0][1] if before else start, end, FIELD)
            owners.append(owner)
    sizes = [0] * (len(messages) + 1)
    tokens = limit.encode(Example(whole.text, spans, conversation))
    for owner, (start, end, _) in zip(owners, tokens.spans.tolist(), strict=True):
        sizes[owner + 1] += max(end - start - 2, 0)  # A token at either end may reach outside.
    return list(accumulate(sizes))
