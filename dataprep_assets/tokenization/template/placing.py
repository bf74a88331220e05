"""From where each text stands to where each turn starts and ends."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict

from dataprep_assets.conversations.model import Message
from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.tokenization.examples import Ending, Place, Range
from dataprep_assets.tokenization.template.framing import Framing
from dataprep_assets.tokenization.template.locating import Located, Slot


class Placer:
    """Places the messages of one rendered conversation."""

    def __init__(self, located: Located, messages: list[Message], framing: Framing) -> None:
        self._located, self._messages, self._framing = located, messages, framing
        self._text = located.text
        self._spelled = set(located.spelled)
        self._extents: dict[int, list[Range]] = defaultdict(list)
        for slot, extent in located.extents.items():
            self._extents[slot.message].append(extent)
        self._starts = sorted((start, slot.message) for slot, (start, _) in located.extents.items())
        self._prompts: dict[str, list[str]] = {}

    def place(self, index: int, trained: bool, repairs: Counter[str]) -> Place | None:
        """`None` for a message that left nothing in the text."""
        if not (extents := self._extents.get(index)):
            return None
        message, framing = self._messages[index], self._framing
        first, last = min(start for start, _ in extents), max(end for _, end in extents)
        content = self._content(index)
        start, end = (
            min(first, content[0]) if content else first,
            max(last, content[1]) if content else last,
        )
        words = framing.terminators + (framing.call_terminators if message.tool_calls else ())
        stop = self._terminator(words, last)
        if message.role != "assistant" or not trained:
            return Place([(start, end)], stop, content)
        inside = self._starts[
            bisect_left(self._starts, (first,)) : bisect_left(self._starts, (last,))
        ]
        if any(other != index for _, other in inside):
            raise self._unknown(index, "the template interleaves it with another message")
        start = min(start, self._start(index, first, repairs))
        if stop:
            return Place([(start, stop[0])], stop, content)
        is_last = last == self._located.edges[-1]
        if message.tool_calls and not is_last:
            raise self._unknown(index, "nothing marks the end of its tool calls")
        end = max(end, len(self._text.rstrip())) if message.tool_calls else end
        ending = Ending.OPEN_LAST_TURN if is_last and framing.open_ended else Ending.MISSING
        return Place([(start, end)], None, content, ending)

    def _content(self, index: int) -> Range | None:
        """The content with its own whitespace, as far as the template kept that."""
        extent, content = (
            self._located.extents.get(Slot(index, "content")),
            self._messages[index].content,
        )
        if extent is None:
            return None
        start, end = extent
        leading, trailing = (
            content[: len(content) - len(content.lstrip())],
            content[len(content.rstrip()) :],
        )
        start -= len(leading) if self._text.endswith(leading, 0, start) else 0
        end += len(trailing) if self._text.startswith(trailing, end) else 0
        return start, end

    def _terminator(self, words: tuple[str, ...], after: int) -> Range | None:
        """The first terminator that the template wrote before the next text begins."""
        edges = self._located.edges
        following = bisect_right(edges, after)
        limit = edges[following] if following < len(edges) else len(self._text)
        found = []
        for word in words:
            at = self._text.find(word, after, limit)
            while at in self._spelled:
                at = self._text.find(word, at + 1, limit)
            found += [(at, at + len(word))] if at >= 0 else []
        return min(found, default=None)

    def _start(self, index: int, first: int, repairs: Counter[str]) -> int:
        """The end of the generation prompt, else of the role's header.

        The prompt is rendered once for each role that can come before, which keeps the work
        linear. It is rendered again only where the text shows that it differs.
        """
        edges, framing = self._located.edges, self._framing
        earlier = bisect_left(edges, first)
        # Two texts can touch, and then one's end is the other's start.
        touching = edges[earlier : earlier + 2] == [first, first]
        gap = "" if touching else self._text[edges[earlier - 1] if earlier else 0 : first].lstrip()
        before = self._messages[index - 1]
        key = before.role if index - 1 in self._extents and not before.tool_calls else str(index)
        openings = self._prompts.get(key, [])
        if not any(map(gap.startswith, openings)):
            prompt = self._located.prompt_before(index).lstrip()
            header = framing.header(prompt)
            if framing.unprompted_header:
                prompt = header = (
                    prompt.removesuffix(framing.prefill) + framing.unprompted_header
                ).lstrip()
            if not gap.startswith(header):
                header = framing.header(framing.shared(prompt, gap))
                if not header.strip():
                    raise self._unknown(index, "it does not follow the generation prompt")
            openings = self._prompts[key] = [prompt, header]
        opening = next(filter(gap.startswith, openings))
        repairs[Repair.PROMPT_MISMATCH] += opening != openings[0]
        return first - len(gap) + len(opening)

    def _unknown(self, index: int, why: str) -> Rejected:
        return Rejected(Reason.SPANS_UNKNOWN, f"message {index + 1} cannot be placed: {why}")
