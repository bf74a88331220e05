"""The stage `<name>_conversations`."""

from collections.abc import Sequence

from dataprep_assets.cache.code_version import code_version
from dataprep_assets.checks import shards
from dataprep_assets.checks.evidence import ShardEvidence
from dataprep_assets.checks.length_bias import length_bias
from dataprep_assets.checks.tiny_images import tiny_images
from dataprep_assets.checks.unread_data import unread_data
from dataprep_assets.checks.verdicts import Check, checks_from
from dataprep_assets.conversations.formats import FORMATS
from dataprep_assets.conversations.model import SCHEMA, Kind
from dataprep_assets.conversations.record import ConversationsRecord
from dataprep_assets.conversations.row_count_audit import reconciled
from dataprep_assets.conversations.shard_redaction import reading_originals
from dataprep_assets.conversations.slicing import refuse_shares_of_a_batch, with_slice_counted
from dataprep_assets.conversations.tasks import build_conversations, conversation_settings
from dataprep_assets.images.tasks import with_images
from dataprep_assets.pipeline.metadata.values import Metadata, TableShape, totals_by_code
from dataprep_assets.pipeline.stage import RunContext
from dataprep_assets.pipeline.stages.base import ShardedStage, readable_files
from dataprep_assets.pipeline.stages.source import SOURCE
from dataprep_assets.recipe.model import Recipe


class ConversationsStage(ShardedStage[ConversationsRecord]):
    name = "conversations"
    description = "The rows as one typed table of messages, whatever their format."
    record = ConversationsRecord
    inputs = (SOURCE,)
    code = build_conversations.__module__

    def settings(self, recipe: Recipe, name: str) -> object:
        decoder = code_version(with_images.__module__)
        return conversation_settings(recipe.source(name), recipe.folder), decoder

    def make(self, run: RunContext, name: str) -> ConversationsRecord:
        files = readable_files(run, SOURCE.of(name))
        source = run.recipe.source(name)
        with reading_originals(source, files.files, run.state.store):
            source = with_slice_counted(source, files, run.runner)
            record = build_conversations(source, run.recipe.folder, files, run.runner)
            refuse_shares_of_a_batch(run.recipe.source(name), record.formats.values())
            if self.is_damaged(self.evidence(run, name, record)):
                return record
            record = with_images(record, source, run.recipe.folder, files, run.runner)
            return reconciled(source, files, record, run.runner)

    def is_whole(self, run: RunContext, record: ConversationsRecord) -> bool:
        return all(map(run.state.store.holds, record.images.pictures if record.images else ()))

    def checks(
        self, recipe: Recipe, name: str
    ) -> Sequence[Check[ShardEvidence[ConversationsRecord]]]:
        stated = recipe.source(name).format
        may_be_logs = stated in ("auto", "messages") or stated.startswith("api_")
        may_be_pairs = stated not in FORMATS or FORMATS[stated].kind is Kind.PAIR
        return checks_from(
            shards.arrow_validity,
            shards.rejected_rows,
            unread_data,
            tiny_images,
            *[shards.unusable_exchanges] * may_be_logs,
            *[length_bias] * may_be_pairs,
        )

    def metadata(self, run: RunContext, name: str, record: ConversationsRecord) -> Metadata:
        rows = record.counts["rows"]
        return {
            "shape": TableShape.of(rows, SCHEMA),
            "format": ", ".join(record.format_names),
            "rows_parsed": record.fresh_rows,
            "rows_reused": rows - record.fresh_rows,
            "rows_unread": record.counts["unread"],
            **totals_by_code("rejected", record.reasons),
            **totals_by_code("repairs", record.repairs),
        }


CONVERSATIONS = ConversationsStage()
