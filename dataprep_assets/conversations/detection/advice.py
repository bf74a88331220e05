"""Settings to suggest for rows that do not read. Each is tried on those rows before it is given."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from dataprep_assets.conversations.column_paths import with_paths
from dataprep_assets.conversations.conversion import collector_for
from dataprep_assets.conversations.detection.format_fit import voted_formats
from dataprep_assets.conversations.detection.mapping_guesses import Guess, guesses, guesses_for_key
from dataprep_assets.conversations.formats import FORMATS, Converter
from dataprep_assets.conversations.model import Conversation, Kind, as_json
from dataprep_assets.conversations.unread.collector import Collector
from dataprep_assets.conversations.unread.judgement import Concern, ReadAs, judgements
from dataprep_assets.conversations.unread.model import KeyLevel, Unread, UnreadKey
from dataprep_assets.conversations.unread.value_kinds import ValueKind
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.base import fold
from dataprep_assets.recipe.ranges import number_in
from dataprep_assets.recipe.source import Shape, Source
from dataprep_assets.sources.model import Record

PLAUSIBLE_SHARE = 0.9
"""How many of the sampled rows a mapping has to convert."""
_TURNS_SHOWN = 4
_PROMPT_NAMES = ("prompt", "instruction", "question", "query")


@dataclass(frozen=True)
class Advice:
    lines: list[str]
    """Lines of YAML for the source."""
    example: str


@dataclass(frozen=True)
class _Trial:
    source: Source
    format: str
    conversations: list[Conversation]
    unread: Unread


def read_as(source: Shape, name: str) -> ReadAs:
    """What the recipe has settled about a file's columns, so that it is not asked again."""
    format = FORMATS[name]
    usual = format.needs | format.reads
    mapped = {part: names for part, names in source.columns if names is not None}
    chosen = source.format != "auto" or any(mapped.values())
    declined = {n for part in mapped if not mapped[part] for n in usual.get(part, (part,))}
    if source.format != "auto" or "answer" in mapped:
        declined.update(usual.get("answer", ()))
    # A column that a dotted path reaches into was not turned down, so the rest of it is judged.
    declined -= {path.partition(".")[0] for names in mapped.values() for path in names}
    everywhere = [other.needs | other.reads for other in FORMATS.values() if not other.recognizes]
    passed_over = {
        name for part in mapped for usual_names in everywhere for name in usual_names.get(part, ())
    }
    own_prompt = bool(source.columns.prompt)
    prompts = format.needs["prompt"][:1] if "prompt" in format.needs else _PROMPT_NAMES
    return ReadAs(
        format.kind, chosen, own_prompt, frozenset(passed_over), frozenset(declined), prompts
    )


def advised_mapping(sample: Sequence[Record], source: Source) -> Advice | None:
    """The first guess that makes plausible chats of the rows, and leaves out nothing they need."""
    for settings in guesses(sample):
        trial = _try(settings, sample, source)
        if trial and len(trial.conversations) >= PLAUSIBLE_SHARE * len(sample):
            reading = ReadAs(FORMATS[trial.format].kind)
            if all(f.concern < Concern.SERIOUS for f in judgements(trial.unread, reading)):
                return Advice(list(_lines(settings, trial.source)), shown(trial.conversations[0]))
    return None


def with_mappings(collector: Collector, source: Source, name: str) -> Unread:
    """What was left unread, each key that matters with a setting that was seen to read it."""
    unread = collector.unread()
    known = {(key.place, key.path) for key in unread.keys}
    matter = [finding.key for finding in judgements(unread, read_as(source, name))]
    for key in (*matter, *(key for key in unread.keys if key.flags and key not in matter)):
        record = collector.records.get((key.place, key.path), {})
        if key.failures and key.place is KeyLevel.ROW:
            continue  # Its filter depends on all the rows: see `failure_filter`.
        prompt = [n for n in FORMATS[name].columns(source).get("prompt", ()) if n in record]
        for settings in guesses_for_key(key, prompt, source):
            trial = _try(settings, [record], source)
            left = {(k.place, k.path) for k in trial.unread.keys} if trial else set()
            if trial and trial.conversations and left <= known - {(key.place, key.path)}:
                key.mapping = ", ".join(_lines(settings, trial.source))
                break
    return unread


def failure_filter(keys: Sequence[UnreadKey], source: Source) -> str:
    """The source's `filters`, with what leaves out the rows that these keys mark as failed."""
    filters = source.filters.model_dump(mode="json", exclude_defaults=True)
    for key in keys:
        numbers = [n for value in key.failures if (n := number_in(value)) is not None]
        if ValueKind.NUMBER in key.seen and any(numbers):  # Too many to list.
            filters.setdefault("where", {})[fold(key.path)] = {"min": 0.001}
        else:
            listed = filters.setdefault("exclude", {}).setdefault(fold(key.path), [])
            listed += [value for value in key.failures if value not in listed]
    return f"filters: {as_setting(filters)}"


def _try(settings: Guess, sample: Sequence[Record], source: Source) -> _Trial | None:
    """Only conversations with something to train count."""
    merged = {
        key: getattr(source, key).model_dump(exclude_defaults=True) | value
        if key in ("columns", "message_keys")
        else value
        for key, value in settings.items()
    }
    shape = Shape.model_validate(merged)
    source = source.model_copy(update={key: getattr(shape, key) for key in merged})
    sample = [with_paths(record, source.column_paths()) for record in sample]
    if len(names := voted_formats(sample, source)) != 1:
        return None
    collector, conversations = collector_for(source), []
    convert = Converter(names[0], source, Counter(), collector)
    for row, record in enumerate(sample, 1):
        try:
            conversation: Conversation | None = convert(record)
        except Rejected:
            conversation = None
        collector.settle(row, record, conversation)
        if conversation and _teaches(conversation, convert.format.kind):
            conversations.append(conversation)
    return _Trial(source, names[0], conversations, collector.unread())


def _teaches(conversation: Conversation, kind: Kind) -> bool:
    said = [message for message in conversation.messages if not message.blank]
    return bool(said) and (kind is Kind.TEXT or any(m.role == "assistant" for m in said))


def _lines(settings: Guess, source: Source) -> Iterator[str]:
    """With what the source has under the same keys, so that a line can replace the present one."""
    for key in settings:
        value = source.model_dump(mode="json", include={key}, exclude_defaults=True)[key]
        if isinstance(value, dict):
            value = {k: value[k] for k in (*settings[key], *value) if k in value}
        yield f"{key}: {as_setting(value)}"


def as_setting(value: Any) -> str:
    """As one would type it in a recipe, on one line."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{as_setting(k)}: {as_setting(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        items = [as_setting(item) for item in value]
        return items[0] if len(items) == 1 else f"[{', '.join(items)}]"
    if not isinstance(value, str):
        return as_json(value)
    bare = re.fullmatch(r"[^\W\d][\w.-]*", value) and yaml.safe_load(value) == value
    return str(value) if bare else as_json(value)


def shown(conversation: Conversation) -> str:
    """Its first turns, each cut to a line."""
    turns = [(message.role, message) for message in conversation.messages]
    turns += [("rejected", message) for message in conversation.rejected or ()]
    lines = [f"{role}: {excerpt(' '.join(m.texts()), 80)}" for role, m in turns[:_TURNS_SHOWN]]
    more = len(turns) - _TURNS_SHOWN
    return "\n".join(lines + [f"and {more} more"] * (more > 0))
