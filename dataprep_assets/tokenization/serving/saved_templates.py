"""A source's chat templates as a build saves them, with the recipe's settings as defaults."""

from dataclasses import dataclass, replace
from typing import Any

from dataprep_assets.conversations.model import Message
from dataprep_assets.tokenization.labeller import Labeller, Plan
from dataprep_assets.tokenization.serving.jinja_source import (
    default_argument,
    default_system,
    literal,
    statement,
)
from dataprep_assets.tokenization.serving.layout_template import layout_template
from dataprep_assets.tokenization.template.chat_template import ChatTemplate
from dataprep_assets.tokenization.template.layout import TemplateLayout
from dataprep_assets.tokenization.template.message_dialect import (
    ANSWERED,
    QUESTION,
    REPLY,
    THOUGHT,
    Dialect,
    try_render,
)
from dataprep_assets.tokenization.template.thinking_switch import probe_thinking_switch


@dataclass(frozen=True)
class Defaults:
    """What a saved template supplies unless its caller does."""

    system_prompt: str | None
    arguments: dict[str, Any]


def saved_templates(plan: Plan, labeller: Labeller, defaults: Defaults) -> dict[str, str]:
    """By name. One that needs no default keeps its text, and none has its date pinned."""
    if layout := plan.settings.layout:
        system = _system(defaults.system_prompt or layout.default_system, Dialect())
        return {"default": system + layout_template(layout, labeller.encoder)}
    tokens, saved = labeller.encoder.vocabulary.info.special_tokens, dict(plan.templates)
    for name, template in zip(("default", "tool_use"), _probed(labeller), strict=True):
        if name in saved:
            arguments = [
                # A tokenizer always passes its own tokens, so a default would never apply.
                statement(f"set {key} = {literal(value)}")
                if key in tokens
                else default_argument(key, value)
                for key, value in (template.stand_ins | defaults.arguments).items()
            ]
            system = _system(defaults.system_prompt, template.dialect)
            saved[name] = "".join([*arguments, system, saved[name]])
    return saved


def thinking_mode(plan: Plan, labeller: Labeller, saved: dict[str, str]) -> dict[str, bool | str]:
    """A saved template's thinking switch, in the position that it has when nobody sets it."""
    if plan.settings.layout:
        return {}
    template, text = _probed(labeller)[0], saved.get("default") or saved["tool_use"]
    if plan.settings.template_arguments or text not in plan.templates.values():
        bare = plan.settings.model_copy(update={"template_arguments": {}})
        info, tools = labeller.encoder.vocabulary.info, template.dialect.with_tools
        template = ChatTemplate(text, bare, info, tools=tools, fast=False)
    switch = probe_thinking_switch(template, text, ())
    return {switch.name: switch.on if switch.default else switch.off} if switch else {}


def after_reasoning(labeller: Labeller) -> str:
    """What stands between reasoning and its answer. Generation must not stop at any of it."""
    chat = [QUESTION, replace(REPLY, reasoning=THOUGHT)]
    texts = (try_render(each.reference, each.dialect, chat) for each in _probed(labeller))
    return "".join(text.partition(THOUGHT)[2].rpartition(ANSWERED)[0] for text in texts)


def _probed(labeller: Labeller) -> list[ChatTemplate]:
    """The template of rows without tools, and that of rows with them."""
    layouts = labeller.layouts[0], labeller.layouts[-1]
    return [layout.template for layout in layouts if isinstance(layout, TemplateLayout)]


def _system(text: str | None, dialect: Dialect) -> str:
    return default_system(*dialect.shape([Message("system", text)])) if text else ""
