"""The form in which a template wants an answer's reasoning."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from dataprep_assets.conversations.model import Message

_WORD = r"(?i:think|thinking|thoughts?|reasoning)"
_KEY = re.compile(rf"""(?:\.|\[['"]|get\(['"])({_WORD}(?:_content|_text)?)\b""")
_QUOTED = re.compile(rf"""['"]({_WORD}(?:_content|_text)?)['"]""")
_OPENING = re.compile(rf"(?:<(?:\w+:)?{_WORD}>|\[{_WORD}\])\s*\Z")
_CLOSING = re.compile(rf"</(?:\w+:)?{_WORD}>|\[/{_WORD}\]")


def closing_tag(opening: str) -> str:
    tag = opening.strip() or "<think>"
    return f"{tag[0]}/{tag[1:]}"


def inline_reasoning(message: Message) -> str:
    """Reasoning and answer as one text: as it was written, or else in the usual tags."""
    if message.reasoning is None:
        return message.content
    if (opening := message.think_opening) is not None:
        return f"{opening}{message.reasoning}{closing_tag(opening)}{message.content}"
    return f"<think>\n{message.reasoning}\n</think>\n\n{message.content}"


@dataclass(frozen=True)
class ReasoningForm:
    """In fields of the message, in a part of its content, or else inline between two tags."""

    fields: tuple[str, ...] = ()
    part: tuple[str, str] | None = None
    """The part's type, and its key for the text."""
    opening: str | None = None
    """The template's own tag, with the whitespace that follows it."""
    opened: Literal["last", "each"] | None = None
    """The answers before which the template writes that tag itself."""

    @property
    def inline(self) -> bool:
        return not (self.fields or self.part)

    def keys(self, message: Message, last: bool) -> dict[str, Any]:
        """The `content` of a message that has reasoning, and any fields beside it."""
        if self.inline and not self.opening:
            return {"content": inline_reasoning(message)}
        thought, content = message.reasoning or "", message.content
        if message.think_opening is not None:
            thought, content = thought.strip("\n"), content.lstrip("\n")
        if self.fields:
            return dict.fromkeys(self.fields, thought) | {"content": content}
        if self.part:
            said = [{"type": "text", "text": content}] * bool(content)
            return {"content": [{"type": self.part[0], self.part[1]: thought}, *said]}
        assert self.opening
        opening = "" if self.opened == "each" or (self.opened and last) else self.opening
        gap = "\n" * self.opening.endswith("\n")
        return {"content": f"{opening}{thought}{gap}{closing_tag(self.opening)}{gap * 2}{content}"}


def keys_named(source: str) -> list[str]:
    """The keys for reasoning that a template's text looks up, in a message or in a part."""
    return list(dict.fromkeys(_KEY.findall(source)))


def parts_named(source: str) -> Iterator[tuple[str, str]]:
    """Each type of part for reasoning that a template's text names, with each likely key."""
    for kind in dict.fromkeys(_QUOTED.findall(source)):
        yield from ((kind, key) for key in (*keys_named(source), "text", "content", "value"))


def tag_named(source: str) -> str | None:
    """The tag for reasoning that a template's text names, unless that is the usual one."""
    named = _CLOSING.findall(source)
    return named[0].replace("/", "") if named and "</think>" not in named else None


def opens_once(text: str) -> bool:
    tag = open_tag(text)
    return tag is not None and not open_tag(text.removesuffix(tag))


def open_tag(text: str) -> str | None:
    """The tag for reasoning in which a text ends."""
    found = _OPENING.search(text[-80:])
    return found[0] if found else None
