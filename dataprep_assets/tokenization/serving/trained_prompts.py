"""Trained prompts: what a caller sends for an answer, and the ids that it was trained after."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from pydantic import BaseModel

from dataprep_assets.conversations.model import Conversation, Kind, Message
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.shared import Train
from dataprep_assets.tokenization.examples import Example, trained_turns
from dataprep_assets.tokenization.labeller import Labeller, Plan
from dataprep_assets.tokenization.serving.layout_template import COLUMNS, prompt_columns
from dataprep_assets.tokenization.serving.saved_templates import Defaults
from dataprep_assets.tokenization.template.layout import TemplateLayout
from dataprep_assets.tokenization.template.message_dialect import Dialect
from dataprep_assets.tokenization.token_batch import encode_examples

_ANSWER_TOKENS = 8


class TrainedPrompt(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    """A line of a build's `prompts.jsonl`."""

    example: int
    """Its row in the provenance table."""
    template: str
    """The name of the saved template that asks for it."""
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None
    arguments: dict[str, Any]
    """The variables that the template has no default for."""
    today: date
    ids: list[int]
    answer: list[int] = []
    """The first ids that follow."""
    stop: int | None = None
    """The token that ends the answer, if one does and it is a call or the example's last."""
    earlier: bool = False
    """Whether the example goes on after the answer."""

    @property
    def has_images(self) -> bool:
        contents = (message.get("content") for message in self.messages)
        return any({"type": "image"} in parts for parts in contents if isinstance(parts, list))


@dataclass(frozen=True)
class Chosen:
    """An example of the build, with the stored conversation that it came from."""

    example: int
    conversation: Conversation
    part: int
    ids: list[int]


def answers_only(plan: Plan) -> Plan:
    """The same ids, with labels that show where an answer starts and ends."""
    changes: dict[str, Any] = {"train": Train()}
    if layout := plan.settings.layout:
        masked = {
            role: tuple(piece.model_copy(update={"train": False}) for piece in pieces)
            for role, pieces in (("system", layout.system), ("user", layout.user))
            if any(piece.train for piece in pieces)
        }
        changes["layout"] = layout.model_copy(update=masked)
    settings = plan.settings.model_copy(update=changes)
    return plan.model_copy(update={"settings": settings})


@dataclass(frozen=True)
class PromptFinder:
    plan: Plan
    labeller: Labeller
    relabeller: Labeller
    """The labeller of `answers_only`."""
    template: str
    defaults: Defaults

    def prompts(self, chosen: Chosen) -> Iterator[TrainedPrompt]:
        """Those of an example's first and last answer, and of the first after a tool's result.

        An answer is passed over if its prompt was cut, or spells a special token: such ids differ
        from any server's on purpose.
        """
        example = self.labeller.examples(chosen.conversation)[chosen.part]
        chat, messages = example.conversation, example.conversation.messages
        if example.literal:
            return
        if example.images:
            if self._ids(example) != chosen.ids:  # It was cut.
                return
            # A tokenizer writes one token for an image. `second_opinion` asks the processor.
            (bare,) = self.labeller.layout_for(chat).examples(chat, Counter())
            chosen = replace(chosen, ids=self._ids(bare))
        if self.plan.kind is Kind.PROMPT:
            if self._ids(example) == chosen.ids:
                yield self._prompt(chosen, chat, len(messages), ids=chosen.ids)
            return
        for n in self._answers(chat):
            try:
                ids, start, answer = self._answer(chat, n)
            except Rejected:  # It has no bounds of its own, where all text is trained.
                continue
            if ids[: start + 1] == chosen.ids[: start + 1]:
                earlier = n < len(messages) - 1
                yield self._prompt(
                    chosen,
                    chat,
                    n,
                    ids=ids[:start],
                    answer=chosen.ids[start : start + _ANSWER_TOKENS],
                    stop=None if earlier and not messages[n].tool_calls else self._stop(answer),
                    earlier=earlier,
                )

    def _ids(self, example: Example) -> list[int]:
        return list(encode_examples([example], self.labeller.encoder, None).ids.tolist())

    def _answers(self, chat: Conversation) -> list[int]:
        roles = [message.role for message in chat.messages]
        trained = trained_turns(chat.messages, self.plan.settings.train, Counter())
        questions = [n for n, role in enumerate(roles) if role == "user"] or [len(roles)]
        # A row's columns belong to its last exchange, and a caller has no others to send.
        first = questions[-1 if self._columns(chat) else 0]
        answers = [n for n in range(first, len(roles)) if roles[n] == "assistant" and trained[n]]
        after_result = [n for n in answers if roles[n - 1] == "tool"]
        return sorted({*answers[:1], *after_result[:1], *answers[-1:]})

    def _columns(self, chat: Conversation) -> dict[str, str]:
        layout = self.plan.settings.layout
        return prompt_columns(layout, chat.fields or {}) if layout else {}

    def _answer(self, chat: Conversation, n: int) -> tuple[list[int], int, list[int]]:
        """The chat's ids, the place at which one answer starts, and that answer's ids."""
        flagged = [replace(m, train=at == n, untrained=None) for at, m in enumerate(chat.messages)]
        alone = replace(chat, messages=flagged, simple=False)
        (example,) = self.relabeller.layout_for(alone).examples(alone, Counter())
        batch = encode_examples([example], self.labeller.encoder, None)
        ids, spans = batch.ids.tolist(), batch.trained()[0][:, :2].tolist()
        places = [at for start, end in spans for at in range(start, end)]
        return ids, min(places, default=len(ids)), [ids[at] for at in places]

    def _stop(self, answer: list[int]) -> int | None:
        encoder = self.labeller.encoder
        vocabulary, words = encoder.vocabulary, self.labeller.layouts[-1].stop_words
        if self.plan.settings.layout:
            words = [*words, *vocabulary.info.control]
        singles = {ids[0] for word in words if len(ids := encoder.ids(word)) == 1}
        stops = [token for token in answer[-_ANSWER_TOKENS:] if token in singles]
        return stops[-1] if stops and self.plan.settings.train.terminators != "none" else None

    def _without_unwritten_names(self, chat: Conversation) -> list[Message]:
        """Who spoke is nowhere else in a build, unless its template writes that."""
        unnamed = [m if m.role == "tool" else replace(m, name=None) for m in chat.messages]
        if unnamed == chat.messages:
            return unnamed
        layout, chats = self.labeller.layout_for(chat), (chat, replace(chat, messages=unnamed))
        try:
            named, bare = ([e.text for e in layout.examples(one, Counter())] for one in chats)
        except Rejected:
            return chat.messages
        return unnamed if named == bare else chat.messages

    def _prompt(self, chosen: Chosen, chat: Conversation, n: int, **found: Any) -> TrainedPrompt:
        settings, layout = self.plan.settings, self.labeller.layout_for(chat)
        dialect = layout.dialect if isinstance(layout, TemplateLayout) else Dialect()
        arguments = settings.template_arguments | (chat.template_arguments or {})
        if settings.layout:
            arguments = {COLUMNS: columns} if (columns := self._columns(chat)) else {}
        defaults = list(self.defaults.arguments.items())
        supplied = chat.messages[0].role != chosen.conversation.messages[0].role
        return TrainedPrompt(
            example=chosen.example,
            template=self.template,
            messages=dialect.shape(self._without_unwritten_names(chat))[
                supplied and bool(self.defaults.system_prompt) : n
            ],
            tools=chat.tools,
            arguments={k: v for k, v in arguments.items() if (k, v) not in defaults},
            today=settings.template_date,
            **found,
        )
