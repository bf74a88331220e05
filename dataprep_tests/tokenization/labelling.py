"""Rows through the real `Labeller`, with no files, and its table read back as text."""

import json
import random
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path

from tokenizers import Tokenizer

from dataprep_assets.cache.store import Store
from dataprep_assets.conversations.conversion import conversations_of
from dataprep_assets.conversations.model import Kind, from_table, to_table
from dataprep_assets.images.references import decoded_now
from dataprep_assets.recipe.loading import parse_recipe
from dataprep_assets.recipe.tokenizer import TokenizerSettings
from dataprep_assets.tokenization.tasks import labeller_for, plan_for
from dataprep_assets.tokenization.tokenizer_loading import load_tokenizer
from dataprep_assets.tokenization.vocabulary import Vocabulary
from dataprep_tests.support import SMOLLM2

_SCRATCH = tempfile.TemporaryDirectory()
_FOLDER = Path(_SCRATCH.name)
_STORE = Store(_FOLDER / "shards")


def user(content, **more):
    return {"role": "user", "content": content, **more}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def system(content):
    return {"role": "system", "content": content}


def result(content):
    return {"role": "tool", "content": content}


def calling(*arguments, content=None, name="look_up", **more):
    calls = [{"type": "function", "function": {"name": name, "arguments": a}} for a in arguments]
    return assistant(content, tool_calls=calls, **more)


TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "look_up",
            "description": "Gazetteer",
            "parameters": {
                "type": "object",
                "properties": {"town": {"type": "string", "description": "Which one"}},
                "required": ["town"],
            },
        },
    }
]


@cache
def template_file(text):
    path = _FOLDER / f"{hash(text)}.jinja"
    path.write_text(text, encoding="utf-8")
    return path


@cache
def _set_up(settings):
    return load_tokenizer(_STORE, TokenizerSettings.model_validate_json(settings), _FOLDER)


@cache
def _decoder(settings):
    return Tokenizer.from_str(Vocabulary(_STORE, _set_up(settings)).backend)


def label(*rows, **settings):
    """Label rows, each a list of messages or a whole record, under some recipe keys."""
    written = json.loads(json.dumps({"tokenizer": SMOLLM2} | settings, default=str))
    recipe = parse_recipe(written | {"sources": ["data.jsonl"]}, _FOLDER / "recipe.yaml")
    (source,), tokenizer = recipe.sources, recipe.tokenizer.model_dump_json()
    records = [{"messages": row} if isinstance(row, list) else row for row in rows]
    numbered = enumerate(json.loads(json.dumps(records)), 1)
    converted = list(conversations_of(numbered, source, _FOLDER, "messages", Counter()))
    chats = [decoded_now(found, None) for _, _, found in converted]
    stored = to_table([row for row, _, _ in converted], chats)
    assert stored["reason"].null_count == len(rows), stored["detail"].to_pylist()
    setup = _set_up(tokenizer)
    labeller = labeller_for(_STORE, plan_for(recipe, source, Kind.CHAT, setup), setup)
    table = labeller.table(list(from_table(stored)), repairs := Counter())
    return Labelled(table.to_pylist(), dict(+repairs), _decoder(tokenizer), labeller, stored)


@dataclass
class Labelled:
    table: list
    repairs: dict
    tokenizer: Tokenizer
    labeller: object
    stored: object

    @cached_property
    def conversations(self):
        return list(from_table(self.stored))

    @cached_property
    def kept(self):
        return [row for row in self.table if row["reason"] is None]

    @property
    def rejects(self):
        return [(row["reason"], row["detail"]) for row in self.table if row["reason"]]

    @property
    def ids(self):
        return [row["input_ids"] for row in self.kept]

    @property
    def texts(self):
        return [self.decode(ids) for ids in self.ids]

    @property
    def trained(self):
        """For each example, the text of each run of trained tokens."""
        return [[text for on, text in self._runs(row) if on] for row in self.kept]

    @property
    def marked(self):
        """Each example's text, with «» around what is trained."""
        runs = map(self._runs, self.kept)
        return ["".join(f"«{text}»" if on else text for on, text in some) for some in runs]

    def decode(self, ids):
        return self.tokenizer.decode(ids, skip_special_tokens=False)

    def _runs(self, row):
        runs = groupby(zip(row["input_ids"], mask_of(row), strict=True), lambda pair: pair[1])
        return [(on, self.decode([token for token, _ in run])) for on, run in runs]


def mask_of(row):
    edges = row["trained"]
    on = {i for start, end in zip(edges[::2], edges[1::2], strict=True) for i in range(start, end)}
    return [index in on for index in range(len(row["input_ids"]))]


def trajectory(steps, seed=0):
    """A new question strips the reasoning before it, so an example may follow a longer one."""
    rng, messages = random.Random(seed), [user("Where is it dry?")]

    def words(most):
        return " ".join(rng.choices(["sleet", "haze", "Oslo", "雨"], k=rng.randint(1, most)))

    for step in range(1, steps + 1):
        messages += [calling({"town": words(2)}, reasoning_content=words(60)), result(words(30))]
        if step % 4 == 0:
            messages += [assistant(words(9), reasoning_content=words(9)), user(words(9))]
    return {"messages": [*messages, assistant("Lima", reasoning_content="So")], "tools": TOOLS}
