"""An oracle for the readers and formats: what a plain record says, read with plain libraries.

A record is plain if it can be read in one way only: `{"prompt": "Hi", "completion": "Hello"}` is
the user's "Hi" and the assistant's "Hello".
"""

import csv
import json

import pandas as pd

from dataprep_assets.reasons import Rejected
from dataprep_tests.sources.support import conversations

ROLES = {"human": "user", "gpt": "assistant"}
PROMPTS = ("instruction", "prompt", "question", "input")
ANSWERS = ("output", "completion", "answer", "chosen")


def misread_rows(project, path):
    """The rows of a project's one file whose conversation is not what the oracle reads."""
    expected = {row: turns_in(record) for row, record in records_in(path)}
    found = {
        row: chat.detail if isinstance(chat, Rejected) else turns_read(chat)
        for row, chat in conversations(project)
    }
    return sorted(row for row in expected | found if expected.get(row) != found.get(row))


def records_in(path):
    """Each record, with the number that the product gives its row."""
    if path.suffix == ".jsonl":
        return enumerate(map(json.loads, path.read_bytes().splitlines()), 1)
    if path.suffix == ".json":
        return enumerate(json.loads(path.read_bytes()), 1)
    if path.suffix == ".csv":
        with path.open(newline="", encoding="utf-8") as file:
            table = csv.reader(file, strict=True)
            header, records, line = next(table), [], table.line_num + 1
            for cells in table:
                records.append((line, dict(zip(header, cells, strict=True))))
                line = table.line_num + 1
        return records
    read = {".parquet": pd.read_parquet, ".arrow": pd.read_feather, ".xlsx": pd.read_excel}
    return enumerate(read[path.suffix](path).to_dict("records"), 1 + (path.suffix == ".xlsx"))


def turns_in(record):
    """Each turn as its role, text, calls, and whether it is masked."""
    if messages := record.get("messages") or record.get("conversations"):
        return [turn_in(message) for message in messages]
    prompt = "\n\n".join(record[name] for name in PROMPTS if record.get(name, "").strip())
    (answer,) = (record[name] for name in ANSWERS if name in record)
    said = {"user": prompt, "assistant": answer, "rejected": record.get("rejected")}
    return [(role, text, [], False) for role, text in said.items() if text]


def turn_in(message):
    speaker = message.get("role") or message["from"]
    role, text = ROLES.get(speaker, speaker), message.get("content") or message.get("value", "")
    functions = [call["function"] for call in message.get("tool_calls", ())]
    calls = [(function["name"], function["arguments"]) for function in functions]
    return role, text, calls, message.get("weight") == 0


def turns_read(chat):
    said = [(m.role, m) for m in chat.messages] + [("rejected", m) for m in chat.rejected or ()]
    return [
        (
            role,
            m.content,
            [(c["name"], c["arguments"]) for c in m.tool_calls or ()],
            m.train is False,
        )
        for role, m in said
    ]
