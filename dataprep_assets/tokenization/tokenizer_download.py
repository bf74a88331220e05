"""The download of a tokenizer's files from the Hugging Face Hub into its client's cache."""

from fnmatch import fnmatchcase
from pathlib import Path

from dataprep_assets.cache.files import write_atomically
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.recipe.secrets import first_line

FILES = ["*.json", "*.txt", "*.jinja", "*.model", "*.tiktoken", "*.py"]
_NOT_FILES = ["onnx/*", "*.index.json", "trainer_state.json"]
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
            return _cached(name, revision)
        except Exception:
            raise _refusal(name, error) from None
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
    # Written last, so that a download that was cut short never stands in for the Hub.
    ref = snapshot.parents[1] / "refs" / revision
    if revision != commit and not (ref.is_file() and ref.read_text() == commit):
        write_atomically(ref, commit)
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
