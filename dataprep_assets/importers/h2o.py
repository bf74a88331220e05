"""H2O LLM Studio's `cfg.yaml`."""

import codecs
import json
import re

from dataprep_assets.errors import RecipeError
from dataprep_assets.importers.draft import REMOTE_CODE, Draft
from dataprep_assets.importers.section import Keys, Section
from dataprep_assets.importers.source_keys import flat_rows, literal

_MARKERS = {
    "text_system_start": "<|system|>",
    "text_prompt_start": "<|prompt|>",
    "text_answer_separator": "<|answer|>",
}
_ESCAPE = re.compile(
    r"""\\(?:[\\'"abfnrtv]|[0-7]{1,3}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})"""
)
_HARMLESS_ARGUMENTS = ("add_prefix_space", "add_bos_token", "add_eos_token", "legacy", "from_slow")
_AUGMENTATIONS = ("token_mask_probability", "skip_parent_probability", "random_parent_probability")
_ONLY_FOR_ITS_UI = ("chatbot_name", "chatbot_author", "data_sample_choice", "dataset_class")


def recognizes(config: Keys) -> bool:
    dataset = config.get("dataset")
    telling_keys = {"prompt_column", "answer_column", "train_dataframe", *_MARKERS}
    return isinstance(dataset, dict) and not telling_keys.isdisjoint(dataset)


def unescape(text: str) -> str:
    """Expand backslash escapes, and leave every other character as it is."""
    return _ESCAPE.sub(lambda match: codecs.decode(match[0], "unicode_escape"), text)


def convert(config: Section, draft: Draft) -> None:
    causal = "text_causal_language_modeling"
    if config.get("problem_type", causal) != causal:
        raise RecipeError(f"only `problem_type: {causal}` can be imported.")
    dataset, tokenizer = config.section("dataset"), config.section("tokenizer")
    markers = [unescape(dataset.get(key, usual)) for key, usual in _MARKERS.items()]
    words = list(dict.fromkeys(marker.strip() for marker in markers if marker.strip()))
    draft.set_tokenizer(
        config.get("llm_backbone", ""),
        config.section("environment").get("huggingface_branch", ""),
        arguments=_arguments(tokenizer, draft),
        added_tokens=tokenizer.get("add_prompt_answer_tokens", False) and words,
    )
    draft.set(
        max_length=tokenizer.get("max_length", 512), overlength="truncate", truncate="keep_end"
    )
    stops = [
        unescape(w).strip() for w in config.section("prediction").get("stop_tokens", "").split(",")
    ]
    stop_words = list(dict.fromkeys(filter(None, [*stops, *words])))
    shape = _rows(dataset) | {"layout": _layout(dataset, markers) | {"stop_words": stop_words}}
    last_only = dataset.get("only_last_answer", False)
    if not dataset.get("mask_prompt_labels", True):
        shape["train"] = {"turns": "everything"}
    else:
        ended = dataset.get("add_eos_token_to_answer", True)
        train = {"turns": "last"} if last_only else {}
        shape["train"] = train | ({} if ended else {"terminators": "none"})

    training = _unless_none(dataset, "train_dataframe", "")
    draft.add_source(
        draft.data(draft.given_data or training, dataset.name("train_dataframe")) | shape
    )
    held_out = _unless_none(dataset, "validation_dataframe", "")
    if dataset.get("validation_strategy", "automatic") == "custom" and held_out:
        location = draft.data(held_out, dataset.name("validation_dataframe"))
        draft.add_source(location | shape | {"split": "validation"}, qualifier="validation")
    else:
        draft.hold_out(dataset, "validation_size")
        if held_out:
            draft.notes[dataset.name("validation_dataframe")] = (
                "it is read only with `validation_strategy: custom`"
            )
    _note_the_rest(config, dataset, tokenizer, draft)


def _unless_none(dataset: Section, key: str, default: str) -> str:
    value = dataset.get(key, default)
    return "" if value == "None" else value


def _rows(dataset: Section) -> Keys:
    prompt = dataset.texts("prompt_column") or ["instruction", "input"]
    answers = dataset.texts("answer_column") or ["output"]
    if len(answers) > 1:
        raise RecipeError("`dataset.answer_column` should name one column.")
    shape = flat_rows(prompt, answers[0], system=_unless_none(dataset, "system_column", "system"))
    separator = unescape(dataset.get("prompt_column_separator", "\\n\\n"))
    if len(prompt) > 1:
        shape |= {"separator": separator, "join_blank": True}
    chain: Keys = {
        "id": _unless_none(dataset, "id_column", "id") or "id",
        "parent": _unless_none(dataset, "parent_id_column", "parent_id"),
        "leaves_only": dataset.get("limit_chained_samples", False),
    }
    return shape | {"chain": chain["parent"] and chain}


def _layout(dataset: Section, markers: list[str]) -> Keys:
    system, prompt, answer = map(literal, markers)
    content = {
        part: "{content}" + "{eos}" * dataset.get(f"add_eos_token_to_{part}", True)
        for part in ("system", "prompt", "answer")
    }
    return {
        "bos": False,
        "system": system + content["system"],
        "user": prompt + content["prompt"] + answer,
        "assistant": content["answer"],
    }


def _arguments(tokenizer: Section, draft: Draft) -> Keys:
    """Only known arguments are copied, since any other may be a secret."""
    key = "tokenizer_kwargs"
    try:
        given = Section(json.loads(tokenizer.get(key, "") or "{}"), tokenizer.name(key))
    except ValueError:
        raise RecipeError(f"`{tokenizer.name(key)}` is not valid JSON.") from None
    older = {name: tokenizer.raw(name) for name in _HARMLESS_ARGUMENTS if name in tokenizer.values}
    arguments = older | {
        name: given.raw(name) for name in _HARMLESS_ARGUMENTS if name in given.values
    }
    others = [name for name in given.unread() if name != "use_fast"]
    draft.leave(given, dict.fromkeys(others, "unless it is a secret, see `tokenizer.arguments`"))
    return arguments


def _note_the_rest(config: Section, dataset: Section, tokenizer: Section, draft: Draft) -> None:
    if dataset.get("data_sample", 1.0) < 1:
        draft.notes["dataset.data_sample"] = "all rows are read; `cap` keeps a sample"
    draft.leave(dataset, {"personalize": "replace the names with one of your own `converters`"})
    draft.leave_unread(dataset, [*_ONLY_FOR_ITS_UI, "validation_size"])
    draft.leave_unread(
        tokenizer, ["padding_quantile", "use_fast", "_padding_side", "_vocab_length"]
    )
    why = "it changes rows at random during training, and a build is fixed"
    draft.leave(config.section("augmentation"), dict.fromkeys(_AUGMENTATIONS, why))
    draft.leave_unknown(config, "")
    draft.leave(config.section("environment"), REMOTE_CODE)
