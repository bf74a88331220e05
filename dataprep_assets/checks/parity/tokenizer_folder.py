"""A saved tokenizer, asked through transformers with nothing but its folder."""

import multiprocessing
import os
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from dataprep_assets.builds.manifest import Manifest
from dataprep_assets.checks.parity.asker import Refused
from dataprep_assets.quoting import excerpt
from dataprep_assets.recipe.time_limit import time_limited
from dataprep_assets.tokenization.serving.trained_prompts import TrainedPrompt
from dataprep_assets.tokenization.tasks import forget_engines
from dataprep_assets.tokenization.template.template_text import with_date


@dataclass(frozen=True)
class TokenizerFolder:
    loaded: Any

    @time_limited("the chat template")
    def ask(self, prompt: TrainedPrompt) -> list[int]:
        if not (templates := self.loaded.chat_template):
            raise Refused("it has no chat template")
        named = templates if isinstance(templates, dict) else {"default": templates}
        with_tools = "tool_use" if prompt.template == "default" else f"{prompt.template}.tool_use"
        if (
            name := with_tools if prompt.tools and with_tools in named else prompt.template
        ) not in named:
            raise Refused(f"it has no chat template named `{name}`")
        try:
            text = self.loaded.apply_chat_template(
                prompt.messages,
                tools=prompt.tools,
                chat_template=with_date(named[name], prompt.today),
                add_generation_prompt=True,
                **prompt.arguments | {"tokenize": False},
            )
        except Exception as error:  # A template can raise anything.
            raise Refused(f"its template raises {excerpt(str(error), 200)}") from None
        return self.encode(text)

    def encode(self, text: str) -> list[int]:
        return list(self.loaded(text, add_special_tokens=False, verbose=False)["input_ids"])

    def text(self, ids: list[int]) -> str:
        return str(self.loaded.backend_tokenizer.decode(ids, skip_special_tokens=False))

    @cached_property
    def added(self) -> dict[int, str]:
        return {n: token.content for n, token in self.loaded.added_tokens_decoder.items()}


@dataclass(frozen=True)
class BuildTokenizer:
    """A build's `tokenizer/`. Equal checksums mean equal tokenizers, whichever build has them."""

    checksums: tuple[tuple[str, str], ...]
    folder: Path = field(compare=False)

    @classmethod
    def of(cls, build: Path, manifest: Manifest) -> "BuildTokenizer":
        own = (file for file in manifest.files if file.name.startswith("tokenizer/"))
        return cls(tuple((file.name, file.checksum) for file in own), build / "tokenizer")


@lru_cache(maxsize=4)
def load_saved(tokenizer: BuildTokenizer) -> TokenizerFolder:
    """Not `AutoTokenizer`: a worker that has rendered a template has imported all but that."""
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    from transformers import PreTrainedTokenizerFast

    if multiprocessing.parent_process():  # A worker is done with them, and a run peaks here.
        forget_engines()
    # Without the last argument it parses all of tokenizer.json again, for tokens that it has.
    loaded = PreTrainedTokenizerFast.from_pretrained(
        tokenizer.folder, local_files_only=True, added_tokens_decoder={}
    )
    return TokenizerFolder(loaded)
