"""The recipe as a whole."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    PositiveInt,
    PrivateAttr,
    SecretStr,
    field_validator,
    model_validator,
)

from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.base import (
    Column,
    Count,
    Name,
    OneOrMore,
    Settings,
    or_just,
    slug,
    user_path,
)
from dataprep_assets.recipe.destination import Destination
from dataprep_assets.recipe.operating import Alerts, Refresh
from dataprep_assets.recipe.secrets import public_location, replaced
from dataprep_assets.recipe.shared import Checks, Shared
from dataprep_assets.recipe.source import Files, Source
from dataprep_assets.recipe.time_limit import DEFAULT_SECONDS
from dataprep_assets.recipe.tokenizer import TokenizerSettings
from dataprep_assets.screening.model import Screen
from dataprep_assets.screening.sensitive_values import mask_all

OPERATING = {"alerts", "refresh", "dask_scheduler", "push"}
"""Settings that change neither a build nor where it stands."""
TEXT_SETTINGS = ("system_prompt", "template_arguments", "layout")
"""Settings whose text reaches the model."""
_SWITCHES = (("truncate", "overlength", "truncate"), ("near_duplicates", "dedup", "near"))


class NearDuplicates(Settings):
    """What `dedup: near` counts as alike."""

    threshold: Annotated[float, Field(ge=0.3, le=1)] = 0.7
    """The least Jaccard similarity."""
    ngram: PositiveInt = 3
    """Words in one n-gram."""


class Evaluation(Files):
    """Evaluation data that training rows must not overlap."""

    columns: OneOrMore[Column] = ()
    """The columns to compare. By default, all text but system messages and tool definitions."""
    ngram: PositiveInt = 13
    """Words in a row that make an overlap. Chinese, Japanese and Korean count characters."""


class Budget(Settings):
    """The size of the training split, in one unit."""

    rows: Count | None = None
    """Examples, before any packing."""
    tokens: Count | None = None
    """All their tokens."""
    trained_tokens: Count | None = None
    """The tokens that the loss falls on."""

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give one of `rows`, `tokens` and `trained_tokens`")
        return self


def _variant_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise ValueError("a variant's name has up to 60 letters, digits, `_`, `-` and `.`")
    if name in ("latest", "blocked"):
        raise ValueError(f"to commands, `{name}` names a run. Give the variant another name")
    return name


@dataclass
class _Family:
    """What a recipe and its variants share. It takes no part when two recipes are compared."""

    members: "dict[str, Recipe]" = field(default_factory=dict, compare=False, repr=False)
    tokenized_by: dict[tuple[str, str], str] = field(default_factory=dict, compare=False)


class Recipe(Shared):
    """How to build one training set. Load it with `load_recipe`."""

    name: Name = "recipe"
    """The assets' group and key prefix. By default, the file's stem, or its folder's name."""
    tokenizer: Annotated[TokenizerSettings, or_just("name")]
    """A Hub id, a folder, or a mapping with `name`."""
    sources: Annotated[OneOrMore[Annotated[Source, or_just("path")]], Field(min_length=1)]
    """The data."""
    max_length: Annotated[int, Field(ge=2, lt=2**31)] = 2048
    """The most tokens in one example, or in one pack."""
    validation: Annotated[float, Field(ge=0, lt=1)] = 0
    """The share of split keys that go to the validation split."""
    test: Annotated[float, Field(ge=0, lt=1)] = 0
    """The share of split keys that go to the test split."""
    dedup: Literal["none", "exact", "near"] = "none"
    """Which duplicates to remove, across all sources."""
    near_duplicates: NearDuplicates = NearDuplicates()
    """What `dedup: near` counts as alike."""
    drop_prefixes: bool | None = None
    """Of chats that continue one another, keep only the longest. By default, in API logs only."""
    decontaminate: OneOrMore[Annotated[Evaluation, or_just("path")]] = ()
    """Evaluation files. Rows that overlap them are removed."""
    mix_by: Literal["rows", "trained_tokens"] = "rows"
    """What a source's `share` measures."""
    budget: Budget | None = None
    """Cut the training split down to this size, and keep its shares."""
    variants: Annotated[
        dict[Annotated[str, AfterValidator(_variant_name)], Any], Field(exclude=True, repr=False)
    ] = {}
    """More builds by name, each with the [keys that it replaces](variants.md#what-can-differ)."""
    same_rows: bool = False
    """Train every variant only on rows that all of them can hold."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Decides the split, the rows that a cap or a budget keeps, and the shuffle."""
    packing: bool = False
    """Pack whole examples into rows of at most `max_length` tokens."""
    exports: OneOrMore[str] = ()
    """More forms of the build, such as `parquet`: see [exports](trainers.md#exports)."""
    output: str = ""
    """The local folder where builds are published. By default, `output/<name>`."""
    work_folder: Annotated[str, Field(exclude=True)] = "."
    """The folder that holds `.dataprep/`, and that `output` and a `push` folder are relative to."""
    push: OneOrMore[Annotated[Destination, or_just("url")]] = ()
    """Where each published build is copied to."""
    engines: Literal["auto", "reference"] = "auto"
    """`reference` renders and encodes with transformers' own engines only."""
    timeout_seconds: Annotated[float, Field(gt=0, exclude=True)] = DEFAULT_SECONDS
    """How long one call of your function, pattern or template may take before the run stops."""
    dask_scheduler: SecretStr | None = None
    """The address of a Dask cluster that shares this folder."""
    refresh: Refresh = Refresh()
    """When to rebuild by itself."""
    alerts: Alerts = Alerts()
    """Where to report failures."""

    _file: Path = PrivateAttr(default_factory=lambda: Path.cwd() / "recipe.yaml")
    _secret_variables: dict[str, str] = PrivateAttr(default_factory=dict)
    _variant: str = PrivateAttr("")
    _family: _Family = PrivateAttr(default_factory=_Family)

    @field_validator("output", "work_folder")
    @classmethod
    def _local(cls, output: str) -> str:
        if "://" in output:
            raise ValueError("this has to be a local folder. To copy builds to a URL, use `push`")
        return output

    @model_validator(mode="after")
    def _switched_on(self) -> Self:
        """Refuse to tune something that is off only because its switch was forgotten."""
        stated = self.model_fields_set.union(*(s.model_fields_set for s in self.sources))
        for key, switch, value in _SWITCHES:
            if key in stated and switch not in stated:
                raise ValueError(f"`{key}` does nothing without `{switch}: {value}`")
        return self

    @model_validator(mode="after")
    def _completed(self) -> Self:
        """Fill in what depends on other keys, so that every source stands on its own."""
        self.__dict__["output"] = self.output or f"output/{self.name}"
        self.__dict__["checks"] = _overlay(Checks(), self.checks)
        self.__dict__["sources"] = tuple(self._inherited_by(source) for source in self.sources)
        return self

    def _inherited_by(self, source: Source) -> Source:
        values = {}
        for key in Shared.model_fields:
            ours, theirs = getattr(self, key), getattr(source, key)
            if key not in source.model_fields_set:
                values[key] = ours
            elif key == "template_arguments":
                values[key] = ours | theirs
            elif key in ("train", "checks", "filters", "screen"):
                values[key] = _overlay(ours, theirs)
        # A source may add lists, but dropping one of the recipe's would bring a customer back.
        lists = self.filters.exclude_from
        if clashes := [
            c for c, file in source.filters.exclude_from.items() if lists.get(c, file) != file
        ]:
            raise ValueError(
                f"`exclude_from` has two lists for `{clashes[0]}` in `{source.name}`. Keep one."
            )
        lists = lists | source.filters.exclude_from
        values["filters"] = values["filters"].model_copy(update={"exclude_from": lists})
        allow = tuple(dict.fromkeys((*self.screen.allow, *source.screen.allow)))
        values["screen"] = values["screen"].model_copy(update={"allow": allow})
        return source.model_copy(update=values)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for what, group in (("sources", self.sources), ("evaluation files", self.decontaminate)):
            name, uses = (Counter(slug(f.name) for f in group).most_common(1) or [("", 0)])[0]
            if uses > 1:
                raise ValueError(f"two {what} are named `{name}`. Give each its own `name`.")
        training = [source for source in self.sources if source.split in (None, "train")]
        if not training:
            raise ValueError("every source's `split` holds it out, so nothing would be trained")
        if self.validation + self.test >= 1:
            raise ValueError("`validation` and `test` together leave nothing to train on")
        total = sum(source.share or 0 for source in training)
        if all(source.share for source in training):
            if abs(total - 1) > 0.011:
                raise ValueError(f"the sources' shares add up to {total:g}, not to 1")
        elif total >= 1:
            raise ValueError("the shares leave nothing for the sources that have no `share`")
        if any(source.window_overlap * 2 > self.max_length for source in self.sources):
            raise ValueError("`window_overlap` can be at most half of `max_length`")
        return self

    @model_validator(mode="after")
    def _trains_no_secret(self) -> Self:
        """The screens read rows, but these settings are written into every example."""
        for source in self.sources:
            texts = source.model_dump(mode="json", include=set(TEXT_SETTINGS))
            for key, value in (
                texts.items() if source.screen.secrets not in ("skip", "flag") else ()
            ):
                if mask_all(value, [Screen.SECRETS], source.screen.allowed) != value:
                    raise ValueError(
                        f"`{key}` holds a key, a token or a password, which every row would "
                        "teach. Remove it, or list it under `screen.allow`."
                    )
        return self

    @property
    def variant(self) -> str:
        """The name of the variant that this is. That of the recipe itself is empty."""
        return self._variant

    @property
    def title(self) -> str:
        """`shop`, or `shop/large` for a variant."""
        return f"{self.name}/{self.variant}" if self.variant else self.name

    @property
    def family(self) -> "list[Recipe]":
        """The recipe itself, and then each variant as a recipe of its own."""
        return list((self._family.members | {self.variant: self}).values())

    @property
    def base(self) -> "Recipe":
        return self.with_variant("")

    @property
    def targets(self) -> "list[Recipe]":
        """What a run of it builds: the whole family, or else this one variant."""
        return [self] if self.variant else self.family

    def with_variant(self, name: str) -> "Recipe":
        if name == self.variant:
            return self
        if name not in (members := self._family.members):
            known = f"Its variants are: {', '.join(filter(None, members))}." if members else ""
            raise RecipeError(f"{self.file.name} has no variant `{name}`. {known}".strip())
        return members[name]

    def tokenized_by(self, source: str) -> str:
        """The first variant that tokenizes a source as this one does."""
        return self._family.tokenized_by.get((self.variant, source), "")

    @property
    def file(self) -> Path:
        """The recipe's own file."""
        return self._file

    @property
    def folder(self) -> Path:
        """The folder that its paths are relative to."""
        return self._file.parent

    @property
    def work_path(self) -> Path:
        return (self.folder / user_path(self.work_folder)).resolve()

    @property
    def output_folder(self) -> Path:
        return (self.work_path / user_path(self.output)).resolve()

    @property
    def state_folder(self) -> Path:
        """Where shards and the Dagster instance live."""
        return self.work_path / ".dataprep"

    @property
    def held_out_splits(self) -> list[str]:
        """Those that it asks for. A source's files or rows may name more."""
        stated = {source.split for source in self.sources}
        return [name for name in ("validation", "test") if getattr(self, name) or name in stated]

    @property
    def runs_own_code(self) -> bool:
        """Whether it calls a function of the user's, or a tokenizer's remote code."""
        functions = (
            s.converters or s.filters.function or s.transform or s.annotate for s in self.sources
        )
        return any(each.tokenizer.trust_remote_code for each in self.family) or any(functions)

    def source(self, name: str) -> Source:
        for source in self.sources:
            if source.name == name:
                return source
        known = ", ".join(source.name for source in self.sources)
        raise RecipeError(f"{self.file.name} has no source `{name}`. Its sources are: {known}.")

    def as_recorded(self) -> dict[str, Any]:
        """Every setting with its value or its default, and without secrets."""
        recorded = self.model_dump(mode="json")
        recorded["name"] = self.title
        recorded["alerts"]["ui_url"] = public_location(self.alerts.ui_url)
        secrets = {
            value: "[ALLOWED]"
            for source in self.sources
            for value in source.screen.allowed - source.screen.shown
        }
        return dict(
            mask_all(replaced(recorded, secrets | self._secret_variables), [Screen.SECRETS])
        )


def _overlay(base: Any, over: Any) -> Any:
    """`base`, with each value that `over` states explicitly."""
    values = {}
    for key in over.model_fields_set:
        old, new = getattr(base, key), getattr(over, key)
        values[key] = _overlay(old, new) if isinstance(old, BaseModel) else new
    return base.model_copy(update=values)
