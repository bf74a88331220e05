"""The settings of one source: where its files are, and how their rows read."""

import codecs
import re
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    FiniteFloat,
    JsonValue,
    PlainSerializer,
    Secret,
    model_validator,
)

from dataprep_assets.quoting import printable
from dataprep_assets.recipe.base import Column, Count, Name, OneOrMore, Settings, or_just
from dataprep_assets.recipe.secrets import public_location
from dataprep_assets.recipe.shared import Shared
from dataprep_assets.recipe.slices import Slice

Role = Literal["system", "developer", "user", "assistant", "tool", "function_call"]
Location = Annotated[str, PlainSerializer(public_location)]


def _codec(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("unknown encoding; try utf-16, cp1252, cp932 or gb18030") from None
    return codecs.lookup(name).name.removesuffix("-sig")


def _asset_key(key: str) -> str:
    if not re.fullmatch(r"[\w.-]+(/[\w.-]+)*", key, re.ASCII):
        raise ValueError(
            "write an asset's key as in warehouse/tickets, with ASCII letters, digits, `_`, `-` "
            "and `.` in its parts"
        )
    return key


class Hub(Settings):
    """A data set on the Hugging Face Hub, or a folder laid out as one."""

    id: str
    """The data set's id, or the folder."""
    split: str = "train"
    """The split to read."""
    revision: str | None = None
    """A branch, tag or commit."""
    config: str | None = None
    """The configuration's name."""
    data_files: OneOrMore[Location] = ()
    """Read only these of its files."""


class Reading(Settings):
    """How a file becomes records."""

    file_type: str | None = None
    """`json`, `jsonl`, `csv`, `tsv`, `xlsx`, `parquet`, `arrow` or `txt`. Default: its suffix."""
    encoding: Annotated[str, AfterValidator(_codec)] = "utf-8"
    """The encoding of text files."""
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    """The CSV delimiter. By default, the one that yields the header."""
    quoting: Literal["auto", "csv", "none"] = "auto"
    """Whether quotes enclose cells or are text. `auto` is `csv`, but a TSV has to show which."""
    sheet: str | None = None
    """The sheet of a workbook."""
    documents: Literal["file", "paragraph", "line"] = "file"
    """What one document is in a text file."""
    field: Column | None = None
    """The key that lists the rows, in a file that is one JSON object."""

    @property
    def finds_rows(self) -> bool:
        """Whether rows are looked for in one JSON object that no `field` is named for."""
        return True


class Files(Reading):
    """Where files are."""

    name: Name = ""
    """Names the assets. By default, the file's stem."""
    path: OneOrMore[Location] = ()
    """A file, folder, glob or fsspec URL, or a list of them."""
    hub: Annotated[Hub, or_just("id")] | None = None
    """A Hub data set, in place of `path`."""
    storage_options: dict[str, Secret[JsonValue]] = {}
    """Options for fsspec. They are never recorded."""

    @model_validator(mode="after")
    def _located_and_named(self) -> Self:
        if bool(self.path) == bool(self.hub):
            raise ValueError("give either `path` or `hub`")
        if not self.name:
            self.__dict__["name"] = default_name(self.hub.id if self.hub else self.path[0])
        return self

    @property
    def is_remote(self) -> bool:
        return bool(self.hub) or any("://" in path for path in self.path)


def default_name(location: str) -> str:
    """The stem of the last part of a path that has no wildcard."""
    shown = printable(public_location(location))
    parts = PurePosixPath(
        re.sub(r"^[\w+.-]+://[^/]*|#.*", "", shown) if "://" in shown else shown
    ).parts
    stems = [re.sub(r"(?i)\.(gz|gzip|zstd?)$", "", part) for part in parts if "*" not in part]
    return (PurePosixPath(stems[-1]).stem.strip("./") if stems else "") or "data"


class Columns(Settings):
    """The columns that hold each part of a row, by name or dotted path. `[]` reads none."""

    messages: OneOrMore[Column] | None = None
    """The list of messages."""
    system: OneOrMore[Column] | None = None
    """The system text."""
    tools: OneOrMore[Column] | None = None
    """The tool definitions."""
    images: OneOrMore[Column] | None = None
    """The row's [images](guide-images.md), as paths or bytes."""
    prompt: OneOrMore[Column] | None = None
    """The columns that are joined into the user's message."""
    answer: OneOrMore[Column] | None = None
    """The assistant's answer, to a prompt or after the messages."""
    reasoning: OneOrMore[Column] | None = None
    """The reasoning before that answer."""
    history: OneOrMore[Column] | None = None
    """Earlier turns, as `[user, assistant]` pairs."""
    text: OneOrMore[Column] | None = None
    """A raw document."""
    segments: OneOrMore[Column] | None = None
    """Ready-made text, as `{label, text}` segments."""
    chosen: OneOrMore[Column] | None = None
    """The better answer of a pair."""
    rejected: OneOrMore[Column] | None = None
    """The worse answer of a pair."""
    label: OneOrMore[Column] | None = None
    """Whether a completion is desirable."""
    choices: OneOrMore[Column] | None = None
    """A question's choices: one column that lists them, or a column for each."""
    template_arguments: OneOrMore[Column] | None = None
    """The row's own variables for the chat template."""
    train: OneOrMore[Column] | None = None
    """A list with a flag for each message or answer, which is false on those that are masked."""
    conversation_id: OneOrMore[Column] | None = None
    """Where a row is one message: the chat that it belongs to."""
    order: OneOrMore[Column] | None = None
    """Where a row is one message: a number or time that orders it in its chat."""


class MessageKeys(Settings):
    """The keys inside one message, where they are not the usual ones."""

    role: OneOrMore[str] = ("role", "from")
    """Who speaks."""
    content: OneOrMore[str] = ("content", "value", "text")
    """What is said."""
    reasoning: OneOrMore[str] = ("reasoning_content", "reasoning", "thinking")
    """The reasoning before it."""
    train: OneOrMore[str] = ("train",)
    """A boolean that overrides the `train` settings for this message."""
    mask: OneOrMore[str] = ("masked",)
    """A boolean that is true on a message that is not trained."""
    train_spans: OneOrMore[str] = ("train_detail",)
    """A list of `{begin_offset, end_offset, train}` character ranges, ends included."""


class Chain(Settings):
    """Rows of one file that continue each other."""

    id: Column = "id"
    """The column with a row's id."""
    parent: Column = "parent_id"
    """The column with the id of the row before."""
    leaves_only: bool = False
    """Yield a conversation only for rows that nothing continues."""


class Shape(Settings):
    """How a record becomes a conversation."""

    format: str = "auto"
    """The rows' format. `auto` decides for each file, and shows its choice."""
    columns: Columns = Columns()
    """The columns to read, where they are not the format's usual ones."""
    image_folder: str | None = None
    """The folder that holds the images which rows name. By default, the data file's."""
    separator: str = "\n\n"
    """What joins several prompt columns."""
    join_blank: bool = False
    """Join blank prompt columns too."""
    message_keys: MessageKeys = MessageKeys()
    """The keys inside one message."""
    roles: dict[Column, Role] = {}
    """More names for roles, such as `{customer: user}`."""
    merge_repeated_roles: bool = False
    """Join consecutive messages of one role, instead of rejecting the row."""
    split_thinking: bool = False
    """Also read `<reasoning>` and `<|begin_of_thought|>` as reasoning, and strip it, as axolotl."""
    drop_reasoning: bool = False
    """Remove the reasoning of every answer."""
    chain: Chain | None = None
    """Follow parent ids from row to row."""
    converters: dict[Column, OneOrMore[str]] = {}
    """For a column: `clean_mrl`, `json`, `last_candidate` or `module:function`."""
    keep_columns: OneOrMore[Column] = ()
    """Columns to copy into the provenance table."""
    ignore: OneOrMore[Column] = ()
    """Keys that are known and not wanted: names, dotted paths or patterns such as `debug_*`."""
    transform: str | None = None
    """Your `module:function`, from one record to any number of records."""
    depends_on: OneOrMore[str] = ()
    """Other files, folders or globs that your functions read or import. An edit rebuilds."""


class Rank(Settings):
    """How rows with the same prompt compete."""

    by: Column
    """The column, or one from `annotate`, with a number or a boolean. Higher is better."""
    keep: Literal["best", "pairs"] = "best"
    """Train the best answer, or make a preference pair of the best and the worst."""
    min: FiniteFloat | None = None
    """Leave out a prompt whose best answer is under this."""
    margin: Annotated[FiniteFloat, Field(ge=0)] = 0
    """How far apart a pair's two numbers have to be. They always have to differ."""

    @model_validator(mode="after")
    def _margin_of_pairs(self) -> Self:
        if self.margin and self.keep != "pairs":
            raise ValueError("`margin` does nothing without `keep: pairs`")
        return self


class Source(Shared, Shape, Files):
    """A set of files that are read and labelled alike."""

    deps: Annotated[OneOrMore[Annotated[str, AfterValidator(_asset_key)]], Field(exclude=True)] = ()
    """Your own Dagster assets that it stands below in the lineage, such as `warehouse/tickets`."""
    slice: Slice | None = None
    """Read only a range of its rows. `limit` then counts from its start."""
    annotate: str | None = None
    """Your `module:function`, from a batch of conversations to a mapping of columns for each."""
    limit: Count | None = None
    """Read only the first rows, for a quick trial."""
    split: Literal["train", "validation", "test"] | None = None
    """Put the whole source in one split, whatever its files or its `split` column are named."""
    rank: Annotated[Rank, or_just("by")] | None = None
    """Of its rows with the same prompt, keep [the best answer](curation.md#ranking)."""
    cap: Count | None = None
    """Train on at most this many of its rows."""
    cap_per: Column | None = None
    """Apply `cap` to each value of this column."""
    cap_prefer: Column | None = None
    """Let `cap` keep the highest numbers in this column, or the `longest_answer`."""
    repeat: Annotated[float, Field(gt=0, le=1_000_000)] = 1
    """How often its training rows appear. 1.5 repeats half of them."""
    share: Annotated[float, Field(gt=0, le=1)] | None = None
    """Its target share of the training split, measured as `mix_by` says."""

    @model_validator(mode="after")
    def _one_way_to_mix(self) -> Self:
        if self.share is not None and self.repeat != 1:
            raise ValueError("give `share` or `repeat`, not both")
        if self.split in ("validation", "test") and (self.cap or self.share or self.repeat != 1):
            raise ValueError("`cap`, `repeat` and `share` act on the training side only")
        if not self.cap and (self.cap_per or self.cap_prefer):
            raise ValueError("`cap_per` and `cap_prefer` do nothing without `cap`")
        return self

    @property
    def finds_rows(self) -> bool:
        """A `transform` is given the whole object."""
        return not self.transform

    @property
    def makes_pairs(self) -> bool:
        """Whether each of its rows is one side of a pair, which `rank` completes."""
        return self.rank is not None and self.rank.keep == "pairs"

    def kept_fields(self) -> list[str]:
        """The row's columns that stages after `conversations` need."""
        names = {*self.keep_columns, *(self.layout.columns() if self.layout else ())}
        if self.annotate:  # These filters are applied again, once its columns are known.
            names |= {*self.filters.include, *self.filters.exclude, *self.filters.where}
        prefer = None if self.cap_prefer == "longest_answer" else self.cap_prefer
        score = self.rank.by if self.rank else None
        return sorted(names.union(filter(None, (self.split_by, self.cap_per, prefer, score))))

    def named_columns(self) -> set[str]:
        """The columns that settings name for other ends than to be a part of the conversation."""
        chain = (self.chain.id, self.chain.parent) if self.chain else ()
        return {*self.kept_fields(), *self.filters.columns(), *chain}

    def column_paths(self) -> list[str]:
        """The dotted paths among all the columns that settings name."""
        mapped = (name for names in vars(self.columns).values() for name in names or ())
        return sorted(n for n in {*mapped, *self.named_columns(), *self.converters} if "." in n)


def settings_of(settings: Settings, part: type[Settings]) -> dict[str, Any]:
    """The part of some settings that one stage reads, ready to be hashed."""
    return settings.model_dump(mode="json", include=set(part.model_fields))
