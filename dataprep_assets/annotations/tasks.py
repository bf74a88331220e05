"""The tasks behind `<name>_annotations`. A new annotator is a class and an entry in `ANNOTATORS`.

Each annotator's table is cached by itself, so that a new evaluation file does not redo MinHash.
Those that a shard lacks are made in one call, which reads its conversations once.
"""

from collections import Counter
from collections.abc import Sequence

from dataprep_assets.annotations.annotator import Annotator, ConversationShard
from dataprep_assets.annotations.evaluation_overlap import EvaluationOverlap
from dataprep_assets.annotations.findings import Findings
from dataprep_assets.annotations.minhash import MinHashBands
from dataprep_assets.annotations.prefix_keys import PrefixKeys
from dataprep_assets.annotations.record import AnnotationsRecord, EvaluationRecord
from dataprep_assets.annotations.row_keys import RowKeys
from dataprep_assets.annotations.user_function import UserFunction
from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.records import TaskOutput
from dataprep_assets.cache.store import Receipt, Shard, Store
from dataprep_assets.conversations.record import ConversationsRecord
from dataprep_assets.execution.tasks import Runner, Task
from dataprep_assets.reasons import Reason
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source

ANNOTATORS: tuple[type[Annotator], ...] = (
    RowKeys,
    PrefixKeys,
    MinHashBands,
    EvaluationOverlap,
    Findings,
    UserFunction,
)


def annotators_of(recipe: Recipe, source: Source) -> list[Annotator]:
    return [found for kind in ANNOTATORS if (found := kind.for_source(recipe, source)) is not None]


def build_annotations(
    recipe: Recipe,
    source: Source,
    conversations: ConversationsRecord,
    evaluations: Sequence[EvaluationRecord],
    runner: Runner,
) -> AnnotationsRecord:
    annotators = [each.with_evaluations(evaluations) for each in annotators_of(recipe, source)]
    shards = conversations.shards()
    work = [
        {cache_key(type(a).__module__, a.name, a, shard.checksum): a for a in annotators}
        for _, shard in shards
    ]
    receipts = runner.finished([key for own in work for key in own], Receipt)
    calls = [
        (file, _annotate_shard, (runner.store, shard, file, due))
        for (file, shard), own in zip(shards, work, strict=True)
        if (due := {key: annotator for key, annotator in own.items() if key not in receipts})
    ]
    for fresh in runner.each(f"{source.name}: annotating", calls):
        receipts |= {receipt.key: receipt for receipt in fresh}
    outputs = [
        TaskOutput(
            file=file,
            shards=[receipts[key].shards[0].at(shard.row_offset) for key in own],
            counts={"rows": shard.rows},
            fresh=any(receipts[key].fresh for key in own),
        )
        for (file, shard), own in zip(shards, work, strict=True)
    ]
    valid = Counter[str]()
    for output in conversations.outputs:
        rejected = sum(output.counts.get(reason, 0) for reason in Reason)
        valid[output.file] += output.counts["rows"] - rejected
    names = [each.name for each in annotators]
    record = AnnotationsRecord(outputs=outputs, annotators=names, valid_rows=valid)
    for each in annotators:
        tables = (table for _, table in record.tables_of(each.name, runner.store))
        record = record.model_copy(update=each.summary(source, tables))
    return record


def _annotate_shard(
    store: Store, shard: Shard, file: str, due: dict[str, Annotator]
) -> list[Receipt]:
    opened = ConversationShard(store, shard, file)
    return [Task(a.name, key, _write_table, (a, opened))(store) for key, a in due.items()]


def _write_table(store: Store, key: str, annotator: Annotator, shard: ConversationShard) -> Receipt:
    table = annotator.annotate(shard)
    return Receipt(shards=[store.write(key, table, row_offset=shard.row_offset)])
