"""The sample of published examples that `second_opinion` checks."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np

from dataprep_assets.annotations.hashing import splitmix64
from dataprep_assets.builds.reading.contents import Contents
from dataprep_assets.builds.reading.location import Location
from dataprep_assets.cache.arrow import Ints, flat, to_numpy
from dataprep_assets.checks.evidence import PART_BITS, BuildEvidence, example_numbers
from dataprep_assets.conversations.model import Conversation, from_table
from dataprep_assets.conversations.numbering import positions_of_parts
from dataprep_assets.selection.example_pool import ShardGroup

EXAMPLES = 32
"""The size of the sample. Each source has an even share of it, and at least four."""
TOKENS = 50_000
"""Once the sample has this many, a source gives no further example after its first."""
IMAGES = 4
"""Once a source has given this many, it gives only text: a processor is slow."""
_SHARDS = 4


@dataclass(frozen=True)
class Sampled:
    file: str
    row: int
    part: int
    """Its number among the examples of its conversation."""
    cut: bool
    conversation: Conversation
    columns: dict[str, Any]
    """The example, as the build holds it."""


def sample(evidence: BuildEvidence) -> dict[str, list[Sampled]]:
    """For each source, examples of every sort that it has. The recipe's seed chooses them."""
    recipe, provenance, store = evidence.recipe, evidence.provenance, evidence.runner.store
    published = {key: (own, numbers) for key, own, numbers in evidence.by_origin(provenance)}
    contents = Contents(Location.local(evidence.folder), evidence.manifest)
    found: dict[str, list[Sampled]] = {}
    for source in recipe.sources:
        groups = [
            g
            for g in evidence.groups
            if g.source == source.name and (g.source, g.origins) in published
        ]
        order = np.argsort(splitmix64(np.arange(len(groups)), recipe.seed)).tolist()
        sorts = []
        for group in (groups[n] for n in order[:_SHARDS]):
            sorts += [
                [(group, *pick) for pick in some]
                for some in _sorts(evidence, group, *published[group.source, group.origins])
            ]
        picks = {pick[1]: pick for pick in chain(*zip_longest(*sorts)) if pick}.values()
        found[source.name], tokens, images = [], 0, 0
        for group, position, length in islice(picks, max(EXAMPLES // len(recipe.sources), 4)):
            if tokens and tokens + length > TOKENS // len(recipe.sources):
                continue
            tokens += length
            (entry,) = provenance.slice(position, 1).to_pylist()
            table = store.read(group.conversations)
            row = evidence.numbered(entry)[1] >> PART_BITS
            line = int(positions_of_parts(table, np.array(row), entry["part"]))
            chat = next((chat for _, chat in from_table(table.slice(line, 1))), None)
            if chat is None:  # `row_accounting` reports it.
                continue
            if chat.images() and images >= IMAGES:
                continue
            images += len(chat.images())
            (columns,) = contents.read([entry])
            cut = length > recipe.max_length
            found[source.name].append(
                Sampled(
                    entry["file"], entry["row"], entry["part"] // chat.records, cut, chat, columns
                )
            )
    return found


def _sorts(
    evidence: BuildEvidence, group: ShardGroup, positions: Ints, published: Ints
) -> Iterator[list[tuple[int, int]]]:
    """For each sort of example in a shard, a few: their provenance rows and uncut lengths."""
    assert group.tokens
    tokens, chats = map(evidence.runner.store.read, (group.tokens, group.conversations))
    numbers, order = example_numbers(tokens), np.argsort(published)
    at = order.take(np.searchsorted(published, numbers, sorter=order), mode="clip")
    rows, lengths = to_numpy(tokens["row"]), to_numpy(tokens["length"])
    lists = flat(chats["messages"])
    messages, owners = (
        lists.flatten(),
        to_numpy(chats["row"])[to_numpy(lists.value_parent_indices())],
    )
    sorts = [
        rows > 0,
        lengths > evidence.recipe.max_length,
        to_numpy(tokens["part"]) > 0,
        *(
            np.isin(rows, owners[to_numpy(messages.field(name).is_valid())])
            for name in ("tool_calls", "reasoning", "train", "untrained", "images")
        ),
    ]
    shuffled = np.argsort(splitmix64(numbers, evidence.recipe.seed))
    for sort in sorts:
        chosen = shuffled[(sort & (published[at] == numbers))[shuffled]][:EXAMPLES]
        yield list(zip(positions[at[chosen]].tolist(), lengths[chosen].tolist(), strict=True))
