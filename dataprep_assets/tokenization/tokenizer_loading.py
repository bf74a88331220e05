"""Loading the tokenizer through transformers, once, into shards that workers read without it."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa

from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.files import hash_file
from dataprep_assets.cache.store import Store
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.execution.tasks import Task
from dataprep_assets.images.processor import SETTINGS_FILES
from dataprep_assets.recipe.base import user_path
from dataprep_assets.recipe.secrets import first_line
from dataprep_assets.recipe.tokenizer import TokenizerSettings
from dataprep_assets.tokenization.tokenizer_download import FILES, download_tokenizer
from dataprep_assets.tokenization.vocabulary import (
    BACKEND_FILE,
    PROBES,
    LoadedTokenizer,
    TokenizerInfo,
    spellings,
)


def load_tokenizer(store: Store, settings: TokenizerSettings, folder: Path) -> LoadedTokenizer:
    """Find the tokenizer's files, and load them unless these very bytes were loaded before."""
    location, commit = _locate(settings, folder)
    key = _key(settings, location, commit)
    load = Task(settings.name, key, _load, (settings, location, commit))
    return store.get(key, LoadedTokenizer) or load(store)


def tokenizer_key(settings: TokenizerSettings, folder: Path) -> str:
    """The key that `load_tokenizer` would give its result, without loading anything."""
    return _key(settings, *_locate(settings, folder))


def _key(settings: TokenizerSettings, location: Path, commit: str | None) -> str:
    return cache_key(__name__, settings, commit, file_hashes(settings, location))


def file_hashes(settings: TokenizerSettings, location: Path) -> list[tuple[str, str]]:
    """Every file that transformers may read, given a folder and the arguments."""
    patterns = (*FILES, "additional_chat_templates/*.jinja")
    files = [path for pattern in patterns for path in _inside(settings, location).glob(pattern)]
    files += [Path(str(path)) for key, path in settings.arguments.items() if key.endswith("_file")]
    return [(path.name, hash_file(path)) for path in sorted(files) if path.is_file()]


def _inside(settings: TokenizerSettings, location: Path) -> Path:
    return location / str(settings.arguments.get("subfolder") or "")


def _locate(settings: TokenizerSettings, folder: Path) -> tuple[Path, str | None]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if (local := folder / user_path(settings.name)).is_dir():
        return local, None
    snapshot = download_tokenizer(settings.name, settings.revision or "main")
    return snapshot, snapshot.name


def _load(
    store: Store, key: str, settings: TokenizerSettings, location: Path, commit: str | None
) -> LoadedTokenizer:
    tokenizer = _from_pretrained(settings, location, commit)
    original_size = len(tokenizer)
    fallbacks = _extend(tokenizer, settings)
    backend = tokenizer.backend_tokenizer
    # Calling the tokenizer also clears any truncation or padding that its file switched on.
    expected = tokenizer(list(PROBES), add_special_tokens=False, verbose=False)["input_ids"]
    if [found.ids for found in backend.encode_batch(PROBES, add_special_tokens=False)] != expected:
        raise RecipeError(f"`{settings.name}` changes text in Python code, which is not supported.")
    marked = tokenizer("a", return_special_tokens_mask=True)
    added = {token.content: index for index, token in tokenizer.added_tokens_decoder.items()}
    inside = _inside(settings, location)
    image_template = read_config(inside / "chat_template.json").get("chat_template")
    # An older multimodal model may have no other.
    tokenizer.chat_template = tokenizer.chat_template or image_template
    processor = (inside / name for name in SETTINGS_FILES)
    templates = tokenizer.chat_template or {}
    model = read_config(inside / "config.json")
    text_model = model.get("text_config") or model
    embedding_rows = text_model.get("vocab_size")
    with tempfile.TemporaryDirectory() as saved:
        tokenizer.save_pretrained(saved)
        files = {
            path.relative_to(saved).as_posix(): path.read_bytes()
            for path in sorted(Path(saved).rglob("*"))
            if path.is_file()
        }
    pipeline = orjson.loads(files.get("tokenizer.json") or backend.to_str())
    spelled = spellings(pipeline)
    from_recipe = {token.text for token in settings.added_tokens}
    info = TokenizerInfo(
        commit=commit,
        vocab_size=len(spelled),
        embedding_rows=embedding_rows,
        resize_embeddings=len(spelled) > (embedding_rows or original_size),
        # A tokenizer that states no limit has 1e30.
        model_max_length=limit if (limit := tokenizer.model_max_length) < 1 << 31 else None,
        special_tokens={k: str(v) for k, v in tokenizer.special_tokens_map.items()},
        fallbacks=fallbacks,
        added=added,
        control=[
            token.content
            for token in tokenizer.added_tokens_decoder.values()
            if token.special and token.content not in from_recipe and token.content.strip()
        ],
        recipe_ids=sorted(added[token] for token in from_recipe),
        start_ids=marked["input_ids"][: marked["special_tokens_mask"].index(0)],
        generation_stop_ids=generation_stop_ids(inside),
        templates={"default": templates} if isinstance(templates, str) else templates,
        processor={p.name: p.read_text("utf-8", "replace") for p in processor if p.is_file()},
        image_template=image_template,
    )
    if _key(settings, location, commit) != key:  # transformers reads them for itself.
        raise DataprepError(f"The files of `{settings.name}` changed during the run. Run again.")
    files[BACKEND_FILE] = orjson.dumps(pipeline)
    tables = [
        pa.table({"spelling": spelled}),
        pa.table({"name": list(files), "content": pa.array(files.values(), pa.binary())}),
    ]
    shards = [store.write(key, table, index) for index, table in enumerate(tables)]
    return LoadedTokenizer(shards=shards, info=info)


