"""From a file's rows to conversations: transform, filter, convert, and join chains."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from dataprep_assets.conversations.column_paths import with_paths
from dataprep_assets.conversations.formats import FORMATS, Converter, Format, without_ignored
from dataprep_assets.conversations.formats.prompt import as_prompt
from dataprep_assets.conversations.linking.message_threads import Converted, follow_threads
from dataprep_assets.conversations.linking.parent_chains import Link, follow_chains
from dataprep_assets.conversations.model import Conversation, Kind
from dataprep_assets.conversations.rules.column_filters import AmbiguousDate, reviewed
from dataprep_assets.conversations.rules.reviewed import without_reviewed
from dataprep_assets.conversations.rules.row_rules import Rules
from dataprep_assets.conversations.rules.transform import transformed
from dataprep_assets.conversations.split_names import COLUMNS, PATHS, split_of_row
from dataprep_assets.conversations.unread.collector import Collector
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.functions import load_function
from dataprep_assets.recipe.review import decision_key, excluded_hashes
from dataprep_assets.recipe.source import Source
from dataprep_assets.recipe.time_limit import Overdue
from dataprep_assets.sources.ids import id_text
from dataprep_assets.sources.model import FaultyCells, Record, Records


def needs_whole_file(source: Source, name: str | None) -> bool:
    """Whether its rows refer to each other, so that one task has to read them all."""
    return bool(source.chain) or FORMATS[name or "messages"].one_message_per_row


def collector_for(source: Source, name: str, tried: Source | None = None) -> Collector:
    """Settings that are only `tried` on the source turn no column down."""
    format, reading = FORMATS[name], tried or source
    used = {*reading.named_columns(), *reading.column_paths(), *COLUMNS}
    return Collector(source.ignore + PATHS, used | _turned_down(source, format), format.kind)


def _turned_down(source: Source, format: Format) -> set[str]:
    """The columns that the recipe has switched off, and the answers that it has chosen against."""
    usual = format.needs | format.reads
    parts = [part for part, names in source.columns if names == ()]
    parts += ["answer"] * (source.format != "auto" or bool(source.columns.answer))
    # The rest of a column that a dotted path reaches into is still judged.
    entered = {path.partition(".")[0] for path in source.column_paths()}
    return {name for part in parts for name in usual.get(part, (part,))} - entered


def record_maker(
    source: Source, folder: Path, format: Format | None = None
) -> Callable[[Record], list[Record]]:
    """What makes a row's records: the `transform`, then the format's split, then dotted paths."""
    function = source.transform and load_function(source.transform, folder)
    split, paths = format and format.split, source.column_paths()

    def records_of(row: Record) -> list[Record]:
        records = transformed(str(source.transform), function, row) if function else [row]
        if split and not (records := [one for record in records for one in split(record)]):
            raise Rejected(Reason.MISSING_FIELD, "the row holds no example")
        return [with_paths(record, paths) for record in records] if paths else records

    return records_of


def conversations_of(
    rows: Records,
    source: Source,
    folder: Path,
    name: str | None,
    repairs: Counter[str],
    unread: Collector | None = None,
) -> Iterator[Converted]:
    """Each record of each row, in order, with its conversation or the reason that it has none."""
    unread = unread or collector_for(source, name or "messages")
    convert = Converter(name or "messages", source, repairs, unread)
    rules = Rules(source, folder, repairs)
    records_of, paths = record_maker(source, folder, convert.format), source.column_paths()
    reshapes = source.transform or convert.format.split or paths
    linked, excluded = needs_whole_file(source, name), excluded_hashes(folder)

    def one(row: int, record: Record, inherited: Record | None = None) -> Converted:
        columns, conversation = inherited | record if inherited else record, None
        try:
            if rules.active:
                rules.before(columns, inherited if source.transform else None)
                record = rules.converted(record)
                columns = inherited | record if inherited else record
            made = convert(record)
            made.split = split_of_row(without_ignored(columns, source))
            if rules.active:
                rules.after(columns, made)
                if not linked:
                    rules.on_whole_chat(made)
            conversation = made
        except Rejected as rejected:
            return row, columns, rejected.with_traceback(None)
        except Overdue as overdue:
            raise overdue.at(row) from None
        except AmbiguousDate as error:
            raise AmbiguousDate(f"row {row}: {error}") from None
        finally:
            unread.settle(row, record, conversation)
        return row, columns, conversation

    def converted() -> Iterator[Converted]:
        for row, record in rows:
            if type(record) is FaultyCells:
                record = record.checked(partial(_may_be_read, source, convert.format))
            if isinstance(record, Rejected):
                legible = with_paths(record.columns or {}, paths)
                yield row, legible, rules.reason_for_broken(record, legible)
            elif excluded and (key := excluded.get(decision_key(record))):
                yield row, with_paths(record, paths), reviewed(key)
            elif not reshapes:
                yield one(row, record)
            else:
                # Filters and kept columns still see what a transform does not pass on.
                inherited = with_paths(record, paths)
                try:
                    records = records_of(record)
                except Rejected as rejected:
                    yield (
                        row,
                        inherited,
                        rules.reason_for_broken(rejected.with_traceback(None), inherited),
                    )
                except Overdue as overdue:
                    raise overdue.at(row) from None
                else:
                    yield from (one(row, part, inherited) for part in records)

    made = _linked(converted(), source, convert.format, rules, repairs) if linked else converted()
    return without_reviewed(made, source, excluded) if excluded else made


def _may_be_read(source: Source, format: Format, column: str) -> bool:
    """The user's functions, and the formats that are told by their values, may read any column."""
    named = {*source.named_columns(), *source.converters}
    if column in source.ignore and column not in named:
        return False
    if source.transform or source.filters.function or format.recognizes:
        return True
    names = chain(named, COLUMNS, *format.columns(source).values())
    return any(column in (name, name.partition(".")[0]) for name in names)


def _linked(
    converted: Iterable[Converted],
    source: Source,
    format: Format,
    rules: Rules,
    repairs: Counter[str],
) -> Iterator[Converted]:
    results: Iterator[Conversation | Rejected]
    if (linking := source.chain) and not format.one_message_per_row:
        links = [
            Link(row, id_text(record.get(linking.id)), id_text(record.get(linking.parent)), result)
            for row, record, result in converted
        ]
        numbers = [link.row for link in links]
        results = follow_chains(links, source, repairs)
    else:
        rows = list(converted)
        numbers, results = [row for row, _, _ in rows], follow_threads(rows, source, repairs)
    for row, result in zip(numbers, results, strict=True):
        try:
            if isinstance(result, Conversation):
                result = as_prompt(result) if format.kind is Kind.PROMPT else result
                rules.on_whole_chat(result)
        except Rejected as rejected:
            yield row, {}, rejected.with_traceback(None)
        except Overdue as overdue:
            raise overdue.at(row) from None
        else:
            yield row, {}, result
