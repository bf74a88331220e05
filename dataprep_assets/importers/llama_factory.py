"""LLaMA-Factory's `dataset_info.json`, and the training configs that name its entries."""

from pathlib import Path

from dataprep_assets.errors import RecipeError
from dataprep_assets.importers import llama_factory_v1
from dataprep_assets.importers.config_files import read_config
from dataprep_assets.importers.draft import REMOTE_CODE, RESIZING, Draft
from dataprep_assets.importers.llama_factory_templates import convert_template, drops_reasoning
from dataprep_assets.importers.section import Keys, Section
from dataprep_assets.importers.source_keys import (
    flat_rows,
    message_keys,
    one_or_more,
    role_names,
    without_empty,
)
from dataprep_assets.importers.splits import at_most, split_parts

_LOCATIONS = (
    "file_name",
    "hf_hub_url",
    "ms_hub_url",
    "om_hub_url",
    "script_url",
    "cloud_file_name",
)
_ALPACA = {"prompt": "instruction", "query": "input", "response": "output"}
_TAGS = {
    "user_tag": "user",
    "assistant_tag": "assistant",
    "function_tag": "function_call",
    "observation_tag": "tool",
    "system_tag": "system",
}
_LEFT = {
    "tool_format": "the chat template writes tools and calls",
    "interleave_probs": "give each source its `share`",
    "tokenized_path": "builds are published under `output`",
    "packing": "LLaMA-Factory reads unpacked builds; for other trainers, see `packing`",
    "neat_packing": "LLaMA-Factory reads unpacked builds; for other trainers, see `packing`",
    **REMOTE_CODE,
    "split_special_tokens": "see `special_tokens_in_text`",
    "disable_shuffling": "a build is always shuffled",
    "image_max_pixels": RESIZING,
    "image_min_pixels": RESIZING,
    "eval_on_each_dataset": "they form one validation split; the provenance table tells them apart",
}
_EACH_PART = "it holds for each part of a split that is joined with `+`, not for their sum"
_NO_EFFECT = (
    r"use_fast_tokenizer|init_special_tokens|data_shared_file_system|ignore_pad_token_for_loss"
    r"|dataset_dir|max_new_tokens|do_sample|skip_special_tokens|include_.*_tokens_.*|export_.*"
    r"|(image|video|audio)_.*|ddp_.*"
)


def recognizes(config: Keys) -> bool:
    entries = (entry for entry in config.values() if isinstance(entry, dict))
    lists_data = any(not set(entry).isdisjoint(_LOCATIONS) for entry in entries)
    return _is_training(config) or llama_factory_v1.recognizes(config) or lists_data


def _is_training(config: Keys) -> bool:
    telling_keys = {"model_name_or_path", "template", "stage", "cutoff_len", "dataset_dir"}
    return isinstance(config.get("dataset"), str | list) and not telling_keys.isdisjoint(config)


def convert(config: Section, draft: Draft) -> None:
    if _is_training(config.values):
        return _training(config, draft)
    if llama_factory_v1.recognizes(config.values):
        return llama_factory_v1.convert(config, draft)
    draft.set_tokenizer("")
    folder = Path(draft.given_data) if draft.given_data else draft.config.parent
    entries = {name: config.section(name) for name in config.values}
    sources = {name: _sources(entry, folder, draft, "sft") for name, entry in entries.items()}
    formats = {name: parts[0]["format"] for name, parts in sources.items() if parts}
    # One build has one kind, so ordinary chats win over preference data.
    others = ("labelled_completion", "preference")
    kinds = {name: others.index(f) if f in others else -1 for name, f in formats.items()}
    for name, kind in kinds.items():
        if kind == min(kinds.values()):
            for source in sources[name]:
                draft.add_source(source, name)
        else:
            draft.notes[name] = "left out, since preference data needs a recipe of its own"
    return None


def _names(config: Section, key: str) -> list[str]:
    names = (name.strip() for text in config.texts(key) for name in text.split(","))
    return list(filter(None, names))


def _training(config: Section, draft: Draft) -> None:
    stated = draft.given_data or config.get("dataset_dir", "data")
    folder = draft.find(stated) or Path(stated)
    file = folder if folder.is_file() else folder / "dataset_info.json"
    if not file.is_file():
        raise RecipeError(f"there is no {file}. Name the folder that holds it with --data.")
    info, stage = Section(read_config(file)), config.get("stage", "sft")
    _settings(config, draft, stage)
    for key, side in (("dataset", None), ("eval_dataset", "validation")):
        for name in _names(config, key):
            if name not in info.values:
                raise RecipeError(f"`{key}` names `{name}`, which {file} does not have.")
            media = config.get("media_dir", "")
            parts = _sources(info.section(name), file.parent, draft, stage, media)
            if len(parts) > 1 and config.get("max_samples", 0):
                draft.notes["max_samples"] = _EACH_PART
            for source in parts:
                if side and source.pop("cap"):
                    draft.notes[f"{name}.num_samples"] = (
                        "all its rows go to validation; see `limit`"
                    )
                if (most := config.get("max_samples", 0)) and source.get("cap"):
                    source["cap"] = min(source["cap"], most)  # The sample is drawn first.
                    most = 0
                source |= {"split": side, "drop_reasoning": drops_reasoning(config)}
                draft.add_source(at_most(source, most), name, side or "")
    draft.leave(config, _LEFT)
    if config.get("mix_strategy", "concat") != "concat":
        draft.notes["mix_strategy"] = "the sources are shuffled together whole; see `share`"
    if not config.get("ignore_pad_token_for_loss", True):
        draft.notes["ignore_pad_token_for_loss"] = "rows are stored unpadded"
    draft.leave_unknown(config, _NO_EFFECT)


