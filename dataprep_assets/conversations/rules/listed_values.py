"""Matching a row's value against those that a filter lists."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import yaml

from dataprep_assets.conversations.values import maybe_structured
from dataprep_assets.sources.ids import id_text


class ListedValues:
    """Case and outer spaces do not matter, and a list matches by any of its items.

    Cells are text, so the cell `007` or `no` also equals what YAML made of it in the recipe.
    """

    def __init__(self, values: Iterable[Any]) -> None:
        values = list(values)
        self._texts = {_folded(value) for value in values if isinstance(value, str)}
        self._others = [value for value in values if not isinstance(value, str)]

    @cached_property
    def _typed_texts(self) -> set[Any]:
        """What a value that is not text can equal. `0010` is ten, though YAML reads it as eight."""
        return {int(t) if re.fullmatch(r"[+-]?[0-9]{1,98}", t) else _typed(t) for t in self._texts}

    def __contains__(self, value: Any) -> bool:
        if self._has(value):
            return True
        items = maybe_structured(value)
        return isinstance(items, list) and any(map(self._has, items))

    def _has(self, value: Any) -> bool:
        if isinstance(value, str):
            text = _folded(value)
            return text in self._texts or bool(self._others and _typed(text) in self._others)
        return value in self._others or (
            not isinstance(value, list | dict) and value in self._typed_texts
        )


def _folded(text: str) -> str:
    return id_text(unicodedata.normalize("NFC", text)).casefold()


def _typed(text: str) -> Any:
    return _scalar(text) if len(text) < 99 and re.fullmatch(r"[\w.+:-]+", text) else text


@lru_cache(maxsize=4096)
def _scalar(text: str) -> Any:
    with suppress(ValueError, yaml.YAMLError):
        if not isinstance(value := yaml.safe_load(text), list | dict):
            return value
    return text
