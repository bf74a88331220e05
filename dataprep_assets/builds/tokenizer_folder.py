"""A build's `tokenizer/`, and what the manifest says of it."""

import json
from pathlib import Path

from dataprep_assets.builds.inputs import Inputs
from dataprep_assets.builds.manifest import TokenizerFacts
from dataprep_assets.builds.serving import Serving
from dataprep_assets.builds.tokenizer_config import portable_config
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.tokenization.template.template_text import read_template
from dataprep_assets.tokenization.vocabulary import BACKEND_FILE, Vocabulary

_CONFIG = "tokenizer_config.json"


def write_tokenizer(
    folder: Path,
    recipe: Recipe,
    inputs: Inputs,
    vocabulary: Vocabulary,
    serving: Serving,
    images: bool,
) -> TokenizerFacts:
    facts, files = _facts(inputs, vocabulary, serving), vocabulary.files()
    files[_CONFIG] = portable_config(files[_CONFIG], files.pop(BACKEND_FILE))
    generation = {"eos_token_id": facts.stop_ids, "pad_token_id": facts.pad_id}
    files["generation_config.json"] = f"{json.dumps(generation)}\n".encode()
    if images:
        files |= {name: text.encode() for name, text in vocabulary.info.processor.items()}
    texts = serving.texts
    if not texts and recipe.chat_template:  # No row is a chat.
        texts = {"default": read_template(recipe.chat_template, recipe.folder)}
    if texts:
        files = {name: content for name, content in files.items() if not name.endswith(".jinja")}
    for name, text in texts.items():
        path = "chat_template" if name == "default" else f"additional_chat_templates/{name}"
        files[f"{path}.jinja"] = text.encode()
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return facts


def _facts(inputs: Inputs, vocabulary: Vocabulary, serving: Serving) -> TokenizerFacts:
    info, stop_words = vocabulary.info, dict[str, list[int]]()
    for prepared in inputs.sources:
        stop_words |= prepared.tokens.stop_words if prepared.tokens else {}
    stop_ids = {
        info.added[vocabulary.token("eos_token")],
        *info.generation_stop_ids,
        *(ids[0] for w, ids in stop_words.items() if len(ids) == 1 and w not in serving.not_stops),
        *(prompt.stop for prompt in serving.prompts if prompt.stop is not None),
    }
    return TokenizerFacts(
        **info.model_dump(include=set(TokenizerFacts.model_fields)),
        pad_id=info.added[vocabulary.token("pad_token")],
        stop_words=stop_words,
        stop_ids=sorted(stop_ids),
    )
