"""An example's ids back as text, in runs that are trained or not."""

import codecs
from collections.abc import Mapping
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import pyarrow as pa

from dataprep_assets.screening.sensitive_values import mask_pieces
from dataprep_assets.tokenization.vocabulary import Vocabulary


class Segment(NamedTuple):
    text: str
    trained: bool


def segments(example: Mapping[str, Any], vocabulary: Vocabulary) -> list[Segment]:
    """One row of a token shard, as runs of text that are trained or not. A reject has none."""
    tokens = spellings_of(example, vocabulary)
    # The first token is never predicted, whatever its span says.
    edges = [0, *(max(edge, 1) for edge in example["trained"]), len(tokens)]
    runs = [(n % 2 == 1, tokens[a:b]) for n, (a, b) in enumerate(pairwise(edges)) if a < b]
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return [
        Segment("".join(decoder.decode(b"".join(run)) for _, run in group), trained)
        for trained, group in groupby(runs, lambda run: run[0])
    ]


def spellings_of(example: Mapping[str, Any], vocabulary: Vocabulary) -> list[bytes]:
    """What each token spells. Those of an image spell `[image 640×480: 81 tokens]` together."""
    spelled = vocabulary.spellings.take(pa.array(example["input_ids"], pa.int32())).to_pylist()
    for image in example.get("images") or ():
        start, count = image["start"], image["end"] - image["start"]
        label = f"[image {image['width']}×{image['height']}: {count:,} tokens]"
        spelled[start : start + count] = [b""] * count
        spelled[start + count // 2] = label.encode()
    return list(spelled)


def masked(runs: list[Segment]) -> list[Segment]:
    """The same runs without the secrets and personal data that they spell, fit to be shown."""
    texts = mask_pieces([run.text for run in runs])
    return [Segment(text, run.trained) for text, run in zip(texts, runs, strict=True) if text]
