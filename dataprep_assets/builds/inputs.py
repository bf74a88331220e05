"""A build's inputs: the prepared sources, the evaluation indexes and the tokenizer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dataprep_assets.annotations.record import AnnotationsRecord, EvaluationRecord
from dataprep_assets.builds.manifest import Amount, FileHash, SourceCounts
from dataprep_assets.conversations.record import ConversationsRecord
from dataprep_assets.errors import DataprepError
from dataprep_assets.recipe.source import Source
from dataprep_assets.selection.example_pool import ShardGroup
from dataprep_assets.sources.model import SourceRecord
from dataprep_assets.tokenization.record import TokensRecord
from dataprep_assets.tokenization.vocabulary import LoadedTokenizer


@dataclass(frozen=True)
class PreparedSource:
    """One source with its assets' records. A blocked run may lack the last two."""

    source: Source
    files: SourceRecord
    conversations: ConversationsRecord
    tokens: TokensRecord | None
    annotations: AnnotationsRecord | None

    def groups(self) -> list[ShardGroup]:
        shards, name = self.conversations.shards(), self.source.name
        tokens = [s for _, s in self.tokens.shards()] if self.tokens else [None] * len(shards)
        annotations = self.annotations.by_annotator() if self.annotations else [{}] * len(shards)
        return [
            ShardGroup(
                source=name, origins=origins, conversations=shard, tokens=ids, annotations=more
            )
            for (origins, shard), ids, more in zip(shards, tokens, annotations, strict=True)
        ]

    def counts(self) -> SourceCounts:
        """What is known of it before the training set is chosen."""
        records = [record for record in (self.conversations, self.tokens) if record]
        read, made = self.conversations.counts, self.tokens.counts if self.tokens else {}
        amount = {name: made.get(name, 0) for name in Amount.model_fields}
        return SourceCounts(
            files=file_hashes(self.files),
            commit=self.files.commit,
            formats=self.conversations.format_names,
            unused_columns=self.conversations.unused_columns,
            rows_read=read["rows"],
            rows_unread=read["unread"],
            rows_kept=made.get("kept_rows", 0)
            if self.tokens
            else read["rows"] - sum(self.conversations.reasons.values()),
            rejected=sum((Counter(record.reasons) for record in records), Counter()),
            repairs=sum((Counter(record.repairs) for record in records), Counter()),
            findings=self.annotations.findings if self.annotations else {},
            splits={"train": Amount(**amount)},
            share_asked=self.source.share,
        )


@dataclass(frozen=True)
class Inputs:
    sources: Sequence[PreparedSource]
    evaluations: dict[str, EvaluationRecord]
    tokenizer: LoadedTokenizer

    def groups(self) -> list[ShardGroup]:
        return [group for prepared in self.sources for group in prepared.groups()]

    def evaluation_files(self) -> list[str]:
        return [file.label for record in self.evaluations.values() for file in record.files]


def file_hashes(record: SourceRecord) -> list[FileHash]:
    return [FileHash(name=file.label, size=file.size, checksum=file.hash) for file in record.files]


def require_filter_columns(sources: Sequence[PreparedSource]) -> None:
    """Refuse a filter that cannot have left out any row, as after a column was renamed."""
    if any(prepared.conversations.counts["unread"] for prepared in sources):
        return  # The column may be in the rows past a `limit`.
    found = {column for prepared in sources for column in prepared.conversations.filtered_on}
    annotated = {name for p in sources if p.annotations for name in p.annotations.columns}
    for prepared in sources:
        source, unread = prepared.source, prepared.conversations.unused_columns
        if late := sorted(annotated.intersection(source.filters.exclude_from) - found):
            raise DataprepError(
                f"`filters.exclude_from` of `{source.name}` names `{late[0]}`, a column from "
                "`annotate`. It reads only a row's own columns, before any of the row is stored. "
                "Use `exclude`, or add the column in a `transform`."
            )
        known = found | annotated
        for key in ("include", "exclude", "where", "exclude_from"):
            if absent := [name for name in getattr(source.filters, key) if name not in known]:
                others = f" Its unread columns are {', '.join(unread[:10])}." if unread else ""
                raise DataprepError(
                    f"`filters.{key}` of `{source.name}` names the column `{absent[0]}`, which no "
                    f"row of any source has.{others}"
                )
