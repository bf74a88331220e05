"""The engines that render and encode: the references, and fast ones that must agree with them."""

import json
import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from tokenizers import Tokenizer
from tokenizers.pre_tokenizers import ByteLevel

from dataprep_assets.cache.arrow import Ints, offsets_of
from dataprep_assets.conversations.quick_json import cached_json
from dataprep_assets.recipe.time_limit import time_limited

Encode = Callable[[pa.BinaryArray], tuple[Ints, Ints]]
"""UTF-8 texts to their ids, end to end, and the offset at which each text's ids start."""

Render = Callable[..., str]
"""Called with `messages`, `tools` and `add_generation_prompt`."""

REFERENCE_ENCODER, REFERENCE_RENDERER = "tokenizers", "transformers"
GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")
"""It only marks text for transformers. Other engines get `with`, which trims whitespace alike."""
_FUEL = 5_000_000
"""The steps after which MiniJinja, which cannot be interrupted, leaves a row to the reference."""
_CACHED_BYTES = 1 << 28
"""gigatoken keeps every word that it has seen, so it is loaded anew after this much text."""


def reference_encoder(tokenizer: Tokenizer) -> Encode:
    def encode(texts: pa.BinaryArray) -> tuple[Ints, Ints]:
        rows = tokenizer.encode_batch_fast(_decoded(texts), add_special_tokens=False)
        arrays = [np.array(row.ids, np.int32) for row in rows]
        return np.concatenate(arrays), offsets_of([len(array) for array in arrays])

    return encode


def _decoded(texts: pa.BinaryArray) -> list[str]:
    return list(texts.view(pa.string()).to_pylist())


def _fastokens(backend: str) -> Encode:
    import fastokens

    tokenizer = fastokens.Tokenizer.from_json_str(backend)

    def encode(texts: pa.BinaryArray) -> tuple[Ints, Ints]:
        ids, offsets = tokenizer.encode_batch_flat(_decoded(texts))
        return np.frombuffer(ids, np.int32), np.frombuffer(offsets, np.int64)

    return encode


def _gigatoken(backend: str) -> Encode:
    import gigatoken

    backend, first_unknown = _with_all_bytes(backend)
    tokenizer, read = gigatoken.Tokenizer.from_json(backend), 0

    def encode(texts: pa.BinaryArray) -> tuple[Ints, Ints]:
        nonlocal tokenizer, read
        if (read := read + texts.total_values_length) > _CACHED_BYTES:
            tokenizer, read = gigatoken.Tokenizer.from_json(backend), 0
        arrays = list(map(tokenizer.backend.encode, texts.to_pylist()))
        if (ids := np.concatenate(arrays).view(np.int32)).max(initial=0) >= first_unknown:
            raise ValueError("a text has a byte that the vocabulary lacks")
        return ids, offsets_of([len(array) for array in arrays])

    return encode


def _with_all_bytes(backend: str) -> tuple[str, int]:
    """gigatoken wants a token for each byte, as SmolLM2 has not. Also returns the first new id."""
    alphabet = sorted(ByteLevel.alphabet())
    if '"ByteLevel"' not in backend or all(f"{cached_json(b)}:" in backend for b in alphabet):
        return backend, 1 << 31
    pipeline = orjson.loads(backend)
    ids = pipeline["model"]["vocab"]
    first = max([*ids.values(), *(token["id"] for token in pipeline["added_tokens"])]) + 1
    ids |= {byte: first + number for number, byte in enumerate(b for b in alphabet if b not in ids)}
    return orjson.dumps(pipeline).decode(), first


FAST_ENCODERS: dict[str, Callable[[str], Encode]] = {
    "gigatoken": _gigatoken,
    "fastokens": _fastokens,  # It knows more pre-tokenizers, but takes three times as long to load.
}
"""Each is tried in turn. One that is not installed, or refuses the tokenizer, is passed over."""


def reference_renderer(template: str, variables: dict[str, Any]) -> Render:
    """What `apply_chat_template` itself calls, in Jinja's sandbox, without loading a tokenizer."""
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    from transformers.utils.chat_template_utils import render_jinja_template

    @time_limited("the chat template")
    def render(messages: Any, **more: Any) -> str:
        rendered = render_jinja_template([messages], chat_template=template, **variables | more)
        return str(rendered[0][0])

    return render


def fast_renderer(template: str, variables: dict[str, Any]) -> Render:
    """MiniJinja, set up as transformers sets up Jinja. It sees nothing but the values given."""
    import minijinja

    def raise_exception(message: str) -> None:
        raise ValueError(message)

    def tojson(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
        if ensure_ascii or options:
            return json.dumps(value, ensure_ascii=ensure_ascii, **options)
        return cached_json(value)

    built_ins = {"raise_exception": raise_exception, "strftime_now": True, "documents": None}
    environment = minijinja.Environment(
        templates={"chat": GENERATION_TAG.sub(r"\1\2with\3", template)},
        filters={"tojson": tojson},
        globals=built_ins | variables,
        trim_blocks=True,
        lstrip_blocks=True,
        debug=False,
        fuel=_FUEL,
    )
    return lambda messages, **more: environment.render_template("chat", messages=messages, **more)