def _special_tokens(config: Section, draft: Draft) -> list[str]:
    listed = _names(config, "add_special_tokens")
    if not (stated := config.get("new_special_tokens_config", "")):
        return listed
    if not (file := draft.find(stated)):
        raise RecipeError(f"there is no {stated}, which `new_special_tokens_config` names.")
    if listed:
        draft.notes["add_special_tokens"] = "`new_special_tokens_config` replaces it"
    return list(map(str, read_config(file)))


def _settings(config: Section, draft: Draft, stage: str) -> None:
    special = _special_tokens(config, draft)
    draft.set_tokenizer(
        config.get("model_name_or_path", ""),
        config.get("model_revision", ""),
        # As added tokens, they stay whole where the data spells them.
        added_tokens=list(dict.fromkeys(_names(config, "add_tokens") + special)),
        special_tokens=special and {"additional_special_tokens": special},
    )
    convert_template(config, draft, stage)
    turns = "last" if config.get("mask_history", False) else None
    turns = "everything" if config.get("train_on_prompt", False) else turns
    draft.set(
        system_prompt=config.get("default_system", ""),
        max_length=config.get("cutoff_len", 2048),
        overlength="truncate",
        train=turns and stage == "sft" and {"turns": turns},
        seed=config.get("seed", 0),
    )
    if turns and stage != "sft":
        draft.leave(
            config, dict.fromkeys(("mask_history", "train_on_prompt"), "it acts in `sft` only")
        )
    if config.values.get("default_system") == "":
        draft.notes["default_system"] = (
            "the template's own default system text stays, if it has one"
        )
    draft.hold_out(config, "val_size")


def _sources(entry: Section, folder: Path, draft: Draft, stage: str, media: str = "") -> list[Keys]:
    """An entry as a source for each part of its split, or none, with a note."""
    columns = entry.section("columns")
    if any(columns.raw(key) for key in ("videos", "audios")):
        draft.notes[entry.place] = "left out, since only text and images are supported"
        return []
    parts = split_parts(entry, "split")
    if hub := entry.get("hf_hub_url", ""):
        inside = entry.get("folder", "")
        more = {"config": entry.get("subset", ""), "data_files": inside and f"{inside}/**"}
        locations = [
            {"hub": without_empty({"id": hub, "split": split != "train" and split, **more})} | rows
            for split, rows in parts
        ]
    elif name := entry.get("cloud_file_name", "") or entry.get("file_name", ""):
        path = name if "://" in name else str(folder.absolute() / name)
        location = {"path": draft.path(path, entry.name("file_name"))}
        locations = [draft.by_line(location) | rows for _, rows in parts]
    else:
        draft.notes[entry.place] = (
            "left out, since it is neither a file nor on the Hugging Face Hub"
        )
        return []
    shape = _shape(entry, columns, draft, stage)
    if images := columns.get("images", ""):
        shape["columns"] = shape["columns"] | {"images": images}
        shape["image_folder"] = draft.path(media or str(folder.absolute()), "media_dir")
    if len(parts) > 1 and shape["cap"]:
        draft.notes[entry.name("num_samples")] = _EACH_PART
    draft.leave_unread(columns)
    draft.leave_unread(entry, _LOCATIONS)
    return [location | shape for location in locations]


def _shape(entry: Section, columns: Section, draft: Draft, stage: str) -> Keys:
    formatting = entry.get("formatting", "alpaca")
    if formatting not in ("alpaca", "sharegpt", "openai"):
        raise RecipeError(f"`{entry.name('formatting')}` should be alpaca, sharegpt or openai.")
    # A `columns` block switches off each default that it does not list.
    usual = {} if columns.values else _ALPACA
    named = {
        key: columns.get(key, usual.get(key, ""))
        for key in (*_ALPACA, "system", "tools", "history")
    }
    prompt = [named[key] for key in ("prompt", "query") if named[key]] or ["instruction"]
    shape: Keys
    answered = named["response"] or "chosen" in columns.values
    if formatting == "alpaca" and (stage == "pt" or not answered):
        shape = {"format": "text", "columns": {"text": prompt[0]}}
    elif formatting == "alpaca":
        more = {key: named[key] for key in ("system", "tools", "history")}
        shape = flat_rows(prompt, named["response"], **more)
        shape |= {"format": "alpaca", "separator": "\n"} if len(prompt) > 1 else {}
    else:
        shape = _chat(entry, columns, named, draft)
    if entry.get("ranking", False):
        pair = {side: columns.get(side, side) for side in ("chosen", "rejected")}
        shape = _as_preference(shape, "preference", pair, ["answer", "reasoning"])
    elif label := columns.get("kto_tag", ""):
        shape = _as_preference(shape, "labelled_completion", {"label": label}, ["reasoning"])
    return shape | {"cap": entry.get("num_samples", 0)}


def _chat(entry: Section, columns: Section, named: dict[str, str], draft: Draft) -> Keys:
    tags = entry.section("tags")
    keys = message_keys(role=tags.get("role_tag", ""), content=tags.get("content_tag", ""))
    roles = role_names({tags.get(tag, ""): role for tag, role in _TAGS.items()})
    draft.leave_unread(tags)
    usual = ["messages"] if entry.raw("formatting") == "openai" else []
    messages = columns.get("messages", "") or one_or_more(["conversations", *usual])
    read: Keys = {
        "messages": messages,
        "system": named["system"] or [],
        "tools": named["tools"] or [],
    }
    return {"format": "messages", "columns": read, "message_keys": keys, "roles": roles}


def _as_preference(shape: Keys, name: str, more: Keys, unused: list[str]) -> Keys:
    columns = {part: column for part, column in shape["columns"].items() if part not in unused}
    return shape | {"format": name, "columns": {"messages": []} | columns | more}
