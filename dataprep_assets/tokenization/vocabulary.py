"""A loaded tokenizer as plain data: its facts, its pipeline's text, and what each id spells."""

import re
from collections.abc import Iterable
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from dataprep_assets.cache.arrow import Flags, binary_buffers, flat, to_numpy
from dataprep_assets.cache.store import Receipt, Store

BACKEND_FILE = "backend.json"
"""The pipeline that `AutoTokenizer` built, which can differ from the one in tokenizer.json."""

PROBES = (
    "Steps:\n\n1. Mix 1234567 g, it's DONE'S.\r\n\tdef f(x):\n        return x  # ok   \n\n",
    " leading, trailing ",
    "富士山の高さは？🗻 𩸽 한국어 Привет مرحبا नमस्ते Tromsø e\u0301 👩‍👩‍👧 ½ ²",
    "a\u00a0b\u2028c\u3000d\u200be\ufefff",
)
"""Texts on which every engine has to agree with `AutoTokenizer` before it is used."""


class TokenizerInfo(BaseModel, frozen=True):
    commit: str | None
    vocab_size: int
    embedding_rows: int | None
    resize_embeddings: bool
    model_max_length: int | None
    special_tokens: dict[str, str]
    fallbacks: dict[str, str]
    added: dict[str, int]
    control: list[str]
    """The special tokens that must not be recognized inside a message."""
    recipe_ids: list[int]
    start_ids: list[int]
    """What the tokenizer itself puts before a text."""
    generation_stop_ids: list[int]
    templates: dict[str, str]
    processor: dict[str, str]
    """The files with the settings of a model's processor, if it has one."""
    image_template: str | None
    """The processor's chat template, if it is saved apart from the tokenizer's."""


class LoadedTokenizer(Receipt, frozen=True):
    """A tokenizer in the cache. Its shards hold what each id spells, and its saved files."""

    info: TokenizerInfo


class Finder:
    """Finds any of some words, the longest first."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = ordered = sorted(set(words), key=lambda word: (word[0], -len(word), word))
        self.pattern = re.compile("|".join(map(re.escape, ordered)) or "(?!)")
        # One pattern per first character, since `re` scans far faster for a literal prefix.
        self._groups = [
            (first, re.compile("|".join(map(re.escape, group))))
            for first, group in groupby(ordered, key=lambda word: word[0])
        ]

    def occurs_in(self, text: str) -> bool:
        for first, pattern in self._groups:  # noqa: SIM110 (this runs for every row)
            if first in text and pattern.search(text):
                return True
        return False

    def occurs_in_each(self, texts: pa.StringArray) -> Flags:
        found = np.zeros(len(texts), bool)
        for _, pattern in self._groups:
            found |= to_numpy(pc.match_substring_regex(texts, pattern.pattern))
        return found


class Vocabulary:
    """What each id spells, in bytes: `spell([19556, 17])` is `b"Hello!"` for SmolLM2."""

    def __init__(self, store: Store, tokenizer: LoadedTokenizer) -> None:
        self.info = tokenizer.info
        self.control = Finder(self.info.control)
        self.spellings: pa.BinaryArray = flat(store.read(tokenizer.shards[0])["spelling"])
        self._files = store.read(tokenizer.shards[1])

    def files(self) -> dict[str, bytes]:
        """What `save_pretrained` wrote, and the pipeline's text."""
        return dict(zip(*self._files.to_pydict().values(), strict=True))

    @cached_property
    def backend(self) -> str:
        index = self._files["name"].to_pylist().index(BACKEND_FILE)
        return str(self._files["content"][index].as_buffer(), "utf-8")

    @cached_property
    def inside(self) -> Flags:
        """For each id, whether it starts in the middle of a character."""
        return to_numpy(pc.match_substring_regex(self.spellings, rb"^[\x80-\xbf]"))

    def spell(self, ids: Any) -> bytes:
        _, data = binary_buffers(self.spellings.take(pa.array(ids, pa.int32())))
        return data.tobytes()

    def token(self, name: str) -> str:
        """The text of `eos_token`, `bos_token` or `pad_token`, or of what stands in for it."""
        return (self.info.fallbacks | self.info.special_tokens)[name]


def spellings(pipeline: dict[str, Any]) -> pa.BinaryArray:
    """The bytes that each id stands for, given a `tokenizer.json` that `tokenizers` wrote."""
    byte_level = b'"ByteLevel"' in orjson.dumps([pipeline["pre_tokenizer"], pipeline["decoder"]])
    model = pipeline["model"]
    # Byte-level vocabularies show printable bytes as themselves, and the rest from U+0100 on.
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    hidden = [byte for byte in range(256) if byte not in printable]
    unshift = {0x100 + index: byte for index, byte in enumerate(hidden)}

    def spell(token: str) -> bytes:
        if byte_level:
            return token.translate(unshift).encode("latin-1", "replace")
        if model.get("byte_fallback") and re.fullmatch(r"<0x[0-9A-F]{2}>", token):
            return bytes.fromhex(token[3:5])
        token = token.removeprefix(model.get("continuing_subword_prefix") or "")
        return token.removesuffix(model.get("end_of_word_suffix") or "").replace("▁", " ").encode()

    ids = model["vocab"]
    if isinstance(ids, list):  # Unigram lists each token with its score.
        ids = {token: index for index, (token, _) in enumerate(ids)}
    added = {token["id"]: token["content"].encode() for token in pipeline["added_tokens"]}
    table = [b""] * (max([*ids.values(), *added]) + 1)
    for token, index in ids.items():
        table[index] = spell(token)
    for index, spelling in added.items():
        table[index] = spelling
    return pa.array(table, pa.binary())
