"""The user's own `module:function`, looked up beside the recipe first."""

import ast
import glob
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.base import user_path
from dataprep_assets.recipe.outside_files import (
    Watched,
    read_outside,
    was_read,
    watched_files,
    watched_hash,
)
from dataprep_assets.recipe.time_limit import time_limited


def function_file(reference: str, folder: Path) -> Path:
    module, colon, _ = reference.partition(":")
    if not colon or not module:
        raise RecipeError(f"`{reference}` has to be written as module:function.")
    path = folder / f"{module.removesuffix('.py').replace('.', '/')}.py"
    if was_read(path) or path.is_file():
        return path
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        spec = None
    if spec is None or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
        raise RecipeError(f"`{reference}`: there is no {path}, nor such an installed module.")
    return Path(spec.loader.path)


def function_source(reference: str, folder: Path) -> tuple[Path, str]:
    """The file that defines a function, and its text: the part of a cache key that it adds."""
    path = function_file(reference, folder)
    try:
        return path, importlib.util.decode_source(read_outside(path))
    except OSError as error:
        raise RecipeError(f"Cannot read {path}: {error.strerror}.") from None
    except (UnicodeDecodeError, SyntaxError):
        raise RecipeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def dependency_files(depends_on: Iterable[str], folder: Path) -> list[Path]:
    """The files that `depends_on` names, each folder and glob in the order of its names."""
    files = []
    for name in depends_on:
        path = folder / user_path(name)
        pattern = "**/*" if path.is_dir() else os.fspath(user_path(name))
        root = path if path.is_dir() else folder
        matches = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
        found = [path] if path.is_file() else sorted(root / match for match in matches)
        if not (found := [f for f in found if f.is_file() and "__pycache__" not in f.parts]):
            raise RecipeError(f"`depends_on` names {name}, but {path} matches no file.")
        files += found
    return files


def code_and_dependencies(
    references: Iterable[str], depends_on: Iterable[str], folder: Path
) -> list[str]:
    """For a cache key: the functions' files, and a hash of each that they import or depend on."""
    sources = [function_source(reference, folder) for reference in references]
    try:
        files = dependency_files(depends_on, folder)
        files += sorted(_imported_files(sources, folder) - {*files})
        return [text for _, text in sources] + [f"{f.name} {watched_hash(f)}" for f in files]
    except OSError as error:
        raise RecipeError(f"Cannot read {error.filename}: {error.strerror}.") from None


def _imported_files(sources: list[tuple[Path, str]], folder: Path) -> set[Path]:
    """The files in the recipe's folder that their `import` statements reach, at any depth."""
    found = set[Path]()
    waiting = list[tuple[Path, str | bytes]](sources)
    while waiting:
        path, code = waiting.pop()
        with suppress(SyntaxError, ValueError):  # Loading the function reports it.
            for module in _imported_modules(ast.parse(code), path, folder):
                for file in (module.with_suffix(".py"), module / "__init__.py"):
                    if file not in found and file.is_file():
                        found.add(file)
                        waiting.append((file, read_outside(file)))
    return found


def _imported_modules(tree: ast.AST, path: Path, folder: Path) -> Iterator[Path]:
    """`from a.b import c` may run `a`, `a/b` and `a/b/c`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            root, names = folder, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            root = path.parents[min(node.level, len(path.parents)) - 1] if node.level else folder
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
        else:
            continue
        for steps in (name.strip(".").split(".") for name in names):
            yield from (root.joinpath(*steps[: n + 1]) for n in range(len(steps)))


def load_function(reference: str, folder: Path) -> Callable[[Any], Any]:
    """Load the function from the text that this run read, whatever is imported already."""
    name, _, attribute = reference.partition(":")
    path, source = function_source(reference, folder)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        module = _module(name, path, source, watched_files())
        function: Callable[[Any], Any] = getattr(module, attribute)
    except (Exception, SystemExit) as error:
        raise RecipeError(f"Cannot load `{reference}` from {path}: {error!r}") from None
    return function


@lru_cache(maxsize=64)
@time_limited("importing {path}", allowance=4)
def _module(name: str, path: Path, source: str, watched: Watched) -> ModuleType:
    """Run again when a watched file changes, since it may have imported or read that file."""
    for file, _ in watched:
        if file.suffix == ".py":
            _forget_module(file)
    module = sys.modules[f"{__name__}.{name}"] = ModuleType(f"{__name__}.{name}")
    module.__file__ = str(path)
    module.__package__ = name if path.name == "__init__.py" else name.rpartition(".")[0]
    exec(compile(source, path, "exec"), module.__dict__)
    return module


def _forget_module(file: Path) -> None:
    """Its bytecode goes too, as Python trusts that after an edit of equal size in one second."""
    for name, module in list(sys.modules.items()):
        if getattr(module, "__dict__", {}).get("__file__") == str(file):
            del sys.modules[name]
    with suppress(OSError):
        Path(importlib.util.cache_from_source(str(file))).unlink()
