"""Prompts. Trainers render them for themselves, so they are measured as trainers will see them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from dataprep_assets.conversations.model import Conversation, as_json
from dataprep_assets.conversations.turn_order import INSTRUCTING
from dataprep_assets.errors import RecipeError
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.time_limit import Overdue
from dataprep_assets.tokenization.encoding import Encoder
from dataprep_assets.tokenization.examples import Example
from dataprep_assets.tokenization.labeller import Labeller, Plan
from dataprep_assets.tokenization.overlength import too_long
from dataprep_assets.tokenization.template.layout import TemplateLayout
from dataprep_assets.tokenization.token_batch import TokenBatch, Tokens
from dataprep_assets.tokenization.token_table import Outcome, outcome_table


class PromptLabeller(Labeller):
    """Gives a prompt's ids up to where the answer starts. None of them is trained.

    With ChatML, `user: Hi` is `<|im_start|>user\\nHi<|im_end|>\\n<|im_start|>assistant\\n`.
    """

    def __init__(self, plan: Plan, encoder: Encoder) -> None:
        settings = plan.settings
        if settings.layout:
            raise RecipeError("Prompts need a chat template; remove `layout`.")
        if settings.overlength == "truncate" and settings.truncate != "drop_turns":
            raise RecipeError(
                "Prompts are stored as messages, which only `truncate: drop_turns` can shorten."
            )
        super().__init__(plan, encoder)

    def _table(
        self,
        rows: Sequence[tuple[int, Conversation]],
        source_rows: list[int],
        repairs: Counter[str],
    ) -> pa.Table:
        outcomes, laid_out = {}, {}
        for at, (row, conversation) in enumerate(rows):
            try:
                (prompt,) = self.prepared(conversation, repairs)
                (laid_out[at],) = self._examples(prompt, repairs)
            except Rejected as rejected:
                outcomes[at] = Outcome(row, 0, rejected.with_traceback(None))
            except Overdue as overdue:
                raise overdue.at(source_rows[row]) from None
        if laid_out:
            batch = self._encode(list(laid_out.values()))
            for index, (at, example) in enumerate(laid_out.items()):
                outcomes[at] = self._outcome(rows[at][0], example.conversation, batch, index)
        return outcome_table([outcomes[at] for at in range(len(rows))])

    def _examples(self, conversation: Conversation, repairs: Counter[str]) -> list[Example]:
        for name, value in (conversation.template_arguments or {}).items():
            if self._settings.template_arguments.get(name) != value:
                detail = f"it has its own `{name}`, but trainers render all prompts alike"
                raise Rejected(Reason.UNSUPPORTED_CONTENT, detail)
        return [self._template(conversation).prompt(conversation, repairs)]

    def _template(self, conversation: Conversation) -> TemplateLayout:
        layout = self.layout_for(conversation)
        assert isinstance(layout, TemplateLayout)
        return layout

    def _outcome(self, row: int, prompt: Conversation, batch: TokenBatch, index: int) -> Outcome:
        length = len(batch[index])
        try:
            prompt, tokens = self._fitted(prompt, _tokens(batch, index))
        except Rejected as rejected:
            return Outcome(row, 0, rejected.with_traceback(None), length)
        columns = {
            "prompt": self._template(prompt).dialect.shape(prompt.messages),
            "tools": prompt.tools,
            "fields": as_json(
                prompt.fields or {}
            ),  # As text, so that no key passes for a message's.
        }
        return Outcome(row, 0, tokens, length, trainer_columns=as_json(columns))

    def _fitted(self, prompt: Conversation, tokens: Tokens) -> tuple[Conversation, Tokens]:
        """Within `max_length`, less as few old exchanges as that takes. The system prompt stays."""
        messages, length = prompt.messages, len(tokens)
        starts = [at for at, message in enumerate(messages) if message.role == "user"][1:]
        while len(tokens) > self._limit:
            if not starts or self._settings.overlength != "truncate":
                raise Rejected(Reason.OVERLENGTH, too_long(length, self._limit))
            start = starts.pop(0)
            rest = [m for at, m in enumerate(messages) if at >= start or m.role in INSTRUCTING]
            prompt = replace(prompt, messages=rest)
            tokens = _tokens(self._encode(self._examples(prompt, Counter())), 0)
        return prompt, tokens


def _tokens(batch: TokenBatch, index: int) -> Tokens:
    if index in batch.rejections:
        raise batch.rejections[index]
    return batch[index]
