"""axolotl's types for DPO, ORPO, KTO and reward models."""

from dataprep_assets.importers.axolotl_chats import message_settings, template_of
from dataprep_assets.importers.draft import Draft
from dataprep_assets.importers.section import Keys, Section

_PAIRED = ("dpo", "ipo", "orpo", "simpo")
_NOTHING_ELSE: Keys = {"messages": [], "history": [], "tools": []}
_PAIRS: dict[str, Keys] = {
    "default": {
        "system": "system",
        "chosen": ["chosen", "chosen_response"],
        "rejected": ["rejected", "rejected_response"],
    },
    "icr": {"system": "system", "prompt": "input"},
    "intel": {"system": "system", "prompt": "question"},
    "prompt_pairs": {"system": "system", "prompt": "prompt"},
    "ultra": {"system": "system", "prompt": "prompt"},
    "argilla_chat": {"system": []},
}
"""The columns of each function of the modules `chatml` and `llama3`."""
_LABELLED: dict[str, Keys] = {
    "argilla": {"system": "system", "prompt": "instruction", "answer": "completion"},
    "intel": {"system": "system", "prompt": "question", "answer": "completion"},
    "prompt_pairs": {"system": "system", "prompt": "prompt", "answer": "completion"},
    "ultra": {"system": "system", "prompt": "prompt", "answer": "completion"},
    "argilla_chat": {"system": [], "messages": "completion"},
}


def preference_type(name: str, entry: Section, config: Section, draft: Draft) -> Keys | None:
    """The format and columns of a type, if a build can hold what its method trains on."""
    method = config.get("rl", "dpo")
    if method not in (*_PAIRED, "kto"):
        return None
    labelled = method == "kto"
    shape: Keys = {"format": "labelled_completion" if labelled else "preference"}
    module, _, function = name.partition(".")
    if isinstance(entry.raw("type"), dict):
        columns = _user_defined(entry.section("type"), labelled, draft)
        template = template_of(entry, config, draft)
    elif module in ("chatml", "llama3"):
        if (known := (_LABELLED if labelled else _PAIRS).get(function or "default")) is None:
            return None
        columns, template = known, module
        if function in ("", "default"):
            draft.notes[entry.name("type")] = (
                "a row's prompt columns are joined, where axolotl reads one; name it in "
                "`columns.prompt` if rows have several"
            )
    elif name == "bradley_terry.chat_template":
        columns, template = _PAIRS["icr"], template_of(entry, config, draft)
    elif module == "chat_template" and not labelled and function in ("", "default"):
        return shape | message_settings(entry, config, draft, ["messages", "chosen", "rejected"])
    elif module == "chat_template" and not labelled and function in ("argilla", "argilla_chat"):
        return shape | message_settings(entry, config, draft, ["chosen", "rejected"])
    else:
        return None
    return shape | {"columns": _NOTHING_ELSE | columns, "chat_template": template}


def _user_defined(kind: Section, labelled: bool, draft: Draft) -> Keys:
    parts = {"answer": "completion", "label": "label"} if labelled else {}
    parts = {"prompt": "prompt"} | (parts or {"chosen": "chosen", "rejected": "rejected"})
    columns: Keys = {part: kind.get(f"field_{column}", column) for part, column in parts.items()}
    system = kind.get("field_system", "system")
    columns["system"] = system if "{system}" in kind.get("prompt_format", "") else []
    draft.notes[kind.place] = (
        "the chat template stands in for its formats; check it with `dataprep show`"
    )
    draft.leave_unread(kind, [f"{column}_format" for column in parts.values()])
    return columns
