"""Reading anyone's token rows: where their examples lie, what is trained, and the usual faults."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.cache.arrow import Flags, Ints, offsets_of
from dataprep_assets.tokenization.vocabulary import Vocabulary

FAULTS = {
    "empty_labels": "train on nothing, or only on terminators",
    "doubled_bos": "start with two BOS tokens",
    "untrained_terminators": "mask the terminator after trained text",
    "missing_terminators": "end their trained text with no terminator, as when it is cut",
    "broken_characters": "hold a broken character",
    "misaligned_labels": "have labels that are not their ids, as when they are shifted",
    "unknown_ids": "hold ids that this tokenizer does not have",
}
_MASKS = ("label_mask", "loss_mask", "assistant_masks", "completion_mask")
_COLUMNS = ("input_ids", "labels", "attention_mask", "position_ids", "seq_lengths", *_MASKS)

Row = dict[str, Any]


@dataclass(frozen=True)
class AuditedExample:
    """Without its padding."""

    ids: Ints
    trained: Flags
    aligned: bool

    def runs(self) -> Iterator[tuple[int, int]]:
        """The stretches in which every token is trained, or none is."""
        edges = np.flatnonzero(self.trained[1:] != self.trained[:-1]) + 1
        return pairwise([0, *edges.tolist(), len(self.ids)] if len(self.ids) else [])


def token_rows(batch: pa.RecordBatch) -> Iterator[Row]:
    """Each row's token columns as arrays. A batch without `input_ids` has none."""
    columns = {}
    for name in (name for name in _COLUMNS if name in batch.schema.names):
        kind = getattr(batch[name].type, "value_type", pa.null())
        if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_floating(kind):
            values = batch[name].flatten().cast(pa.int64(), safe=False).fill_null(-1).to_numpy()
            lengths = pc.list_value_length(batch[name]).fill_null(0).to_numpy()
            columns[name] = values, offsets_of(lengths).tolist()
    for index in range(len(batch) if "input_ids" in columns else 0):
        yield {name: values[at[index] : at[index + 1]] for name, (values, at) in columns.items()}


class Auditor:
    def __init__(self, vocabulary: Vocabulary, stop_ids: list[int]) -> None:
        info, self._vocabulary = vocabulary.info, vocabulary
        self._size = len(vocabulary.spellings)
        bos, eos, pad, unk = (
            info.added.get(info.special_tokens.get(f"{name}_token", ""))
            for name in ("bos", "eos", "pad", "unk")
        )
        self._bos, self._pad = info.start_ids[0] if info.start_ids else bos, pad
        # The template is not known, so any special token without another job may end a turn.
        stops = {info.added[token] for token in info.control} - {bos, pad, unk}
        self._stops = stops | {eos, *info.generation_stop_ids, *stop_ids}
        spellings = vocabulary.spellings.to_pylist()
        self._visible = np.array([bool(spelling.strip()) for spelling in spellings])
        self._says = self._visible & ~np.isin(
            np.arange(self._size), [i for i in self._stops if i is not None]
        )

    def examples(self, row: Row) -> Iterator[AuditedExample]:
        """A row's examples: several if it is a pack."""
        ids = row["input_ids"]
        per_token = {name: values for name, values in row.items() if len(values) == len(ids)}
        trained = np.ones(len(ids), bool)
        labels: Any = per_token.get("labels", ids)
        for name in _MASKS:
            trained &= per_token.get(name, 1) > 0
        trained &= labels >= 0
        uneven = any(name in row and name not in per_token for name in ("labels", *_MASKS))
        real = self._real(ids, per_token)
        for start, end in pairwise(_bounds(row, per_token, real)):
            at = start + np.flatnonzero(real[start:end])
            if len(at) or not real.any():
                aligned = not uneven and not (trained[at] & (labels[at] != ids[at])).any()
                yield AuditedExample(ids[at], trained[at], aligned)

    def _real(self, ids: Ints, per_token: Row) -> Flags:
        """Which tokens are not padding: by position if a column tells, else by id."""
        if "attention_mask" in per_token:
            return np.asarray(per_token["attention_mask"] > 0)
        if "position_ids" in per_token and (per_token["position_ids"] < 0).any():
            return np.asarray(per_token["position_ids"] >= 0)
        real = np.ones(len(ids), bool)
        if len(others := np.flatnonzero(ids != self._pad)):
            # Where the padding is BOS or the terminator too, its first ones belong to the example.
            real[: max(others[0] - 2 * (self._pad == self._bos), 0)] = False
            real[others[-1] + 1 + (self._pad in self._stops) :] = False
        return real

    def faults(self, example: AuditedExample) -> Iterator[str]:
        ids, trained = example.ids, example.trained
        if not example.aligned:
            yield "misaligned_labels"
        if len(ids) and (ids.min() < 0 or ids.max() >= self._size):
            yield "unknown_ids"
            return
        if len(ids) > 1 and ids[0] == ids[1] == self._bos:
            yield "doubled_bos"
        if "\ufffd" in self.text(ids):
            yield "broken_characters"
        # The first position is never predicted.
        if not (trained & self._says[ids])[1:].any():
            yield "empty_labels"
            return
        visible = self._visible[ids]
        ids, trained = ids[visible], trained[visible]
        says = self._says[ids]
        open_ends = np.flatnonzero(trained & says & ~np.append(trained[1:], False))
        if not np.append(says, True)[open_ends + 1].all():
            yield "untrained_terminators"
        last = np.flatnonzero(trained)[-1]
        if says[last] and np.append(says, True)[last + 1]:
            yield "missing_terminators"

    def text(self, ids: Ints) -> str:
        known = ids[(ids >= 0) & (ids < self._size)]
        return self._vocabulary.spell(known).decode(errors="replace")


def _bounds(row: Row, per_token: Row, real: Flags) -> list[int]:
    """Packs are told by lengths, by positions that restart, or by a mask that numbers them."""
    if "seq_lengths" in row:
        starts = np.cumsum(row["seq_lengths"])
    elif "position_ids" in per_token:
        starts = np.flatnonzero((per_token["position_ids"] == 0) & real)
    else:
        starts = np.flatnonzero(np.diff(per_token.get("attention_mask", real))) + 1
    return [0, *starts[(starts > 0) & (starts < len(real))].tolist(), len(real)]
