"""The tasks behind `<name>_annotations`. A new annotator is a class and an entry in `ANNOTATORS`.

Each annotator's table is cached by itself, so that a new evaluation file does not redo the others.
Those that a shard lacks are made in one call, which reads its conversations once. An annotator that
depends on what other sources hold is not listed here: selection runs it, through the same cache.
"""

from collections import Counter
from collections.abc import Sequence

from dataprep_assets.annotations.annotator import Annotator, ConversationShard
from dataprep_assets.annotations.evaluation_overlap import EvaluationOverlap
from dataprep_assets.annotations.findings import Findings
from dataprep_assets.annotations.record import AnnotationsRecord, EvaluationRecord
from dataprep_assets.annotations.row_keys import RankKeys, RowKeys
from dataprep_assets.annotations.sentences import Sentences
from dataprep_assets.annotations.user_function import UserFunction
from dataprep_assets.cache.arrow import to_numpy
from dataprep_assets.cache.code_version import cache_key
from dataprep_assets.cache.records import TaskOutput
from dataprep_assets.cache.store import Receipt, Shard, Store
from dataprep_assets.conversations.record import ConversationsRecord
from dataprep_assets.execution.tasks import Runner, Task
from dataprep_assets.origins import Origins
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.recipe.time_limit import working_on

ANNOTATORS: tuple[type[Annotator], ...] = (
    RowKeys,
    RankKeys,
    Sentences,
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
    work = [(origins, shard, annotators) for origins, shard in shards]
    made = annotate_shards(f"{source.name}: annotating", work, runner)
    outputs = [
        TaskOutput(
            origins=origins,
            shards=[receipt.shards[0].at(shard.row_offset) for receipt in receipts],
            counts={"rows": shard.rows},
            fresh=any(receipt.fresh for receipt in receipts),
        )
        for (origins, shard), receipts in zip(shards, made, strict=True)
    ]
    valid = Counter[str]()
    for origins, table in conversations.tables(runner.store):
        valid.update(origins.counts(to_numpy(table["row"].filter(table["reason"].is_null()))))
    names = [each.name for each in annotators]
    record = AnnotationsRecord(outputs=outputs, annotators=names, valid_rows=valid)
    for each in annotators:
        tables = (table for _, table in record.tables_of(each.name, runner.store))
        record = record.model_copy(update=each.summary(source, tables))
    return record


def annotate_shards(
    title: str, work: Sequence[tuple[Origins, Shard, Sequence[Annotator]]], runner: Runner
) -> list[list[Receipt]]:
    """For each shard, the receipt of each of its annotators."""
    keyed = [
        {cache_key(type(a).__module__, a.name, a, shard.checksum): a for a in annotators}
        for _, shard, annotators in work
    ]
    receipts = runner.finished([key for own in keyed for key in own], Receipt)
    calls = [
        (origins.label, _annotate_shard, (runner.store, shard, origins, due))
        for (origins, shard, _), own in zip(work, keyed, strict=True)
        if (due := {key: annotator for key, annotator in own.items() if key not in receipts})
    ]
    for fresh in runner.each(title, calls):
        receipts |= {receipt.key: receipt for receipt in fresh}
    return [[receipts[key] for key in own] for own in keyed]


def _annotate_shard(
    store: Store, shard: Shard, origins: Origins, due: dict[str, Annotator]
) -> list[Receipt]:
    opened = ConversationShard(store, shard, origins)
    with working_on(origins):
        return [Task(a.name, key, _write_table, (a, opened))(store) for key, a in due.items()]


def _write_table(store: Store, key: str, annotator: Annotator, shard: ConversationShard) -> Receipt:
    table = annotator.annotate(shard)
    return Receipt(shards=[store.write(key, table, row_offset=shard.row_offset)])
