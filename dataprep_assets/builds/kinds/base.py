"""`BuildKind`, the base class of every kind of build."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from dataprep_assets.builds.example_batch import ExampleBatch, TokenShard
from dataprep_assets.builds.manifest import Manifest
from dataprep_assets.cache.arrow import Ints
from dataprep_assets.conversations.model import Kind
from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.selection.example_pool import ExamplePool


@dataclass(frozen=True)
class WrittenTokens:
    """The ids and labels of a written batch, end to end.

    One row that packs `[5, 6, 7]` and `[8, 9]` has `examples=[0, 3, 5]` and `rows=[0, 5]`.
    """

    ids: Ints
    labels: Ints
    examples: Ints
    """Where each example starts, and where the last one ends."""
    rows: Ints
    """The same for the rows."""


class BuildKind(ABC):
    """What a build holds: how its rows are validated, written, read back and described.

    A kind has no state. What varies within one follows from its *contents*, a few words for the
    user: a `preference` build holds either "preference pairs" or "labelled completions".

        kind, contents = choose_kind(recipe, files)   # To write a build.
        kind_of(manifest).tokens(batch)               # To read one.
    """

    name: ClassVar[str]
    """The manifest's `kind`."""
    exports: ClassVar[frozenset[str]] = frozenset({"parquet", "arrow", "messages", "openai"})
    tokenized: ClassVar[bool] = False
    """Whether it stores ids and labels. Otherwise it stores messages, which trainers render."""

    @abstractmethod
    def contents(self, recipe: Recipe, source: Source, rows: Kind) -> str | None:
        """What it would make of such rows, or `None` if they are not for this kind."""

    def validate(self, recipe: Recipe, contents: str) -> None:
        """Refuse the settings that this kind cannot honour."""
        if recipe.packing:
            raise RecipeError(f"`packing` does not apply to {contents}.")

    @abstractmethod
    def schema(self, recipe: Recipe, contents: str, shards: Sequence[TokenShard]) -> pa.Schema: ...

    def remove_unwritable(self, pool: ExamplePool, schema: pa.Schema) -> None:  # noqa: B027
        """Leave out the examples that would not reach a trainer unchanged."""

    @abstractmethod
    def columns(self, batch: ExampleBatch, schema: pa.Schema) -> dict[str, pa.Array]: ...

    @abstractmethod
    def fits(self, manifest: Manifest) -> bool:
        """Whether a build with its columns and its sources' formats is of this kind."""

    def tokens(self, batch: pa.RecordBatch) -> WrittenTokens | None:
        """`None` unless the kind is `tokenized`."""
        return None

    @abstractmethod
    def headline(self, manifest: Manifest) -> str:
        """The card's first words."""

    def count_notes(self, manifest: Manifest) -> Iterator[str]:
        """The card's paragraphs under its table of splits."""
        yield from ()

    @abstractmethod
    def trainer_sections(self, manifest: Manifest, build: Path) -> Iterator[str]:
        """The card's paragraphs for each trainer that fits."""
