"""A checkpoint's folder, as transformers and the servers that build on it read one."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dataprep_assets.builds.manifest import BUILD_KEY
from dataprep_assets.checks.parity.tokenizer_folder import TokenizerFolder
from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.base import user_path
from dataprep_assets.recipe.secrets import first_line
from dataprep_assets.tokenization.tokenizer_loading import generation_stop_ids, read_config


@dataclass(frozen=True)
class Checkpoint(TokenizerFolder):
    label: str
    build: str | None
    """The id that the card's lines noted in it."""
    embedding_rows: int | None
    stop_ids: list[int] | None
    """`None` if it has no model's config, as an adapter has not."""

    def stops_at(self, token: int) -> bool | None:
        return None if self.stop_ids is None else token in self.stop_ids


def open_checkpoint(path: str) -> Checkpoint:
    """Its weights are not read, and no code of its own is run."""
    folder = user_path(path)
    if not (folder / "tokenizer_config.json").is_file():
        raise RecipeError(
            f"{folder} is not a folder with a saved tokenizer. Save the one that you trained with "
            "beside the model. For a GGUF file, start llama-server and use --server."
        )
    config, model = (
        read_config(folder / "tokenizer_config.json"),
        read_config(folder / "config.json"),
    )
    has_model = model or (folder / "generation_config.json").is_file()
    return Checkpoint(
        _load(folder, own_code="auto_map" in config),
        str(folder),
        str(config[BUILD_KEY]) if BUILD_KEY in config else None,
        (model.get("text_config") or model).get("vocab_size"),
        generation_stop_ids(folder) if has_model else None,
    )


def _load(folder: Path, *, own_code: bool) -> Any:
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    loader: Any = PreTrainedTokenizerFast if own_code else AutoTokenizer
    try:
        loaded = loader.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    except Exception as error:  # transformers raises many unrelated kinds.
        raise RecipeError(f"Cannot load the tokenizer in {folder}: {first_line(error)}") from None
    if not hasattr(loaded, "backend_tokenizer"):
        raise RecipeError(f"The tokenizer in {folder} is not one that `tokenizers` can run.")
    return loaded
