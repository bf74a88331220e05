"""Trials of settings on sampled rows. Only those that give sensible chats are ever advised."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dataprep_assets.conversations.column_paths import with_paths
from dataprep_assets.conversations.conversion import collector_for
from dataprep_assets.conversations.detection.format_fit import voted_formats
from dataprep_assets.conversations.detection.mapping_guesses import guesses, guesses_for_key
from dataprep_assets.conversations.detection.setting_lines import Guess, with_settings
from dataprep_assets.conversations.formats import FORMATS, Converter
from dataprep_assets.conversations.messages.roles import ROLES
from dataprep_assets.conversations.model import Conversation, Kind
from dataprep_assets.conversations.unread.collector import Collector
from dataprep_assets.conversations.unread.findings import Finding, findings
from dataprep_assets.conversations.unread.model import Unread
from dataprep_assets.reasons import Rejected, Repair
from dataprep_assets.recipe.base import fold
from dataprep_assets.recipe.source import Source
from dataprep_assets.sources.model import Record

_SENSIBLE_SHARE = 0.9


@dataclass(frozen=True)
class Trial:
    settings: Guess
    first: Conversation
    unread: Unread


def advised_mapping(sample: Sequence[Record], source: Source) -> Trial | None:
    """The first guess that makes sensible chats of the rows, and then passes `unread_data`."""
    trials = (_try(settings, sample, source) for settings in guesses(sample))
    return next((t for t in trials if t and not findings(t.unread, source)), None)


def with_mappings(collector: Collector, source: Source, name: str) -> Unread:
    """What was left unread, each key that may matter with settings that were seen to read it."""
    unread = collector.unread()
    known = {(key.place, key.path) for key in unread.keys}
    found = findings(unread, source)
    # A flag may vary only in the file as a whole.
    found += [Finding(key, next(iter(key.seen))) for key in unread.keys if key.flags]
    for finding in found:
        key = finding.key
        records, others = collector.records[key.place, key.path], known - {(key.place, key.path)}
        columns = FORMATS[name].columns(source)
        prompt = [n for n in columns.get("prompt", ()) if any(n in record for record in records)]
        for settings in () if key.mapping else guesses_for_key(finding, prompt, source):
            trial = _try(settings, records, source)
            if trial and {(k.place, k.path) for k in trial.unread.keys} <= others:
                key.mapping = settings
                break
    return unread


def _try(settings: Guess, sample: Sequence[Record], source: Source) -> Trial | None:
    tried = with_settings(source, settings)
    sample = [with_paths(record, tried.column_paths()) for record in sample]
    if len(names := voted_formats(sample, tried)) != 1:
        return None
    collector, repairs, sensible = collector_for(source, names[0], tried), Counter[str](), []
    convert = Converter(names[0], tried, repairs, collector)
    for row, record in enumerate(sample, 1):
        try:
            conversation: Conversation | None = convert(record)
        except Rejected:
            conversation = None
        collector.settle(row, record, conversation)
        if conversation and _is_sensible(conversation, convert.format.kind):
            sensible.append(conversation)
    if (
        len(sensible) < max(_SENSIBLE_SHARE * len(sample), 1)
        or repairs[Repair.SYSTEM_COLUMN_UNUSED]
    ):
        return None
    return Trial(settings, sensible[0], collector.unread())


def _is_sensible(conversation: Conversation, kind: Kind) -> bool:
    """It has something to train, and none of its messages is only the name of a role."""
    said = [message for message in conversation.messages if not message.blank]
    if not said or any(fold(message.content) in ROLES for message in said):
        return False
    return kind in (Kind.TEXT, Kind.PROMPT) or any(m.role == "assistant" for m in said)
