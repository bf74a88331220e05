"""The recipe that an importer fills in."""

import glob
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dataprep_assets.cache.saved_dataset import SPLITS_FILE, STATE_FILE
from dataprep_assets.errors import RecipeError
from dataprep_assets.importers.recipe_writer import distinct, relative, tokenizer_name
from dataprep_assets.importers.section import Keys, Section
from dataprep_assets.importers.source_keys import without_empty
from dataprep_assets.recipe.base import user_path
from dataprep_assets.recipe.secrets import without_credentials
from dataprep_assets.recipe.source import default_name
from dataprep_assets.sources.listing import suffixes
from dataprep_assets.sources.readers import READERS

REMOTE_CODE = {
    "trust_remote_code": "allow a tokenizer's own code with `tokenizer.trust_remote_code`"
}
"""What to `leave` of a setting that most tools have."""
RESIZING = "images keep their size; the settings of the model's processor decide their tokens"
_OTHER_SPLITS = re.compile(
    r"(?<![a-z])(test|testing|val|valid|validation|dev|eval|readme)(?![a-z])"
)
_ABOUT_DATA = re.compile(
    r"dataset|tokeniz|template|prompt|message|role|shuffl|dedup|truncat|sample|train_on|think"
    r"|(sequence|seq|input|max|cutoff)_len|packing|mask|image|video|audio"
    r"|(^|_)(data|eos|eot|bos|pad|split|field|tokens|pose|system|history|tool|filter)(_|$)"
)


@dataclass
class Draft:
    """A recipe in the making."""

    config: Path
    recipe: Path
    given_tokenizer: str | None = None
    given_data: str | None = None
    settings: Keys = field(default_factory=dict)
    sources: list[Keys] = field(default_factory=list)
    beside: dict[str, bytes] = field(default_factory=dict)
    """Files to write beside the recipe."""
    notes: dict[str, str] = field(default_factory=dict)
    """For each data setting that is not carried over, what to know. Never a secret's value."""

    def set(self, **settings: Any) -> None:
        self.settings |= without_empty(settings)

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
        settings = without_empty({"name": name, "revision": revision, **more})
        self.settings["tokenizer"] = settings if len(settings) > 1 else name

    def add_source(self, settings: Keys, name: str = "", qualifier: str = "") -> None:
        where = settings.get("path") or settings["hub"]
        where = where["id"] if isinstance(where, dict) else where
        name = name or default_name(where[0] if isinstance(where, list) else where)
        name = distinct(name, (source["name"] for source in self.sources), qualifier)
        empty = {"separator": ""} if settings.get("separator") == "" else {}
        self.sources.append({"name": name} | without_empty(settings) | empty)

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

    def data(self, configured: str, setting: str, **hub: Any) -> Keys:
        """The keys that locate a file, a folder or a Hub data set, with its split."""
        if not configured:
            raise RecipeError(f"it has no `{setting}`. Say where the data is with --data.")
        found = None if "://" in configured else self.find(configured)
        split = hub.get("split") or "train"
        hub = without_empty(hub | {"split": None if split == "train" else split})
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

    def by_line(self, location: Keys) -> Keys:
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
