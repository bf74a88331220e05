"""Format detection from a file's first records, or the mapping that it needs."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from dataprep_assets.conversations.conversion import record_maker
from dataprep_assets.conversations.detection.format_fit import known_columns, voted_formats
from dataprep_assets.conversations.detection.setting_lines import list_line, setting_lines
from dataprep_assets.conversations.detection.unfit_rows import advice_for
from dataprep_assets.conversations.formats import FORMATS, Format, without_ignored
from dataprep_assets.conversations.model import as_json
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.source import Shape, Source
from dataprep_assets.recipe.time_limit import Overdue
from dataprep_assets.sources.model import Reader, Record
from dataprep_assets.sources.readers import read_records
from dataprep_assets.sources.sizes import size_of

SAMPLE_ROWS = 200
_SAMPLE_BYTES = 32 << 20
Wanted = list[tuple[str, tuple[str, ...]]]
"""Settings, each with the columns of which a file has to have one."""


class UndecidedFormat(DataprepError):
    """A file whose columns fit no format, or several."""

    def __init__(self, message: str, lines: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.lines = lines
        """Settings in YAML, any one of which settles it."""


def detect_format(reader: Reader, source: Source, folder: Path) -> str | None:
    """The format of a file, or `None` if it has no record that could show one."""
    if source.format != "auto" and source.format not in FORMATS:
        raise RecipeError(
            f"There is no format `{source.format}`. Choose auto, {', '.join(FORMATS)}."
        )
    records = _records(reader, source, folder)
    sample = _sample(records)
    if not sample:
        return None if source.format == "auto" else source.format
    found = list(dict.fromkeys(name for record in sample for name in record))
    listed = ", ".join(map(repr, found[:30])) + f" and {len(found) - 30} more" * (len(found) > 30)
    has = f"gives, through {source.transform}," if source.transform else "has"
    where = f"{reader.file.label} {has} the columns {listed or '(none)'}"
    names = voted_formats(sample, source)
    nests = len(names) == 1 and FORMATS[names[0]].split  # Its columns are not all in sight.
    wanted = [] if nests else _required(source) + _suspect(source, found)
    if absent := _absent(wanted, set(found), records):
        near = get_close_matches(absent[1], found, n=1)
        hint = f" Did you mean `{near[0]}`?" if near else ""
        raise DataprepError(f"{where}, but `{absent[0]}` names `{absent[1]}`.{hint}")
    if not names:
        advice, lines = advice_for(sample, source)
        raise UndecidedFormat("\n".join((f"{where}, which fit no format.", *advice)), lines)
    if len(names) > 1:
        raise _fits_several(names, source, where, found)
    sample = [without_ignored(record, source) for record in sample]
    if answers := _rival_answers(sample, FORMATS[names[0]], source):
        lines = [setting_lines({"columns": {"answer": answer}}, source)[0] for answer in answers]
        choice = f"Choose one in its source: `{'` or `'.join(lines)}`."
        raise UndecidedFormat(f"{where}, with several answers. {choice}", lines)
    return names[0]


def _records(reader: Reader, source: Source, folder: Path) -> Iterator[Record]:
    """As a format will see them."""
    make = record_maker(source, folder)
    for row, record in read_records(reader):
        try:
            yield from () if isinstance(record, Rejected) else make(record)
        except Rejected:
            continue
        except Overdue as overdue:
            raise overdue.at(row) from None


def _fits_several(names: tuple[str, ...], shape: Source, where: str, found: list[str]) -> Exception:
    prompts = [FORMATS[name].columns(shape)["prompt"] for name in names]
    parts = [column for column in found if any(column in prompt for prompt in prompts)]
    (joined,) = setting_lines({"columns": {"prompt": parts}}, shape)
    spare = ([*shape.ignore, *(c for c in parts if c not in prompt)] for prompt in prompts)
    ignoring = [list_line("ignore", columns) for columns in spare]
    problem = (
        f"{where}, which fit {' and '.join(names)}. Keep all of the prompt with `{joined}`, or "
        f"leave some out with `{'` or `'.join(ignoring)}`."
    )
    return UndecidedFormat(problem, [joined, *ignoring])


def _sample(records: Iterator[Record]) -> list[Record]:
    sample, size = [], 0
    for record in islice(records, SAMPLE_ROWS):
        sample.append(record)
        if (size := size + size_of(record)) > _SAMPLE_BYTES:
            break
    return sample


def _rival_answers(sample: list[Record], chosen: Format, shape: Shape) -> list[str]:
    """Columns that give one row different answers, such as a solution and its final result."""
    if shape.columns.answer is not None or chosen.recognizes or "messages" in chosen.needs:
        return []
    names = chosen.columns(shape).get("answer", ())
    for record in sample:
        given = {name: record[name] for name in names if record.get(name) is not None}
        settled = shape.format != "auto" and not given.keys().isdisjoint(names[:1])
        if not settled and len(set(map(as_json, given.values()))) > 1:
            return list(given)
    return []


def _required(shape: Shape) -> Wanted:
    # Prompt columns are joined, so each has to exist, though Alpaca's `input` is optional by
    # convention.
    wanted: Wanted = [("converters", (name,)) for name in shape.converters]
    prompt = shape.columns.prompt or ()
    wanted += [
        ("columns.prompt", (name,)) for name in prompt if name != "input" or len(prompt) == 1
    ]
    for part in ("messages", "answer", "text", "segments", "chosen", "rejected", "label"):
        if names := getattr(shape.columns, part):
            wanted.append((f"columns.{part}", names))
    if shape.chain:
        wanted += [("chain.id", (shape.chain.id,)), ("chain.parent", (shape.chain.parent,))]
    return wanted


def _suspect(source: Source, found: list[str]) -> Wanted:
    """Columns that a file may lack, unless it has one that nothing reads by nearly that name."""
    optional = {
        "filters.include": source.filters.include,
        "filters.exclude": source.filters.exclude,
        "keep_columns": source.keep_columns,
        **{f"columns.{part}": names or () for part, names in source.columns},
    }
    if not any(optional.values()):
        return []
    named = {name for names in optional.values() for name in names} | set(source.kept_fields())
    unread = set(found) - named - known_columns(source)
    return [
        (key, (name,))
        for key, names in optional.items()
        for name in names
        if get_close_matches(name, unread, cutoff=0.82)
    ]


def _absent(wanted: Wanted, found: set[str], rest: Iterator[Record]) -> tuple[str, str] | None:
    """A setting and the column it names that no record has: a typo that would go unnoticed."""
    for key, names in wanted:
        # JSON rows may leave a key out, so the sample alone cannot prove it absent.
        while found.isdisjoint(names):
            if (record := next(rest, None)) is None:
                return key, names[0]
            found.update(record)
    return None
