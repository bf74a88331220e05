"""The settings of a `push` destination."""

import re
from typing import Literal, Self

from pydantic import JsonValue, Secret, model_validator

from dataprep_assets.recipe.base import OneOrMore, Settings
from dataprep_assets.recipe.secrets import without_credentials
from dataprep_assets.recipe.source import Location

Private = Literal["rejects", "findings", "kept_columns"]
"""What a build holds beside its training data, and a pushed copy lacks unless it is asked for."""

_HUB_DATA_SET = re.compile(r"hf://datasets/([\w.-]+/[\w.-]+)/?")


class Destination(Settings):
    """A place to which each published build is copied."""

    url: Location
    """An fsspec URL, a folder, or `hf://datasets/<owner>/<name>`."""
    include: OneOrMore[Private] = ()
    """What else to send: `rejects`, `findings`, or the provenance's `kept_columns`."""
    public: bool = False
    """Make a new Hub data set public, or allow a push to one that is."""
    storage_options: dict[str, Secret[JsonValue]] = {}
    """Options for fsspec. They are never recorded."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not self.url.strip():
            raise ValueError("the URL is empty")
        if self.url.startswith("hf:") and not self.hub_id:
            raise ValueError("on the Hub, push to a whole data set: hf://datasets/<owner>/<name>")
        if self.public and not self.hub_id:
            raise ValueError("`public` is for the Hub. A bucket's own policy says who may read it")
        return self

    @property
    def hub_id(self) -> str | None:
        match = _HUB_DATA_SET.fullmatch(self.url)
        return match[1] if match else None

    @property
    def label(self) -> str:
        """The URL as it may be shown and stored."""
        return without_credentials(self.url).rstrip("/")
