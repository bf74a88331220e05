"""An example's ids back as text, in runs that are trained or not."""

import codecs
from collections.abc import Mapping
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from dataprep_assets.screening.sensitive_values import mask_pieces
from dataprep_assets.tokenization.vocabulary import Vocabulary


class Segment(NamedTuple):
    text: str
    trained: bool


def segments(example: Mapping[str, Any], vocabulary: Vocabulary) -> list[Segment]:
    """One row of a token shard, as runs of text that are trained or not. A reject has none."""
    ids = example["input_ids"]
    # The first token is never predicted, whatever its span says.
    edges = [0, *(max(edge, 1) for edge in example["trained"]), len(ids)]
    runs = [(n % 2 == 1, ids[a:b]) for n, (a, b) in enumerate(pairwise(edges)) if a < b]
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return [
        Segment("".join(decoder.decode(vocabulary.spell(run)) for _, run in group), trained)
        for trained, group in groupby(runs, lambda run: run[0])
    ]


def masked(runs: list[Segment]) -> list[Segment]:
    """The same runs without the secrets and personal data that they spell, fit to be shown."""
    texts = mask_pieces([run.text for run in runs])
    return [Segment(text, run.trained) for text, run in zip(texts, runs, strict=True) if text]
