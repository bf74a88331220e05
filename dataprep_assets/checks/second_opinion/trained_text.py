"""Decoded labels: whether the text that an example trains is its answers."""

import re
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import groupby
from typing import Any, NamedTuple

from dataprep_assets.conversations.model import Conversation, Message
from dataprep_assets.quoting import excerpt
from dataprep_assets.recipe.layouts import PiecewiseSettings
from dataprep_assets.recipe.shared import Labelling

_EDGES = ((0, 0), (0, 1), (1, 0), (1, 1))


@dataclass(frozen=True)
class Published:
    """One example, as it was read back from a build."""

    part: int
    ids: list[int]
    trained: list[bool]

    def runs(self) -> list[tuple[int, int]]:
        """Each stretch of trained tokens."""
        groups = (
            list(run) for on, run in groupby(range(len(self.ids)), self.trained.__getitem__) if on
        )
        return [(run[0], run[-1] + 1) for run in groups]


class MarkedMessage(NamedTuple):
    message: Message
    trained: bool


@dataclass(frozen=True)
class ReferenceTokenizer:
    """A tokenizer of transformers. Texts are compared as it decodes them, without whitespace."""

    loaded: Any
    added_by_recipe: tuple[str, ...]
    """The tokens that stay tokens inside a message, even if they are special."""

    def ids(self, text: str) -> list[int]:
        return list(self.loaded(text, add_special_tokens=False, verbose=False)["input_ids"])

    def prefix_ids(self, prefix: str, whole: list[int]) -> list[int]:
        """The ids of the start of a text whose own ids are known.

        No token reaches across a special one, so only what follows the last of those is encoded.
        """
        found = list(self.special.finditer(prefix))
        places = [n for n, token in enumerate(whole) if token in self.special_ids][: len(found)]
        if not found or [m[0] for m in found] != [self.special_ids[whole[n]] for n in places]:
            return self.ids(prefix)
        rest = self.ids(prefix[found[-1].start() :])
        return whole[: places[-1]] + rest if rest[0] == whole[places[-1]] else self.ids(prefix)

    def text(self, ids: list[int]) -> str:
        return str(self.loaded.backend_tokenizer.decode(ids, skip_special_tokens=False))

    def squeezed(self, ids: list[int]) -> str:
        return "".join(self.text(ids).replace("▁", "").split())

    def spelled(self, text: str) -> str:
        """What is left of a text once it is encoded and decoded."""
        return self.squeezed(self.ids(text))

    @cached_property
    def start_ids(self) -> list[int]:
        marked = self.loaded("a", return_special_tokens_mask=True)
        return list(marked["input_ids"][: marked["special_tokens_mask"].index(0)])

    @cached_property
    def special_ids(self) -> dict[int, str]:
        added = self.loaded.added_tokens_decoder.items()
        special = {
            i: token.content for i, token in added if token.special and token.content.strip()
        }
        return {i: word for i, word in special.items() if word not in self.added_by_recipe}

    @cached_property
    def special(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self.special_ids.values())) or "(?!)")


def turns_of(conversation: Conversation, settings: Labelling) -> list[MarkedMessage]:
    """Each message, and whether the recipe asks for it to be trained."""
    messages, train = conversation.messages, settings.train
    if settings.system_prompt and messages[0].role in ("user", "assistant"):
        messages = [Message("system", settings.system_prompt), *messages]
    chosen = [
        n for n, m in enumerate(messages) if m.role in train.roles or train.turns == "everything"
    ]
    wanted = set(chosen[-1:] if train.turns == "last" else chosen)
    return [
        MarkedMessage(m, not m.blank and (n in wanted if m.train is None else m.train))
        for n, m in enumerate(messages)
    ]


def misplaced_text(
    tokenizer: ReferenceTokenizer, turns: list[MarkedMessage], example: Published
) -> str | None:
    """An answer that is not trained, or a prompt that is, in an example that was not cut.

    A text that the example does not hold letter for letter, as when it is escaped, is passed over.
    """
    ids, runs = example.ids, example.runs()
    masked = cache(partial(_masked_texts, tokenizer, example))
    # The first token is masked in a pack.
    trained = "".join(tokenizer.squeezed(ids[start * (start > 1) : end]) for start, end in runs)
    whole, wanted, unwanted = tokenizer.squeezed(ids), [], []
    for number, (message, on) in enumerate(turns, 1):
        texts, holes = _texts(message)
        wanted += [(number, text, tokenizer.spelled(text)) for text in texts if on]
        if on:
            unwanted += [(number, " ".join(hole.split()[1:-1])) for hole in holes]
        elif not message.tool_calls and (message.role == "user" or len(message.content) > 16):
            unwanted.append((number, message.content))
    for number, text, spelled in wanted:
        if spelled in whole and spelled not in trained:
            return f"message {number} is not trained whole: {excerpt(text)}"
    for number, text in unwanted:
        spelled = tokenizer.spelled(text)
        quoted = any(spelled in answer for _, _, answer in wanted)
        if (
            spelled in whole
            and not quoted
            and not any(spelled in some for edge in _EDGES for some in masked(*edge))
        ):
            return f"message {number} is trained, and should not be: {excerpt(text)}"
    return None


