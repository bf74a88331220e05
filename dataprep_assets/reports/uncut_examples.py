"""A row tokenized again, with what no shard keeps: the text that was cut, and a rejected answer."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from os.path import commonprefix
from typing import Any, NamedTuple

from dataprep_assets.cache.store import Store
from dataprep_assets.conversations.model import Conversation
from dataprep_assets.tokenization.labeller import Plan
from dataprep_assets.tokenization.tasks import labeller_for
from dataprep_assets.tokenization.vocabulary import LoadedTokenizer


class Uncut(NamedTuple):
    side: str | None
    """In a pair, `chosen` or `rejected`."""
    example: dict[str, Any]
    """A row of a token shard."""
    whole: dict[str, Any]
    """The same without a `max_length`."""
    repairs: Counter[str]


def uncut_examples(
    store: Store, plan: Plan, tokenizer: LoadedTokenizer, row: int, conversation: Conversation
) -> Iterator[Uncut]:
    def examples(chat: Conversation, limit: int, repairs: Counter[str]) -> Any:
        # The fast engines would take longer to load than they save.
        own = plan.model_copy(update={"fast": False, "max_length": limit})
        return labeller_for(store, own, tokenizer).table([(row, chat)], repairs).to_pylist()

    for side, chat in _sides(conversation):
        kept = examples(chat, plan.max_length, repairs := Counter[str]())
        long = {example["part"] for example in kept if example["length"] > plan.max_length}
        uncut = examples(chat, 2**31 - 1, Counter()) if long else ()
        wholes = {example["part"]: example for example in uncut if example["part"] in long}
        yield from (Uncut(side, e, wholes.get(e["part"], e), repairs) for e in kept)


def _sides(conversation: Conversation) -> list[tuple[str | None, Conversation]]:
    """A shard holds the tokens of the chosen answer, so the other one is shown by swapping them."""
    if not conversation.rejected:
        return [(None, conversation)]
    at, messages = conversation.answer_at, conversation.messages
    other = replace(
        conversation, messages=messages[:at] + conversation.rejected, rejected=messages[at:]
    )
    return [("chosen", conversation), ("rejected", other)]


def cut_ranges(whole: list[int], kept: list[int]) -> list[tuple[int, list[int]]]:
    """Each run of ids that was taken out, after how many kept ones it stood.

    `cut_ranges([1, 2, 3, 4], [1, 4])` is `[(1, [2, 3])]`.
    """
    head = len(commonprefix([whole, kept]))
    tail = len(commonprefix([whole[head:][::-1], kept[head:][::-1]]))
    gone, middle = whole[head : len(whole) - tail], kept[head : len(kept) - tail]
    changes = SequenceMatcher(None, gone, middle, autojunk=False).get_opcodes()
    return [
        (head + at, gone[start:end])
        for change, start, end, at, _ in changes
        if change in ("delete", "replace")
    ]
