"""Examples as a fenced diff, in which the trained text stands out and all text is as typed.

    @@ 'chats.jsonl:1' @@
      Two lines, please.
      Answer:
    +↳ One.
    +
    + Two.

Dagster does not wrap a fence, so long lines are wrapped here, by their width on the screen.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rich.cells import cell_len, chop_cells

from dataprep_assets.quoting import printable
from dataprep_assets.screening.sensitive_values import mask
from dataprep_assets.tokenization.decoding import Segment

_COLUMNS, _TAB = 88, 8
_TURNS, _HEAD, _TAIL = 12, 900, 300
"""Every materialization stays in the event log, so a sample's turns and their ends are limited."""


class SampledExample(NamedTuple):
    position: str
    runs: Sequence[Segment]
    trainer_columns: str | None = None
    """As in a token shard, whose ids are those of the chosen side alone."""


def marked_samples(samples: Iterable[SampledExample]) -> str:
    body = "\n\n".join("\n".join(_sample(sample)) for sample in samples)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", body)), default=0))
    legend = "Lines with `+` are trained. `↳` continues the line above, and `↵` is a line break."
    return f"{legend}\n\n{fence}diff\n{body}\n{fence}"


def _sample(sample: SampledExample) -> Iterator[str]:
    columns = json.loads(sample.trainer_columns or "{}")
    side = ", with the chosen answer" * ("rejected" in columns)
    if "label" in columns:
        side = f", labelled {'desirable' if columns['label'] else 'undesirable'}"
    yield f"@@ {sample.position!r}{side} @@"

    turns = [index for index, run in enumerate(sample.runs) if run.trained]
    shown = sample.runs[: turns[_TURNS - 1] + 1] if turns[_TURNS:] else sample.runs
    continued = False
    for text, trained in shown:
        yield from _lines(text, "+" if trained else " ", continued=continued)
        continued = not text.endswith("\n")
    if more := len(turns[_TURNS:]):
        yield f"@@ {more:,} more trained turn{'s' * (more > 1)}, not shown @@"

    if "rejected" in columns:
        yield f"@@ {sample.position!r}, the rejected answer, without the template @@"
        for message in columns["rejected"]:
            yield from _lines(mask(_message_text(message)), "-", continued=False)


def _message_text(message: Mapping[str, Any]) -> str:
    plain = message.keys() == {"role", "content"} and isinstance(message["content"], str)
    return message["content"] if plain else json.dumps(message, ensure_ascii=False)


def _lines(text: str, sign: str, *, continued: bool) -> Iterator[str]:
    """`continued` says that the text starts in the middle of a line."""
    if (hidden := len(text) - _HEAD - _TAIL) > _COLUMNS:
        text = f"{text[:_HEAD]}[… {hidden:,} characters not shown …]{text[-_TAIL:]}"
    for line in text.removesuffix("\n").split("\n"):
        for part in _wrapped("\t".join(map(printable, line.split("\t")))):
            # A line break by itself would look like an empty line.
            yield f"{sign}↳{part or '↵'}" if continued else f"{sign} {part}"
            continued = True
        continued = False


def _wrapped(line: str) -> Iterator[str]:
    """Parts that add up to the line. They end after a space where there is one."""
    part, width = "", 0
    for word in re.findall(r"\t|[^ \t]+ ?| ", line):
        for piece in chop_cells(word, _COLUMNS) if cell_len(word) > _COLUMNS else [word]:
            size = _TAB if piece == "\t" else cell_len(piece)
            if width + size > _COLUMNS:
                yield part
                part, width = "", 0
            part, width = part + piece, width + size
    yield part
