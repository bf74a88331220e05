"""Rows that continue each other through a parent id. A file's chains are held in memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from dataprep_assets.causes import Cause
from dataprep_assets.conversations.model import Conversation, as_json
from dataprep_assets.conversations.rules.column_filters import beside_listed, is_listed
from dataprep_assets.conversations.turn_order import INSTRUCTING
from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.recipe.shared import Filters
from dataprep_assets.recipe.source import Source

MAX_ANCESTORS = 1000
"""Where every row repeats its ancestors, a chain's text grows with the square of its length."""
_CYCLE_SHOWN = 10


@dataclass
class Link:
    row: int
    id: str | None
    parent: str | None
    result: Conversation | Rejected


class Forest:
    """Links under their parents. Each is visited once, however deep the chains are.

    Afterwards a link's `result` is rejected if it has no whole line of ancestors.
    """

    def __init__(self, links: Sequence[Link], filters: Filters, repairs: Counter[str]) -> None:
        _exclude_below_listed(links)
        self._uses = Counter(link.id for link in links)
        self._by_id = {link.id: link for link in links if link.id}
        orphans = [link for link in links if link.parent and link.parent not in self._by_id]
        if doubt := maybe_listed((link for link in links if not link.id), filters):
            reject_all(orphans, doubt)
        else:
            repairs[Repair.UNKNOWN_PARENT] += len(orphans)
        self._depths: dict[str | None, int | Rejected] = {}
        """For an id: how many links lead up from it, or why none can hang from it."""
        faults = [self._fault(link) for link in links]
        for link, fault in zip(links, faults, strict=True):
            link.result = fault or link.result

    def parent(self, link: Link) -> Link | None:
        return self._by_id.get(link.parent or "")

    def depth(self, link: Link) -> int:
        depth = self._depths.get(link.parent, 0)
        return depth if isinstance(depth, int) else 0

    def path(self, link: Link) -> list[Conversation]:
        """The conversations from the root down to a link that is not rejected."""
        links = [link]
        while above := self.parent(links[-1]):
            links.append(above)
        return [link.result for link in reversed(links) if isinstance(link.result, Conversation)]

    def _fault(self, link: Link) -> Rejected | None:
        if isinstance(link.result, Rejected):
            return None
        if link.id and (uses := self._uses[link.id]) > 1:
            return Rejected(Reason.BROKEN_CHAIN, f"the id `{link.id}` is used by {uses} rows")
        depth = self._climb(link.parent)
        return depth if isinstance(depth, Rejected) else None

    def _climb(self, start: str | None) -> int | Rejected:
        path: dict[str, None] = {}
        at = start
        while at and at in self._by_id and at not in self._depths:
            link = self._by_id[at]
            if at in path:
                self._mark_cycle([*path][[*path].index(at) :])
            elif self._uses[at] > 1 or isinstance(link.result, Rejected):
                self._depths[at] = _below(link)
            else:
                path[at], at = None, link.parent
        depth = self._depths.get(at, 0)
        for below in reversed(path):
            depth = self._depths.setdefault(below, depth + 1 if isinstance(depth, int) else depth)
        return self._depths.get(start, 0)

    def _mark_cycle(self, cycle: list[str]) -> None:
        for start, member in enumerate(cycle):
            shown = [cycle[(start + n) % len(cycle)] for n in range(min(len(cycle), _CYCLE_SHOWN))]
            names = " → ".join([*shown, *["…"] * (len(cycle) > _CYCLE_SHOWN), member])
            self._depths[member] = Rejected(Reason.BROKEN_CHAIN, f"parents form a cycle: {names}")


def _below(ancestor: Link) -> Rejected:
    """What continues a filtered row is filtered by the same setting."""
    cause = Cause("its ancestor `{note}` in row {related_row} was left out", str(ancestor.id))
    cause, fault = cause._replace(related_row=ancestor.row), ancestor.result
    if isinstance(fault, Rejected) and fault.reason is Reason.FILTERED:
        return Rejected(Reason.FILTERED, cause._replace(key=fault.cause.key))
    return Rejected(Reason.BROKEN_CHAIN, cause)


def continued_by(row: int) -> Rejected:
    cause = Cause("row {related_row} continues it", related_row=row)
    return Rejected(Reason.MERGED_INTO_CHAIN, cause)


def reject_all(links: Iterable[Link], fault: Rejected) -> None:
    """A link that is rejected already keeps its own reason."""
    for link in links:
        link.result = link.result if isinstance(link.result, Rejected) else fault


def maybe_listed(unplaced: Iterable[Link], filters: Filters) -> Rejected | None:
    """The fault of a chat that may hold one of these links, whose place in a chat is unknown."""
    for link in unplaced if filters.exclude_from else ():
        if isinstance(link.result, Rejected):
            detail = f"it may belong with row {link.row}, which has no readable id"
            return Rejected(Reason.BROKEN_CHAIN, f"{detail} and may be listed in `exclude_from`")
    return None


def _exclude_below_listed(links: Sequence[Link]) -> None:
    """Whatever continues a row of `exclude_from` goes too, so that no other reject quotes it."""
    waiting = [(link, link.row) for link in links if is_listed(link.result)]
    children: dict[str | None, list[Link]] = defaultdict(list)
    for link in links if waiting else ():
        if link.parent and not is_listed(link.result):
            children[link.parent].append(link)
    for above, row in waiting:
        for link in children.pop(above.id, ()):
            link.result = beside_listed(
                "exclude_from: its ancestor in row {related_row} is listed", row
            )
            waiting.append((link, row))


def joined(path: list[Conversation], *, later_instructions: bool) -> Conversation:
    """One conversation with the turns and tools of all."""
    root, *later = path
    turns = (m for link in later for m in link.messages)
    messages = root.messages + [m for m in turns if later_instructions or m.role not in INSTRUCTING]
    tools = {as_json(tool): tool for link in path for tool in link.tools or ()}
    arguments = {k: v for link in path for k, v in (link.template_arguments or {}).items()}
    last = path[-1]
    return replace(
        last,
        messages=messages,
        split=max(link.split or 0 for link in path) or None,
        tools=list(tools.values()) or None,
        template_arguments=arguments or None,
        answer_at=last.answer_at and last.answer_at + len(messages) - len(last.messages),
    )


def follow_chains(
    links: Sequence[Link], source: Source, repairs: Counter[str]
) -> Iterator[Conversation | Rejected]:
    """Give each link its ancestors' turns and tools. Only the root's system text counts."""
    forest = Forest(links, source.filters, repairs)
    leaves_only = source.chain and source.chain.leaves_only
    continued = {x.parent: x.row for x in links if x.parent and type(x.result) is Conversation}
    for link in links:
        if leaves_only and link.id in continued:
            yield continued_by(continued[link.id])
        elif isinstance(link.result, Rejected):
            yield link.result
        elif not leaves_only and forest.depth(link) > MAX_ANCESTORS:
            detail = f"it would repeat more than {MAX_ANCESTORS:,} ancestors"
            yield Rejected(Reason.TOO_DEEP, f"{detail}; `leaves_only: true` writes a chain once")
        else:
            yield joined(forest.path(link), later_instructions=False)
