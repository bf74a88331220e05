"""axolotl's conversation types: `chat_template`, and the older `sharegpt`."""

from dataprep_assets.conversations.messages.roles import ROLES
from dataprep_assets.importers.draft import Draft
from dataprep_assets.importers.section import Keys, Section
from dataprep_assets.importers.source_keys import message_keys, role_names, without_empty
from dataprep_assets.recipe.layouts import PRESETS

_CONVERSATIONS: dict[str, Keys] = {
    # axolotl encodes each message alone, where the built-in layout encodes as a server does.
    "vicuna_v1.1": PRESETS["vicuna"]
    | {
        "user": "USER: {content} ",
        "assistant": [{"text": "ASSISTANT:", "train": False}, PRESETS["vicuna"]["assistant"][1]],
    },
    "chatml": {
        "default_system": "You are a helpful assistant.",
        "system": "<|im_start|>system\n{content}<|im_end|>\n",
        "user": "<|im_start|>user\n{content}<|im_end|>\n",
        "assistant": [
            {"text": "<|im_start|>assistant", "train": False},
            {"text": "\n{content}<|im_end|>\n", "joined": True},
        ],
    },
}


def sharegpt(entry: Section, config: Section, draft: Draft) -> Keys | None:
    style = entry.get("conversation", "vicuna_v1.1")
    if style not in _CONVERSATIONS:
        draft.notes[entry.name("conversation")] = f"the chat template stands in for `{style}`"
    speakers = entry.section("roles")
    names = dict.fromkeys([entry.get("field_human", ""), *speakers.texts("input")], "user")
    names |= dict.fromkeys([entry.get("field_model", ""), *speakers.texts("output")], "assistant")
    draft.leave_unread(speakers)
    columns = {"messages": entry.get("field_messages", "conversations"), "system": [], "tools": []}
    return without_empty(
        {
            "format": "sharegpt",
            "columns": columns,
            "message_keys": _message_keys(entry, draft),
            "roles": role_names(names),
            "layout": _CONVERSATIONS.get(style, "chat_template"),
        }
    )


def _message_keys(entry: Section, draft: Draft) -> Keys:
    properties = entry.section("message_property_mappings")
    keys = message_keys(
        role=properties.get("role", entry.get("message_field_role", "")),
        content=properties.get("content", entry.get("message_field_content", "")),
        reasoning=properties.get("reasoning_content", entry.get("field_thinking", "")),
        train=entry.get("message_field_training", ""),
        train_spans=entry.get("message_field_training_detail", ""),
    )
    draft.leave_unread(
        properties, [key for key, value in properties.values.items() if key == value]
    )
    return keys


def message_settings(entry: Section, config: Section, draft: Draft, parts: list[str]) -> Keys:
    """What the types that render a chat template share."""
    speakers = entry.section("roles")
    names = {
        name: ROLES[role]
        for role in speakers.values
        if role in ROLES
        for name in speakers.texts(role)
    }
    draft.leave_unread(speakers)
    named = {part: entry.get(f"field_{part}", part) for part in parts}
    return {
        "columns": {part: name for part, name in named.items() if name != part},
        "message_keys": _message_keys(entry, draft),
        "roles": role_names(names),
        "chat_template": template_of(entry, config, draft),
        "template_arguments": config.get("chat_template_kwargs", {})
        | entry.get("chat_template_kwargs", {}),
    }


def chat_template(entry: Section, config: Section, draft: Draft) -> Keys:
    shape = message_settings(entry, config, draft, ["messages", "system", "tools"])
    known = ROLES | shape["roles"]
    wanted = entry.texts("roles_to_train") if "roles_to_train" in entry.values else ["assistant"]
    if unknown := [name for name in wanted if name not in known]:
        draft.notes[entry.name("roles_to_train")] = f"there is no role `{unknown[0]}`"
    roles = [known[name].replace("function_call", "assistant") for name in wanted if name in known]
    if config.get("train_on_inputs", False):
        roles = ["system", "developer", "user", "assistant", "tool"]
    terminators = entry.get("train_on_eot", entry.get("train_on_eos", "turn"))
    train: Keys = {"roles": list(dict.fromkeys(roles)), "terminators": terminators}
    usual = {"roles": ["assistant"], "terminators": "turn"}
    train = {key: value for key, value in train.items() if value != usual[key]}
    split_thinking = entry.get("split_thinking", False)
    return {"format": "messages", **shape, "train": train, "split_thinking": split_thinking}


def template_of(entry: Section, config: Section, draft: Draft) -> str | None:
    template_keys = {"chat_template", "chat_template_jinja"} & set(entry.values)
    place = entry if template_keys else config
    text = entry.get("chat_template_jinja", "") or config.get("chat_template_jinja", "")
    name = place.get("chat_template", "jinja" if text else "tokenizer_default")
    if name == "jinja" and text:
        if "{%" not in text and "{{" not in text:
            return draft.path(text, place.name("chat_template_jinja"))
        return draft.save_template(text)
    if name in ("chatml", "llama3"):
        return name
    if name != "tokenizer_default":
        draft.notes[place.name("chat_template")] = (
            f"the tokenizer's own template stands in for `{name}`; `chat_template` takes a file"
        )
    return None
