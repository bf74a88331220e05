"""axolotl's data set types, each as a format and a layout."""

from collections.abc import Callable

from dataprep_assets.importers.axolotl_chats import chat_template, sharegpt
from dataprep_assets.importers.axolotl_instructions import instruction_type, user_defined
from dataprep_assets.importers.axolotl_preferences import preference_type
from dataprep_assets.importers.draft import Draft
from dataprep_assets.importers.section import Keys, Section


def convert_type(entry: Section, config: Section, draft: Draft) -> Keys | None:
    """A data set's format, layout and labels, or `None` with a note if it has no counterpart."""
    kind = entry.raw("type")
    name = kind.removesuffix(".load") if isinstance(kind, str) else ""
    if config.raw("rl") or name.startswith("bradley_terry"):
        shape = preference_type(name, entry, config, draft)
    elif isinstance(kind, dict):
        shape = user_defined(entry.section("type"), draft)
    elif name in _TYPES:
        shape = _TYPES[name](entry, config, draft)
    else:
        shape = instruction_type(name, entry)
    if shape is None:
        what = f"the type `{name}`" if name else "this type"
        draft.notes[entry.place] = f"left out, since {what} has no counterpart; add it as a source"
    elif "layout" in shape and config.get("train_on_inputs", False):
        return shape | {"train": {"turns": "everything"}}
    return shape


def _completion(entry: Section, config: Section, draft: Draft) -> Keys:
    column = entry.get("field", entry.get("text_column", "text"))
    return {"format": "text", "columns": column != "text" and {"text": column}}


def _input_output(entry: Section, config: Section, draft: Draft) -> Keys:
    if config.get("train_on_inputs", False):
        draft.notes["train_on_inputs"] = "segments with `label: false` stay masked"
    return {"format": "input_output"}


_TYPES: dict[str, Callable[[Section, Section, Draft], Keys | None]] = {
    "chat_template": chat_template,
    "completion": _completion,
    "pretrain": _completion,
    "input_output": _input_output,
    "sharegpt": sharegpt,
    "sharegpt.load_role": sharegpt,
}
