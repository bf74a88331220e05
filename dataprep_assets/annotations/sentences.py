"""Hashes of each row's sentences, which show the text that many rows share."""

import re
from collections.abc import Iterator
from typing import Self

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest, xxh32_intdigest

from dataprep_assets.annotations.annotator import Annotator, ConversationShard
from dataprep_assets.annotations.ngrams import compared_texts, is_answer, layout_columns, spaced
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source

_OTHER_ENDS = re.compile("[。！？：]")
_BLANK = {xxh32_intdigest(b"")}
_ENDS = bytes.maketrans(b".!?:", b"\n\n\n\n")


def sentence_lines(text: str) -> bytes:
    """A text's words between spaces, with a line for each sentence. Some lines are blank."""
    lined = (text if text.isascii() else _OTHER_ENDS.sub("\n", text)).encode().translate(_ENDS)
    return spaced(lined.decode())


def line_hashes(lines: bytes) -> Iterator[int]:
    return map(xxh32_intdigest, lines.translate(None, b" ").split(b"\n"))


class Sentences(Annotator, frozen=True):
    """`asked` lists the sentences of a row's prompts, and `said` all of them, each once.

    `prompt` and `wording` hash those two lists. Raw text asks nothing, and is its own `prompt`.
    """

    name = "sentences"
    layout_columns: list[str]

    @classmethod
    def for_source(cls, recipe: Recipe, source: Source) -> Self | None:
        return cls(layout_columns=layout_columns(source)) if recipe.dedup == "near" else None

    def annotate(self, shard: ConversationShard) -> pa.Table:
        asked, said = [], []
        for chat in shard.conversations:
            texts = compared_texts(chat, self.layout_columns)
            answers = [m for m in chat.messages if is_answer(m) or m.role == "text"]
            answered = {text for m in answers + (chat.rejected or []) for text in m.texts()}
            prompts = _hashes([text for text in texts if text not in answered])
            asked.append(sorted(prompts))
            said.append(sorted(prompts | _hashes(list(answered))))
        prompt = [own or whole for own, whole in zip(asked, said, strict=True)]
        columns = {
            "asked": pa.array(asked, pa.list_(pa.uint32())),
            "said": pa.array(said, pa.list_(pa.uint32())),
            "prompt": np.array(list(map(_digest, prompt)), np.uint64),
            "wording": np.array(list(map(_digest, said)), np.uint64),
        }
        return pa.table({"row": shard.rows, **columns})


def _hashes(texts: list[str]) -> set[int]:
    return set(line_hashes(sentence_lines("\n".join(texts)))) - _BLANK


def _digest(hashes: list[int]) -> int:
    return xxh3_64_intdigest(repr(hashes).encode())
