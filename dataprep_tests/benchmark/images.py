"""Five questions about each photo, for Qwen2.5-VL's processor on SmolLM2's vocabulary."""

import json
from itertools import product

import numpy as np
from PIL import Image

from dataprep_tests.benchmark.comparing import compare
from dataprep_tests.benchmark.measuring import Line
from dataprep_tests.images.drawing import noise, showing
from dataprep_tests.images.models import write_model
from dataprep_tests.support import SMOLLM2, reference_tokenizer

QUESTIONS = 5
_PIXELS = {"shortest_edge": 56 * 56, "longest_edge": 768 * 768}
"""What LLaMA-Factory shrinks an image to by default."""
_VISION = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]


def _model(folder):
    write_model(folder, "Qwen2_5_VL")
    tokenizer = reference_tokenizer.__wrapped__(SMOLLM2)
    tokenizer.add_tokens(_VISION, special_tokens=True)
    tokenizer.chat_template = (folder / "chat_template.jinja").read_text()
    tokenizer.save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps({"model_type": "qwen2_5_vl"}))
    settings = json.loads((path := folder / "preprocessor_config.json").read_text())
    path.write_text(json.dumps(settings | {"size": _PIXELS}))
    return folder


def _draw(folder, count, sizes):
    """Crops of one blurred noise with some grain, of about 2 megapixels and 190 kB each."""
    blurred = np.asarray(noise(0, (80, 60)).resize((3200, 2400), Image.Resampling.BICUBIC))
    ground = Image.fromarray(blurred // 8 * 7 + np.asarray(noise(1, (3200, 2400))) // 24)
    shapes = list(product(range(1280, 2048, 7), range(960, 1536, 11)))
    shapes = np.random.default_rng(0).permutation(shapes)[:sizes].tolist()
    for number in range(count):
        (width, height), left, top = shapes[number % sizes], number % 1000, number % 853
        ground.crop((left, top, left + width, top + height)).save(folder / f"{number}.jpg")


def _rows(path, count, photos):
    answer = "It is part {} of a blurred pattern, with patches of every colour and no edge at all."
    rows = (
        showing([f"{n % photos}.jpg"], f"<image>What is at place {n}?", answer.format(n))
        for n in range(count)
    )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def _beside_the_peer(work, name, sizes):
    rows, model = work.options.image_rows, _model(work.folder / "model")
    _draw(work.folder, rows // QUESTIONS, sizes)
    corpus = _rows(work.folder / "rows.jsonl", rows, rows // QUESTIONS)
    measured = work.run(name, corpus, tokenizer=model)
    yield Line(name, measured)
    if work.has("llamafactory"):
        measured = work.run_peer("llamafactory", corpus, "images", tokenizer=model)
        counts = compare(work.build(name), work.folder / "llamafactory/prepared", 2048).items()
        remark = "; ".join(f"{count:,} {what}" for what, count in counts)
        yield Line(f"{name}: LLaMA-Factory", measured, name, remark)


def images(work):
    yield from _beside_the_peer(work, "photos in 20 sizes", 20)


def image_sizes(work):
    yield from _beside_the_peer(work, "photos in all sizes", work.options.image_rows // QUESTIONS)


def many_image_rows(work):
    """Ten times the rows, about the same photos. Each row holds its own, so the build is large."""
    rows = work.options.image_rows
    _draw(work.folder, rows // QUESTIONS, 20)
    corpus = _rows(work.folder / "rows.jsonl", rows * 10, rows // QUESTIONS)
    measured = work.run("many", corpus, tokenizer=_model(work.folder / "model"))
    size = sum(file["size"] for file in work.manifest("many")["files"])
    remark = f"a build of {size / 1e9:.1f} GB"
    yield Line("photos, ten times the rows", measured, "photos in 20 sizes", remark)
