"""nanotron's YAML config."""

from dataprep_assets.errors import RecipeError
from dataprep_assets.importers.draft import Draft
from dataprep_assets.importers.section import Keys, Section
from dataprep_assets.importers.source_keys import flat_rows
from dataprep_assets.importers.splits import at_most, split_parts

_TRAINING = ("dataset_processing_num_proc_per_process", "dataset_overwrite_cache", "sft_dataloader")


def recognizes(config: Keys) -> bool:
    return "data_stages" in config or "trainer_sequence_length" in config


def convert(config: Section, draft: Draft) -> None:
    tokenizer = config.section("tokenizer")
    draft.set_tokenizer(
        tokenizer.get("tokenizer_name_or_path", ""), tokenizer.get("tokenizer_revision", "")
    )
    length = config.section("tokens").get(
        "sequence_length", config.get("trainer_sequence_length", 0)
    )
    if not length:
        raise RecipeError("it has no `tokens.sequence_length`.")
    # Collators shift, so a row holds one token more than the model sees.
    draft.set(max_length=length + 1, overlength="truncate", exports=["nanotron"])
    if config.get("padding_side", "right") != "right":
        draft.notes["padding_side"] = "the export is padded on the right, as its masks assume"
    loaders = [stage.section("data") for stage in config.sections("data_stages")]
    stages = [loader.section("dataset") for loader in loaders]
    stages = stages or [Section({}, "data_stages[0].data.dataset")]
    if len(stages) > 1:
        draft.notes["data_stages"] = "all stages are shuffled into one set"
    for dataset in stages:
        if "dataset_folder" in dataset.values:
            draft.notes[dataset.place] = "left out, since a Nanoset is already tokenized"
        else:
            _add(dataset, draft)
    draft.set(seed=loaders and loaders[0].get("seed", 0))
    for loader in loaders:
        draft.leave_unread(loader, ["seed", "num_loading_workers"])
    draft.leave_unread(tokenizer)
    draft.leave_unknown(config, "trainer_sequence_length")


def _add(dataset: Section, draft: Draft) -> None:
    key = "hf_dataset_or_datasets"
    weights = dataset.section(key) if isinstance(dataset.raw(key), dict) else None
    names = list(weights.values) if weights else dataset.texts(key) or [""]
    if weights and any(share != 1 for share in weights.values.values()):
        draft.notes[weights.place] = "each data set is read whole; see `cap` and `share`"
    if draft.given_data and len(names) > 1:
        raise RecipeError("it names several data sets, so --data cannot stand for them.")
    shape = flat_rows(["prompt"], "completion") | {"layout": "plain"}
    if column := dataset.get("text_column_name", ""):
        shape = {"format": "text", "columns": {"text": column}}
        draft.notes[dataset.name("text_column_name")] = (
            "each document is cut into windows of its own, not joined with the next"
        )
    # nanotron loads every split that is listed, and trains on `train` alone.
    parts = split_parts(dataset, "hf_dataset_splits")
    split, rows = next((part for part in parts if part[0] == "train"), parts[0])
    if len(parts) > 1:
        draft.notes[dataset.name("hf_dataset_splits")] = f"only `{split}` is read"
    rows = at_most(rows, dataset.get("debug_max_samples", 0))
    hub = {"split": split, "config": dataset.get("hf_dataset_config_name", "")}
    for name in names:
        source = draft.data(draft.given_data or name, dataset.name(key), **hub) | shape | rows
        if all(source | {"name": other["name"]} != other for other in draft.sources):
            draft.add_source(source)
    draft.leave_unread(dataset, _TRAINING)
