"""The check that a model will learn to stop, made on the stored ids and their trained spans."""

from dataclasses import dataclass
from functools import cached_property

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
    ragged,
    stretches,
    sums,
    to_numpy,
)
from dataprep_assets.cache.store import Shard
from dataprep_assets.checks.evidence import TokenEvidence
from dataprep_assets.checks.row_rates import Tally, first_of_rows
from dataprep_assets.checks.verdicts import Status, Verdict
from dataprep_assets.conversations.formats import FORMATS
from dataprep_assets.conversations.model import Kind
from dataprep_assets.conversations.numbering import record_keys
from dataprep_assets.tokenization.examples import Ending
from dataprep_assets.tokenization.vocabulary import Vocabulary

_ENDINGS = {
    Ending.MISSING: (
        Status.FAIL,
        "have a trained turn with no terminator",
        "The model would not learn to stop. End each assistant turn with a token in the template, "
        "or say that this is intended with `train: {terminators: none}`.",
    ),
    Ending.NOT_IN_LAYOUT: (
        Status.FAIL,
        "train no terminator",
        "The model would not learn to stop. End the `assistant` pieces of the `layout` with a "
        "trained `{eos}`, or say that this is intended with `train: {terminators: none}`.",
    ),
    Ending.OPEN_LAST_TURN: (
        Status.WARN,
        "end without a terminator",
        "This template ends a turn only with the next role's token, so the last turn never learns "
        "to stop. That token is appended, except in preference data and under `close_last_turn: "
        "false`.",
    ),
    Ending.SEVERAL_TOKENS: (
        Status.WARN,
        "have a terminator that is several tokens",
        "Generation cannot stop on one id. Add the template's markers, such as {words}, under "
        "`tokenizer.special_tokens.additional_special_tokens`, or use the model's own template.",
    ),
}


def stop_token(evidence: TokenEvidence) -> Verdict:
    """Every uncut trained turn ends in a trained terminator."""
    tallies = {ending: Tally() for ending in _ENDINGS}
    measure, limit = _Terminators(evidence), evidence.recipe.max_length
    tables = evidence.record.tables(evidence.store)
    for (origins, table), (_, chats) in zip(tables, evidence.conversations.shards(), strict=True):
        rows, records = to_numpy(table["row"]), record_keys(table)
        uncut = to_numpy(table["reason"].is_null()) & (to_numpy(table["length"]) <= limit)
        kind = FORMATS[evidence.conversations.format_of(origins)].kind if uncut.any() else None
        if kind is Kind.TEXT:  # Only the last window of a document ends it.
            uncut &= np.diff(records, append=-1) != 0
        endings = measure.endings(table, chats, kind, uncut)
        totals = origins.counts(rows[first_of_rows(records)])
        for ending, tally in tallies.items():
            chosen = uncut & (endings == ending)
            found = rows[chosen][first_of_rows(records[chosen])]
            tally.totals.update(totals)
            tally.count(origins, found, lambda _: "a trained turn does not end in one stop token")
    for ending, (status, what, advice) in _ENDINGS.items():
        if count := tallies[ending].counts.total():
            advice = advice.replace("{words}", ", ".join(evidence.record.stop_words))
            return tallies[ending].located(
                Verdict(status=status, summary=f"{count:,} rows {what}", value=count, advice=advice)
            )
    summary = "every uncut trained turn ends as its settings ask"
    return Verdict(status=Status.PASS, summary=summary, value=0)


