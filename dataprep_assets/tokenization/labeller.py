"""The one path from conversations to a table of examples: lay out, encode, label, truncate."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from dataprep_assets.conversations.model import Conversation, Kind
from dataprep_assets.conversations.turn_order import with_system
from dataprep_assets.errors import RecipeError
from dataprep_assets.images.processor import Processor
from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.recipe.shared import Labelling
from dataprep_assets.recipe.time_limit import Overdue
from dataprep_assets.tokenization import preference
from dataprep_assets.tokenization.already_templated import TemplatedText
from dataprep_assets.tokenization.encoding import Encoder
from dataprep_assets.tokenization.examples import Example, Layout
from dataprep_assets.tokenization.images import processor_for, with_replacements
from dataprep_assets.tokenization.overlength import OverlengthPolicy
from dataprep_assets.tokenization.piecewise_layout import OWN_LAYOUTS, PiecewiseLayout
from dataprep_assets.tokenization.template.layout import TemplateLayout
from dataprep_assets.tokenization.template.row_arguments import (
    stored_arguments,
    with_usable_arguments,
)
from dataprep_assets.tokenization.template.template_text import (
    check_arguments,
    template_for,
    variables_of,
)
from dataprep_assets.tokenization.template.thinking_switch import ThinkingSwitch
from dataprep_assets.tokenization.template.tool_markup import without_doubled_markup
from dataprep_assets.tokenization.template.turn_lengths import TokenLimit
from dataprep_assets.tokenization.token_batch import TokenBatch, encode_examples
from dataprep_assets.tokenization.token_table import (
    Outcome,
    batch_table,
    outcome_table,
    with_arguments,
    with_origins,
    with_replaced,
)

_PREFERENCE = (Kind.PAIR, Kind.LABELLED)


class Plan(BaseModel, frozen=True):
    """All that decides a conversation's examples, besides the tokenizer."""

    settings: Labelling
    kind: Kind
    max_length: int
    templates: dict[str, str]
    """The `default` template's text, and perhaps another for `tool_use`."""
    fast: bool


def _layouts(plan: Plan, encoder: Encoder) -> dict[bool, Layout | RecipeError]:
    """By whether a row has tools: its layout, or why there is none."""
    piecewise, vocabulary = OWN_LAYOUTS.get(plan.kind, plan.settings.layout), encoder.vocabulary
    if plan.kind in _PREFERENCE and piecewise:
        raise RecipeError("Preference data needs a chat template; remove `layout`.")
    if plan.kind in _PREFERENCE and plan.settings.truncate != "keep_start":
        raise RecipeError("Trainers cut preference data at its end; remove `truncate`.")
    if piecewise:
        return dict.fromkeys((False, True), PiecewiseLayout(piecewise, plan.settings, vocabulary))
    if not template_for(plan.templates, tools=True):
        raise RecipeError(
            "The tokenizer has no chat template. Choose one in the recipe: `chat_template: "
            "chatml`, `llama3` or a Jinja file, or a `layout` such as `alpaca` or `plain`."
        )
    check_arguments(plan.settings.template_arguments, plan.templates.values())
    limit = None
    # The other ways to truncate keep something of a turn, however late it starts.
    if plan.settings.overlength != "truncate" or plan.settings.truncate == "keep_start":
        limit = TokenLimit(plan.max_length, lambda one: encode_examples([one], encoder, None)[0])
    settings = plan.settings
    if plan.kind in _PREFERENCE:  # Its trainer renders it, and appends nothing.
        train = settings.train.model_copy(update={"close_last_turn": False})
        settings = settings.model_copy(update={"train": train})

    def probed(tools: bool) -> Layout | RecipeError:
        if not (text := template_for(plan.templates, tools)):
            return RecipeError("The tokenizer has no `default` template.")
        try:
            return TemplateLayout(text, settings, vocabulary, limit, tools=tools, fast=plan.fast)
        except RecipeError as error:
            return error

    plain, with_tools = probed(False), probed(True)
    if isinstance(plain, RecipeError) and isinstance(with_tools, RecipeError):
        raise plain
    return {False: plain, True: with_tools}


