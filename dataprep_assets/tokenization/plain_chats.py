"""Labelling plain chats in columns, so that they never become Python objects.

    contents   "Hi"  "Hello"  "Bye"  "So long"
    fragments  "<|user|>"  "<|end|><|assistant|>"  "<|end|>"

The chats that have the same roles, and the same whitespace around their texts, share a skeleton.
One `take` from those two columns then writes all their texts end to end, and its offsets give the
spans. The labeller decides everything, on a stand-in. It is left each row that may differ from one.
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep_assets.cache.arrow import (
    Flags,
    Ints,
    binary_array,
    binary_buffers,
    flat,
    offsets_of,
    stretches,
    sums,
    to_numpy,
)
from dataprep_assets.conversations.model import (
    Conversation,
    Kind,
    Message,
    from_table,
    message_bounds,
    simple_rows,
)
from dataprep_assets.conversations.numbering import record_keys
from dataprep_assets.reasons import Rejected, Repair
from dataprep_assets.recipe.time_limit import Overdue
from dataprep_assets.tokenization.already_templated import may_be_templated
from dataprep_assets.tokenization.labeller import Labeller
from dataprep_assets.tokenization.template.layout import TemplateLayout
from dataprep_assets.tokenization.template.outline import margins_of, word
from dataprep_assets.tokenization.template.row_arguments import stored_arguments
from dataprep_assets.tokenization.token_batch import with_spans
from dataprep_assets.tokenization.token_table import SCHEMA, batch_table, with_replaced
from dataprep_assets.tokenization.vocabulary import Finder

FEWEST_ROWS = 4
"""How many of a batch have to share a skeleton for it to be worth learning."""

_PLAIN_BYTES, _OTHER_BYTES = 3 << 20, 1 << 20
"""How much is labelled at once. Objects take several times the memory of their text."""
_MOST_ROWS = 2048
"""Short rows may each be given a long system prompt."""

_Turn = tuple[str, str, str]
"""A role, and the whitespace before and after its text."""


class _Form(NamedTuple):
    """A skeleton, with all that the labeller does to a chat before and after."""

    fragments: list[str]
    filled_by: list[int]
    """For each fragment, the message whose text stands in its place, or -1."""
    points: list[tuple[int, int]]
    """As a skeleton's, but in bytes."""
    ending: int
    arguments: str | None
    repairs: Counter[str]
    triggers: Finder


class PlainChats:
    def __init__(self, labeller: Labeller) -> None:
        self._labeller, self._plan = labeller, labeller.plan
        self._form = lru_cache(maxsize=1024)(self._learn)

    def table(self, chats: pa.Table, repairs: Counter[str]) -> pa.Table:
        """What `Labeller.table` gives for a whole shard."""
        labeller, parts = self._labeller, [(SCHEMA.empty_table(), np.zeros(0, bool))]
        if self._plan.fast and self._plan.kind is Kind.CHAT:
            tried = (self._plain(batch, repairs) for batch in _batches(chats, _PLAIN_BYTES))
            parts += filter(None, tried)
        tables, flags = zip(*parts, strict=True)
        plain, redone = pa.concat_tables(tables), np.concatenate(flags)
        if (done := np.isin(record_keys(chats), record_keys(plain)[~redone])).any():
            chats = chats.filter(~done)
        rest = filter(None, (list(from_table(batch)) for batch in _batches(chats, _OTHER_BYTES)))
        return with_replaced(plain, redone, *(labeller.table(rows, repairs) for rows in rest))

    def _plain(self, chats: pa.Table, repairs: Counter[str]) -> tuple[pa.Table, Flags] | None:
        """The examples of the rows that have a form, and which of those need the labeller still."""
        plain = simple_rows(chats) & to_numpy(chats["reason"].is_null())
        if not plain.any():
            return None
        lists = flat(chats["messages"])
        messages, bounds = lists.flatten(), message_bounds(lists)
        texts = pc.utf8_trim_whitespace(messages.field("content"))
        plain &= sums(to_numpy(pc.equal(texts, "")) | may_be_templated(texts), bounds) == 0
        forms, form_of = list[_Form](), np.full(len(chats), -1)
        for turns, alike in _alike(messages, texts, bounds, plain):
            try:
                if form := self._form(turns):
                    form_of[alike], forms = len(forms), [*forms, form]
            except Overdue as overdue:
                raise overdue.at(chats["row"][alike[0]].as_py()) from None
        for triggers in {form.triggers for form in forms}:
            form_of[sums(triggers.occurs_in_each(texts), bounds) > 0] = -1
        if not len(rows := np.flatnonzero(form_of >= 0)):
            return None

        form_of, each = form_of[rows], np.arange(len(rows) + 1)
        joined, spans, counts = _joined(forms, form_of, texts, bounds[rows])
        batch = with_spans(self._labeller.encoder.encode(joined, each, {}, {}), each, spans, counts)
        redone = batch.irregular(self._plan.max_length)
        repairs[Repair.BOUNDARY_TOKEN] += int(np.count_nonzero(~redone[batch.boundary_tokens]))
        for form, count in zip(forms, np.bincount(form_of[~redone]).tolist(), strict=False):
            repairs.update({name: times * count for name, times in form.repairs.items()})
        row, record = (to_numpy(chats[name])[rows] for name in ("row", "record"))
        columns = {
            "length": np.diff(batch.offsets),
            "ending": np.array([form.ending for form in forms])[form_of],
            "arguments": pa.array([form.arguments for form in forms], pa.string()).take(form_of),
        }
        return batch_table(batch, row=row, record=record, part=record, **columns), redone

    def _learn(self, turns: tuple[_Turn, ...]) -> _Form | None:
        messages = [Message(role, word(n).join(around)) for n, (role, *around) in enumerate(turns)]
        if any(message.role == "tool" for message in messages):  # Its text may hold markup.
            return None
        try:
            (chat,) = self._labeller.prepared(Conversation(messages), repairs := Counter[str]())
            layout = self._labeller.layout_for(chat)
        except Rejected:
            return None
        fast_path = isinstance(layout, TemplateLayout) and layout.fast_path
        if not (found := fast_path and fast_path.traced(chat)):
            return None
        (skeleton, triggers), data = found
        fragments = skeleton.text.filled(data)
        added = len(data) - len(messages)  # The recipe's system prompt.
        filled_by = [-1] * len(fragments)
        filled_by[1::2] = [max(index - added, -1) for index in skeleton.text.filled_by]
        points = [
            (at, more if n % 3 == 2 else len(fragments[at][:more].encode()))
            for n, (at, more) in enumerate(skeleton.points)
        ]
        arguments = stored_arguments([chat]) if chat.template_arguments else None
        repairs.update(skeleton.repairs)
        return _Form(fragments, filled_by, points, skeleton.ending, arguments, repairs, triggers)