@dataclass(frozen=True)
class _Terminators:
    evidence: TokenEvidence

    def endings(self, table: pa.Table, chats: Shard, kind: Kind | None, due: Flags) -> Ints:
        """For each example, the worse of what its tokens show and what its layout noted."""
        source, noted = self.evidence.source, to_numpy(table["ending"])
        train, layout = source.train, source.layout if kind is Kind.CHAT else None
        # Ready-made text ends as its author chose, and a template need not close other roles.
        if kind in (None, Kind.SEGMENTS) or train.terminators == "none":
            return noted
        if set(train.roles) != {"assistant"}:
            return noted
        closed, owner = self._closed_runs(table, due)
        runs, unclosed = (np.bincount(o, minlength=len(table)) for o in (owner, owner[~closed]))
        # Other settings, and a layout's pieces, can divide a turn into several runs.
        each = not layout and train.terminators != "last" and train.turns != "everything"
        unended = (unclosed > 0) & (each | (unclosed == runs))
        unended &= (noted != Ending.OPEN_LAST_TURN) | (each & (unclosed > 1))
        if unended.any():
            divided, others = _flagged(self.evidence.store.read_verified(chats))
            rows = to_numpy(table["row"])
            unended &= ~np.isin(rows, others) & ~(np.isin(rows, divided) & (unclosed < runs))
            unended &= ~(np.isin(rows, divided) & (noted == Ending.OPEN_LAST_TURN))
        promised = not layout or any(
            name == "eos" and piece.train is not False
            for piece in layout.assistant
            for _, name in piece.placeholders()
            if not (piece.when or piece.unless)
        )
        return np.where(unended, Ending.MISSING if promised else Ending.NOT_IN_LAYOUT, noted)

    def _closed_runs(self, table: pa.Table, due: Flags) -> tuple[Flags, Ints]:
        """For each run of trained tokens: whether it holds a terminator, and its example."""
        (ids, offsets), (edges, edge_offsets) = ragged(table["input_ids"]), ragged(table["trained"])
        owner = np.repeat(np.arange(len(table)), np.diff(edge_offsets) // 2)
        starts, ends = edges[::2] + offsets[owner], edges[1::2] + offsets[owner]
        real = (starts < ends) & due[owner]
        owner, starts, ends = owner[real], starts[real], ends[real]
        opens = np.ones(len(owner), bool)
        opens[1:] = (starts[1:] != ends[:-1]) | (owner[1:] != owner[:-1])
        owner, starts, ends = owner[opens], starts[opens], ends[np.roll(opens, -1)]
        closed = np.isin(ids[ends - 1], self._ids)
        for reach in (self._longest + 2, len(ids)):  # Most that remain have it near their end.
            if len(rest := np.flatnonzero(~closed)):
                nearest = np.maximum(starts[rest], ends[rest] - reach)
                closed[rest] = self._hold_one(ids, nearest, ends[rest])
        return closed, owner

    def _hold_one(self, ids: Ints, starts: Ints, ends: Ints) -> Flags:
        bounds = offsets_of(ends - starts)
        tokens = ids[stretches(starts, ends - starts)]
        found = sums(np.isin(tokens, self._ids), bounds) > 0
        if (words := self.evidence.record.stop_words) and not found.all():
            at, data = binary_buffers(self._spellings.take(pa.array(tokens)))
            texts = binary_array(at[bounds], data)
            # SentencePiece spells a terminator's own `▁` as a space.
            for word in {*words, *(word.replace("▁", " ") for word in words)}:
                found |= to_numpy(pc.match_substring(texts, word.strip() or word, ignore_case=True))
        return found

    @cached_property
    def _ids(self) -> list[int]:
        """The tokens that generation stops at. A layout may also write any special token."""
        info, words = self.evidence.tokenizer().info, self.evidence.record.stop_words
        end = (info.fallbacks | info.special_tokens)["eos_token"]
        special = [*info.control, end] if self.evidence.source.layout else [end]
        single = [ids[0] for ids in words.values() if len(ids) == 1]
        return [*(info.added[word] for word in special), *info.generation_stop_ids, *single]

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self.evidence.record.stop_words.values()), default=1)

    @cached_property
    def _spellings(self) -> pa.BinaryArray:
        return Vocabulary(self.evidence.store, self.evidence.tokenizer()).spellings


def _flagged(chats: pa.Table) -> tuple[Ints, Ints]:
    """The rows whose own flags mask some of a message, and those that train another role."""
    lists = flat(chats["messages"])
    messages, rows = lists.flatten(), to_numpy(chats["row"])[to_numpy(lists.value_parent_indices())]
    other = ~to_numpy(pc.is_in(messages.field("role"), pa.array(["assistant", "text"])))
    trained = to_numpy(messages.field("train").fill_null(False))
    return rows[to_numpy(messages.field("untrained").is_valid())], rows[other & trained]
