"""A `tokenizer_config.json` under which transformers 4.57 and 5 both run `tokenizer.json` as is."""

import json
from typing import Any

from dataprep_assets.builds.manifest import BUILD_KEY

_PIPELINE_SETTINGS = ("add_prefix_space", "legacy", "from_slow", "fix_mistral_regex", "backend")
"""They have had their effect on `tokenizer.json`, and a loader would apply them again."""
_LOADING_SETTINGS = ("is_local", "local_files_only")


def portable_config(config_file: bytes, tokenizer_file: bytes) -> bytes:
    """transformers 5 writes two things that 4 cannot read: its class names, and extra special
    tokens as a list. And a model's own class builds another pipeline in each of the two."""
    config: dict[str, Any] = json.loads(config_file)
    config.pop(BUILD_KEY, None)  # It is an earlier build's, if the tokenizer is a checkpoint's.
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    if named := config.pop("model_specific_special_tokens", None):
        config["extra_special_tokens"] = named
    if "auto_map" not in config:  # A tokenizer with code of its own keeps its class.
        for key in (*_PIPELINE_SETTINGS, *_LOADING_SETTINGS):
            config.pop(key, None)
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
        # Else 4 would return `token_type_ids` too, which causal models refuse.
        config.setdefault("model_input_names", ["input_ids", "attention_mask"])
        # The one setting that 4 writes into the pipeline even when it is not given.
        first_step = _before_model(tokenizer_file).get("pre_tokenizer") or {}
        if "add_prefix_space" in first_step:
            config["add_prefix_space"] = first_step["add_prefix_space"]
    return (json.dumps(config, indent=2, sort_keys=True, ensure_ascii=False) + "\n").encode()


def _before_model(tokenizer_file: bytes) -> Any:
    """The steps of a pipeline that `to_str` wrote. Its model comes last, and takes a second."""
    return json.loads(tokenizer_file.partition(b',"model":{')[0] + b"}")
