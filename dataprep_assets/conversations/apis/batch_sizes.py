"""Matching a batch's results to its requests by size. Ids cannot tell, as batches reuse them.

A result states how many tokens its prompt had, and a much longer request has more of them. Beside
another batch's results, it has fewer about half of the time.
"""

import re
from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

from dataprep_assets.conversations.apis.fields import peek

_FEWEST_COMPARISONS = 10
_COUNTS = (
    *("prompt_tokens", "prompt_token_count"),
    *("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
)
_MEDIA = re.compile(rb'"type": "(input_)?(image|audio|file|document)|"(inline|file)_?[dD]ata"')


def request_size(request: bytes) -> int | None:
    """The bytes of its JSON. `None` if it has media, whose tokens do not follow from those."""
    return None if _MEDIA.search(request) else len(request)


def shared_size(requests: Sequence[bytes]) -> int:
    """The bytes with which they all start and end, such as a system prompt and tools."""
    return len(commonprefix(requests)) + len(commonprefix([each[::-1] for each in requests]))


def prompt_tokens(response: Any) -> int | None:
    usage = peek(response, "usage") or peek(response, "usage_metadata")
    return sum(count for name in _COUNTS if type(count := peek(usage, name)) is int) or None


def contradict(pairs: Sequence[tuple[int, int]]) -> bool:
    """Each pair is a request's size and its result's prompt tokens."""
    ordered = sorted(pairs, key=lambda pair: pair[0])
    fewer = [
        long_tokens < short_tokens
        for (short, short_tokens), (long, long_tokens) in zip(ordered, ordered[::-1], strict=True)
        if long > 1.5 * max(short, 0) + 40
    ]
    return len(fewer) >= _FEWEST_COMPARISONS and 4 * sum(fewer) > len(fewer)
