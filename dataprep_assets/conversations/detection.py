"""Choosing a file's format from its first records, or saying what mapping it needs."""

from collections import Counter
from itertools import islice

from dataprep_assets.conversations.formats import FORMATS, Format
from dataprep_assets.conversations.messages import pick, truth
from dataprep_assets.conversations.model import Kind
from dataprep_assets.errors import DataprepError, RecipeError
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.source import Shape
from dataprep_assets.sources.model import Reader, Record
from dataprep_assets.sources.readers import read_records

SAMPLE_ROWS = 200


def known_columns(shape: Shape) -> frozenset[str]:
    """Every name by which a table's header can be recognized."""
    parts = (f.columns(shape).values() for f in FORMATS.values())
    return frozenset(name for part in parts for names in part for name in names)


def detect_format(reader: Reader, shape: Shape) -> str | None:
    """The format of a file, or `None` if it starts with no record that could show one."""
    if shape.format != "auto" and shape.format not in FORMATS:
        raise RecipeError(
            f"There is no format `{shape.format}`. Choose auto, {', '.join(FORMATS)}."
        )
    records = (record for _, record in read_records(reader) if not isinstance(record, Rejected))
    sample = list(islice(records, SAMPLE_ROWS))
    if not sample:
        return None if shape.format == "auto" else shape.format
    found = list(dict.fromkeys(name for record in sample for name in record))
    where = f"{reader.file.label} has the columns {', '.join(map(repr, found[:30])) or '(none)'}"
    for part in ("messages", "prompt", "answer", "text", "segments", "chosen", "rejected", "label"):
        named = getattr(shape.columns, part)
        missing = [name for name in named if name not in found]
        # Prompt columns are joined, so each has to exist; other lists are alternatives.
        # Alpaca's `input` alone is optional by convention.
        if missing and (len(missing) == len(named) or (part == "prompt" and missing != ["input"])):
            raise DataprepError(f"{where}, but `columns.{part}` names `{missing[0]}`.")
    if shape.format != "auto":
        return shape.format
    votes = Counter(_format_of(record, shape) for record in sample)
    del votes[()]
    names = votes.most_common(1)[0][0] if votes else ()
    if len(names) == 1:
        return names[0]
    if names:
        raise DataprepError(f"{where}, which fit {' and '.join(names)}. Choose with `format:`.")
    first, last = (found[0], found[-1]) if len(found) > 1 else ("<column>", "<column>")
    raise DataprepError(
        f"{where}, which fit no format. Say in its source what they hold, for example\n"
        f"  columns: {{prompt: {first}, answer: {last}}}\n"
        "or `columns: {messages: <column>}` for lists of messages, `{text: <column>}` for raw text."
    )


def _format_of(record: Record, shape: Shape) -> tuple[str, ...]:
    """The preferred format that fits a record; several where the choice would change the prompt."""
    given = {part for part in shape.columns.model_fields_set if getattr(shape.columns, part)}
    fitting = {
        name: candidate
        for name, candidate in FORMATS.items()
        if given <= set(candidate.columns(shape)) and _fits(candidate, record, shape)
    }
    prompts = {
        name: {column for column in candidate.columns(shape)["prompt"] if column in record}
        for name, candidate in fitting.items()
        if "prompt" in candidate.needs
    }
    if not fitting or next(iter(fitting)) not in prompts:
        return tuple(fitting)[:1]
    everything = set().union(*prompts.values())
    return tuple(name for name in prompts if prompts[name] == everything)[:1] or tuple(prompts)


def _fits(candidate: Format, record: Record, shape: Shape) -> bool:
    columns = candidate.columns(shape)

    def has(part: str) -> bool:
        names = getattr(shape.columns, part) or candidate.needs.get(part) or columns[part]
        return any(name in record for name in names)

    if candidate.kind is Kind.LABELLED:
        # A class number in a `label` column does not make preference data.
        label = pick(record, columns["label"])
        boolean = truth(label) is not None and (str(label).isalpha() or bool(shape.columns.label))
        return boolean and (has("messages") or (has("prompt") and has("answer")))
    if candidate.kind is Kind.TEXT and not shape.columns.text:
        # Beside a question or an answer, `text` may be either half of a chat.
        return has("text") and not (known_columns(shape) - {"text"}) & set(record)
    return all(map(has, candidate.needs))
