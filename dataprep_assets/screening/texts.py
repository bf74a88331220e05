"""All the texts of a shard as one column, and running detectors over it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dataprep_assets.screening.model import Detector, pattern_set
from dataprep_assets.screening.unescaping import DISGUISED, PlainText

Indices = NDArray[np.signedinteger[Any]]


class Hit(NamedTuple):
    text: int
    """An index into `Texts`."""
    kind: str


@dataclass(frozen=True)
class Texts:
    """Each text with where it stands. Those of one place are in the order of their rows.

    values   "Hi"    "Hello"  '[{"name": …}]'
    places   PROMPT  ANSWER   TOOLS
    rows     0       0        0
    messages 0       1        -1
    """

    values: pa.LargeStringArray
    places: Indices
    rows: Indices
    """The row's position in its shard."""
    messages: Indices
    """The message's position in its row, or -1."""

    @cached_property
    def sizes(self) -> Indices:
        """In bytes."""
        return np.asarray(pc.binary_length(self.values))

    def read(self, indices: Indices) -> list[str]:
        return list(self.values.take(indices).to_pylist())

    def joined(self, indices: Indices) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """The bytes of some texts end to end, with where each starts and the last one ends."""
        _, offsets, data = self.values.take(indices).buffers()
        bounds = np.frombuffer(offsets, np.int64, len(indices) + 1)
        return np.frombuffer(data, np.uint8, bounds[-1]), bounds


def candidates(texts: Texts, detectors: Sequence[Detector]) -> dict[int, list[Detector]]:
    """The texts that match some detectors' hints, each with the detectors whose hints those are."""
    found: dict[int, list[Detector]] = {}
    matching = pattern_set(*(detector.hint for detector in detectors), DISGUISED)
    values = texts.values.view(pa.large_binary()).to_pylist() if detectors else []
    for index, hinted in enumerate(map(matching, values)):
        if hinted and len(detectors) in hinted:
            hinted += matching(PlainText(values[index].decode()).spellings.encode()) or ()
        if hinted and (own := [each for n, each in enumerate(detectors) if n in hinted]):
            found[index] = own
    return found
