"""Examples as text with their trained parts, from a token shard or straight from a recipe."""

import re
from collections.abc import Iterator
from itertools import accumulate, chain, islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import BaseModel, field_serializer

from dataprep_assets.cache.store import Store
from dataprep_assets.conversations.formats import FORMATS
from dataprep_assets.conversations.model import IMAGE_MARK, Conversation
from dataprep_assets.conversations.turn_order import INSTRUCTING
from dataprep_assets.errors import RecipeError
from dataprep_assets.pipeline.state import State
from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.shared import Screens
from dataprep_assets.recipe.source import Source
from dataprep_assets.reports.row_references import split_position
from dataprep_assets.reports.source_rows import SourceRow, files_of, rows_of, slices_of
from dataprep_assets.reports.uncut_examples import cut_ranges, uncut_examples
from dataprep_assets.screening.model import Screen
from dataprep_assets.screening.sensitive_values import mask, mask_pieces
from dataprep_assets.tokenization.decoding import Segment, segments, spellings_of
from dataprep_assets.tokenization.piecewise_layout import OWN_LAYOUTS
from dataprep_assets.tokenization.tasks import plan_for
from dataprep_assets.tokenization.template.turn_delimiters import LOOKS_LIKE_MARKER
from dataprep_assets.tokenization.tokenizer_loading import load_tokenizer
from dataprep_assets.tokenization.vocabulary import LoadedTokenizer, Vocabulary

OPENING, CLOSING = "⟦", "⟧"
_ROLE_NAMES = "system|developer|user|human|assistant"


class Cut(BaseModel, frozen=True):
    at: int
    """How many characters of the kept text stand before it."""
    tokens: int
    text: str


class ExamplePreview(BaseModel, frozen=True):
    """One example of a row, or the reason that it has none."""

    source: str
    file: str
    row: int
    part: int = 0
    side: str | None = None
    """In preference data, `chosen` or `rejected`."""
    format: str
    reason: str | None = None
    detail: str | None = None
    tokens: int = 0
    trained_tokens: int = 0
    segments: list[Segment] = []
    cuts: list[Cut] = []
    inserted: list[str] = []
    """Text before the first message that the row itself does not have."""
    repairs: dict[str, int] = {}

    @field_serializer("segments")
    def _named(self, runs: list[Segment]) -> list[dict[str, Any]]:
        return [run._asdict() for run in runs]


def preview(
    recipe: Recipe, source: str | None = None, row: str | None = None, count: int = 3
) -> list[ExamplePreview]:
    """The first rows of each source, or the row named `ROW` or `FILE:ROW`. Nothing is built."""
    sources = [recipe.source(source)] if source else list(recipe.sources)
    state = State(recipe)
    state.create()  # It is not locked, so that a run need not end first.
    store = state.store
    with TemporaryDirectory() as folder:  # A remote file may hold what its source redacts.
        copies = Store(Path(folder))
        if row is None:
            rows = [found for each in sources for found in _first_rows(recipe, each, copies, count)]
        else:
            rows = _named_row(recipe, sources, copies, row)
    tokenizer = load_tokenizer(store, recipe.tokenizer, recipe.folder)
    return [
        _masked(each, found.source.screen)
        for found in rows
        for each in _samples(recipe, store, tokenizer, found)
    ]


def _masked(sample: ExamplePreview, screens: Screens) -> ExamplePreview:
    """Without what its source hides, also where a cut has gone through one."""
    kept = "".join(run.text for run in sample.segments)
    pieces, places = list(kept), list(range(len(kept)))
    for number, cut in reversed(list(enumerate(sample.cuts))):
        pieces.insert(cut.at, cut.text)
        places.insert(cut.at, len(kept) + number)
    masked = mask_pieces(pieces, screens.masked, screens.shown)
    shown = [piece for _, piece in sorted(zip(places, masked, strict=True))]
    edges = pairwise(accumulate((len(run.text) for run in sample.segments), initial=0))
    runs = [
        Segment("".join(shown[start:end]), run.trained)
        for run, (start, end) in zip(sample.segments, edges, strict=True)
    ]
    cuts = [
        Cut(at=sum(map(len, shown[: cut.at])), tokens=cut.tokens, text=text)
        for cut, text in zip(sample.cuts, shown[len(kept) :], strict=True)
    ]
    inserted = [mask(text, [Screen.SECRETS]) for text in sample.inserted]
    return sample.model_copy(update={"segments": runs, "cuts": cuts, "inserted": inserted})


def _first_rows(recipe: Recipe, source: Source, store: Store, count: int) -> Iterator[SourceRow]:
    files = files_of(recipe, source, store)
    rows = (
        rows_of(recipe, source, file, None, store, sliced)
        for file, sliced in zip(files, slices_of(source, files), strict=True)
    )
    return islice(chain.from_iterable(rows), min(count, source.limit or count))


