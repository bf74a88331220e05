"""Chats from rows of one message each: by parent id, or by a conversation's id and an order."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from dataprep_assets.conversations.formats.message_rows import IDS, MESSAGE_ROWS, PARENTS
from dataprep_assets.conversations.linking.parent_chains import (
    Forest,
    Link,
    continued_by,
    joined,
    maybe_listed,
    reject_all,
)
from dataprep_assets.conversations.model import Conversation
from dataprep_assets.conversations.rules.column_filters import beside_listed, is_blank, is_listed
from dataprep_assets.conversations.turn_order import merge_repeated, put_in_order
from dataprep_assets.conversations.values import pick
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.source import Source
from dataprep_assets.sources.ids import id_text
from dataprep_assets.sources.model import Record

Converted = tuple[int, Record, Conversation | Rejected]
"""A row's number, one of its records, and what became of that."""
_ORDER_NAME = re.compile(
    r"((message|msg|turn|utterance|created?|sent|send)_?)?"
    r"(idx|index|num|number|no|step|order|position|seq|sequence|time|timestamp|ts|date|datetime)"
    r"|created|sent"
)


def follow_threads(
    rows: Sequence[Converted], source: Source, repairs: Counter[str]
) -> Iterator[Conversation | Rejected]:
    """A chat belongs to the row of its last answer. A tree gives one for each of its branches."""
    ids, parents = ((source.chain.id,), (source.chain.parent,)) if source.chain else (IDS, PARENTS)
    links = [Link(n, id_text(pick(r, ids)), id_text(pick(r, parents)), c) for n, r, c in rows]
    if source.columns.conversation_id or not any(link.parent for link in links):
        _link_in_order(links, [record for _, record, _ in rows], source)
    elif not all(link.parent for link in links):
        _reject_orphans(links)
    forest = Forest(links, source.filters, repairs)
    continued: dict[int, int] = {}
    for link in filter(_answers, links):
        below = link
        while (above := forest.parent(below)) and id(above) not in continued:
            continued[id(above)], below = below.row, above
    for link in links:
        if isinstance(link.result, Rejected):
            yield link.result
        elif id(link) in continued:
            yield continued_by(continued[id(link)])
        elif _answers(link):
            yield _chat(forest.path(link), source, repairs)
        else:
            yield Rejected(Reason.UNANSWERED, "no answer follows this message")


def _reject_orphans(links: Sequence[Link]) -> None:
    """Where a chat's first message names no parent, one that is not there has been lost."""
    ids = {link.id for link in links}
    for link in links:
        if link.parent and link.parent not in ids:
            detail = f"its parent {excerpt(link.parent)} is not in this file"
            reject_all([link], Rejected(Reason.BROKEN_CHAIN, detail))


def _answers(link: Link) -> bool:
    return isinstance(link.result, Conversation) and link.result.messages[-1].role == "assistant"


def _chat(
    path: list[Conversation], source: Source, repairs: Counter[str]
) -> Conversation | Rejected:
    # A `system` column repeats its text on every row.
    path = [path[0], *(replace(link, messages=link.messages[-1:]) for link in path[1:])]
    chat = joined(path, later_instructions=True)
    chat.messages = [replace(message) for message in chat.messages]  # Branches share their start.
    if source.merge_repeated_roles:
        chat.messages = merge_repeated(chat.messages, repairs)
    try:
        put_in_order(chat.messages, repairs)
    except Rejected as rejected:
        return rejected.with_traceback(None)
    return chat


def _link_in_order(links: Sequence[Link], records: Sequence[Record], source: Source) -> None:
    """Make each message the parent of the next one in its conversation."""
    columns = MESSAGE_ROWS.columns(source)
    order = next((name for name in columns["order"] if any(name in r for r in records)), None)
    if not order and source.columns.order is None:
        valid = (r for r, x in zip(records, links, strict=True) if type(x.result) is Conversation)
        order = _likely_order(list(valid))
    threads: dict[str, list[tuple[Any, Link]]] = defaultdict(list)
    unplaced, owned = list[Link](), set[str]()
    for link, record in zip(links, records, strict=True):
        link.id = link.parent = None
        if thread := id_text(pick(record, columns["conversation_id"])):
            threads[thread].append((record.get(order) if order else 0, link))
            if not any(is_blank(record.get(column)) for column in source.filters.exclude_from):
                owned.add(thread)
        else:
            unplaced.append(link)
    detail = "no parent or conversation id says which chat the message belongs to"
    reject_all(unplaced, Rejected(Reason.MISSING_FIELD, detail))
    doubt = maybe_listed(unplaced, source.filters)
    for thread, members in threads.items():
        # The customer may be named on some messages only, but the whole chat is theirs.
        if named := [link.row for _, link in members if is_listed(link.result)]:
            for _, link in members:
                if not is_listed(link.result):
                    wording = "exclude_from: row {related_row} of its chat is listed"
                    link.result = beside_listed(wording, named[0])
            continue
        if doubt and thread not in owned:
            reject_all((link for _, link in members), doubt)
            continue
        if unordered := [value for value, _ in members if _position(value) is None]:
            detail = f"in `{thread}`, `{order}` is {excerpt(unordered[0])}: no number or ISO time"
            fault = Rejected(Reason.WRONG_TYPE, f"{detail}. `order: []` keeps the file's order")
            reject_all((link for _, link in members), fault)
            continue
        members.sort(key=lambda member: _position(member[0]) or 0)
        for number, (_, link) in enumerate(members, 1):
            link.id = f"{thread}, message {number}"
            link.parent = f"{thread}, message {number - 1}" if number > 1 else None


def _likely_order(records: Sequence[Record]) -> str | None:
    """A column such as `utterance_idx` or `create_time`, if each row has a position in it."""
    names = [name for name in next(iter(records), ()) if _ORDER_NAME.fullmatch(name)]
    return next((n for n in names if all(_position(r.get(n)) is not None for r in records)), None)


def _position(value: Any) -> float | None:
    with suppress(ValueError, TypeError, OverflowError):
        return None if math.isnan(float(value)) else float(value)
    with suppress(ValueError):
        time = datetime.fromisoformat(str(value).strip())
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return None
