"""The one path from conversations to a table of examples: lay out, encode, label, cut."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from dataprep_assets.conversations.model import Conversation, Kind, Message
from dataprep_assets.conversations.order import INSTRUCTING
from dataprep_assets.errors import RecipeError
from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.recipe.shared import Labelling
from dataprep_assets.tokenization import preference
from dataprep_assets.tokenization.batch import Batch, Tokens, encode_examples
from dataprep_assets.tokenization.cutting import CUTS, keep_start, windows
from dataprep_assets.tokenization.encoding import Encoder
from dataprep_assets.tokenization.examples import Example, Layout, Range
from dataprep_assets.tokenization.piecewise import OWN_LAYOUTS, PiecewiseLayout
from dataprep_assets.tokenization.table import Outcome, batch_table, outcome_table
from dataprep_assets.tokenization.template.layout import TemplateLayout


class Plan(BaseModel, frozen=True):
    """All that decides a conversation's examples, besides the tokenizer."""

    settings: Labelling
    kind: Kind
    max_length: int
    templates: dict[str, str]
    """The `default` template's text, and perhaps another for `tool_use`."""
    fast: bool


class Labeller:
    def __init__(self, plan: Plan, encoder: Encoder) -> None:
        self._plan, self._settings, self._limit = plan, plan.settings, plan.max_length
        self.encoder, self._vocabulary = encoder, encoder.vocabulary
        self._preference = plan.kind in (Kind.PAIR, Kind.LABELLED)
        pieces = OWN_LAYOUTS.get(plan.kind, plan.settings.layout)
        self._token_types = pieces.token_types if pieces else None
        self.layouts: list[Layout]
        if pieces and self._preference:
            raise RecipeError("Preference data needs a chat template; remove `layout`.")
        if self._preference and self._settings.truncate != "keep_start":
            raise RecipeError("Trainers cut preference data at its end; remove `truncate`.")
        if pieces:
            self.layouts = [PiecewiseLayout(pieces, plan.settings, self._vocabulary)]
        elif "default" in plan.templates:
            self.layouts = [
                TemplateLayout(
                    plan.templates[name], plan.settings, self._vocabulary, fast=plan.fast
                )
                for name in ("default", "tool_use")
                if name in plan.templates
            ]
        else:
            raise RecipeError(
                "The tokenizer has no chat template. Choose one in the recipe: `chat_template: "
                "chatml`, `llama3` or a Jinja file, or a `layout` such as `alpaca` or `plain`."
            )

    def table(self, rows: Sequence[tuple[int, Conversation]], repairs: Counter[str]) -> pa.Table:
        """The examples of some numbered conversations, in order."""
        examples: list[Example] = []
        numbers: list[int] = []
        outcomes = []
        for row, conversation in rows:
            try:
                found = self._examples(self._with_system(conversation), repairs)
            except Rejected as rejected:
                outcomes.append(Outcome(row, 0, rejected.with_traceback(None)))
                continue
            examples += found
            numbers += [row] * len(found)
        if not examples:
            return outcome_table(outcomes)

        batch = self._encode(examples)
        repairs[Repair.BOUNDARY_TOKEN] += batch.straddling
        row_of, lengths = np.array(numbers), np.diff(batch.offsets)
        parts = np.arange(len(numbers)) - np.searchsorted(row_of, row_of)
        odd = (lengths > self._limit) | (batch.trained_counts()[1] == 0) | self._preference
        odd[list(batch.faults)] = True
        conversations = dict(rows) if self._preference else {}
        for index in np.flatnonzero(odd).tolist():
            row, part = numbers[index], int(parts[index])
            if self._preference and not part:
                outcomes.append(self._pair(row, conversations[row], examples, batch, index))
            elif not self._preference:
                outcomes += self._fit(row, part, examples[index], batch, index)
        endings = [example.ending for example in examples]
        table = batch_table(
            batch, row=row_of, part=parts, length=lengths, ending=endings, intact=~odd
        )
        if not outcomes:
            return table
        table = pa.concat_tables([table.filter(~odd), outcome_table(outcomes)])
        return table.sort_by([("row", "ascending"), ("part", "ascending")])

    def agrees(self, sample: Sequence[Conversation]) -> bool:
        """Whether the engines in use give some conversations what the reference engines give."""
        texts = []
        for conversation in map(self._with_system, sample):
            layout = self._layout(conversation)
            if isinstance(layout, TemplateLayout) and not layout.agrees(conversation):
                return False
            try:
                texts += [e.text[:20_000] for e in self._examples(conversation, Counter())]
            except Rejected:
                continue
        return self.encoder.agrees(texts)

    def _layout(self, conversation: Conversation) -> Layout:
        return self.layouts[-1 if conversation.tools else 0]

    def _with_system(self, conversation: Conversation) -> Conversation:
        prompt, messages = self._settings.system_prompt, conversation.messages
        if (
            not prompt
            or self._plan.kind in OWN_LAYOUTS
            or (messages and messages[0].role in INSTRUCTING)
        ):
            return conversation
        at = conversation.answer_at
        return replace(
            conversation, messages=[Message("system", prompt), *messages], answer_at=at and at + 1
        )

    def _examples(self, conversation: Conversation, repairs: Counter[str]) -> list[Example]:
        layout = self._layout(conversation)
        if self._preference and isinstance(layout, TemplateLayout):
            return preference.sides(conversation, layout, repairs)
        return layout.examples(conversation, repairs)

    def _encode(self, examples: Sequence[Example]) -> Batch:
        return encode_examples(examples, self.encoder, self._token_types)

    def _fit(
        self, row: int, part: int, example: Example, batch: Batch, index: int
    ) -> list[Outcome]:
        """What becomes of an example that is too long, has no label or cannot be encoded."""
        tokens, text = batch[index], example.text if batch.verbatim[index] else None
        try:
            if index in batch.faults:
                raise batch.faults[index]
            if self._plan.kind is Kind.TEXT:
                ranges = windows(
                    tokens, self._limit, self._settings.window_overlap, self._vocabulary
                )
                intact = self._intact(tokens, ranges, text)
                return [
                    Outcome(
                        row, number, tokens.keep([window]), window[1] - window[0], intact=intact
                    )
                    for number, window in enumerate(ranges)
                ]
            kept, intact = tokens, True
            if len(tokens) > self._limit:
                self._require_truncation(len(tokens))
                if self._settings.truncate == "drop_turns":
                    kept = self._without_old_turns(example.conversation, len(tokens))
                else:
                    ranges = CUTS[self._settings.truncate](tokens, self._limit, self._vocabulary)
                    kept, intact = tokens.keep(ranges), self._intact(tokens, ranges, text)
            self._require_labels(kept, len(tokens))
        except Rejected as rejected:
            return [Outcome(row, part, rejected.with_traceback(None), len(tokens))]
        return [Outcome(row, part, kept, len(tokens), example.ending, intact)]

    def _pair(
        self,
        row: int,
        conversation: Conversation,
        examples: list[Example],
        batch: Batch,
        first: int,
    ) -> Outcome:
        """Both sides are budgeted for the longer one, and cut as the trainer will cut them."""
        indexes = range(first, first + 1 + bool(conversation.rejected))
        length = max(len(batch[index]) for index in indexes)
        try:
            if faults := [batch.faults[index] for index in indexes if index in batch.faults]:
                raise faults[0]
            if length > self._limit:
                self._require_truncation(length)
            kept = [
                batch[i].keep(keep_start(batch[i], self._limit, self._vocabulary)) for i in indexes
            ]
            for side in kept:
                self._require_labels(side, length)
            if conversation.rejected:
                preference.compare(*kept)
        except Rejected as rejected:
            return Outcome(row, 0, rejected.with_traceback(None), length)
        layout = self._layout(conversation)
        assert isinstance(layout, TemplateLayout)
        columns = preference.trainer_columns(self._with_system(conversation), layout)
        ending = max(examples[index].ending for index in indexes)
        return Outcome(row, 0, kept[0], length, ending, preference=columns)

    def _require_truncation(self, length: int) -> None:
        if self._settings.overlength != "truncate":
            raise Rejected(Reason.OVERLENGTH, f"{length} tokens, over the limit of {self._limit}")

    def _require_labels(self, tokens: Tokens, length: int) -> None:
        if not tokens.has_labels():
            cut = f"the answer is cut away: {length} tokens, over the limit of {self._limit}"
            detail = cut if length > self._limit else "no token besides terminators is trained"
            raise Rejected(Reason.EMPTY_LABELS, detail)

    def _without_old_turns(self, conversation: Conversation, length: int) -> Tokens:
        """Drop as few whole exchanges as possible. The system prompt stays."""
        messages = conversation.messages
        answered = max(i for i, message in enumerate(messages) if message.role != "user")
        starts = [i for i, message in enumerate(messages[:answered]) if message.role == "user"]

        def from_exchange(start: int) -> Tokens:
            rest = [m for i, m in enumerate(messages) if i >= start or m.role in INSTRUCTING]
            return self._encode(self._examples(replace(conversation, messages=rest), Counter()))[0]

        def fits(start: int) -> bool:
            try:
                return len(from_exchange(start)) <= self._limit
            except Rejected:  # Nothing trained is left, and shorter ones will have no more.
                return True

        first = bisect_left(starts, True, key=fits)
        if first == len(starts):
            detail = f"{length} tokens, and its last exchange alone is over {self._limit}"
            raise Rejected(Reason.OVERLENGTH, detail)
        return from_exchange(starts[first])

    def _intact(self, tokens: Tokens, ranges: list[Range], text: str | None) -> bool:
        """Whether each kept range spells whole characters that the text has, in that order."""
        position = 0
        for start, end in ranges:
            try:
                spelled = self._vocabulary.spell(tokens.ids[start:end]).decode()
            except UnicodeDecodeError:
                return False
            if text is not None and (position := text.find(spelled, position)) < 0:
                return False
        return True
