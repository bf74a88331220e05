"""A row's examples token by token: what is trained, what is not, and what was cut."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dataprep_assets.builds.kinds.tokenized import MASKED
from dataprep_assets.builds.reading.entries import Origin
from dataprep_assets.cache.arrow import Flags
from dataprep_assets.conversations.formats import FORMATS
from dataprep_assets.errors import DataprepError
from dataprep_assets.pipeline.planner import Planner
from dataprep_assets.pipeline.stages.conversations import CONVERSATIONS
from dataprep_assets.pipeline.stages.tokens import TOKENS
from dataprep_assets.pipeline.state import State
from dataprep_assets.reports.rows.hidden_values import Concealer
from dataprep_assets.reports.rows.run import Run
from dataprep_assets.reports.uncut_examples import Uncut, cut_ranges, uncut_examples
from dataprep_assets.tokenization.tasks import plan_for
from dataprep_assets.tokenization.token_table import trained_mask
from dataprep_assets.tokenization.tokenizer_loading import load_tokenizer
from dataprep_assets.tokenization.vocabulary import Vocabulary

UNTRAINED, TRAINED, CUT, OVER = "untrained", "trained", "cut", "over"
_COMPARED_PAIRS = 5000**2
"""Longer examples would take seconds to compare."""


class Token(NamedTuple):
    """Several tokens are one here if a character is split between them."""

    text: str
    ids: list[int]
    state: str
    marker: bool
    differs: bool = False
    """Whether the example that it is compared with lacks it."""


@dataclass(frozen=True)
class ExampleTokens:
    part: int
    side: str | None
    """In a pair, `chosen` or `rejected`."""
    tokens: list[Token]

    def count(self, *states: str) -> int:
        return sum(len(token.ids) for token in self.tokens if token.state in states)

    def runs(self, hide: Concealer) -> list[tuple[str, list[Token]]]:
        """The tokens by state. One whose text is hidden has no ids either."""
        shown = list(_abbreviated(self.tokens))
        texts = hide.pieces([token.text for token in shown])
        tokens = [
            token if text == token.text else token._replace(text=text, ids=[])
            for token, text in zip(shown, texts, strict=True)
        ]
        return [(state, list(own)) for state, own in groupby(tokens, lambda token: token.state)]


def _abbreviated(tokens: list[Token]) -> Iterator[Token]:
    """An image is one marker many times over."""
    for token, run in groupby(tokens):
        if (count := len(list(run))) > 3 and token.marker:
            yield token._replace(text=f"{token.text}×{count}")
        else:
            yield from [token] * count


def compared(ours: list[ExampleTokens], theirs: list[ExampleTokens]) -> list[ExampleTokens]:
    """Our examples, with the tokens marked that their counterparts lack or train otherwise."""
    examples = list(ours)
    for at, (own, other) in enumerate(zip(ours, theirs, strict=False)):
        a, b = ([(token.text, token.state) for token in side.tokens] for side in (own, other))
        if len(a) * len(b) <= _COMPARED_PAIRS:
            blocks = SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks()
            same = {place for start, _, size in blocks for place in range(start, start + size)}
            tokens = [token._replace(differs=n not in same) for n, token in enumerate(own.tokens)]
            examples[at] = replace(own, tokens=tokens)
    return examples


@dataclass(frozen=True)
class _Spelling:
    spellings: pa.BinaryArray
    markers: set[int]

    def tokens(self, marked: list[tuple[int, str]]) -> list[Token]:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        spelled = self.spellings.take(pa.array([i for i, _ in marked], pa.int32())).to_pylist()
        tokens, text, ids = [], "", []
        for at, ((number, state), piece) in enumerate(zip(marked, spelled, strict=True)):
            last = at + 1 == len(marked) or marked[at + 1][1] != state
            text += decoder.decode(piece, final=last)
            ids.append(number)
            if not decoder.getstate()[0]:
                tokens.append(Token(text, ids, state, number in self.markers))
                text, ids = "", []
        return tokens


def _marked(
    ids: list[int], trained: Flags, whole: list[int] | None = None
) -> list[tuple[int, str]]:
    """Each id with its state, and what was cut from `whole` back in its place."""
    marked = [(i, TRAINED if at and trained[at] else UNTRAINED) for at, i in enumerate(ids)]
    for at, gone in reversed(cut_ranges(whole, ids)) if whole else ():
        marked[at:at] = [(number, CUT) for number in gone]
    return marked


def _trained(example: dict[str, Any]) -> Flags:
    return np.asarray(trained_mask(np.array(example["trained"], int), len(example["input_ids"])))


def _tokenized_again(run: Run, origin: Origin) -> tuple[list[Uncut], _Spelling]:
    """Neither a build nor the cache keeps what was cut, or the rejected side of a pair."""
    recipe, state = run.recipe, State(run.recipe)
    if run.overtaken or not run.shards.groups:
        raise DataprepError("Only the last run shows tokens that were cut or left out.")
    asset = TOKENS.within(recipe, origin.source)
    made = asset.stored(state)
    read = CONVERSATIONS.of(origin.source).stored(state)
    source = recipe.source(origin.source)
    tokenizer = load_tokenizer(state.store, recipe.tokenizer, recipe.folder)
    planner = Planner(recipe, lambda _: tokenizer.key)
    if not (made and read) or planner.changed_settings(asset, made):
        raise DataprepError(
            "The recipe or the release has changed since this run, so only the tokens that a "
            "build holds can be shown."
        )
    kind = FORMATS[read.formats[origin.file]].kind
    plan = plan_for(recipe, source, kind, tokenizer, bool(read.images))
    chats = run.shards.conversations(origin)
    found = [e for c in chats for e in uncut_examples(state.store, plan, tokenizer, origin.row, c)]
    spellings = Vocabulary(state.store, tokenizer).spellings
    return found, _Spelling(spellings, set(tokenizer.info.added.values()))


def tokens_of(run: Run, origin: Origin) -> tuple[list[ExampleTokens], str]:
    """A row's examples, and why some tokens are not shown, if that is so.

    What a build holds is read from the build.
    """
    places = run.entries.of_row(origin)
    places = places[run.entries.distinct[places]]
    written = (
        places[run.in_build[places]] if run.build and run.build.contents.tokenized else places[:0]
    )
    was_cut = (run.sizes.uncut[written] > run.sizes.kept[written]).any()
    others = np.setdiff1d(places, written)
    again, spelling, problem = list[Uncut](), None, ""
    if was_cut or (run.tokenized[others] | run.in_build[others]).any():
        try:
            again, spelling = _tokenized_again(run, origin)
        except DataprepError as error:
            problem = str(error)
    examples = list(_written(run, run.entries.at(written), again))
    shown = {example.part for example in examples}
    for side, example, whole, _ in again:
        if spelling and example["part"] not in shown and whole["input_ids"]:
            marked = _unwritten(example, whole, run.max_length)
            examples.append(ExampleTokens(example["part"], side, spelling.tokens(marked)))
    return sorted(examples, key=lambda example: example.part), problem


def _written(
    run: Run, entries: list[dict[str, Any]], again: list[Uncut]
) -> Iterator[ExampleTokens]:
    if not (run.build and entries):
        return
    contents = run.build.contents
    spelling = _Spelling(contents.spellings, set(contents.added_ids.tolist()))
    for entry, example in zip(entries, contents.read(entries), strict=True):
        ids, part = example["input_ids"].tolist(), entry["part"]
        same = (a for a in again if (a.example["part"], a.example["input_ids"]) == (part, ids))
        whole = next((own.whole["input_ids"] for own in same), None)
        marked = _marked(ids, example["labels"] != MASKED, whole)
        yield ExampleTokens(part, None, spelling.tokens(marked))


def _unwritten(example: dict[str, Any], whole: dict[str, Any], limit: int) -> list[tuple[int, str]]:
    if not example["reason"]:
        return _marked(example["input_ids"], _trained(example), whole["input_ids"])
    marked = _marked(whole["input_ids"], _trained(whole))
    return marked[:limit] + [(number, OVER) for number, _ in marked[limit:]]
