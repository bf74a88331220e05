"""What every importer is given and fills in."""

import glob
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from dataprep_assets.cache.saved_dataset import SPLITS_FILE, STATE_FILE
from dataprep_assets.conversations.messages.roles import ROLES
from dataprep_assets.errors import RecipeError
from dataprep_assets.importers.recipe_writer import distinct, relative, tokenizer_name
from dataprep_assets.recipe.base import fold, user_path
from dataprep_assets.recipe.layouts import COLUMN_PREFIX, OWN_PLACEHOLDERS
from dataprep_assets.recipe.secrets import without_credentials
from dataprep_assets.recipe.source import MessageKeys, default_name
from dataprep_assets.sources.listing import suffixes
from dataprep_assets.sources.readers import READERS

T = TypeVar("T")
Mapping = dict[str, Any]

_KINDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}
_OTHER_SPLITS = re.compile(
    r"(?<![a-z])(test|testing|val|valid|validation|dev|eval|readme)(?![a-z])"
)
_ABOUT_DATA = re.compile(
    r"dataset|tokeniz|template|prompt|message|role|shuffl|dedup|truncat|sample|train_on|think"
    r"|(sequence|seq|input|max|cutoff)_len|packing|mask|image|video|audio"
    r"|(^|_)(data|eos|eot|bos|pad|split|field|tokens|pose|system|history|tool|filter)(_|$)"
)


class Section:
    """One mapping of a config. It checks each value's type, and knows which keys were read."""

    def __init__(self, values: Any, place: str = "") -> None:
        if not isinstance(values, dict):
            raise RecipeError(f"`{place}` should be a mapping.")
        self.place = place
        self.values: Mapping = {str(k): v for k, v in values.items() if v is not None}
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
        value = self.raw(key)
        return value if isinstance(value, list) else [] if value is None else [value]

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