def _named_row(recipe: Recipe, sources: list[Source], store: Store, name: str) -> list[SourceRow]:
    label, number = split_position(name)
    if not number:
        raise RecipeError(f"`{name}` names no row. Write 12 or data.jsonl:12; rows count from 1.")
    files = [(source, file) for source in sources for file in files_of(recipe, source, store)]
    wanted = label.removeprefix("./")
    chosen = [(s, f) for s, f in files if f.label == wanted] or [
        (s, f)
        for s, f in files
        if not label or f.path.as_posix().endswith(f"/{wanted.lstrip('/')}")
    ]
    labels = list(dict.fromkeys(file.label for _, file in chosen or files))
    if not chosen or len(labels) > 1:
        problem = "fits several files" if chosen else "is in no file of the recipe"
        raise RecipeError(f"Row `{name}` {problem}. Write FILE:ROW with: {', '.join(labels[:10])}.")
    rows: list[SourceRow] = []
    for source, file in chosen:
        own = [each for owner, each in files if owner is source]
        rows += rows_of(
            recipe, source, file, number, store, slices_of(source, own)[own.index(file)]
        )
    if not rows:
        raise RecipeError(f"No record of {labels[0]} starts at row {number}.")
    return rows


def _samples(
    recipe: Recipe, store: Store, tokenizer: LoadedTokenizer, found: SourceRow
) -> Iterator[ExamplePreview]:
    where = ExamplePreview(
        source=found.source.name, file=found.file, row=found.row, format=found.format
    )
    if isinstance(chat := found.result, Rejected):
        fault = {"reason": chat.reason.value, "detail": chat.detail}
        yield where.model_copy(update=fault | {"part": found.record})
        return
    kind = FORMATS[found.format].kind
    plan = plan_for(recipe, found.source, kind, tokenizer, bool(chat.images()))
    vocabulary = Vocabulary(store, tokenizer)
    for side, example, whole, repairs in uncut_examples(store, plan, tokenizer, found.row, chat):
        own = ("part", "reason", "detail", "tokens", "trained_tokens")
        facts = {name: example[name] for name in own}
        if not example["reason"]:
            text = b"".join(spellings_of(whole, vocabulary)).decode(errors="replace")
            facts |= {
                "side": side,
                "segments": segments(example, vocabulary),
                "cuts": _cuts(whole, example, vocabulary),
                "inserted": [] if plan.kind in OWN_LAYOUTS else _inserted(text, chat, vocabulary),
                "repairs": {str(name): count for name, count in (+repairs).items()},
            }
        yield where.model_copy(update=facts)
        if example["reason"] and side:  # A pair is rejected as one.
            return


def _cuts(whole: dict[str, Any], kept: dict[str, Any], vocabulary: Vocabulary) -> list[Cut]:
    def text(example: dict[str, Any], start: int, end: int) -> str:
        return b"".join(spellings_of(example, vocabulary)[start:end]).decode(errors="replace")

    cuts, lost = [], 0
    for at, gone in cut_ranges(whole["input_ids"], kept["input_ids"]):
        said = text(whole, at + lost, at + lost + len(gone))
        cuts.append(Cut(at=len(text(kept, 0, at)), tokens=len(gone), text=said))
        lost += len(gone)
    return cuts


def _inserted(text: str, conversation: Conversation, vocabulary: Vocabulary) -> list[str]:
    """The words before the first question, but for headers and the row's instructions and tools."""
    said = [message for message in conversation.messages if message.content.strip()]
    question = next((m.content.strip() for m in said if m.role not in INSTRUCTING), "")
    # A short question may also occur in the inserted text, but there it fills no line of its own.
    alone = re.search(rf"(?<![\w ]) ?{re.escape(question)}(?! ?\w)", text)
    before = text[: alone.start() if alone else max(text.find(question), 0)]
    if conversation.images():  # The question is in pieces, or follows an image.
        before = text[: text.find("[image ")].partition(question.split(IMAGE_MARK)[0] or "\0")[0]
    for message in said:
        if message.role in INSTRUCTING:
            before = before.replace(message.content.strip(), "\0")
    markers = rf"\0|{vocabulary.control.pattern.pattern}|{LOOKS_LIKE_MARKER}"
    pieces = (
        re.sub(rf"(?i)^\s*(?:{_ROLE_NAMES})(?::|\n|$)", "", piece).strip()
        for piece in re.split(markers, before)
    )
    tools = [tool["function"]["name"] for tool in conversation.tools or ()]
    return [p for p in pieces if re.search(r"\w", p) and not any(name in p for name in tools)]
