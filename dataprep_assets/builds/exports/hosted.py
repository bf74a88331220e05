"""The base of the exports for hosted APIs: JSON Lines of chats, with the build's own masks.

A service renders and tokenizes for itself, and trains on whole assistant messages. So a recipe
that asks for more is refused, and a row that needs more is left out of the whole build. Every form
of a build then holds the same rows, and `rejected.jsonl` accounts for the others.
"""

import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from dataprep_assets.builds.exports.staged_build import StagedBuild, chosen_conversations
from dataprep_assets.cache.arrow import Flags
from dataprep_assets.conversations.model import Conversation, Kind, Message, as_json
from dataprep_assets.conversations.numbering import record_keys
from dataprep_assets.conversations.turn_order import with_system
from dataprep_assets.conversations.values import filled, is_switch
from dataprep_assets.errors import RecipeError
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.selection.example_pool import ExamplePool
from dataprep_assets.tokenization.examples import trained_turns

WriteChat = Callable[[Conversation, Source], object]


def cannot(what: str) -> Rejected:
    return Rejected(Reason.NOT_EXPORTABLE, what)


def refuse_source(export: str, source: Source, rows: Kind, *, pairs: bool) -> None:
    if rows is not Kind.CHAT and not (pairs and rows is Kind.PAIR):
        takes = "chats and preference pairs" if pairs else "chats"
        raise RecipeError(
            f"The `{export}` export takes {takes}, which `{source.name}` does not hold."
        )
    beyond = {
        "layout": source.layout,
        "train.turns": source.train.turns == "everything",
        "train.roles": set(source.train.roles) != {"assistant"},
        "train.terminators": source.train.terminators != "turn",
        "overlength": source.overlength == "truncate",
        "rewritten_history": source.rewritten_history == "last",
        "template_arguments": _said_to_template(source.template_arguments),
    }
    if keys := [key for key, used in beyond.items() if used]:
        raise RecipeError(
            f"The `{export}` export cannot express the `{keys[0]}` of `{source.name}`: the service "
            "trains on whole assistant messages, in its own template. Remove one of the two."
        )


def _said_to_template(arguments: Mapping[str, object] | None) -> list[str]:
    """The arguments that hold text. It would be in the build's prompts, but not the service's."""
    return [
        key for key, value in (arguments or {}).items() if filled(value) and not is_switch(value)
    ]


def require_tool_names(conversation: Conversation, pattern: str) -> None:
    names = [tool["function"]["name"] for tool in conversation.tools or ()]
    messages = conversation.messages + (conversation.rejected or [])
    names += [call["name"] for message in messages for call in message.tool_calls or ()]
    for name in names:
        if not re.fullmatch(pattern, name):
            raise cannot(f"the tool name {excerpt(name)}, which has to match `{pattern}`")


def count_lines(path: Path) -> int:
    with path.open("rb") as lines:
        return sum(1 for _ in lines)


def weighted_messages(conversation: Conversation, source: Source) -> list[tuple[Message, bool]]:
    """Each message up to the last answer, and whether the build trains it."""
    messages = conversation.messages
    trained = trained_turns(messages, source.train, Counter())
    for number, (message, wanted) in enumerate(zip(messages, trained, strict=True), 1):
        if wanted and message.role != "assistant":
            raise cannot(f"a trained {message.role} message (message {number})")
        if wanted and message.untrained:
            raise cannot(f"an answer that is trained in part (message {number})")
    end = max(n for n, message in enumerate(messages, 1) if message.role == "assistant")
    return list(zip(messages[:end], trained, strict=False))


def remove_inexpressible(
    recipe: Recipe, pool: ExamplePool, exports: Mapping[str, WriteChat]
) -> None:
    details: dict[int, str] = {}
    for source, examples, conversation, partial in _rows(recipe, pool, pool.kept):
        for name, write_chat in exports.items():
            try:
                if partial:
                    raise cannot("a chat of which only some turns become examples")
                if texts := _said_to_template(conversation.template_arguments):
                    raise cannot(f"the row's template argument `{texts[0]}`")
                write_chat(conversation, source)
            except Rejected as rejected:
                detail = f"the `{name}` export cannot express {rejected.detail}"
                details |= dict.fromkeys(examples, detail)
                break
    pool.remove_each(details, Reason.NOT_EXPORTABLE)


def write_chats(build: StagedBuild, paths: Mapping[str, Path], write_chat: WriteChat) -> None:
    """A line for each row in each split, shuffled and repeated as the build has it."""
    pool = build.pool
    chosen, (starts, sizes) = np.zeros(len(pool.row), bool), np.zeros((2, len(pool.row)), np.int64)
    for arranged in build.splits.values():
        chosen[arranged.examples] = True
    # Lines are made in the order of the shards, and wait on disk for their place.
    with tempfile.TemporaryFile(dir=build.plan.folder) as lines:
        for source, examples, conversation, _ in _rows(build.recipe, pool, chosen):
            starts[examples[0]] = lines.tell()
            sizes[examples[0]] = lines.write(
                f"{as_json(write_chat(conversation, source))}\n".encode()
            )
        for split, arranged in build.splits.items():
            paths[split].parent.mkdir(exist_ok=True)
            order = arranged.examples[sizes[arranged.examples] > 0]
            with paths[split].open("wb") as file:
                for start, size in zip(starts[order].tolist(), sizes[order].tolist(), strict=True):
                    lines.seek(start)
                    file.write(lines.read(size))


def _rows(
    recipe: Recipe, pool: ExamplePool, chosen: Flags
) -> Iterator[tuple[Source, list[int], Conversation, bool]]:
    """The conversations behind some examples, each with those examples and whether it has lost or
    may lose others. It has several where the template splits it into one for each turn."""
    for number, group in enumerate(pool.groups):
        assert group.tokens
        source = recipe.source(group.source)
        made = Counter(record_keys(pool.store.read(group.tokens)).tolist())
        filtered = bool(source.filters.tokens or source.filters.trained_tokens)
        for key, examples, conversation in chosen_conversations(pool, number, chosen):
            partial = made[key] > (1 if filtered else len(examples))
            yield source, examples, with_system(conversation, source.system_prompt), partial