def _batches(table: pa.Table, size: int) -> Iterator[pa.Table]:
    step = min(len(table) // (table.nbytes // size + 1) + 1, _MOST_ROWS)
    return (table.slice(start, step) for start in range(0, len(table), step))


def _alike(
    messages: pa.StructArray, texts: pa.StringArray, bounds: Ints, plain: Flags
) -> Iterator[tuple[tuple[_Turn, ...], Ints]]:
    """Each sequence of turns that several of the `plain` rows have, with those rows."""
    roles, contents = messages.field("role").dictionary_encode(), messages.field("content")
    names, codes = roles.dictionary.to_pylist(), to_numpy(roles.indices).copy()
    known = {(role, "", ""): code for code, role in enumerate(names)}
    spaced = np.flatnonzero(to_numpy(pc.not_equal(*map(pc.binary_length, (contents, texts)))))
    codes[spaced] = [
        known.setdefault((names[code], *margins_of(content)), len(known))
        for code, content in zip(codes[spaced], contents.take(spaced).to_pylist(), strict=True)
    ]
    sequences = binary_array(bounds * codes.itemsize, codes).filter(plain).dictionary_encode()
    turns, rows, sequence_of = list(known), np.flatnonzero(plain), to_numpy(sequences.indices)
    for number in np.flatnonzero(np.bincount(sequence_of) >= FEWEST_ROWS):
        sequence = np.frombuffer(sequences.dictionary[number].as_py(), codes.dtype)
        yield tuple(turns[code] for code in sequence), rows[sequence_of == number]


def _joined(
    forms: list[_Form], form_of: Ints, texts: pa.StringArray, first_texts: Ints
) -> tuple[pa.BinaryArray, Ints, Ints]:
    """Each row's text, their spans in the bytes of all, and how many spans each row has."""
    fragments = pa.array([text for form in forms for text in form.fragments], pa.string())
    chosen, sizes = _repeated([form.fragments for form in forms], form_of)
    filled_by = np.concatenate([form.filled_by for form in forms])[chosen]
    own = len(fragments) + np.repeat(first_texts, sizes) + filled_by
    pieces = pa.concat_arrays([fragments, texts]).take(np.where(filled_by < 0, chosen, own))
    (starts, data), first_pieces = binary_buffers(pieces), offsets_of(sizes)

    chosen, counts = _repeated([form.points for form in forms], form_of)
    at, more = np.concatenate([np.reshape(form.points, (-1, 2)) for form in forms])[chosen].T
    spans = (starts[np.repeat(first_pieces[:-1], counts) + at] + more).reshape(-1, 3)
    spans[:, 2] = more[2::3]
    return binary_array(starts[first_pieces], data), spans, counts // 3


def _repeated(lists: list[list[Any]], chosen: Ints) -> tuple[Ints, Ints]:
    """Where the items of the chosen lists are among those of all, and how many each has."""
    sizes = np.array([len(each) for each in lists])
    return stretches(offsets_of(sizes)[chosen], sizes[chosen]), sizes[chosen]
