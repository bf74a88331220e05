"""Preference data. Trainers tokenize it themselves, so it is checked as they will see it."""

from collections import Counter
from dataclasses import replace

import numpy as np

from dataprep_assets.conversations.model import Conversation, as_json
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.tokenization.examples import Example
from dataprep_assets.tokenization.template.layout import TemplateLayout
from dataprep_assets.tokenization.token_batch import Tokens


def sides(
    conversation: Conversation, layout: TemplateLayout, repairs: Counter[str]
) -> list[Example]:
    """One example for each answer, in which only that answer is trained."""
    at = conversation.answer_at
    prompt = [replace(message, train=False) for message in conversation.messages[:at]]
    examples = []
    for answer in filter(None, (conversation.messages[at:], conversation.rejected)):
        side = replace(conversation, messages=prompt + answer, simple=False)
        example, *more = layout.examples(side, repairs)
        if more:
            raise Rejected(Reason.CONTENT_DROPPED, "the template strips reasoning from the answer")
        if given := [m.role for m in answer if m.role != "assistant"]:
            detail = f"an answer holds a {given[0]} message, which the trainer would train too"
            raise Rejected(Reason.UNSUPPORTED_CONTENT, detail)
        if any(m.train is False or m.untrained for m in answer):
            detail = "an answer is flagged as partly untrained, which the trainer would not honour"
            raise Rejected(Reason.UNSUPPORTED_CONTENT, detail)
        if example.literal:
            detail = "a message spells a special token, which the trainer would read as that token"
            raise Rejected(Reason.SPECIAL_TOKEN, detail)
        examples.append(example)
    return examples


def compare(chosen: Tokens, rejected: Tokens) -> None:
    """Reject a pair that would teach nothing, or teach it against different prompts."""
    prompts = [side.ids[: side.spans[0, 0]] for side in (chosen, rejected)]
    if not np.array_equal(prompts[0], prompts[1]):
        raise Rejected(Reason.INVALID_PAIR, "the two sides' prompts have different tokens")
    if np.array_equal(chosen.ids, rejected.ids):
        raise Rejected(Reason.INVALID_PAIR, "the two sides are the same within `max_length`")


def trainer_columns(conversation: Conversation, layout: TemplateLayout) -> str:
    """The row as TRL's DPO or KTO trainer takes it, in the shape that the template needs."""
    at, shape = conversation.answer_at, layout.dialect.shape
    whole = shape(conversation.messages)
    columns: dict[str, object] = {"prompt": whole[:at]}
    if conversation.rejected:
        other = shape(conversation.messages[:at] + conversation.rejected)
        columns |= {"chosen": whole[at:], "rejected": other[at:]}
    else:
        columns |= {"completion": whole[at:], "label": conversation.label}
    if conversation.template_arguments:
        columns["chat_template_kwargs"] = conversation.template_arguments
    return as_json(columns | {"tools": conversation.tools})
