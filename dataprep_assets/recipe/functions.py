"""The user's own `module:function`, looked up beside the recipe first."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from dataprep_assets.errors import RecipeError


def function_source(reference: str, folder: Path) -> tuple[Path, str]:
    """The file that defines a function, and its text: the part of a cache key that it adds."""
    module, colon, _ = reference.partition(":")
    if not colon or not module:
        raise RecipeError(f"`{reference}` has to be written as module:function.")
    path = folder / f"{module.removesuffix('.py').replace('.', '/')}.py"
    if not path.is_file():
        try:
            spec = importlib.util.find_spec(module)
        except (ImportError, ValueError):
            spec = None
        if spec is None or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            raise RecipeError(f"`{reference}`: there is no {path}, nor such an installed module.")
        path = Path(spec.loader.path)
    return path, importlib.util.decode_source(path.read_bytes())


def load_function(reference: str, folder: Path) -> Callable[[Any], Any]:
    """Load the function from its current text, even if an older one is already imported."""
    name, _, attribute = reference.partition(":")
    path, source = function_source(reference, folder)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        function: Callable[[Any], Any] = getattr(_module(name, path, source), attribute)
    except Exception as error:
        raise RecipeError(f"Cannot load `{reference}` from {path}: {error!r}") from None
    return function


@cache
def _module(name: str, path: Path, source: str) -> ModuleType:
    module = sys.modules[f"{__name__}.{name}"] = ModuleType(f"{__name__}.{name}")
    module.__file__ = str(path)
    module.__package__ = name if path.name == "__init__.py" else name.rpartition(".")[0]
    exec(compile(source, path, "exec"), module.__dict__)
    return module
