"""Text to ids with byte positions, proving on the way that the ids spell the text."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from tokenizers import AddedToken, Tokenizer

from dataprep_assets.cache.arrow import (
    Flags,
    Ints,
    binary_array,
    binary_buffers,
    offsets_of,
    to_numpy,
)
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.tokenization.checksums import checksums
from dataprep_assets.tokenization.engines import (
    FAST_ENCODERS,
    REFERENCE_ENCODER,
    Encode,
    reference_encoder,
)
from dataprep_assets.tokenization.vocabulary import PROBES, Vocabulary

_ALIASES = 0xF0000
"""A private-use plane, from which each special token gets another first character."""
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


@dataclass
class Encoded:
    """The ids of several texts in one flat array."""

    ids: Ints
    offsets: Ints
    """Where each text's ids start."""
    ends: Ints
    """For each id, the byte at which its text ends."""
    data: NDArray[np.uint8]
    """The texts' UTF-8 bytes, end to end."""
    starts: Ints
    """The byte at which each text starts."""
    verbatim: Flags
    """For each text, whether its ids spell its very bytes, with nothing normalized."""
    checksums: NDArray[np.uint64]
    """For each example, the checksum of the ids that passed the round trip."""
    rejections: dict[int, Rejected] = field(default_factory=dict)
    stripped: list[tuple[int, int]] = field(default_factory=list)
    """The bytes of whitespace that added tokens took in (`lstrip`, `rstrip`). No id spells them."""


