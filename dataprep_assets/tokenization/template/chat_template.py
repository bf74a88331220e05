"""A chat template, compiled, with what probing it has shown."""

from functools import cached_property, partial
from typing import Any

from jinja2 import TemplateError

from dataprep_assets.conversations.model import Message
from dataprep_assets.errors import RecipeError
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.shared import Labelling
from dataprep_assets.tokenization.engines import (
    REFERENCE_RENDERER,
    Render,
    fast_renderer,
    reference_renderer,
)
from dataprep_assets.tokenization.template.content_offsets import RenderChat, Tools
from dataprep_assets.tokenization.template.message_dialect import (
    PROBE_TOOLS,
    QUESTION,
    REPLY,
    Dialect,
    probe_dialect,
    try_render,
)
from dataprep_assets.tokenization.template.template_text import with_date
from dataprep_assets.tokenization.template.tracing import Tracer, Untraceable
from dataprep_assets.tokenization.template.turn_delimiters import probe_delimiters
from dataprep_assets.tokenization.vocabulary import PROBES, TokenizerInfo


class ChatTemplate:
    """A compiled template, with the message shape and turn delimiters that test chats revealed.

    It serves either rows with `tools` or rows without, since it may frame the two differently.
    """

    def __init__(
        self, source: str, settings: Labelling, info: TokenizerInfo, *, tools: bool, fast: bool
    ) -> None:
        source = with_date(source, settings.template_date)
        # A stand-in for a missing BOS is offered only to a template that fails without one.
        missing = {k: v for k, v in info.fallbacks.items() if k not in info.special_tokens}
        for stand_ins in ({}, missing):
            variables = {**stand_ins, **info.special_tokens, **settings.template_arguments}
            self.reference = reference_renderer(source, variables)
            if dialect := probe_dialect(self.reference, source, tools=tools):
                break
        else:
            chat = "chat with tools" if tools else "plain chat"
            raise RecipeError(f"The chat template cannot write a {chat}: {self._failure(tools)}")
        self.dialect, self.stand_ins = dialect, stand_ins
        self.delimiters = probe_delimiters(self.reference, dialect, info)
        self.fastest: Render = self.reference
        """The fast engine if it agrees with the reference on some probes, else the reference."""
        self.engine, self.refusals = REFERENCE_RENDERER, list[str]()
        self._traceable = (source, variables) if fast else None
        if fast:
            self._try_fast_engine(source, variables)
        self.engines = self.engines_with({})
        """Fastest first. The last gives what `apply_chat_template` gives."""

    @cached_property
    def tracer(self) -> Tracer | None:
        try:
            return Tracer(*self._traceable) if self._traceable else None
        except (Untraceable, TemplateError):
            return None

    def engines_with(self, variables: dict[str, Any]) -> list[RenderChat]:
        """Its engines, which are also handed these variables."""
        engines = dict.fromkeys((self.fastest, self.reference))
        return [partial(self._render, partial(engine, **variables)) for engine in engines]

    def _render(self, engine: Render, messages: list[Message], tools: Tools, prompt: bool) -> str:
        try:
            return engine(self.dialect.shape(messages), tools=tools, add_generation_prompt=prompt)
        except Exception as error:  # A template can raise anything.
            detail = f"the template raised: {str(error)[:200]}"
            raise Rejected(Reason.TEMPLATE_ERROR, detail) from None

    def _failure(self, tools: bool) -> str:
        try:
            self.reference(Dialect().shape([QUESTION, REPLY]), tools=PROBE_TOOLS if tools else None)
        except Exception as error:  # A template can raise anything.
            line = f" (line {number})" if (number := getattr(error, "lineno", None)) else ""
            return f"{error}{line}"
        return "it leaves out the messages' text."

    def _try_fast_engine(self, source: str, variables: dict[str, Any]) -> None:
        try:
            render = fast_renderer(source, variables)
        except Exception as error:  # It is not installed, or cannot parse the template.
            self.refusals.append(f"minijinja cannot be used: {str(error)[:100]}")
            return
        chat = [Message(("user", "assistant")[n % 2], text) for n, text in enumerate(PROBES)]
        probes = (chat[:2], chat, [Message("system", PROBES[2]), *chat])
        if all(
            try_render(render, self.dialect, p) == try_render(self.reference, self.dialect, p)
            for p in probes
        ):
            self.fastest, self.engine = render, "minijinja"
        else:
            self.refusals.append("minijinja disagrees with transformers on this template")
