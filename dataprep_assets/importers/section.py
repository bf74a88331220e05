"""A mapping of another tool's config, read key by key."""

from typing import Any, TypeVar

from dataprep_assets.conversations.values import as_list
from dataprep_assets.errors import RecipeError

T = TypeVar("T")
Keys = dict[str, Any]
"""A mapping of a config or of a recipe, as YAML holds it."""

_KINDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


class Section:
    """One mapping of a config. It checks each value's type, and knows which keys were read."""

    def __init__(self, values: Any, place: str = "") -> None:
        if not isinstance(values, dict):
            raise RecipeError(f"`{place}` should be a mapping.")
        self.place = place
        self.values: Keys = {str(k): v for k, v in values.items() if v is not None}
        self._read: set[str] = set()

    def name(self, key: str) -> str:
        return f"{self.place}.{key}" if self.place else key

    def raw(self, key: str) -> Any:
        self._read.add(key)
        return self.values.get(key)

    def get(self, key: str, default: T) -> T:
        """The key's value, which has to be of the default's type."""
        if (value := self.raw(key)) is None:
            return default
        kind: Any = type(default)
        if type(value) is not kind and not (type(value) is int and kind in (float, str)):
            raise RecipeError(f"`{self.name(key)}` should be {_KINDS.get(kind, 'a mapping')}.")
        converted: T = kind(value)
        return converted

    def items(self, key: str) -> list[Any]:
        """A list, which may be written as its only item."""
        return as_list(self.raw(key))

    def texts(self, key: str) -> list[str]:
        if any(type(item) not in (str, int) for item in self.items(key)):
            raise RecipeError(f"`{self.name(key)}` should be text, or a list of it.")
        return [str(item) for item in self.items(key)]

    def section(self, key: str) -> "Section":
        return Section(self.raw(key) or {}, self.name(key))

    def sections(self, key: str) -> list["Section"]:
        return [Section(item, f"{self.name(key)}[{n}]") for n, item in enumerate(self.items(key))]

    def unread(self) -> list[str]:
        """The keys that ask for something, and that nothing has read."""
        return [key for key, value in self.values.items() if value and key not in self._read]
