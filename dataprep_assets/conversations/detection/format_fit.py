"""Testing one record against each format."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from dataprep_assets.conversations.formats import FORMATS, Format, without_ignored
from dataprep_assets.conversations.formats.message_rows import is_document
from dataprep_assets.conversations.model import Kind
from dataprep_assets.conversations.values import pick, truth
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.base import fold
from dataprep_assets.recipe.source import Shape, Source
from dataprep_assets.sources.model import Record


def known_columns(shape: Shape) -> frozenset[str]:
    """Every name by which a table's header can be recognized."""
    mapped = (name for _, names in vars(shape.columns).items() for name in names or ())
    parts = (f.columns(shape).values() for f in FORMATS.values() if not f.recognizes)
    usual = (name for part in parts for names in part for name in names)
    return frozenset((*mapped, *usual))


def header_names(source: Source) -> frozenset[str]:
    """The same, with the other columns that a source keeps."""
    return known_columns(source) | set(source.kept_fields())


def voted_formats(sample: Sequence[Record], shape: Shape) -> tuple[str, ...]:
    """The format that most records fit; none, or several where they give different prompts."""
    if shape.format != "auto":
        return (shape.format,)
    votes = Counter(_formats_of(without_ignored(record, shape), shape) for record in sample)
    del votes[()]
    names = votes.most_common(1)[0][0] if votes else ()
    if names == ("messages",) and ("api_messages",) in votes:
        return ("api_messages",)  # It reads plain rows too.
    if names == ("text",) and ("message_rows",) in votes:
        return ("message_rows",)  # Some speakers are roles, so the others need a mapping.
    # One row that has more of a prompt than the usual format reads is reason enough to ask.
    return next((vote for vote in votes if names and set(names) < set(vote)), names)


def _formats_of(record: Record, shape: Shape) -> tuple[str, ...]:
    given = {part for part, names in vars(shape.columns).items() if names and part != "images"}
    prompts: dict[str, set[str]] = {}
    for name, candidate in FORMATS.items():
        is_flat = "prompt" in candidate.needs and not candidate.recognizes
        if (prompts and not is_flat) or not _fits(candidate, record, shape, given):
            continue
        if not is_flat:
            return (name,)
        prompts[name] = set(candidate.columns(shape)["prompt"]) & record.keys()
    if prompts and {"prompt", "answer"} <= given:
        return ("prompt_completion",)  # The formats differ only in those columns.
    everything = set().union(*prompts.values())
    return tuple(name for name in prompts if prompts[name] == everything)[:1] or tuple(prompts)


def _fits(candidate: Format, record: Record, shape: Shape, given: set[str]) -> bool:
    columns = candidate.columns(shape)

    def has(part: str) -> bool:
        mapped = getattr(shape.columns, part) is not None
        names = columns[part] if mapped else candidate.needs.get(part, columns[part])
        return any(name in record for name in names)

    as_text = any("json" in names for names in shape.converters.values())
    mapped_by_hand = given or as_text or shape.message_keys.model_fields_set
    if not given <= columns.keys() or (mapped_by_hand and candidate.rewrite):
        return False
    if (
        candidate.one_message_per_row
        and not (mapped_by_hand or shape.roles)
        and is_document(record)
    ):
        return False
    if candidate.kind is Kind.LABELLED:
        # A class number in a `label` column does not make preference data.
        label = pick(record, columns["label"])
        boolean = truth(label) is not None and (str(label).isalpha() or bool(shape.columns.label))
        return boolean and (has("messages") or (has("prompt") and has("answer")))
    if "text" in candidate.needs and not shape.columns.text:
        # Beside a question or an answer, `text` may be either half of a chat.
        return has("text") and not (known_columns(shape) - {"text"}) & set(record)
    if not all(map(has, candidate.needs)):
        return False
    with suppress(Rejected):
        return not candidate.recognizes or candidate.recognizes(_by_part(record, shape))
    return False


def _by_part(record: Record, shape: Shape) -> Record:
    """With each mapped column also under the name of its part."""
    mapped = {part: names for part, names in vars(shape.columns).items() if names}
    for part in shape.message_keys.model_fields_set & {"role", "content"}:
        mapped[part] = tuple(map(fold, getattr(shape.message_keys, part)))
    values = {part: pick(record, names) for part, names in mapped.items()}
    if len(choices := mapped.get("choices", ())) > 1:
        values["choices"] = [record.get(name) for name in choices]
    return record | {part: value for part, value in values.items() if value is not None}