class Encoder:
    """Turns texts into token ids, and finds the byte at which each token ends.

        "Hi there"  ->  ids for ["Hi", " there"], ends [2, 8]

    Offsets come from a round trip: where the tokens' bytes, joined, are the text, their lengths are
    the offsets. So any engine that gives ids will do. A text that fails the round trip takes the
    slow path through `tokenizers`' own offsets, and is rejected if a character was lost.
    """

    def __init__(self, vocabulary: Vocabulary, *, fast: bool) -> None:
        self.vocabulary = vocabulary
        self._reference = Tokenizer.from_str(vocabulary.backend)
        self._reference.post_processor = None  # It adds nothing here, but it may trim offsets.
        self._encode = reference_encoder(self._reference)
        self.engine = REFERENCE_ENCODER
        self.refusals: list[str] = []
        if fast:
            self._try_fast_engines()

    def _try_fast_engines(self) -> None:
        added = list(self.vocabulary.info.added)
        spelled = (f"{token}a {token} b\n{token}\n" for token in added[:40] + added[-40:])
        probes = pa.array([*PROBES, *spelled], pa.binary())
        for name, load in FAST_ENCODERS.items():
            try:
                encode = load(self.vocabulary.backend)
                if all(map(np.array_equal, encode(probes), self._encode(probes))):
                    self._encode, self.engine, self.refusals = encode, name, []
                    return
                self.refusals.append(f"{name} disagrees with transformers on this tokenizer")
            except Exception as error:  # Each engine refuses in its own way.
                self.refusals.append(f"{name} cannot be used: {str(error)[:100]}")

    def agrees(self, texts: list[str]) -> bool:
        """Whether the engine in use gives these texts the reference's ids."""
        if self.engine == REFERENCE_ENCODER or not texts:
            return True
        given = pa.array(texts, pa.binary())
        ids, offsets = _encode_or_skip(self._encode, given)
        reference = reference_encoder(self._reference)
        return all(
            not len(row) or np.array_equal(row, reference(given[at : at + 1])[0])
            for at, row in enumerate(np.split(ids, offsets[1:-1]))
        )

    def ids(self, text: str) -> list[int]:
        return list(self._reference.encode(text, add_special_tokens=False).ids)

    def encode(
        self,
        texts: pa.BinaryArray,
        examples: Ints,
        literal: Mapping[int, list[int]],
        fixed: Mapping[int, Any],
    ) -> Encoded:
        """Encode each text on its own.

        `examples` gives the first text of each example, and the number of texts. `literal` gives,
        per text, where special tokens are spelled that must stay text. `fixed` gives ids that stand
        in for a text.
        """
        starts, data = binary_buffers(texts)
        ids, offsets = _encode_or_skip(self._encode, texts)
        bounds, spelled = binary_buffers(self.vocabulary.spellings.take(pa.array(ids)))
        rows = binary_array(bounds[offsets], spelled)
        verbatim = to_numpy(pc.equal(rows, texts))
        irregular = sorted({*np.flatnonzero(~verbatim).tolist(), *literal, *fixed})
        if not irregular:
            proof = checksums(ids, offsets[examples])
            return Encoded(ids, offsets, bounds[1:], data, starts, verbatim, proof)

        lengths, rejections = np.diff(offsets), {}
        id_runs, end_runs, stripped, done = [], [], [], 0
        for index in [*irregular, len(texts)]:
            first, last = offsets[done], offsets[index]
            id_runs.append(ids[first:last])
            end_runs.append(bounds[first + 1 : last + 1] + (starts[done] - bounds[first]))
            if index == len(texts):
                break
            piece, done, verbatim[index] = ids[last : offsets[index + 1]], index + 1, False
            size = starts[index + 1] - starts[index]
            if index in fixed:
                piece = np.array(fixed[index], np.int32)
                ends = np.full(len(piece), size)
            elif index not in literal and rows[index].as_py() == b" " + texts[index].as_py():
                # SentencePiece puts a space first. It belongs with the first character.
                ends = np.maximum(bounds[last + 1 : offsets[index + 1] + 1] - bounds[last] - 1, 1)
            else:
                try:
                    text = texts[index].as_py().decode()
                    piece, ends, gaps = self._slow_path(text, literal.get(index, []))
                    stripped += (gaps + starts[index]).tolist()
                except Rejected as rejected:
                    rejections[index], piece, ends = rejected, piece[:0], piece[:0]
            id_runs.append(piece)
            end_runs.append(ends + starts[index])
            lengths[index] = len(piece)
        ids, ends = np.concatenate(id_runs), np.concatenate(end_runs)
        offsets = offsets_of(lengths)
        proof = checksums(ids, offsets[examples])
        return Encoded(ids, offsets, ends, data, starts, verbatim, proof, rejections, stripped)

    def _slow_path(self, text: str, literal: list[int]) -> tuple[Ints, Ints, Ints]:
        """For text that is normalized, cannot be encoded, or spells tokens.

        Returns the ids, the byte at which each ends, and the ranges of stripped whitespace.
        """
        control, kept = self.vocabulary.control.pattern, set(literal)
        tokenizer, given, real_ids = self._reference, text, dict[int, int]()
        if literal:
            tokenizer, aliases, real_ids = self._aliased
            given = control.sub(lambda m: m[0] if m.start() in kept else aliases[m[0]], text)
        try:
            found = tokenizer.encode(given, add_special_tokens=False)
        except Exception as error:  # `tokenizers` raises plain exceptions.
            raise Rejected(Reason.UNENCODABLE, str(error)) from None
        ids = np.array([real_ids.get(i, i) for i in found.ids] if literal else found.ids, np.int32)
        special = {self.vocabulary.info.added[word] for word in control.findall(text)}
        if literal and any(i in special and i not in real_ids for i in found.ids):
            raise Rejected(Reason.SPECIAL_TOKEN, "this tokenizer cannot spell its special tokens")
        self._check_round_trip(ids, text)
        data = np.frombuffer(text.encode(), np.uint8)
        extents = found.offsets
        ends = np.maximum.accumulate(np.array([end for _, end in extents], np.int64))
        gaps = []
        for index in np.flatnonzero(self._is_marker[ids]).tolist():
            start, end = extents[index]
            taken = text[start:end]
            gaps += [(start, end - len(taken.lstrip())), (start + len(taken.rstrip()), end)]
        stripped = np.array([gap for gap in gaps if gap[0] < gap[1]], np.int64).reshape(-1, 2)
        return ids, byte_positions(data, ends), byte_positions(data, stripped)

    @cached_property
    def _is_marker(self) -> Flags:
        """For each id, whether it is an added token that has no whitespace of its own."""
        added = self.vocabulary.info.added
        markers = [index for token, index in added.items() if token == token.strip()]
        return np.isin(np.arange(self.vocabulary.info.vocab_size), markers)

    def _check_round_trip(self, ids: Ints, text: str) -> None:
        """Whitespace and declared normalization aside, nothing may be lost."""
        spelled = self.vocabulary.spell(ids).decode(errors="replace")
        if spelled == text:
            return
        wanted, got = self._comparable(text), self._comparable(spelled)
        if wanted != got:
            lost = wanted[len(os.path.commonprefix([wanted, got])) :][:1] or wanted[-1:] or " "
            detail = f"the tokenizer cannot encode {lost!r} (U+{ord(lost):04X})"
            raise Rejected(Reason.UNENCODABLE, detail)

    def _comparable(self, text: str) -> str:
        if normalizer := self._reference.normalizer:
            text = normalizer.normalize_str(text)
        return text.translate(self._ignored_whitespace)

    @cached_property
    def _ignored_whitespace(self) -> dict[int, None]:
        """Whitespace that the tokenizer can encode: what vanishes of it was stripped on purpose."""
        spaces = "▁ \t\n\r\x0b\x0c\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
        spaces += "".join(map(chr, range(0x2000, 0x200B)))
        splits_on_space = not self.ids(" ")
        return {ord(space): None for space in spaces if splits_on_space or self.ids(space)}

    @cached_property
    def _aliased(self) -> tuple[Tokenizer, dict[str, str], dict[int, int]]:
        """The same tokenizer with its special tokens renamed, so that their spelling is text."""
        info, reference = self.vocabulary.info, self._reference
        aliases = {word: chr(_ALIASES + n) + word[1:] for n, word in enumerate(info.control)}
        tokenizer = Tokenizer(reference.model)  # It is shared, and not copied.
        tokenizer.normalizer = reference.normalizer
        tokenizer.pre_tokenizer = reference.pre_tokenizer
        tokenizer.add_tokens(
            [
                AddedToken(aliases.get(t.content, t.content), **{k: getattr(t, k) for k in _FLAGS})
                for t in reference.get_added_tokens_decoder().values()
            ]
        )
        real = {tokenizer.token_to_id(aliases.get(word, word)): i for word, i in info.added.items()}
        return tokenizer, aliases, real


def _encode_or_skip(encode: Encode, texts: pa.BinaryArray) -> tuple[Ints, Ints]:
    """A text that the engine refuses gets no ids, which sends it down the slow path."""
    try:
        return encode(texts)
    except Exception:  # Each engine refuses in its own way.
        if len(texts) == 1:
            return np.zeros(0, np.int32), np.zeros(2, np.int64)
    middle = len(texts) // 2
    (ids, offsets), (more, later) = (
        _encode_or_skip(encode, texts[:middle]),
        _encode_or_skip(encode, texts[middle:]),
    )
    return np.concatenate([ids, more]), np.concatenate([offsets, later[1:] + len(ids)])


def byte_positions(data: NDArray[np.uint8], characters: Ints) -> Ints:
    """Positions in a text, counted in its UTF-8 bytes instead of its characters."""
    continuing = np.flatnonzero(data.view(np.int8) < -0x40)
    positions: Ints = characters + np.searchsorted(
        continuing - np.arange(len(continuing)), characters, "right"
    )
    return positions
