"""The card's own lines train a real vision-language model, which sees the images."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from dataprep_tests.builds.samples import snippets
from dataprep_tests.builds.test_trainers import ONE_STEP, loss
from dataprep_tests.images.drawing import SMOLVLM, saved, showing
from dataprep_tests.images.models import write_model
from dataprep_tests.serving.asking import verify
from dataprep_tests.support import chat

pytestmark = pytest.mark.slow


def trained(build, heading):
    found, names = snippets(build), {}
    exec(found["Load"] + "\n" + found["Images"], names)
    names["settings"] |= ONE_STEP | {"output_dir": str(build.folder.parent / "checkpoints")}
    for name, weights in names["model"].named_parameters():
        weights.requires_grad = "connector" in name
    names["model"].float()
    exec(found[heading], names)
    assert names["trainer"].state.global_step == 1
    return names["trainer"]


def test_one_step_of_smolvlm_depends_on_which_image_a_row_has(project):
    """Its images are not split into tiles, since a step on 17 of each takes minutes on a CPU."""
    from huggingface_hub import snapshot_download

    whole = Path(snapshot_download(SMOLVLM, allow_patterns=["*.json", "*.txt", "*.safetensors"]))
    shutil.copytree(
        whole, folder := project.folder / "model", copy_function=lambda a, b: Path(b).symlink_to(a)
    )
    settings = json.loads((path := folder / "preprocessor_config.json").read_text())
    path.unlink()
    path.write_text(json.dumps(settings | {"do_image_splitting": False}))
    rows = [
        showing([f"{name}.png"], "<image>What colour is it?", name) for name in ("Red.", "Blue.")
    ]

    def built(*colours):
        for name, colour in zip(("Red.", "Blue."), colours, strict=True):
            project.write(f"{name}.png", saved(Image.new("RGB", (64, 48), colour)))
        return project.build([*rows, chat("Hi", "Hello.")], tokenizer=folder)

    build = built("red", "blue")
    right = trained(build, "transformers Trainer")
    assert loss(trained(build, "TRL SFTTrainer")) == pytest.approx(loss(right), abs=1e-3)
    assert loss(trained(built("blue", "red"), "transformers Trainer")) > loss(right) + 0.1

    right.processing_class.save_pretrained(checkpoint := project.folder / "checkpoint")
    right.model.generation_config.save_pretrained(checkpoint)
    status, output = verify(build, "--model", checkpoint)
    assert status == 0, output


def test_the_collator_gives_what_the_processor_does_and_notices_other_settings(project):
    import torch
    from datasets import load_from_disk
    from transformers import AutoProcessor

    model = write_model(project.folder / "model", "Gemma3")
    project.write("a.png", saved(Image.new("RGB", (64, 48), "red")))
    rows = [chat("Hi", "Hello."), showing(["a.png"]), showing(["a.png", "a.png"])]
    build = project.build(rows, tokenizer=model)
    processor = AutoProcessor.from_pretrained(build.folder / "tokenizer")
    names = {"processor": processor, "tokenizer": processor.tokenizer, "settings": {}}
    exec(snippets(build)["Images"], names)
    data = sorted(load_from_disk(build.folder)["train"], key=lambda row: len(row["images"]))
    soft = processor.tokenizer.convert_tokens_to_ids("<image_soft_token>")
    for some in (data[:1], data):
        batch = names["collate"](some)
        assert torch.equal(batch["token_type_ids"].bool(), batch["input_ids"] == soft)
    assert len(batch["pixel_values"]) == 3
    with pytest.raises(AssertionError, match="not those of the build"):
        names["collate"]([data[1] | {"images": data[2]["images"]}])
