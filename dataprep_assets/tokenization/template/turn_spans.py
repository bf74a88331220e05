"""Turn spans: from where each text stands to where each turn starts and ends."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from dataprep_assets.conversations.model import Message
from dataprep_assets.reasons import Reason, Rejected, Repair
from dataprep_assets.tokenization.examples import Ending, MessageSpans, Range
from dataprep_assets.tokenization.template.content_offsets import ContentOffsets, TextId
from dataprep_assets.tokenization.template.turn_delimiters import TurnDelimiters


class TurnFinder:
    """Widens a message's content offsets to all that the model would generate for it.

        <|im_start|>assistant\\n<tool_call>{"name": "look_up"}</tool_call><|im_end|>\\n
                                                    content: look_up
                               body: <tool_call>...</tool_call>         stop: <|im_end|>

    The body starts where the generation prompt ends, and ends at the first terminator.
    """

    def __init__(
        self,
        offsets: ContentOffsets,
        messages: list[Message],
        delimiters: TurnDelimiters,
        find_offsets: Callable[[list[Message]], ContentOffsets],
    ) -> None:
        self._offsets, self._messages, self._delimiters = offsets, messages, delimiters
        self._find_offsets = find_offsets
        self._text = offsets.text
        self._markers_in_data = set(offsets.markers_in_data)
        self._extents: dict[int, list[Range]] = defaultdict(list)
        for text_id, extent in offsets.extents.items():
            self._extents[text_id.message].append(extent)
        self._starts = sorted(
            (start, text_id.message) for text_id, (start, _) in offsets.extents.items()
        )
        self._prompts: dict[str, list[str]] = {}

    def find(self, index: int, exact: bool, repairs: Counter[str]) -> MessageSpans | None:
        """`None` for a message that left nothing in the text.

        Unless it has to be `exact`, a message gets only its terminator and a rough body.
        """
        if not (extents := self._extents.get(index)):
            return None
        message = self._messages[index]
        first, last = min(start for start, _ in extents), max(end for _, end in extents)
        spans = MessageSpans([(first, last)], self._terminator(index, last))
        if not exact:
            return spans
        if message.role == "assistant":
            self._extend_answer(spans, index, repairs)
        else:
            spans.body = [self._content(index) or (first, last)]
        if message.untrained and (content := self._content(index)):
            kept = self._text[slice(*content)]
            if kept.strip() == message.content.strip():
                spans.content, spans.trimmed = content, _leading(message.content) - _leading(kept)
        return spans

    def _extend_answer(self, spans: MessageSpans, index: int, repairs: Counter[str]) -> None:
        """From where the model would start to generate, up to the terminator."""
        ((first, last),), starts = spans.body, self._starts
        following = bisect_left(starts, (last,))
        if any(other != index for _, other in starts[bisect_left(starts, (first,)) : following]):
            raise self._unknown(index, "the template interleaves it with another message")
        start, opened = self._start(index, first, repairs)
        if spans.stop and opened:
            spans.body = [(start, spans.stop[0])]
            return
        left, right = self._content(index) or (first, last)
        start, end = start if opened else min(start, left), max(last, right)
        is_last = following == len(starts)
        if spans.stop:
            end = spans.stop[0]
        else:
            if self._messages[index].tool_calls and not is_last:
                raise self._unknown(index, "nothing marks the end of its tool calls")
            if self._messages[index].tool_calls:
                end = max(end, len(self._text.rstrip()))
            open_last = is_last and self._delimiters.open_ended
            spans.ending = Ending.OPEN_LAST_TURN if open_last else Ending.MISSING
        spans.body = [(start, end)]

    def _content(self, index: int) -> Range | None:
        """The content with its own whitespace, as far as the template kept that."""
        text_id, content, text = TextId(index, "content"), self._messages[index].content, self._text
        if text_id not in self._offsets.extents or self._messages[index].images:
            return None
        start, end = self._offsets.extents[text_id]
        leading, trailing = _leading(content), _leading(content[::-1])
        if not (leading or trailing) or text_id not in self._stripped.extents:
            return start, end
        # A template that trims may write the same whitespace itself, and that is not the content's.
        before, after = _spaces_around(text, (start, end))
        own_before, own_after = _spaces_around(self._stripped.text, self._stripped.extents[text_id])
        return (
            start - min(leading, max(before - own_before, 0)),
            end + min(trailing, max(after - own_after, 0)),
        )

    @cached_property
    def _stripped(self) -> ContentOffsets:
        """The same conversation with no whitespace around any content."""
        return self._find_offsets([replace(m, content=m.content.strip()) for m in self._messages])

    def _terminator(self, index: int, after: int) -> Range | None:
        """The first terminator that the template wrote before the next text begins."""
        words, (message, *following) = (
            self._delimiters.terminators,
            self._messages[index : index + 2],
        )
        answered = message.role == "assistant" and following and following[0].role == "tool"
        if message.tool_calls or answered:  # Some data sets spell their calls in the text.
            words += self._delimiters.call_terminators
        later = bisect_left(self._starts, (after,))
        limit = self._starts[later][0] if later < len(self._starts) else len(self._text)
        found = []
        for word in words:
            at = self._text.find(word, after, limit)
            while at in self._markers_in_data:
                at = self._text.find(word, at + 1, limit)
            found += [(at, at + len(word))] if at >= 0 else []
        return min(found, default=None)

    def _start(self, index: int, first: int, repairs: Counter[str]) -> tuple[int, bool]:
        """The end of the generation prompt, else of the role's header, and whether there is any.

        The prompt is rendered once for each role that can come before, which keeps the work
        linear. It is rendered again only where the text shows that it differs.
        """
        edges, delimiters = self._offsets.edges, self._delimiters
        earlier = bisect_left(edges, first)
        # Two texts can touch, and then one's end is the other's start.
        touching = edges[earlier : earlier + 2] == [first, first]
        gap = "" if touching else self._text[edges[earlier - 1] if earlier else 0 : first].lstrip()
        before = self._messages[index - 1]
        key = before.role if index - 1 in self._extents and not before.tool_calls else str(index)
        openings = self._prompts.get(key, [])
        if not any(map(gap.startswith, openings)):
            prompt = self._offsets.prompt_before(index).lstrip()
            header = delimiters.header(prompt)
            if delimiters.unprompted_header:
                prompt = header = (
                    prompt.removesuffix(delimiters.prefill) + delimiters.unprompted_header
                ).lstrip()
            if not gap.startswith(header):
                header = delimiters.header(delimiters.common_prefix(prompt, gap))
                if not header.strip():
                    raise self._unknown(index, "it does not follow the generation prompt")
            openings = self._prompts[key] = [prompt, header]
        opening = next(filter(gap.startswith, openings))
        repairs[Repair.PROMPT_MISMATCH] += opening != openings[0]
        return first - len(gap) + len(opening), bool(opening)

    def _unknown(self, index: int, why: str) -> Rejected:
        return Rejected(Reason.SPANS_UNKNOWN, f"message {index + 1} cannot be placed: {why}")


def _leading(text: str) -> int:
    return len(text) - len(text.lstrip())


def _spaces_around(text: str, extent: Range) -> tuple[int, int]:
    start, end = left, right = extent
    while left and text[left - 1].isspace():
        left -= 1
    while text[right : right + 1].isspace():
        right += 1
    return start - left, right - end
