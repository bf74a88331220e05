"""The text of rows: a preview of a line or two for a list, or all of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataprep_assets.builds.kinds.tokenized import MASKED
from dataprep_assets.builds.reading.entries import origin_of
from dataprep_assets.conversations.model import IMAGE_MARK, Conversation, as_json
from dataprep_assets.conversations.rules.reviewed import NAMES_AN_ID
from dataprep_assets.reports.rows.hidden_values import Concealer
from dataprep_assets.reports.rows.records import Original, Unavailable
from dataprep_assets.reports.rows.run import Run


@dataclass(frozen=True)
class RowText:
    whole: str = ""
    prompt: str = ""
    answer: str = ""
    missing: str = ""
    """Why there is no text, if there is none."""


def row_texts(run: Run, entries: Sequence[dict[str, Any]]) -> list[RowText]:
    """From the conversation where the cache has it, else from the build, else from the source."""
    texts: dict[int, RowText] = {}
    for at, entry in enumerate(entries):
        for chat in run.shards.conversations(origin_of(entry)):
            # Only the build tells the examples of one chat apart, such as a document's windows.
            several = run.entries.parts[run.entries.of_row(origin_of(entry))].max() >= chat.records
            is_built = several and entry["fate"] == "kept"
            if chat.record == entry["part"] % chat.records and not is_built:
                texts[at] = _of_conversation(chat)
    built = [at for at, entry in enumerate(entries) if at not in texts and entry["fate"] == "kept"]
    texts |= zip(built, built_texts(run, [entries[at] for at in built]), strict=True)
    others = {at: origin_of(entry) for at, entry in enumerate(entries) if at not in texts}
    originals = run.originals(others.values())
    for at, origin in others.items():
        # Masked while it is still a record, where a key such as `password` says what a value is.
        texts[at] = _of_original(originals[origin], Concealer(run.recipe, origin.source))
    return [texts[at] for at in range(len(entries))]


def _of_conversation(chat: Conversation) -> RowText:
    messages = chat.messages
    turns = [(message.role, message) for message in messages]
    turns += [(f"{m.role}, rejected", m) for m in chat.rejected or ()]
    lines = [f"{role}: {' '.join(message.texts())}" for role, message in turns]
    lines += [as_json(value) for value in (chat.tools, chat.fields) if value]
    asked = next((m for m in messages if m.role == "user"), next(iter(messages), None))
    answer = next((m for m in messages if m.role == "assistant"), None)
    return RowText(
        whole="\n".join(lines).replace(IMAGE_MARK, "[image] "),
        prompt=asked.content.replace(IMAGE_MARK, "[image] ") if asked else "",
        answer=(answer.content or " ".join(answer.texts())) if answer else "",
    )


def built_texts(run: Run, entries: list[dict[str, Any]]) -> list[RowText]:
    """What the build itself holds for some kept entries."""
    if not run.build:
        return []
    contents, texts = run.build.contents, []
    for example in contents.read(entries):
        if contents.tokenized:
            ids, trained = example["input_ids"], example["labels"] != MASKED
            first = int(trained.argmax())
            marker = np.isin(ids, contents.added_ids)
            # The question is likely the last stretch between markers that is more than a role.
            stretches = np.split(ids[:first], np.flatnonzero(marker[:first]))
            said = [contents.text(s[~np.isin(s, contents.added_ids)]).split() for s in stretches]
            before = " ".join(next((s for s in reversed(said) if len(s) > 1), [])[-24:])
            last = first + int(np.append(trained[first:], False).argmin())
            answer = contents.text(ids[first:last][~marker[first:last]])
            texts.append(RowText(contents.text(ids), f"… {before}" if before else "", answer))
        else:
            reply = example.get("chosen") or example.get("completion")
            texts.append(RowText(_leaves(example), _leaves(example["prompt"][-1:]), _leaves(reply)))
    return texts


def _of_original(original: Original, hide: Concealer) -> RowText:
    if isinstance(original, Unavailable):
        return RowText(missing=original.cause)
    text = hide(original) if isinstance(original, str) else as_json(hide(original))
    return RowText(whole=text, prompt=text)


def ids_of(record: Original) -> dict[str, Any]:
    """The columns that are named like `id` or `ticket_id`."""
    columns = record.items() if isinstance(record, dict) else ()
    return {name: v for name, v in columns if v is not None and NAMES_AN_ID.fullmatch(name)}


def _leaves(value: Any) -> str:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key != "role"]
    if isinstance(value, list):
        return "\n".join(filter(None, map(_leaves, value)))
    return "" if value is None else str(value)


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(text[: 8 * limit].split())
    return line if len(line) <= limit and len(text) <= 8 * limit else f"{line[: limit - 1]}…"


def around(text: str, wanted: str) -> tuple[str, str, str] | None:
    """The first match, with what stands before and after it, on one line."""
    pattern = r"\s+".join(map(re.escape, re.split(r"\s+", wanted)))
    if not (match := re.search(pattern, text, re.IGNORECASE)):
        return None
    start, end = max(match.start() - 60, 0), match.end() + 120
    before = "…" * (start > 0) + text[start : match.start()]
    after = text[match.end() : end] + "…" * (end < len(text))
    before, found, after = (re.sub(r"\s+", " ", part) for part in (before, match[0], after))
    return before, found, after
