"""Finding a text, in any case, in columns of text and in token ids that are never all decoded."""

import json
import re
from collections.abc import Sequence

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
    to_numpy,
)

_HEAD = 32
"""How many of a text's bytes are followed from token to token."""
_BEGINS, _CONTINUES, _HOLDS = 1, 2, 4
_SPACES = [chr(code).encode() for code in range(0x3001) if chr(code).isspace()]


def _cases(character: str) -> list[bytes]:
    own = character.encode(errors="replace")
    others = {case for case in (character.lower(), character.upper()) if len(case) == 1}
    return sorted({own} | {b for c in others if len(b := c.encode(errors="replace")) == len(own)})


def _any_of(choices: Sequence[bytes]) -> str:
    escaped = ("".join(rf"\x{byte:02x}" for byte in choice) for choice in choices)
    return f"(?:{'|'.join(escaped)})"


def _pattern(text: str) -> str:
    """A regular expression on UTF-8 bytes. Any whitespace is like any other, even as JSON."""
    words = ("".join(_any_of(_cases(c)) for c in word) for word in re.split(r"\s+", text))
    space = _any_of([*_SPACES, rb"\n", rb"\r", rb"\t"])
    return f"{space}+".join(words)


def _matches(values: pa.Array, pattern: str) -> Flags:
    return to_numpy(pc.match_substring_regex(values, pattern).fill_null(False))


def holds_text(column: pa.Array | pa.ChunkedArray, text: str) -> Flags:
    """Whether each value has the text, at any depth, as it is or as JSON spells it."""
    array, found = flat(column), np.zeros(len(column), bool)
    if array.null_count == len(array):
        return found
    if isinstance(array, pa.ExtensionArray):
        return holds_text(array.storage, text)
    if pa.types.is_list(array.type):
        found[to_numpy(pc.list_parent_indices(array))[holds_text(array.flatten(), text)]] = True
    elif pa.types.is_struct(array.type):
        for field, values in zip(array.type, array.flatten(), strict=True):
            found |= field.name != "role" and holds_text(values, text)
    elif pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        spellings = dict.fromkeys([text, json.dumps(text, ensure_ascii=False)[1:-1]])
        found = _matches(array.cast(pa.large_binary()), "|".join(map(_pattern, spellings)))
    return found


class TokenSearch:
    """Finds the examples whose ids spell a text.

    `ship` lies inside one token (` ships`), or begins at the end of one (` wa` `sh`) and is
    continued by those that follow (`i` `ps`). One look-up per token finds the few places where
    either can happen. Those are followed token by token, as in the Shift-And algorithm: bit k of a
    state says that k bytes have matched. Only what gets to the end is spelled out and compared.

    Of a phrase, the longest word is found in this way, and the examples with it are spelled out.
    """

    def __init__(self, text: str, spellings: pa.BinaryArray) -> None:
        self._phrase, text = _pattern(text), max(text.split(), key=len, default="")
        self._spellings, self._pattern = spellings, _pattern(text)
        steps = [
            _any_of([bytes([byte]) for byte in sorted(set(choices))])
            for character in text
            for choices in zip(*_cases(character), strict=True)
        ]
        self._tail, steps = len(steps[_HEAD:]), steps[:_HEAD]
        self._matched = np.uint64(1 << len(steps))
        self._begins, self._continues = np.zeros((2, len(spellings)), np.uint64)
        rest = ".*"
        for k in range(len(steps), 0, -1):
            bit = np.uint64(1 << k)
            # The last bit is for a token that holds the whole head of a longer text.
            ending = "$" if k < len(steps) else ""
            if ending or self._tail:
                self._begins |= _matches(spellings, "".join(steps[:k]) + ending) * bit
            if ending:
                rest = f"(?:{steps[k]}{rest})?"
                self._continues |= _matches(spellings, f"(?s)^{rest}$") * bit
        self._sizes = np.minimum(to_numpy(pc.binary_length(spellings)), _HEAD).astype(np.uint64)
        self._roles = (
            (self._begins > 0) * _BEGINS
            | ((self._continues > 0) | (self._begins >= self._matched).any()) * _CONTINUES
            | _matches(spellings, self._pattern) * _HOLDS
        ).astype(np.uint8)

    def __call__(self, ids: Ints, bounds: Ints) -> Flags:
        """`bounds` says where each example starts among the ids, and where the last one ends."""
        roles = self._roles.take(ids := ids[: bounds[-1]])
        found = np.bitwise_or.reduceat(roles, bounds[:-1]) >= _HOLDS
        starts = np.flatnonzero((roles[:-1] & _BEGINS & (roles[1:] >> 1)).view(bool))
        starts, ends = self._followed(ids, starts)
        examples = bounds.searchsorted(starts, "right") - 1
        ends = np.minimum(ends + self._tail, bounds[examples + 1])  # A token has a byte or more.
        found[examples[_matches(self._spelled(ids, starts, ends), self._pattern)]] = True
        if self._phrase != self._pattern:
            own = np.flatnonzero(found)
            found[own] = _matches(self._spelled(ids, bounds[own], bounds[own + 1]), self._phrase)
        return np.asarray(found)

    def _followed(self, ids: Ints, starts: Ints) -> tuple[Ints, Ints]:
        """The runs of tokens, from these starts, that agree with all of the text's head."""
        state, size = self._begins[ids[starts]], 1
        hits = [np.empty((2, 0), np.int64)]
        while len(starts):
            done = starts[state >= self._matched]
            hits.append(np.stack([done, done + size]))
            alive = (state % self._matched > 0) & (starts + size < len(ids))
            starts, following = starts[alive], ids[starts[alive] + size]
            state = (state[alive] & self._continues[following]) << self._sizes[following]
            size += 1
        first, last = np.concatenate(hits, axis=1)
        return first, last

    def _spelled(self, ids: Ints, starts: Ints, ends: Ints) -> pa.BinaryArray:
        edges, data = binary_buffers(self._spellings.take(ids[stretches(starts, ends - starts)]))
        return binary_array(edges[offsets_of(ends - starts)], data)
