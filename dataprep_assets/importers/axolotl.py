"""axolotl's YAML config."""

from pathlib import Path

from dataprep_assets.errors import RecipeError
from dataprep_assets.importers.axolotl_types import convert_type
from dataprep_assets.importers.draft import REMOTE_CODE, RESIZING, Draft
from dataprep_assets.importers.section import Keys, Section
from dataprep_assets.importers.source_keys import one_or_more, without_empty
from dataprep_assets.importers.splits import split_parts
from dataprep_assets.recipe.tokenizer import SpecialTokens
from dataprep_assets.sources.listing import suffixes
from dataprep_assets.sources.readers import READERS

_FILE_TYPES = {"json": "json", "csv": "csv", "parquet": "parquet", "arrow": "arrow", "text": "txt"}
_OVERLENGTH = {"drop": "drop", "truncate": "truncate", "raise": "fail"}
_LEFT = {
    "sample_packing": "axolotl packs prepared rows itself; for other trainers, see `packing`",
    "dataset_prepared_path": "builds are published under `output`",
    "push_dataset_to_hub": "builds are published under `output`",
    **REMOTE_CODE,
    "default_system_message": "set `system_prompt`",
    "eot_tokens": "each turn's terminator is found in the template",
    "added_tokens_overrides": "rename the tokens in a copy of the tokenizer",
    "tokenizer_use_mistral_common": "the tokenizer is loaded by transformers",
    "dataset_shard_num": "all rows are read; see `cap`",
    "curriculum_sampling": "a build is always shuffled",
    "image_size": RESIZING,
    "image_resize_algorithm": RESIZING,
}
_NO_EFFECT = (
    r"chat_template(_jinja|_kwargs)?|train_on_inputs|tokenizer_(type|use_fast|save_jinja_files)"
    r"|dataset_(processes|num_proc|keep_in_memory)|pad_to_sequence_len|.*sample_packing.*"
    r"|.*(_new|_across_devices|_per_second|include_num_input)(_tokens.*)?|resize_token.*"
)


def recognizes(config: Keys) -> bool:
    return isinstance(config.get("datasets"), list) or "pretraining_dataset" in config


def convert(config: Section, draft: Draft) -> None:
    _tokenizer(config, draft)
    if (strategy := config.get("excess_length_strategy", "drop")) not in _OVERLENGTH:
        raise RecipeError(f"`excess_length_strategy` should be one of {', '.join(_OVERLENGTH)}.")
    draft.set(
        max_length=config.get("sequence_len", 512),
        overlength=_OVERLENGTH[strategy],
        dedup=config.get("dataset_exact_deduplication", False) and "exact",
        seed=config.get("seed", 0),
        filters=(least := config.get("min_sample_len", 0)) and {"tokens": {"min": least}},
    )
    draft.hold_out(config, "val_set_size")
    training = _pretraining(config, draft) or config.sections("datasets")
    bare = [entry for entry in training if not {"path", "data_files"} & set(entry.values)]
    if draft.given_data and not bare and len(training) > 1:
        raise RecipeError("each of its data sets has a path, so --data has nothing to stand for.")
    for entry in (bare or training) if draft.given_data else ():
        entry.values |= {"path": draft.given_data, "data_files": []}
    for entry in training:
        _add(entry, config, draft, None)
    for entry in config.sections("test_datasets"):
        _add(entry, config, draft, "validation")
    draft.leave(config, _LEFT)
    if not config.get("shuffle_merged_datasets", True):
        draft.notes["shuffle_merged_datasets"] = "a build is always shuffled"
    draft.leave_unknown(config, _NO_EFFECT)


def _pretraining(config: Section, draft: Draft) -> list[Section]:
    """The data set that axolotl streams in place of `datasets`, if there is one."""
    key = "pretraining_dataset"
    if not (items := config.items(key)):
        return []
    entry = Section({"path": items[0]} if isinstance(items[0], str) else items[0], f"{key}[0]")
    entry.values.setdefault("type", "pretrain")
    draft.notes[key] = (
        "it is fetched whole, not streamed, and each document is cut into windows of its own; "
        "`hub.data_files` picks some of its files"
    )
    unused = [f"{key}[{n}]" for n in range(1, len(items))] + ["datasets"] * bool(
        config.raw("datasets")
    )
    draft.notes |= dict.fromkeys(unused, f"left out, since axolotl reads only `{key}[0]`")
    return [entry]


def _tokenizer(config: Section, draft: Draft) -> None:
    given = config.section("special_tokens")
    special = {
        key: given.texts(key) if key == "additional_special_tokens" else given.get(key, "")
        for key in SpecialTokens.model_fields
    }
    draft.leave_unread(given)
    if without_empty(special) and config.texts("tokens"):
        draft.notes["tokens"] = "they are added before new special tokens, so new ids may differ"
    arguments = {"legacy": config.raw("tokenizer_legacy")}
    draft.set_tokenizer(
        config.get("tokenizer_config", "") or config.get("base_model", ""),
        config.get("revision_of_model", ""),
        arguments={key: value for key, value in arguments.items() if value is not None},
        added_tokens=config.texts("tokens"),
        special_tokens=without_empty(special),
    )


def _add(entry: Section, config: Section, draft: Draft, side: str | None) -> None:
    if (shape := convert_type(entry, config, draft)) is None:
        return
    if config.get("processor_type", ""):  # axolotl opens an image's path from where it runs.
        shape = shape | {"image_folder": draft.path(".", "processor_type")}
    kind = entry.raw("type")
    qualifier = side or (kind if isinstance(kind, str) else "custom")
    for split, rows in split_parts(entry, "split", "test" if side else "train"):
        if not rows and (skip := entry.get("skip", 0)):
            rows = {"slice": {"start": skip}}
        for name in entry.texts("name") or [""]:
            source = _location(entry, draft, split, name) | rows | shape | {"split": side}
            draft.add_source(source, qualifier=name or qualifier)
    draft.leave(entry, {"shards": "all rows are read; `cap` keeps a sample"})
    draft.leave_unread(entry, ["shards_idx", "preprocess_shards"])


def _location(entry: Section, draft: Draft, split: str, name: str) -> Keys:
    path, files = entry.get("path", ""), entry.texts("data_files")
    hub = {"split": split, "config": name, "revision": entry.get("revision", "")}
    found = draft.find(path) if path and "://" not in path else None
    local = found or path in ("", *_FILE_TYPES) or all(map(draft.find, files))
    if files and local and not (found and found.is_file()):
        # axolotl does not join the two, but a config that expects it to means just that.
        joined = [Path(found or "", file).as_posix() for file in files]
        files = [
            f if draft.find(f) or not draft.find(j) else j
            for f, j in zip(files, joined, strict=True)
        ]
        paths = [draft.path(file, entry.name("data_files")) for file in files]
        location = {"path": one_or_more(paths)}
    else:
        location = draft.data(path, entry.name("path"), **hub, data_files=files)
        if found and any(Path(file).name != found.name for file in files):
            draft.notes[entry.name("data_files")] = "`path` is a file, so axolotl reads only that"
        files = [path]
    stated = _FILE_TYPES.get(entry.get("ds_type", "") or path)
    named = {suffixes(file)[0] for file in files}
    by_suffix = named == {"txt"} if stated == "txt" else named <= set(READERS) - {"txt"}
    if (
        "path" in location
        and stated
        and not by_suffix
        and not (found and files == [path] and found.is_dir())
    ):
        location["file_type"] = stated
    return draft.by_line(location)
