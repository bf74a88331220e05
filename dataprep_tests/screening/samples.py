"""Values to plant, made at run time, and a short way to screen a few conversations."""

import base64
import random
import string

import pyarrow.parquet as pq

from dataprep_assets.conversations.model import Conversation, Message, to_table
from dataprep_assets.conversations.shard_texts import texts_of
from dataprep_assets.screening.model import Screen
from dataprep_assets.screening.scan import scan

_RANDOM = random.Random(7)


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(_RANDOM.choices(alphabet, k=length))


def api_key():
    return "sk" + "-proj-" + noise(64)


def private_key(kind="RSA "):
    body = base64.encodebytes(_RANDOM.randbytes(200)).decode()
    return f"-----BEGIN {kind}PRIVATE" + f" KEY-----\n{body}-----END {kind}PRIVATE KEY-----"


def web_token():
    parts = (b'{"alg":"HS256"}', b'{"sub":"1234567"}', _RANDOM.randbytes(32))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def card(start="4", length=16):
    digits = start + noise(length - len(start) - 1, string.digits)
    doubled = "".join(str(int(d) * (2 - at % 2)) for at, d in enumerate(reversed(digits)))
    return digits + str(-sum(map(int, doubled)) % 10)


SENTENCES = {
    "English": "Please use {} from now on.",
    "Chinese": "请从现在开始使用{}谢谢。",
    "Japanese": "これからは{}を使ってください。",
}


def chat(prompt="Hello there", answer="Good morning", **more):
    return Conversation([Message("user", prompt), Message("assistant", answer)], **more)


def call(name, **arguments):
    return Message("assistant", "", tool_calls=[{"name": name, "arguments": arguments}])


def tool(name, parameters=None, description=""):
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


PLACES = {
    "system": lambda text: Conversation([Message("system", text), *chat().messages]),
    "prompt": lambda text: chat(prompt=text),
    "answer": lambda text: chat(answer=text),
    "reasoning": lambda text: Conversation([Message("assistant", "Yes", reasoning=text)]),
    "arguments": lambda text: Conversation([call("note", items=[{"a": text}])], [tool("note")]),
    "result": lambda text: Conversation([Message("tool", text)]),
    "description": lambda text: chat(tools=[tool("note", description=text)]),
    "column": lambda text: chat(fields={"context": text}),
    "document": lambda text: Conversation([Message("text", text)]),
    "rejected": lambda text: chat(answer_at=1, rejected=[Message("assistant", text)]),
    "name": lambda text: Conversation([Message("user", "Hello there", name=text)]),
}


def shard(conversations):
    return to_table(list(range(len(conversations))), conversations)


def kinds_in(conversations, screens=tuple(Screen)):
    """The kinds that are found in each conversation."""
    texts = texts_of(shard(conversations), ["context"])
    found = [set() for _ in conversations]
    for _, hit in scan(texts, screens):
        found[texts.rows[hit.text]].add(hit.kind)
    return found


def wrong(cases, place="answer"):
    """Of some (text, kind or None), those that give anything else."""
    found = kinds_in([PLACES[place](text) for text, _ in cases])
    return [
        (*case, got) for case, got in zip(cases, found, strict=True) if got != {case[1]} - {None}
    ]


def holders(folder, *values):
    """The files under a folder that hold any of these, also in Parquet's compressed columns."""
    found = set()
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        content = path.read_bytes()
        if path.suffix == ".parquet":
            content += repr(pq.read_table(path).to_pylist()).encode()
        if any(value.encode() in content for value in values):
            found.add(path.relative_to(folder).as_posix())
    return found
