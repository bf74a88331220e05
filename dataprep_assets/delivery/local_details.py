"""A pushed manifest, without this machine's paths or any trace of rejected rows."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from dataprep_assets.builds.manifest import Manifest
from dataprep_assets.recipe.model import OPERATING, TEXT_SETTINGS

_ABSOLUTE = re.compile(r"(?:^|(?<=::))(?:/|~|file:|local:)")
_FOLDERS = re.compile(rf"{_ABSOLUTE.pattern}.*/(?=[^/])")
_WITHHELD = ["(withheld)"]


class ShortNames:
    """Input files' names, each cut down to the shortest end that tells it from the others.

    `/data/a/train.csv`, `/data/b/train.csv` and `/data/faq.csv` become `a/train.csv`,
    `b/train.csv` and `faq.csv`. Only absolute names are cut, unless `relative` is set.
    """

    def __init__(self, manifest: Manifest, *, relative: bool = False) -> None:
        inputs = (*(s.files for s in manifest.sources.values()), *manifest.evaluations.values())
        names = {file.name for files in inputs for file in files}
        uses = Counter(end for name in names for end in _ends(name))
        self._short = {
            name: next((end for end in _ends(name) if uses[end] == 1), name)
            for name in names
            if _ABSOLUTE.search(name) or (relative and "/" in name and "://" not in name)
        }
        longest_first = sorted(self._short, key=len, reverse=True)
        self._mention = re.compile("|".join(map(re.escape, longest_first)))

    def __bool__(self) -> bool:
        return bool(self._short)

    def __call__(self, value: Any) -> Any:
        """A text, or nested lists and mappings of them, with the short names."""
        if isinstance(value, dict):
            return {self(key): self(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self, value))
        if not (self._short and isinstance(value, str) and "/" in value):
            return value
        return self._short.get(value) or self._mention.sub(lambda m: self._short[m[0]], value)


def _ends(name: str) -> Iterable[str]:
    parts = name.split("/")
    return ("/".join(parts[start:]) for start in reversed(range(len(parts))))


def without_local_details(manifest: Manifest, short: ShortNames) -> Manifest:
    fields = manifest.model_dump()
    # Offenders quote rows, most of them rejected ones. Advice is for whoever has those rows.
    fields["verdicts"] = [own | {"offenders": [], "advice": ""} for own in manifest.verdicts]
    fields |= {key: short(fields[key]) for key in ("evaluations", "verdicts", "engine_notes")}
    for source in fields["sources"].values():
        source["files"] = short(source["files"])
    settings = {k: v for k, v in manifest.recipe.items() if k not in {*OPERATING, "output"}}
    fields["recipe"] = recipe = _setting("", settings)
    if not manifest.tokenizer.commit:  # It was read from a folder.
        known = recipe["tokenizer"] if isinstance(recipe["tokenizer"], dict) else {}
        recipe["tokenizer"] = known | {"name": "path/to/your/model"}
    return Manifest.model_validate(fields)


def _setting(key: str, value: Any) -> Any:
    """Without the folders of absolute paths, and without the values that filters look for."""
    if key in TEXT_SETTINGS:
        return value
    if isinstance(value, list):
        return [_setting(key, item) for item in value]
    if not isinstance(value, dict):
        return _FOLDERS.sub("", value) if isinstance(value, str) else value
    own = {name: _setting(name, item) for name, item in value.items()}
    if key == "filters":
        for name in ("include", "exclude"):
            if isinstance(own.get(name), dict):
                own[name] = dict.fromkeys(own[name], _WITHHELD)
        own |= {name: _WITHHELD for name in ("keep_matching", "drop_matching") if own.get(name)}
    return own
