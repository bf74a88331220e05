"""The download of a tokenizer's files from the Hugging Face Hub into its client's cache."""

from fnmatch import fnmatchcase
from pathlib import Path

from dataprep_assets.cache.files import write_atomically
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.recipe.secrets import first_line

FILES = ["*.json", "*.txt", "*.jinja", "*.model", "*.tiktoken", "*.py"]
_NOT_FILES = ["onnx/*", "*.index.json", "trainer_state.json"]
_DECIDING = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("chat_template.jinja", "config.json", "generation_config.json"),
)
"""A tokenizer loads without any one of these, but with other ids, text or stop tokens."""
_HUB_SECONDS = 10.0


def download_tokenizer(name: str, revision: str) -> Path:
    """The revision's folder, named by its commit. If the Hub will not say, the last one fetched.

    Online, `snapshot_download` would wait for ever on a silent Hub. And if its listing of the files
    fails, it returns the few that another program left in the cache as if they were all.
    """
    from huggingface_hub import HfApi
    from huggingface_hub.errors import RevisionNotFoundError

    try:
        model = HfApi().model_info(name, revision=revision, timeout=_HUB_SECONDS)
    except RevisionNotFoundError as error:
        raise _refusal(name, error) from None
    except Exception as error:  # The Hub client raises many unrelated kinds.
        try:
            snapshot = _cached(name, revision)
        except Exception:
            raise _refusal(name, error) from None
        return _whole(name, snapshot)
    try:
        files = [file.rfilename for file in model.siblings or []]
        return _fetch(name, revision, model.sha or revision, files)
    except Exception as error:
        raise _refusal(name, error) from None


def _fetch(name: str, revision: str, commit: str, files: list[str]) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    for file in files:
        if _matches(file, FILES) and not _matches(file, _NOT_FILES):
            hf_hub_download(name, file, revision=commit)
    snapshot = _cached(name, commit)
    for file in set(_DECIDING).difference(files):  # As the client itself notes a missing file.
        write_atomically(snapshot.parents[1] / ".no_exist" / commit / file, "")
    # Written last, so that a download that was cut short never stands in for the Hub.
    ref = snapshot.parents[1] / "refs" / revision
    if revision != commit and not (ref.is_file() and ref.read_text() == commit):
        write_atomically(ref, commit)
    return snapshot


def _whole(name: str, snapshot: Path) -> Path:
    """Another program may have fetched only some files. The client can tell if it has a listing."""
    from huggingface_hub import try_to_load_from_cache

    unknown = [f for f in _DECIDING if not try_to_load_from_cache(name, f, revision=snapshot.name)]
    if unknown and not (snapshot.parents[1] / "trees" / f"{snapshot.name}.json").is_file():
        raise DataprepError(
            f"The Hugging Face Hub cannot be asked, and its cache may lack a part of `{name}`: "
            f"{', '.join(unknown)}. Run once while it answers. Or, if that copy is whole, set "
            f"`tokenizer` to its folder, {snapshot}"
        )
    return snapshot


def _matches(file: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(file, pattern) for pattern in patterns)


def _cached(name: str, revision: str) -> Path:
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(
            name,
            revision=revision,
            allow_patterns=FILES,
            ignore_patterns=_NOT_FILES,
            local_files_only=True,
        )
    )


def _refusal(name: str, error: Exception) -> DataprepError:
    if "Timeout" in type(error.__cause__ or error).__name__:
        return DataprepError(
            f"The Hugging Face Hub did not answer in time, and the tokenizer `{name}` "
            "is not in its cache. Run again when it answers."
        )
    return RecipeError(
        f"The tokenizer `{name}` is neither a folder beside the recipe nor a model "
        "that the Hugging Face Hub will give. Check its name and revision, and set HF_TOKEN "
        f"if it is gated or private. The Hub client said: {first_line(error)}"
    )
