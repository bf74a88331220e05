"""LLaMA-Factory's v1 configs, whose `train_dataset` names data or a YAML list of data sets."""

from dataprep_assets.errors import RecipeError
from dataprep_assets.importers.config_files import read_config
from dataprep_assets.importers.draft import REMOTE_CODE, Draft
from dataprep_assets.importers.section import Keys, Section
from dataprep_assets.importers.source_keys import flat_rows
from dataprep_assets.importers.splits import split_parts

_CONVERTERS: dict[str, Keys] = {
    "": {"format": "messages"},
    "alpaca": flat_rows(["instruction", "input"], "output", system="system")
    | {"format": "alpaca", "separator": ""},
    "sharegpt": {"format": "sharegpt", "columns": {"messages": "conversations", "system": []}},
    "pair": {"format": "preference", "columns": {"prompt": [], "messages": [], "system": []}},
}


def recognizes(config: Keys) -> bool:
    return isinstance(config.get("train_dataset"), str) and isinstance(config.get("model"), str)


def convert(config: Section, draft: Draft) -> None:
    draft.set_tokenizer(config.get("model", ""))
    template = config.get("custom_chat_template", "")
    draft.set(
        chat_template=template and draft.save_template(template),
        max_length=config.get("cutoff_len", 2048),
        overlength="truncate",
        seed=config.get("seed", 0),
    )
    if name := config.get("template", ""):
        draft.notes["template"] = (
            f"the tokenizer's own stands in for `{name}`; check it with `dataprep show`"
        )
    training = config.get("train_dataset", "")
    _add_all(draft.given_data or training, "train_dataset", draft, None)
    if held_out := config.get("eval_dataset", ""):
        _add_all(held_out, "eval_dataset", draft, "validation")
    draft.leave(config, REMOTE_CODE)
    draft.leave_unknown(config, "sample_backend|max_new_tokens")


def _add_all(stated: str, key: str, draft: Draft, side: str | None) -> None:
    if not stated.endswith(".yaml"):
        draft.add_source(draft.data(stated, key) | _CONVERTERS[""] | {"split": side})
        return
    if not (file := draft.find(stated)):
        raise RecipeError(f"there is no {stated}. Name the list of data sets with --data.")
    entries = Section(read_config(file))
    for name in entries.values:
        _add(entries.section(name), draft, side)


def _add(entry: Section, draft: Draft, side: str | None) -> None:
    converter, origin = entry.get("converter", ""), entry.get("source", "hf_hub")
    if converter not in _CONVERTERS or origin not in ("hf_hub", "local"):
        what = f"converter `{converter}`" if converter not in _CONVERTERS else f"source `{origin}`"
        draft.notes[entry.place] = f"left out, since the {what} has no counterpart"
        return
    mix = {} if side else {"cap": entry.get("size", 0), "repeat": entry.get("weight", 0.0)}
    path, setting = entry.get("path", ""), entry.name("path")
    for split, rows in split_parts(entry, "split"):
        location = draft.by_line(draft.data(path, setting, split=split))
        source = location | rows | _CONVERTERS[converter] | mix | {"split": side}
        draft.add_source(source, entry.place, side or "")
    draft.leave_unread(entry, ["streaming"])
