"""The card's section on saving a model, and on asking it as it was trained."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path

from dataprep_assets.builds.card.markdown import block, code, table
from dataprep_assets.builds.manifest import Manifest
from dataprep_assets.quoting import printable
from dataprep_assets.tokenization.serving.layout_template import COLUMNS


def serving_section(manifest: Manifest, build: Path) -> Iterator[str]:
    if not (templates := manifest.templates):
        return
    yield "## Save and serve"
    yield block("python", ["trainer.save_model('model')"])
    yield "That saves this build's tokenizer too, whose chat template writes the trained prompts."
    if templates[1:] or templates[0].defaults:
        yield table(
            ("Template", "Sources", "Defaults, which a caller can override"),
            (
                (code(t.name), ", ".join(map(code, t.sources)), ", ".join(map(code, t.defaults)))
                for t in templates
            ),
        )
    if templates[1:]:
        yield (
            "The default is the one that trains most tokens. Choose another with "
            "`apply_chat_template(..., chat_template=name)`, or give a server its file from "
            "`tokenizer/additional_chat_templates/`."
        )
    for template in templates:
        sources = ", ".join(map(code, template.sources))
        if template.needs:
            yield (
                f"Rows of {sources} have their own {', '.join(map(code, template.needs))}. To be "
                "asked as such a row was, a caller sends the same in `chat_template_kwargs`."
            )
        if template.columns:
            sent = json.dumps({COLUMNS: dict.fromkeys(template.columns, "…")}, ensure_ascii=False)
            yield (
                f"The layout of {sources} writes columns, which no message holds. Where they are "
                f"filled, a caller sends them in `chat_template_kwargs`: {code(sent)}."
            )
    if (thinks := templates[0].thinking.get("enable_thinking")) is not None:
        yield (
            "llama.cpp sets `enable_thinking` itself, whatever a template's default is. Start it "
            f"with `--reasoning {'on' if thinks else 'off'}`."
        )
    verify = f"dataprep verify {shlex.quote(printable(str(build)))}"
    yield "These prove that the checkpoint, and a server of it, ask as this build trains:"
    yield block("sh", [f"{verify} --model model", f"{verify} --server http://localhost:8080"])