def _masked_texts(
    tokenizer: ReferenceTokenizer, example: Published, before: int, after: int
) -> list[str]:
    """Each untrained stretch, with so many of the trained tokens at either end.

    Such a token may hold text of both sides. It may also be one byte of a character, and then
    SentencePiece decodes none of the byte tokens beside it.
    """
    ids = example.ids
    edges = [0, *(edge for run in example.runs() for edge in run), len(ids)]
    return [
        tokenizer.squeezed(ids[max(start - before, 0) : end + after])
        for start, end in zip(edges[::2], edges[1::2], strict=True)
    ]


def _texts(message: Message) -> tuple[list[str], list[str]]:
    """What is trained of a trained message, and the stretches that its own flags mask."""
    holes = sorted(message.untrained or ())
    texts, position = [message.reasoning or ""], 0
    for start, end in [*holes, [len(message.content)] * 2]:
        texts.append(message.content[position:start])
        position = max(position, end)
    if message.role == "assistant":
        texts += [call["name"] for call in message.tool_calls or ()]
    return texts, [message.content[start:end] for start, end in holes]


def layout_fault(
    tokenizer: ReferenceTokenizer,
    layout: PiecewiseSettings,
    turns: list[MarkedMessage],
    example: Published,
) -> str | None:
    """For an example that no template wrote, whose ids transformers therefore cannot give."""
    pieces = (*layout.system, *layout.user, *layout.assistant)
    named = [piece for piece in pieces if any(name for _, name in piece.placeholders())]
    # A piece with a `train` of its own may take a message's text to the other side.
    if any(piece.train is not None for piece in named):
        return None
    whole = tokenizer.squeezed(example.ids)
    for message, _ in turns:
        # A layout may write a message column by column, so only its words are sure to be there.
        for word in re.findall(r"[A-Za-z0-9]+", message.content)[
            :: 1 + len(message.content) // 100
        ]:
            if word not in whole and tokenizer.spelled(message.content).count(word):
                return f"its text lacks {excerpt(word)} of a {message.role} message"
    return misplaced_text(tokenizer, turns, example)


def document_fault(
    tokenizer: ReferenceTokenizer, text: str, example: Published, settings: Labelling
) -> str | None:
    """Raw text is trained whole, or as windows that are each a stretch of its ids."""
    start, end = tokenizer.start_ids, tokenizer.loaded.eos_token
    if settings.special_tokens_in_text == "keep" or not tokenizer.special.search(text):
        ids = start + tokenizer.ids(text + end)
        ours, theirs = (f" {' '.join(map(str, some))} " for some in (example.ids, ids))
        if ours not in theirs or not (example.part or theirs.startswith(ours)):
            return "its ids are not those that transformers gives its text"
    body = example.trained[max(len(start), 1) : len(example.ids) - 1]
    return None if all(body) else "some of its text is not trained"


def messages_fault(
    turns: list[MarkedMessage], row: Conversation, columns: dict[str, Any], cut: bool
) -> str | None:
    """For a build that holds messages: each column has to have the texts of its own, in order."""
    messages = [message for message, _ in turns]
    at = len(messages) - len(row.messages[row.answer_at :]) if row.answer_at else len(messages)
    answer = "chosen" if row.rejected else "completion"
    due = {"prompt": messages[:at], answer: messages[at:], "rejected": row.rejected or []}
    if cut and not row.answer_at:  # A long prompt loses its oldest exchanges.
        said = [n for n, m in enumerate(messages) if m.role not in ("system", "developer")]
        gone = set(said[: max(len(messages) - len(columns["prompt"]), 0)])
        due["prompt"] = [message for n, message in enumerate(messages) if n not in gone]
    for name, expected in due.items():
        written = columns.get(name) if expected else []
        if len(written or ()) != len(expected):
            return f"its `{name}` has {len(written or ())} messages, and not {len(expected)}"
        for message, shaped in zip(expected, written or (), strict=True):
            content = shaped.get("content") or ""
            parts = [] if isinstance(content, str) else [p for p in content if p["type"] == "text"]
            text = content if isinstance(content, str) else "".join(p["text"] for p in parts)
            same = (
                text == message.content
                if message.reasoning is None
                else message.content.strip() in text
            )
            if not same:
                return f"its `{name}` does not say {excerpt(message.content)}"
    if row.label is not None and columns.get("label") != row.label:
        return "its `label` is not the row's"
    return None