@dataclass
class Draft:
    """A recipe in the making."""

    config: Path
    recipe: Path
    given_tokenizer: str | None = None
    given_data: str | None = None
    settings: Mapping = field(default_factory=dict)
    sources: list[Mapping] = field(default_factory=list)
    beside: dict[str, bytes] = field(default_factory=dict)
    """Files to write beside the recipe."""
    notes: dict[str, str] = field(default_factory=dict)
    """For each data setting that is not carried over, what to know. Never a secret's value."""

    def set(self, **settings: Any) -> None:
        self.settings |= filled(settings)

    def leave(self, section: Section, reasons: dict[str, str]) -> None:
        """Note those of some settings that are in use."""
        self.notes |= {section.name(key): why for key, why in reasons.items() if section.raw(key)}

    def leave_unread(self, section: Section, training: Iterable[str] = ()) -> None:
        """Note whatever else a block of data settings holds."""
        keys = [key for key in section.unread() if key not in training]
        self.leave(section, dict.fromkeys(keys, "a recipe has no such setting"))

    def leave_unknown(self, section: Section, harmless: str) -> None:
        """Where data and training settings share a block, note the unread ones that speak of data.

        `harmless` is a pattern for those that are known to leave the data as it is.
        """
        for key in filter(_ABOUT_DATA.search, section.unread()):
            if not re.fullmatch(harmless, key):
                self.notes[section.name(key)] = "not known here; check what it does to the data"

    def set_tokenizer(self, configured: str, revision: str = "", **more: Any) -> None:
        if self.given_tokenizer:
            name, revision = tokenizer_name(self.given_tokenizer, self.recipe), ""
        elif configured:
            folder = self.find(configured)
            name = relative(folder, self.recipe) if folder and folder.is_dir() else configured
        else:
            raise RecipeError("it names no tokenizer. Give one with --tokenizer.")
        settings = filled({"name": name, "revision": revision, **more})
        self.settings["tokenizer"] = settings if len(settings) > 1 else name

    def add_source(self, settings: Mapping, name: str = "", qualifier: str = "") -> None:
        where = settings.get("path") or settings["hub"]
        where = where["id"] if isinstance(where, dict) else where
        name = name or default_name(where[0] if isinstance(where, list) else where)
        name = distinct(name, (source["name"] for source in self.sources), qualifier)
        empty = {"separator": ""} if settings.get("separator") == "" else {}
        self.sources.append({"name": name} | filled(settings) | empty)

    def find(self, path: str) -> Path | None:
        """Tools read paths from where they run: here, or else the config's folder."""
        for base in (Path.cwd(), self.config.absolute().parent):
            full = base / user_path(path)
            if full.exists() or next(glob.iglob(path, root_dir=base, recursive=True), None):  # noqa: PTH207
                return full
        return None

    def path(self, path: str, setting: str) -> str:
        """A config's path or URL, as the recipe has to spell it."""
        if "://" in path:
            if without_credentials(path) != path:
                self.notes[setting] = "the URL's credentials and query are left out; use `${NAME}`"
            return without_credentials(path)
        found = self.find(path)
        spelled = relative(found or user_path(path), self.recipe)
        if not found:
            self.notes[setting] = f"there is nothing at {spelled}; correct the source's `path`"
        return spelled

    def data(self, configured: str, setting: str, **hub: Any) -> Mapping:
        """The keys that locate a file, a folder or a Hub data set, with its split."""
        if not configured:
            raise RecipeError(f"it has no `{setting}`. Say where the data is with --data.")
        found = None if "://" in configured else self.find(configured)
        split = hub.get("split") or "train"
        hub = filled(hub | {"split": None if split == "train" else split})
        if found and (found / SPLITS_FILE).is_file():
            return {"path": relative(found / split, self.recipe)}
        if found and found.is_dir() and not (found / STATE_FILE).is_file():
            # Read as plain files, a folder's test split would end up in training.
            names = [file.relative_to(found).as_posix().lower() for file in found.rglob("*")]
            if hub or any(map(_OTHER_SPLITS.search, names)):
                return {"hub": {"id": relative(found, self.recipe)} | hub}
        is_file = suffixes(configured)[0] in READERS
        if not found and not is_file and re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", configured):
            return {"hub": {"id": configured} | hub if hub else configured}
        return {"path": self.path(configured, setting)}

    def by_line(self, location: Mapping) -> Mapping:
        """A location as `datasets` reads it, for which each line of a text file is a row."""
        paths = Section(location).texts("path")
        inside = [file.name for path in paths for file in (self.recipe.parent / path).glob("*.*")]
        kinds = {location.get("file_type") or suffixes(name)[0] for name in inside or paths}
        return location | ({"documents": "line"} if kinds == {"txt"} else {})

    def save_template(self, text: str) -> str:
        """Keep an inline chat template beside the recipe, and return its file's name."""
        files = {content: file for file, content in self.beside.items()}
        number = f"_{len(files) + 1}" if files else ""
        file = files.get(text.encode(), f"{self.recipe.stem}_template{number}.jinja")
        self.beside[file] = text.encode()
        return file

    def hold_out(self, section: Section, key: str) -> None:
        if (size := section.get(key, 0.0)) >= 1:
            self.notes[section.name(key)] = "`validation` takes a share, not a count of rows"
        else:
            self.set(validation=size)


def filled(settings: Mapping) -> Mapping:
    """The settings that have a value. The others are left to their defaults."""
    return {key: value for key, value in settings.items() if value}


def one_or_more(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


def literal(text: str) -> str:
    """Text for a layout's piece, in which braces are only braces."""
    return text.replace("{", "{{").replace("}", "}}")


def placeholder(column: str) -> str:
    """What stands for a column in a layout's piece."""
    if re.search(r"[{}:!\[\]]", column):
        raise RecipeError(f"a layout cannot name the column `{column}`. Rename it.")
    own = fold(column) in OWN_PLACEHOLDERS or fold(column).startswith(COLUMN_PREFIX)
    return f"{{{COLUMN_PREFIX * own}{column}}}"


def flat_rows(prompt: list[str], answer: str, **more: str) -> Mapping:
    """Rows of a prompt and an answer, of which only the columns that the tool reads are read."""
    unread: Mapping = {
        part: more.get(part) or [] for part in ("system", "history", "tools", "reasoning")
    }
    columns = {"prompt": one_or_more(prompt), "answer": answer} | unread
    return {"format": "prompt_completion", "columns": columns}


def message_keys(**keys: str) -> Mapping:
    """Of some names for a message's keys, those that are not understood anyway."""
    return {
        part: key for part, key in filled(keys).items() if key not in getattr(MessageKeys(), part)
    }


def role_names(names: dict[str, str]) -> dict[str, str]:
    """Of some names for roles, those that are not understood anyway."""
    return {name: role for name, role in names.items() if name and ROLES.get(fold(name)) != role}