class Labeller:
    """Turns conversations into token ids with the spans that the loss falls on.

    With ChatML, the chat `user: Hi`, `assistant: Hello` goes through these steps:

        lay out   <|im_start|>user\\nHi<|im_end|>\\n<|im_start|>assistant\\nHello<|im_end|>\\n
                  with the character spans (52, 57, BODY) and (57, 67, STOP)
        encode    13 ids, where "assistant" takes two
        label     `trained` = [10, 11, 11, 12]: the tokens "Hello" and "<|im_end|>"
        truncate  only if it is longer than `max_length`

    A conversation that cannot take a step becomes a row of the table with its reason.
    """

    def __init__(self, plan: Plan, encoder: Encoder) -> None:
        self.plan, self._settings, self._limit = plan, plan.settings, plan.max_length
        self._preference = plan.kind in _PREFERENCE
        piecewise = OWN_LAYOUTS.get(plan.kind, plan.settings.layout)
        self._system_prompt = None if plan.kind in OWN_LAYOUTS else plan.settings.system_prompt
        self._token_types = piecewise.token_types if piecewise else None
        self.encoder, self._by_tools = encoder, _layouts(plan, encoder)
        self.layouts = [one for one in self._by_tools.values() if not isinstance(one, RecipeError)]
        self._variables = set() if piecewise else variables_of(plan.templates.values())
        self._templated = TemplatedText(
            plan.settings, encoder.vocabulary, piecewise, self.layouts[0].stop_words
        )
        self._overlength = OverlengthPolicy(
            plan.settings,
            plan.max_length,
            encoder.vocabulary,
            lambda conversation: self._encode(self._examples(conversation, Counter()))[0],
        )

    def table(self, rows: Sequence[tuple[int, Conversation]], repairs: Counter[str]) -> pa.Table:
        """The examples of some numbered conversations, in order."""
        indexed = [(index, conversation) for index, (_, conversation) in enumerate(rows)]
        return with_origins(self._table(indexed, [row for row, _ in rows], repairs), rows)

    def _table(
        self,
        rows: Sequence[tuple[int, Conversation]],
        source_rows: list[int],
        repairs: Counter[str],
    ) -> pa.Table:
        examples: list[Example] = []
        numbers: list[int] = []
        outcomes, arguments = [], {}
        for row, conversation in rows:
            try:
                given = self.prepared(conversation, repairs)
                found = [example for chat in given for example in self._examples(chat, repairs)]
            except Rejected as rejected:
                outcomes.append(Outcome(row, 0, rejected.with_traceback(None)))
                continue
            except Overdue as overdue:
                raise overdue.at(source_rows[row]) from None
            examples += found
            numbers += [row] * len(found)
            if given[0].template_arguments or given[-1].template_arguments:
                arguments[row] = stored_arguments(given)
        if not examples:
            return outcome_table(outcomes)

        batch = self._encode(examples)
        repairs[Repair.BOUNDARY_TOKEN] += len(batch.boundary_tokens)
        row_of, lengths = np.array(numbers), np.diff(batch.offsets)
        parts = np.arange(len(numbers)) - np.searchsorted(row_of, row_of)
        # Most examples go into the table as they are. The rest are handled one by one.
        irregular = batch.irregular(self._limit) | self._preference
        conversations = dict(rows) if self._preference else {}
        for index in np.flatnonzero(irregular).tolist():
            row, part = numbers[index], int(parts[index])
            if not self._preference:
                outcomes += self._outcomes(row, part, examples[index], batch, index)
            elif not part:
                outcomes.append(
                    self._preference_outcome(row, conversations[row], examples, batch, index)
                )
        endings = [example.ending for example in examples]
        table = batch_table(batch, row=row_of, part=parts, length=lengths, ending=endings)
        table = with_replaced(table, irregular, outcome_table(outcomes)) if outcomes else table
        return with_arguments(table, arguments) if arguments else table

    def examples(self, stored: Conversation) -> list[Example]:
        """A conversation's examples as text, before any is cut."""
        given = self.prepared(stored, Counter())
        return [example for chat in given for example in self._examples(chat, Counter())]

    def agrees(self, sample: Sequence[Conversation]) -> bool:
        """Whether the engines in use give some conversations what the reference engines give."""
        texts = []
        for stored in sample:
            try:
                for conversation in self.prepared(stored, Counter()):
                    layout = self.layout_for(conversation)
                    if isinstance(layout, TemplateLayout) and not layout.agrees(conversation):
                        return False
                    texts += [e.text[:20_000] for e in self._examples(conversation, Counter())]
            except Rejected:
                continue
        return self.encoder.agrees(texts)

    def layout_for(self, conversation: Conversation) -> Layout:
        layout = self._by_tools[bool(conversation.tools)]
        if isinstance(layout, RecipeError):
            wants = "takes no tools" if conversation.tools else "needs tools, and the row has none"
            raise Rejected(Reason.TEMPLATE_ERROR, f"the template {wants}. {layout}")
        if conversation.template_arguments and isinstance(layout, TemplateLayout):
            return layout.with_arguments(conversation.template_arguments)
        return layout

    def prepared(self, conversation: Conversation, repairs: Counter[str]) -> list[Conversation]:
        """As its layout is given it: with the system prompt, and nothing that would stand twice.

        There is one for each thinking mode that its answers need.
        """
        if conversation.images():
            self._processor  # noqa: B018 (it raises for a model or a build that cannot hold them)
        conversation = with_system(conversation, self._system_prompt)
        conversation = self._templated.checked(conversation, repairs)
        if conversation.template_arguments:
            conversation = with_usable_arguments(conversation, self._variables, repairs)
        uses_tools = conversation.tools or "tool" in [m.role for m in conversation.messages]
        if uses_tools and isinstance(layout := self.layout_for(conversation), TemplateLayout):
            conversation = without_doubled_markup(conversation, layout.dialect, repairs)
        if switch := self._thinking_switch(conversation):
            return switch.set_for(conversation, self._settings, repairs)
        return [conversation]

    def _thinking_switch(self, conversation: Conversation) -> ThinkingSwitch | None:
        """The one that is left for a row's reasoning to set. A prompt has no answer to tell."""
        layout = self.layout_for(conversation)
        if self.plan.kind is Kind.PROMPT or not isinstance(layout, TemplateLayout):
            return None
        switch = layout.thinking_switch
        return None if switch and switch.name in (conversation.template_arguments or ()) else switch

    def _examples(self, conversation: Conversation, repairs: Counter[str]) -> list[Example]:
        layout = self.layout_for(conversation)
        if self._preference and isinstance(layout, TemplateLayout):
            return preference.sides(conversation, layout, repairs)
        examples = layout.examples(conversation, repairs)
        if conversation.images():
            return [with_replacements(example, self._processor) for example in examples]
        return examples

    @cached_property
    def _processor(self) -> Processor:
        return processor_for(self.plan.kind, self.layouts[0], self.encoder)

    def _encode(self, examples: Sequence[Example]) -> TokenBatch:
        return encode_examples(examples, self.encoder, self._token_types)

    def _outcomes(
        self, row: int, part: int, example: Example, batch: TokenBatch, index: int
    ) -> list[Outcome]:
        if least := example.least_tokens:
            return [Outcome(row, part, self._overlength.rejection(least), least)]
        tokens, text = batch[index], example.text if batch.verbatim[index] else None
        try:
            if index in batch.rejections:
                raise batch.rejections[index]
            if self.plan.kind is Kind.TEXT:
                windows = self._overlength.document(tokens, text)
                return [Outcome(row, n, window, len(window)) for n, window in enumerate(windows)]
            kept = self._overlength.example(tokens, text, example.conversation)
        except Rejected as rejected:
            return [Outcome(row, part, rejected.with_traceback(None), len(tokens))]
        return [Outcome(row, part, kept, len(tokens), example.ending)]

    def _preference_outcome(
        self,
        row: int,
        conversation: Conversation,
        examples: list[Example],
        batch: TokenBatch,
        first: int,
    ) -> Outcome:
        """One outcome for the sides of a preference row, whose examples start at `first`."""
        indexes = range(first, first + 1 + bool(conversation.rejected))
        length = max(len(batch[index]) for index in indexes)
        try:
            if rejections := [
                batch.rejections[index] for index in indexes if index in batch.rejections
            ]:
                raise rejections[0]
            kept = self._overlength.sides([batch[index] for index in indexes])
            if conversation.rejected:
                preference.compare(*kept)
        except Rejected as rejected:
            return Outcome(row, 0, rejected.with_traceback(None), length)
        (conversation,) = self.prepared(conversation, Counter())
        layout = self.layout_for(conversation)
        assert isinstance(layout, TemplateLayout)
        columns = preference.trainer_columns(conversation, layout)
        ending = max(examples[index].ending for index in indexes)
        return Outcome(row, 0, kept[0], length, ending, trainer_columns=columns)
