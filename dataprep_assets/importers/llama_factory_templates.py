"""Our equivalents of LLaMA-Factory's `template`, which names prompt code of its own."""

from dataprep_assets.importers.draft import Draft
from dataprep_assets.importers.section import Keys, Section

_BUILT_IN = ("chatml", "llama3")
_LAYOUTS: dict[str, Keys] = {
    "default": {
        "system": ["System: {content}", "{eos}", "\n"],
        "user": ["Human: {content}", "{eos}", "\nAssistant:"],
        "assistant": ["{content}", "{eos}", "\n"],
    },
    "alpaca": {
        "default_system": "Below is an instruction that describes a task. Write a response that "
        "appropriately completes the request.\n\n",
        "system": "{content}",
        "user": "### Instruction:\n{content}\n\n### Response:\n",
        "assistant": ["{content}", "{eos}", "\n\n"],
    },
    "vicuna": {
        "default_system": "A chat between a curious user and an artificial intelligence assistant. "
        "The assistant gives helpful, detailed, and polite answers to the user's questions.",
        "system": "{content}",
        "user": "USER: {content} ASSISTANT:",
        "assistant": ["{content}", "{eos}"],
    },
}
"""The templates for base models, whose tokenizers have no chat template to stand in."""
_REASONING = (
    "aeva deepseekr1 ernie_vl gemma4 gemma4n glm4_5v glm4_7 glm4_moe glm4v glmz1 gpt_oss hy3 "
    "keye_vl kimi_vl mimo mimo_v2 mimo_vl minimax2 qwen3 qwen3_5 qwen3_6 qwen3_omni qwen3_vl "
    "seed_oss youtu"
)
"""The templates that obey `enable_thinking`. The others leave an answer as it is."""


def drops_reasoning(config: Section) -> bool:
    name = config.get("template", "")
    return not config.get("enable_thinking", True) and (not name or name in _REASONING.split())


def convert_template(config: Section, draft: Draft, stage: str) -> None:
    name = config.get("template", "")
    if stage == "pt":
        return
    if name in _LAYOUTS and stage == "sft":
        draft.set(layout={"bos": False} | _LAYOUTS[name])
        return
    if name:
        stand_in = "the built-in template" if name in _BUILT_IN else "the tokenizer's own"
        draft.notes["template"] = (
            f"{stand_in} stands in for `{name}`; check it with `dataprep show`"
        )
    switches = ("enable_thinking", "preserve_thinking")
    arguments = {key: config.get(key, True) for key in switches if key in config.values}
    if arguments.get("preserve_thinking"):
        draft.notes["preserve_thinking"] = (
            "the template is given it; where that still strips earlier reasoning, each turn "
            "becomes an example of its own (see `rewritten_history`)"
        )
    draft.set(chat_template=name in _BUILT_IN and name, template_arguments=arguments)
