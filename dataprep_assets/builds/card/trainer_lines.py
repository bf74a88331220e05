"""The card's lines that every trainer shares: loading a build, and calling a trainer on it."""

from collections.abc import Iterator
from pathlib import Path

from dataprep_assets.builds.card.markdown import block
from dataprep_assets.builds.manifest import BUILD_KEY, Manifest


def _tokenizer_settings(manifest: Manifest) -> dict[str, object]:
    """A tokenizer that the recipe gives as one `${VARIABLE}` is recorded as just that."""
    recorded = manifest.recipe["tokenizer"]
    return recorded if isinstance(recorded, dict) else {"name": recorded}


def model_name(manifest: Manifest) -> str:
    return str(_tokenizer_settings(manifest)["name"])


def unsaved_arguments(manifest: Manifest) -> dict[str, object]:
    """The recipe's `template_arguments` for which the build's template has no default."""
    saved = {name for template in manifest.templates for name in template.defaults}
    arguments = manifest.recipe["sources"][0]["template_arguments"]
    return {name: value for name, value in arguments.items() if name not in saved}


def _processing(manifest: Manifest) -> str:
    return "processor" if manifest.has_images else "tokenizer"


def load_section(manifest: Manifest, build: Path) -> Iterator[str]:
    facts = manifest.tokenizer
    trusted = _tokenizer_settings(manifest).get("trust_remote_code") is True
    trust = ", trust_remote_code=True" * trusted
    revision = f", revision={facts.commit!r}" if facts.commit else ""
    model, saved, shared = "AutoModelForCausalLM", "AutoTokenizer", "vocabulary"
    if manifest.has_images:
        model, saved, shared = "AutoModelForImageTextToText", "AutoProcessor", "processor"
    lines = [
        "from datasets import load_from_disk",
        f"from transformers import {model}, {saved}",
        "",
        f"build = {str(build)!r}",
        "data = load_from_disk(build)",
        f"{_processing(manifest)} = {saved}.from_pretrained(build + '/tokenizer'{trust})",
        *["tokenizer = processor.tokenizer"] * manifest.has_images,
        "tokenizer.padding_side = 'right'",
        f"tokenizer.init_kwargs[{BUILD_KEY!r}] = {manifest.id!r}  # Checkpoints will name it.",
        f"# Any model with this {shared} will do.",
        f"model = {model}.from_pretrained({model_name(manifest)!r}{revision}{trust})",
        *[f"model.resize_token_embeddings({facts.vocab_size})"] * facts.resize_embeddings,
        f"model.generation_config.eos_token_id = {facts.stop_ids}",
        "settings = {'output_dir': 'checkpoints'}  # Add your own training arguments.",
    ]
    yield "## Load"
    yield "Run this first, then the lines for one trainer."
    yield block("python", lines)


def training_call(manifest: Manifest, imports: list[str], trainer: str, *arguments: str) -> str:
    splits = {"train": "train_dataset", "validation": "eval_dataset"}
    data = [f"{splits[name]}=data[{name!r}]" for name in splits if name in manifest.splits]
    every = ["model=model", *arguments, *data, f"processing_class={_processing(manifest)}"]
    call = [f"trainer = {trainer}(", *(f"    {argument}," for argument in every), ")"]
    return block("python", [*imports, "", *call, "trainer.train()"])
