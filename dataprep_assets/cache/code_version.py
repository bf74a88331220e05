"""The version of the code behind a cached result, derived from what that code imports."""

import re
import sys
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from dataprep_assets.cache.files import digest, hash_file

LIBRARIES = ("transformers", "tokenizers", "pyarrow", "numpy", "datasets")
"""The libraries that a manifest names."""
_HELPERS = (
    *("jinja2", "minijinja", "fastokens", "gigatoken", "sentencepiece", "orjson", "openpyxl"),
    *("ftfy", "google-re2", "jsonschema-rs", "phonenumberslite", "python-stdnum", "pillow"),
)
"""The others that can change a result."""

_PACKAGE = Path(__file__).parent.parent
_IMPORT = re.compile(rb"from dataprep_assets\.([\w.]+) import (\([^)]*\)|.*)")


def cache_key(module: str, *parts: object) -> str:
    """Names what a module's code makes of some inputs. Pass `__name__` and the inputs."""
    return digest(code_version(module), *parts)


@cache
def code_version(module: str) -> str:
    """Changes with a module, with each of ours that it imports at any depth, and with a library.

    `tokenization.tasks` imports the conversation model but not the card. So an edit of the model
    discards token shards, and an edit of the card does not.
    """
    files = imported_files(Path(sys.modules[module].__file__ or ""))
    return digest(sorted(map(_content_hash, files)), _library_versions())


def package_version() -> str:
    """Changes with any code of ours, and with a library."""
    return digest(sorted(map(_content_hash, _PACKAGE.rglob("*.py"))), _library_versions())


def imported_files(start: Path) -> set[Path]:
    found, waiting = {start}, [start]
    while waiting:
        new = _direct_imports(waiting.pop()) - found
        found |= new
        waiting += new
    return found


@cache
def _direct_imports(file: Path) -> frozenset[Path]:
    """By a pattern, since parsing would take longer than a small run. A test compares the two."""
    found: list[Path | None] = []
    for module, names in _IMPORT.findall(file.read_bytes()):
        found.append(own := _file_of(module))
        if own and own.name == "__init__.py":
            found += [_file_of(module + b"." + name) for name in re.findall(rb"\w+", names)]
    return frozenset(filter(None, found))


@cache
def _file_of(module: bytes) -> Path | None:
    path = _PACKAGE.joinpath(*module.decode().split("."))
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return file if file.is_file() else None


@cache
def _content_hash(file: Path) -> str:
    return hash_file(file)


@cache
def _library_versions() -> list[list[str]]:
    # A fast engine may not be installed.
    return [[d.version for d in distributions(name=name)][:1] for name in LIBRARIES + _HELPERS]
