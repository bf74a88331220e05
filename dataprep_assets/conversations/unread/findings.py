"""The rule by which an unread key stops a run, applied to a whole file.

A key does so if it holds text, messages, tools or media that the conversation lacks. So does a flag
that varies between messages, or a list with a flag for each. So does a key that is named as a
mask, a split or an outcome, once it marks something as not to be trained.
"""

from collections import Counter
from dataclasses import dataclass

from dataprep_assets.conversations.unread.failure_marks import OutcomeKind, outcome_named
from dataprep_assets.conversations.unread.key_names import Named, named
from dataprep_assets.conversations.unread.model import KeyLevel, Sighting, Unread, UnreadKey
from dataprep_assets.conversations.unread.value_kinds import ValueKind
from dataprep_assets.recipe.source import Source

HARMLESS = (ValueKind.TAG, ValueKind.NUMBER, ValueKind.LIST, ValueKind.TRAINING)


@dataclass(frozen=True)
class Finding:
    key: UnreadKey
    kind: ValueKind

    @property
    def sighting(self) -> Sighting:
        return self.key.seen[self.kind]

    def __str__(self) -> str:
        holds = f"{self.kind}{' that varies' * (self.kind is ValueKind.FLAG)}"
        return f"`{self.key.path}`{self.key.where} holds {holds}: {self.sighting.sample}"


def findings(unread: Unread, source: Source) -> list[Finding]:
    """One for each key that stops the run."""
    found = []
    for key in unread.keys:
        kinds = (k for k in ValueKind if k in key.seen and _stops(key, k, unread.messages, source))
        found += [Finding(key, kind) for kind in kinds][:1]
    return found


def _stops(key: UnreadKey, kind: ValueKind, messages: Counter[str], source: Source) -> bool:
    match kind:
        case ValueKind.FLAG:
            # 0 and 1 are flags only where no other number stands beside them.
            return not key.count(ValueKind.NUMBER, ValueKind.TAG) and _varies(key, messages)
        case ValueKind.FLAG_LIST | ValueKind.CHOICES:  # A list of tags may look so by chance.
            return key.count(kind) >= key.count(ValueKind.LIST)
        case ValueKind.FAILED:
            on_a_scale = key.count(ValueKind.NUMBER) > 0
            return not (on_a_scale and outcome_named(key.path) is OutcomeKind.VERDICT)
        case ValueKind.MASK:  # A `loss` that is measured may be 0.
            return not key.count(ValueKind.NUMBER)
        case ValueKind.HELD_OUT:  # A file of one split alone is trained as asked.
            by_name = named(key.path) in (Named.SPLIT, Named.HELD_OUT)
            others = key.count(ValueKind.TRAINING) or (by_name and len(key.seen) > 1)
            return bool(others) and key.place is KeyLevel.ROW and not source.split
    return kind not in HARMLESS


def _varies(key: UnreadKey, messages: Counter[str]) -> bool:
    """Whether one role has it both ways, or on only some of its messages."""
    if key.place is not KeyLevel.MESSAGE:
        return key.place is not KeyLevel.ROW  # Parts and calls are not counted, so it may.
    return any(count < messages[flag.partition(":")[0]] for flag, count in key.flags.items())
