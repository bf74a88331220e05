"""What the tests of serving share: recipes, an oracle for prompts, and the command."""

import json
import shutil

from typer.testing import CliRunner

from dataprep_assets.cli import app
from dataprep_tests.support import SMOLLM3, chat, trl_template
from dataprep_tests.tokenization.labelling import TOOLS, assistant, calling, result, user

CHATS = [
    chat("Oil?", "Monthly."),
    chat("Tyres?", "At 4 bar.", "And in Tromsø?", "With studs."),
    chat("Bell?", "Yes.", system="Be brief."),
]
SINGLE = [CHATS[0], CHATS[2]]
CALLS = {
    "messages": [user("Rain?"), calling({"town": "Oslo"}), result("17"), assistant("Yes.")],
    "tools": TOOLS,
}
REASONED = {"messages": [user("Two and two?"), assistant("Four.", reasoning_content="Add.")]}
AWKWARD = 'Say "it\'s" {{ x }} {% if %} {# c #} }} %} \\n \\ strftime_now(x)\r\n\t富士山 🗻 '
PIECES = {
    "system": "[{content}]\n",
    "user": [{"text": "Q: {content}\n", "strip": True}],
    "assistant": [{"text": "A:", "train": False}, {"text": " {content}{eos}", "joined": True}],
}
QWEN3 = {"tokenizer": SMOLLM3, "chat_template": trl_template("qwen3")}
RECIPES = {
    "plain": (CHATS, {"layout": "plain"}),
    "alpaca": (CHATS, {"layout": "alpaca"}),
    "vicuna": (CHATS, {"layout": "vicuna"}),
    "pieces": (CHATS, {"layout": PIECES}),
    "system prompt": (CHATS, {"system_prompt": AWKWARD}),
    "stated switch": (SINGLE, QWEN3 | {"template_arguments": {"enable_thinking": False}}),
    "shared switch": (SINGLE, QWEN3),
}
"""Each with rows whose every prompt the messages alone have to give."""


def trained_prompts(build, source=None):
    """From the labels alone: the ids before each answer, in the order of the rows."""
    return [
        example["input_ids"][:at]
        for example in build.examples(source)
        for at, label in enumerate(example["labels"])
        if label != -100 and example["labels"][at - 1] == -100
    ]


def questions(rows):
    """What a caller sends for each answer."""
    return [
        {"messages": row["messages"][:n]} | {key: row[key] for key in ["tools"] if key in row}
        for row in rows
        for n, message in enumerate(row["messages"])
        if message["role"] == "assistant"
    ]


def checkpoint_of(build, folder, files=None):
    """A copy of the build's tokenizer. Each of `files` is text, more JSON keys, or `None`."""
    shutil.copytree(build.folder / "tokenizer", folder)
    for name, content in (files or {}).items():
        path = folder / name
        if isinstance(content, dict):
            content = json.dumps((json.loads(path.read_bytes()) if path.exists() else {}) | content)
        path.unlink() if content is None else path.write_text(content)
    return folder


def verify(build, *arguments):
    """The exit status and the output. An error is raised."""
    called = ["verify", str(build.folder), *map(str, arguments)]
    done = CliRunner().invoke(app, called, catch_exceptions=False)
    return done.exit_code, done.output
