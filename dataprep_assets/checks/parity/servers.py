"""A running llama.cpp or vLLM server, asked through its template and tokenize endpoints."""

import json
import os
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from dataprep_assets.checks.parity.asker import Refused
from dataprep_assets.conversations.model import as_json
from dataprep_assets.errors import RecipeError
from dataprep_assets.quoting import excerpt
from dataprep_assets.recipe.secrets import public_location
from dataprep_assets.tokenization.serving.trained_prompts import TrainedPrompt

T = TypeVar("T")

KEY_VARIABLE = "DATAPREP_SERVER_KEY"
_SECONDS, _MOST_BYTES = 30, 1 << 26
_BAD_REQUESTS = (400, 422, 500)
"""How the two servers say that a template raised, or that they take no such message."""


class _Api:
    """`http.client` follows no redirect and uses no proxy, so only the URL given is contacted."""

    def __init__(self, url: str) -> None:
        self.label = public_location(url)
        try:
            parts = urlsplit(url)
            self._host, self._port = parts.hostname or "", parts.port
            self._connection = {"http": HTTPConnection, "https": HTTPSConnection}[parts.scheme]
        except (KeyError, ValueError):
            self._host = ""
        if not self._host or self.label != url:
            raise RecipeError(
                f"--server takes a URL like http://localhost:8080. A key goes in {KEY_VARIABLE}."
            )
        self._root = parts.path.rstrip("/").removesuffix("/v1")
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise RecipeError(f"{KEY_VARIABLE} holds a character that no key can have.")

    def request(self, path: str, body: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        headers = {"Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {self._key}"} if self._key else {}
        method, content = ("POST", json.dumps(body)) if body else ("GET", None)
        try:
            with closing(self._connection(self._host, self._port, timeout=_SECONDS)) as connection:
                connection.request(method, self._root + path, content, headers)
                response = connection.getresponse()
                status, answer = response.status, response.read(_MOST_BYTES)
        except (OSError, HTTPException, UnicodeError) as error:
            raise RecipeError(f"Cannot reach {self.label}: {self._quoted(error)}") from None
        if status in (401, 403):
            raise RecipeError(f"{self.label} wants a valid key. Set {KEY_VARIABLE}.")
        if status == 503:
            raise RecipeError(f"{self.label} is not ready. It may be loading its model.")
        try:
            return status, dict(json.loads(answer))
        except (ValueError, TypeError):
            return status, {}

    def post(self, path: str, body: dict[str, Any], key: str, kind: type[T]) -> T:
        """One value of the answer."""
        status, answer = self.request(path, body)
        if status in _BAD_REQUESTS and "messages" in body:
            error = answer.get("error", answer)
            said = error.get("message", error) if isinstance(error, dict) else error
            raise Refused(f"the server answers {status}: {self._quoted(said)}")
        try:
            return TypeAdapter(kind).validate_python(answer.get(key), strict=True)
        except ValidationError:
            raise self.unknown(f"{path} answers {status}, without `{key}`") from None

    def unknown(self, why: str) -> RecipeError:
        return RecipeError(f"{self.label} is not a llama.cpp or vLLM server of one model: {why}.")

    def _quoted(self, said: object) -> str:
        return excerpt(str(said).replace(self._key, "[key]") if self._key else str(said), 300)


@dataclass(frozen=True)
class LlamaCpp:
    api: _Api
    label: str
    end_token: object

    def ask(self, prompt: TrainedPrompt) -> list[int]:
        text = self.api.post("/apply-template", _chat_request(prompt), "prompt", str)
        # As for a chat: it takes a start token off the template's text, and then adds its own.
        body = {"content": text, "add_special": True, "parse_special": True}
        return self.api.post("/tokenize", body, "tokens", list[int])

    def text(self, ids: list[int]) -> str:
        return self.api.post("/detokenize", {"tokens": ids}, "content", str)

    def stops_at(self, token: int) -> bool | None:
        """It names only one of its stop tokens. Any other is tried, by having it generated."""
        if self.text([token]) == self.end_token:
            return True
        forced = {"prompt": [token], "n_predict": 2, "temperature": 0, "logit_bias": [[token, 1e9]]}
        ending = self.api.request("/completion", forced)[1].get("stop_type")
        return None if ending is None else bool(ending == "eos")


@dataclass(frozen=True)
class Vllm:
    api: _Api
    label: str

    def ask(self, prompt: TrainedPrompt) -> list[int]:
        return self.api.post("/tokenize", _chat_request(prompt), "tokens", list[int])

    def text(self, ids: list[int]) -> str:
        return self.api.post("/detokenize", {"tokens": ids}, "prompt", str)

    def stops_at(self, token: int) -> bool | None:
        return None


def connect(url: str) -> LlamaCpp | Vllm:
    api = _Api(url)
    _, properties = api.request("/props")
    if "chat_template" in properties:
        return LlamaCpp(api, f"llama.cpp at {url}", properties.get("eos_token"))
    api.post("/tokenize", {"prompt": "a"}, "max_model_len", int)
    return Vllm(api, f"vLLM at {url}")


def _chat_request(prompt: TrainedPrompt) -> dict[str, Any]:
    """As a client of OpenAI's API sends it. Each server then shapes it for its template."""
    messages, unanswered = [], []
    for number, given in enumerate(prompt.messages):
        message = {"content": ""} | given
        if isinstance(parts := message["content"], list):
            message["content"] = "".join(p["text"] for p in parts if p["type"] == "text")
            for _, thought in (part.values() for part in parts if part["type"] != "text"):
                message |= {"reasoning_content": thought, "reasoning": thought}
        if calls := given.get("tool_calls"):
            calls = [_call(call, f"c{number:05}{n:03}") for n, call in enumerate(calls)]
            message, unanswered = message | {"tool_calls": calls}, [call["id"] for call in calls]
        if given["role"] == "tool":
            message.setdefault("tool_call_id", unanswered.pop(0) if unanswered else "")
        messages.append(message)
    more = {"tools": prompt.tools, "chat_template_kwargs": prompt.arguments}
    return {"messages": messages} | {key: value for key, value in more.items() if value}


def _call(call: dict[str, Any], spare_id: str) -> dict[str, Any]:
    arguments = call["function"]["arguments"]
    text = arguments if isinstance(arguments, str) else as_json(arguments)
    return {"id": spare_id, **call, "function": call["function"] | {"arguments": text}}