def _from_pretrained(settings: TokenizerSettings, location: Path, commit: str | None) -> Any:
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    from transformers import AutoTokenizer

    try:
        # By id where it has one, since transformers picks some tokenizers' classes by their name.
        tokenizer = AutoTokenizer.from_pretrained(
            settings.name if commit else str(location),
            revision=commit,
            local_files_only=not settings.trust_remote_code,
            trust_remote_code=settings.trust_remote_code,
            # Else `tekken.json` would win where mistral_common happens to be installed.
            **{"mistral_format": False} | settings.arguments,
        )
    except Exception as error:  # transformers raises many unrelated kinds.
        needs_code = "trust_remote_code" in str(error)
        cause = "it runs its own code; allow that with `trust_remote_code: true`"
        raise RecipeError(
            f"Cannot load the tokenizer `{settings.name}`: "
            f"{cause if needs_code else first_line(error)}"
        ) from None
    if not hasattr(tokenizer, "backend_tokenizer") or tokenizer.vocab_size < 16:
        raise RecipeError(
            f"`{settings.name}` has no vocabulary that the `tokenizers` library can run "
            f"(it loads as {type(tokenizer).__name__}). It needs a tokenizer.json or a "
            "SentencePiece model."
        )
    return tokenizer


def _extend(tokenizer: Any, settings: TokenizerSettings) -> dict[str, str]:
    """Add the recipe's tokens, then stand in for missing ones. Returns those stand-ins."""
    from tokenizers import AddedToken

    for token in settings.added_tokens:
        new = AddedToken(token.text, lstrip=token.strip, rstrip=token.strip, normalized=False)
        tokenizer.add_tokens([new])
    named = settings.special_tokens.model_dump(exclude_none=True)
    if more := list(named.pop("additional_special_tokens")):
        tokenizer.add_special_tokens(
            {"extra_special_tokens": more}, replace_extra_special_tokens=False
        )
    tokenizer.add_special_tokens(named)
    end = tokenizer.eos_token or "</s>"
    fallbacks = {
        name: end
        for name in ("eos_token", "pad_token", "bos_token")
        if not getattr(tokenizer, name)
    }
    # A missing BOS is left unset: templates rightly write nothing for it. See `ChatTemplate`.
    tokenizer.add_special_tokens({name: end for name in fallbacks if name != "bos_token"})
    return fallbacks


def generation_stop_ids(folder: Path) -> list[int]:
    """As transformers reads them, which makes a missing generation config from the model's."""
    model = read_config(folder / "config.json")
    generation = read_config(folder / "generation_config.json") or model
    ids = generation.get("eos_token_id", (model.get("text_config") or model).get("eos_token_id"))
    return [ids] if isinstance(ids, int) else ids or []


def read_config(path: Path) -> dict[str, Any]:
    try:  # Not with orjson, which refuses the `Infinity` of some models' configs.
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError):
        raise RecipeError(f"{path} is not a JSON object. Fetch it again, or remove it.") from None
