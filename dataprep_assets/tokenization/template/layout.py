"""The layout that a model's chat template defines."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from dataprep_assets.conversations.model import Conversation, Message, as_json
from dataprep_assets.errors import RecipeError
from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.recipe.shared import Labelling
from dataprep_assets.tokenization.examples import (
    ANSWER,
    FIELD,
    Ending,
    Example,
    MessageSpans,
    literal_tokens,
    trained_spans,
    trained_turns,
)
from dataprep_assets.tokenization.template.chat_template import ChatTemplate
from dataprep_assets.tokenization.template.content_offsets import (
    ContentOffsets,
    Tools,
    find_content_offsets,
)
from dataprep_assets.tokenization.template.dropped_content import (
    reject_broken_reasoning,
    reject_dropped_content,
    rewrites_history,
)
from dataprep_assets.tokenization.template.fast_path import FastPath
from dataprep_assets.tokenization.template.row_arguments import switches_and_data
from dataprep_assets.tokenization.template.thinking_switch import (
    ThinkingSwitch,
    probe_thinking_switch,
)
from dataprep_assets.tokenization.template.turn_lengths import TokenLimit, least_history
from dataprep_assets.tokenization.template.turn_spans import TurnFinder
from dataprep_assets.tokenization.vocabulary import Finder, Vocabulary


class TemplateLayout:
    """Renders a conversation with a chat template, and finds the spans to train.

        user: Hi, assistant: Hello  ->  <|user|>Hi<|end|><|assistant|>«Hello<|end|>»

    The general path finds the content offsets, widens them to turn spans, and applies the `train`
    settings. Most rows take a fast path that is derived from the general one.
    """

    def __init__(
        self,
        source: str,
        settings: Labelling,
        vocabulary: Vocabulary,
        limit: TokenLimit | None,
        *,
        tools: bool,
        fast: bool,
    ) -> None:
        template = ChatTemplate(source, settings, vocabulary.info, tools=tools, fast=fast)
        self.template = template
        self._source, self._settings, self._control = source, settings, vocabulary.control
        self._engines, self._limit = template.engines, limit
        self.dialect, self._delimiters = template.dialect, template.delimiters
        self.engine, self.refusals = template.engine, template.refusals
        self.stop_words: Sequence[str] = (
            self._delimiters.terminators + self._delimiters.call_terminators
        )
        self._markers = Finder([*vocabulary.info.control, *self.stop_words])
        self.fast_path: FastPath | None = None
        if settings.truncate != "share_fields":
            self.fast_path = FastPath(template, settings.train, self._markers, self._one_example)

        @lru_cache(maxsize=64)
        def switched(*switches: tuple[str, Any]) -> TemplateLayout:
            arguments = settings.template_arguments | dict(switches)
            changed = settings.model_copy(update={"template_arguments": arguments})
            return TemplateLayout(source, changed, vocabulary, limit, tools=tools, fast=fast)

        self._switched = switched

    @cached_property
    def thinking_switch(self) -> ThinkingSwitch | None:
        """The template's, unless its arguments set it."""
        stated = self._settings.template_arguments
        return probe_thinking_switch(self.template, self._source, stated)

    def with_arguments(self, arguments: dict[str, Any]) -> "TemplateLayout":
        """The layout of a row that has variables of its own, which win over the recipe's."""
        switches, data = switches_and_data(arguments)
        try:
            layout = self._switched(*switches.items())
        except RecipeError as error:
            raise Rejected(Reason.TEMPLATE_ERROR, f"with {as_json(switches)}: {error}") from None
        if not data:
            return layout
        spelled = self._control.pattern.search(as_json(data))
        if spelled and self._settings.special_tokens_in_text != "keep":
            detail = f"a template argument spells the special token {spelled[0]}"
            raise Rejected(Reason.SPECIAL_TOKEN, detail)
        layout = copy(layout)
        layout._engines, layout.fast_path = layout.template.engines_with(data), None
        return layout

    def examples(self, conversation: Conversation, repairs: Counter[str]) -> list[Example]:
        if self.fast_path and (example := self.fast_path.example(conversation, repairs)):
            return [example]
        return self._general_path(conversation, repairs)

    def prompt(self, conversation: Conversation, repairs: Counter[str]) -> Example:
        """The text from which an answer would be generated. Nothing in it is trained."""
        messages, tools = conversation.messages, conversation.tools
        offsets = self._content_offsets(messages, tools)
        reject_dropped_content(offsets.missing, messages, [False] * len(messages), self.dialect)
        spelled = any(
            self._control.pattern.match(offsets.text, at) for at in offsets.markers_in_data
        )
        if spelled and self._settings.special_tokens_in_text != "keep":
            detail = "a message spells a special token, which the trainer would read as that token"
            raise Rejected(Reason.SPECIAL_TOKEN, detail)
        text = self._engines[-1](messages, tools, True)
        repairs[Repair.SPECIAL_TOKEN_KEPT] += spelled
        repairs[Repair.HISTORY_STRIPPED] += bool(offsets.missing)
        return Example(text, [], conversation)

    def agrees(self, conversation: Conversation) -> bool:
        """Whether this row gets what the reference engine alone gives it by the general path."""
        reference = copy(self)
        reference._engines = self._engines[-1:]
        outcomes: list[object] = []
        for lay_out in (self.examples, reference._general_path):
            try:
                repairs = Counter[str]()
                outcomes.append((lay_out(conversation, repairs), +repairs))
            except Rejected as rejected:
                outcomes.append(rejected.detail)
        return outcomes[0] == outcomes[1]

    def _general_path(self, conversation: Conversation, repairs: Counter[str]) -> list[Example]:
        """Works for any conversation. A rejected row counts no repair."""
        messages, row_repairs = conversation.messages, Counter[str]()
        trained = trained_turns(messages, self._settings.train, row_repairs)
        offsets = self._content_offsets(messages, conversation.tools)
        if self._is_split(offsets, messages, trained):
            examples = self._turn_by_turn(conversation, trained, offsets, row_repairs)
        else:
            examples = [self._example(conversation, trained, offsets, row_repairs)]
        self._count_shaping(messages, row_repairs)
        repairs.update(row_repairs)
        return examples

    def _one_example(
        self, conversation: Conversation, repairs: Counter[str], prompted: list[int]
    ) -> Example | None:
        """The general path, as the fast one learns from it."""
        messages = conversation.messages
        trained = trained_turns(messages, self._settings.train, repairs)
        offsets = self._content_offsets(messages, conversation.tools)
        if self._is_split(offsets, messages, trained):
            return None

        def prompt_before(index: int) -> str:
            prompted.append(index)
            return offsets.prompt_before(index)

        self._count_shaping(messages, repairs)
        noting = replace(offsets, prompt_before=prompt_before)
        return self._example(conversation, trained, noting, repairs)

    def _is_split(
        self, offsets: ContentOffsets, messages: list[Message], trained: list[bool]
    ) -> bool:
        allowed = self._settings.rewritten_history != "reject"
        return allowed and rewrites_history(offsets.missing, messages, trained)

    def _count_shaping(self, messages: list[Message], repairs: Counter[str]) -> None:
        for message in messages:
            if message.reasoning and message.think_opening is None:
                repairs[Repair.REASONING_INLINED] += self.dialect.reasoning.inline
            if message.role == "developer":
                repairs[Repair.DEVELOPER_AS_SYSTEM] += not self.dialect.developer_role

    def _content_offsets(self, messages: list[Message], tools: Tools) -> ContentOffsets:
        return find_content_offsets(self._engines, messages, tools, self._markers)

    def _turn_by_turn(
        self,
        conversation: Conversation,
        trained: list[bool],
        whole: ContentOffsets,
        repairs: Counter[str],
    ) -> list[Example]:
        """Examples that end at a trained answer, and so show it with the history of inference.

        Those that are sure to be too long are not rendered, which keeps the work linear. The last
        always is, so that a fault in any message costs the row.
        """
        messages, settings = conversation.messages, self._settings
        ends = [i + 1 for i, m in enumerate(messages) if trained[i] and m.role == "assistant"]
        turns = list(zip([0, *ends], ends, strict=False))
        # Training everything once per turn would train the shared history many times over.
        if settings.rewritten_history == "last" or settings.train.turns == "everything":
            turns = turns[-1:]
        examples, limit, history = [], self._limit, None
        if limit and len(turns) > 2 and len(whole.text) > limit.tokens:
            history = least_history(conversation, whole, limit)
        for start, end in turns:
            if limit and history and history[start] > limit.tokens and end < ends[-1]:
                examples.append(Example("", [], conversation, least_tokens=history[start]))
                continue
            wanted = [False] * start + trained[start:end]
            turn = replace(conversation, messages=messages[:end])
            shorter = end < len(messages)
            offsets = self._content_offsets(turn.messages, turn.tools) if shorter else whole
            examples.append(self._example(turn, wanted, offsets, repairs))
        if len(examples) > 1:  # What one example's history lacks, another one trains.
            repairs[Repair.SPLIT_PER_TURN], repairs[Repair.HISTORY_STRIPPED] = 1, 0
        return examples

    def _example(
        self,
        conversation: Conversation,
        trained: list[bool],
        offsets: ContentOffsets,
        repairs: Counter[str],
    ) -> Example:
        messages, text, settings = conversation.messages, offsets.text, self._settings
        reject_dropped_content(offsets.missing, messages, trained, self.dialect)
        reject_broken_reasoning(offsets, messages, self.dialect)
        repairs[Repair.HISTORY_STRIPPED] += bool(offsets.missing)

        everything = settings.train.turns == "everything"
        turns = TurnFinder(
            offsets,
            messages,
            self._delimiters,
            lambda some: self._content_offsets(some, conversation.tools),
        )
        # Where all text is trained, it is the turns left out whose bounds have to be exact.
        message_spans = [
            turns.find(index, wanted or (everything and message.train is False), repairs)
            for index, (message, wanted) in enumerate(zip(messages, trained, strict=True))
        ]
        last = message_spans[-1]
        if settings.train.close_last_turn and last and last.ending is Ending.OPEN_LAST_TURN:
            text = self._closed(text, last, messages[-1])
            repairs[Repair.LAST_TURN_CLOSED] += 1
        spans, ending = trained_spans(len(text), messages, message_spans, trained, settings.train)
        if settings.truncate == "share_fields":
            for text_id, extent in offsets.extents.items():
                if text_id.kind in ("content", "reasoning"):
                    spans += (*extent, ANSWER if trained[text_id.message] else FIELD)

        matches = (self._control.pattern.match(text, at) for at in offsets.markers_in_data)
        literal = literal_tokens([(m.start(), m[0]) for m in matches if m], settings, repairs)
        if not everything and trained != trained_turns(messages, settings.train, Counter()):
            # `drop_turns` lays the example out again, and has to train the same turns.
            flagged = [replace(m, train=t) for m, t in zip(messages, trained, strict=True)]
            conversation = replace(conversation, messages=flagged, simple=False)
        return Example(text, spans, conversation, ending, literal=literal or ())

    def _closed(self, text: str, spans: MessageSpans, message: Message) -> str:
        """Append the token that would have ended the last turn had another one followed."""
        word = self.stop_words[-1 if message.tool_calls else 0]
        spans.body = [(spans.body[0][0], len(text))]
        spans.stop, spans.ending = (len(text), len(text + word)), Ending.CLOSED
        return text + word
