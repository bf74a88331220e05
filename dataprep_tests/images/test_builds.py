"""A build with images: what is selected, written, checked and refused."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from datasets import Image, List, load_dataset, load_from_disk

from dataprep_assets import load_recipe, open_build
from dataprep_assets.builds import data_files
from dataprep_assets.checks.verify import verify
from dataprep_assets.errors import RecipeError
from dataprep_assets.images.processor import Processor
from dataprep_assets.images.stored import Pictures
from dataprep_assets.reports.gc import collect
from dataprep_assets.reports.show import preview
from dataprep_assets.selection import splitting
from dataprep_tests.images.drawing import noise, picture, pixels, saved, showing
from dataprep_tests.images.models import write_model
from dataprep_tests.images.test_cleaning import SECRET, exif
from dataprep_tests.support import (
    LENIENT,
    ROOT,
    SMOLLM2,
    chat,
    dataprep,
    numbered_chats,
    trl_template,
    verdict,
)

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"), "Qwen2_5_VL")


@pytest.fixture
def project(project):
    for seed in range(40):
        project.write(f"{seed}.png", saved(noise(seed)))
    return project


def about(*seeds, question="What is it?", answer="Noise."):
    return showing([f"{seed}.png" for seed in seeds], "<image>" * len(seeds) + question, answer)


def files_holding(text, folder):
    return [path for path in folder.rglob("*") if path.is_file() and text in path.read_bytes()]


def test_a_build_holds_each_rows_images_in_order_and_nothing_else_of_them(project, model):
    photo = saved(noise(), "JPEG", exif=exif())
    project.write("harbour.jpg", photo)
    project.write("dot.png", saved(noise(size=(1, 1))))
    rows = [chat("Hi", "Yo"), about(2, 1), showing(["harbour.jpg"]), showing(["dot.png"])]
    build = project.build(rows, tokenizer=model, exports=["parquet", "arrow"])
    data = load_from_disk(build.folder)["train"]
    assert data.features["images"] == List(Image())
    shown = {p["row"]: list(map(np.asarray, data[p["index"]]["images"])) for p in build.provenance}
    assert shown[1] == []
    assert np.array_equal(shown[2], [noise(2), noise(1)])
    assert np.array_equal(shown[3], [pixels(photo)])
    assert files_holding(SECRET, build.folder) == files_holding(b"harbour", build.folder) == []
    exported = str(build.folder / "exports/train.parquet")
    cache = project.folder / "datasets"
    assert (
        load_dataset("parquet", data_files=exported, cache_dir=cache)["train"].features
        == data.features
    )
    tiny = verdict(build.result, "data_conversations", "tiny_images")
    assert (tiny.status, [offender.row for offender in tiny.offenders]) == ("warn", [4])
    assert [v.check for v in build.result.verdicts if v.status != "pass"] == ["tiny_images"]
    (found,) = open_build(build.folder).find(row=2)["images"]
    assert found == [saved(noise(2)), saved(noise(1))]
    assert verify(build.folder).passed
    (file,) = (build.folder / "train").glob("*.arrow")
    file.write_bytes(file.read_bytes().replace(saved(noise(2)), saved(noise(2))[::-1]))
    assert not verify(build.folder).passed


def test_show_abbreviates_an_image(project, model):
    row = showing(["1.png", "2.png"], "<image>A?", "B.", "<image>C?", "D.")
    keys = {"overlength": "truncate", "max_length": 81}
    project.configure([row, showing(["gone.png"])], tokenizer=model, **keys)
    shown, missing = preview(load_recipe(project.recipe))
    image = "<|vision_start|>[image 48×32: 6 tokens]<|vision_end|>"
    assert f"{image}A?" in shown.segments[0].text
    assert f"{image}C?" in shown.cuts[0].text
    assert shown.inserted == ["You are a helpful assistant."]
    assert (missing.reason, "gone.png" in missing.detail) == ("invalid_image", True)


@slow
@pytest.mark.parametrize("dedup", ["exact", "near"])
def test_an_image_is_part_of_what_a_row_is(project, model, dedup):
    project.write("copy.bmp", saved(noise(1), "BMP"))
    answer = (
        "It shows nothing but coloured noise from one edge to the other, as a broken set would."
    )
    longer = about(1, answer=answer)
    longer["messages"] += chat("Sure?", "Yes.")["messages"]
    rows = [
        about(3, answer=answer),
        about(2, answer=answer),
        about(1, question="Why?"),
        about(1, question="How large is it?", answer="Small."),
        showing(["copy.bmp"], "<image>Why?", "Noise."),
        about(1, answer=answer),
        longer,
    ]
    build = project.build(rows, tokenizer=model, dedup=dedup, drop_prefixes=True)
    assert build.reasons() == {5: "duplicate", 6: "prefix"}


@slow
def test_a_reference_image_that_costs_most_training_rows_is_a_warning(project, model):
    rows = [about(seed, 39) for seed in range(39)] + numbered_chats(21)
    build = project.build(rows, tokenizer=model, validation=0.2)
    lost = list(build.reasons().values()).count("in_validation")
    found = verdict(build.result, "training_set", "split_leakage")
    assert (found.status, f"`data` {lost} of its 60 rows" in found.summary) == ("warn", True)


@slow
def test_no_image_is_on_both_sides_of_a_split(project, model, monkeypatch):
    rows = [about(seed, question=question) for seed in range(40) for question in ("What?", "Why?")]
    rows += [about(seed, seed + 1) for seed in range(0, 40, 2)] + numbered_chats(20)
    build = project.build(rows, tokenizer=model, validation=0.3)
    train, held = (
        {image["bytes"] for row in build.rows(split) for image in row["images"]}
        for split in ("train", "validation")
    )
    assert (len(train) > 10, len(held) > 5, train & held) == (True, True, set())
    assert set(build.reasons().values()) == {"in_validation"}
    monkeypatch.setattr(splitting, "twins", lambda pool, *_: np.full(len(pool.row), -1))
    project.configure(tokenizer=model, validation=0.31)
    assert verdict(project.run(), "training_set", "split_leakage").status == "fail"


@slow
@pytest.mark.parametrize("fault", ["tokens", "order", "cut"])
def test_the_second_opinion_asks_the_whole_processor(project, tmp_path, monkeypatch, fault):
    if fault == "order":
        monkeypatch.setattr(Pictures, "__getitem__", lambda self, id: pa.array([saved(noise(9))]))
    else:
        monkeypatch.setattr(Processor, "_replacement", lambda self, *size: self.token * 5)
    model = write_model(tmp_path / "model", "Qwen2_5_VL")
    (tmp_path / "model/unique.txt").write_text(fault)
    keys = {"overlength": "truncate", "max_length": 120, "checks": {"truncation_rate": {"fail": 1}}}
    row = about(1, answer="Noise. " * (20 if fault == "cut" else 1))
    project.configure([row], tokenizer=model, **keys)
    assert verdict(project.run(), "training_set", "second_opinion").status == "fail"


@slow
@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"packing": True}, "cannot be packed"),
        ({"exports": "openai"}, "`openai` export cannot hold images"),
        ({"exports": "nanotron"}, "`nanotron` export cannot hold images"),
        ({"source": {"format": "prompt"}}, "prompts or of preference data cannot hold them"),
        ({"tokenizer": SMOLLM2}, "has no image processor"),
    ],
)
def test_what_cannot_hold_images_refuses_the_recipe_until_they_are_left_out(
    project, model, keys, cause
):
    keys = {"tokenizer": model} | keys
    with pytest.raises(RecipeError, match=cause + r".*`filters: \{images: \{max: 0\}\}`"):
        project.build([about(1), *numbered_chats(12)], **keys)
    build = project.build(filters={"images": {"max": 0}}, **keys)
    assert (build.reasons(), "images" in build.manifest["columns"]) == ({1: "filtered"}, False)
    assert not (build.folder / "tokenizer/processor_config.json").exists()


@slow
def test_preference_data_with_images_is_refused(project, model):
    pair = {"prompt": "<image>Hi", "chosen": "Yo", "rejected": "No", "images": ["1.png"]}
    with pytest.raises(RecipeError, match="preference data cannot hold them"):
        project.build([pair], tokenizer=model)


@slow
def test_an_edit_rebuilds_and_gc_and_push_follow(project, model, monkeypatch):
    monkeypatch.setattr(data_files, "FILE_TOKENS", 1500)
    first = project.build([about(n) for n in range(6)], tokenizer=model, push="copy")
    assert len(list((first.folder / "train").glob("*.arrow"))) > 1
    assert project.build().folder == first.folder
    old, new = saved(noise(1)), saved(noise(99))
    project.write("1.png", new)
    second = project.build()
    assert second.examples()[1]["images"] == [{"bytes": new, "path": None}]
    assert "1 changed" in dataprep("diff", cwd=project.folder).stdout
    assert verify(project.folder / "copy").id == second.manifest["id"]
    collect(load_recipe(project.recipe), keep=1)
    assert (
        files_holding(old, project.output) == files_holding(old, project.folder / ".dataprep") == []
    )
    (shard,) = files_holding(new, project.folder / ".dataprep")
    shard.write_bytes(shard.read_bytes().replace(new, new[::-1]))
    assert project.build(seed=1, tokenizer=model).examples()[1]["images"][0]["bytes"] == new


@slow
@pytest.mark.parametrize(("blocked", "images"), [("torch torchvision", True), ("PIL torch", False)])
def test_images_need_no_torch_and_text_needs_no_pillow(project, model, blocked, images):
    project.configure([about(1)] * images + [chat("Hi", "Yo")], tokenizer=model)
    code = (
        f"import sys; sys.modules |= dict.fromkeys({json.dumps(blocked.split())})\n"
        "import dataprep_assets as d; assert d.run(sys.argv[1], workers=1).published"
    )
    subprocess.run([sys.executable, "-c", code, project.recipe], cwd=ROOT, check=True)


@slow
def test_a_tools_screenshot_and_answers_that_are_split_by_turn_keep_their_images(project):
    call = {"type": "function", "function": {"name": "look", "arguments": {}}}
    tools = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
    messages = [
        {"role": "user", "content": [picture(1), {"type": "text", "text": "Go on."}]},
        {"role": "assistant", "content": "", "reasoning_content": "Hm.", "tool_calls": [call]},
        {"role": "tool", "content": [picture(2)]},
        {"role": "assistant", "content": "Noise.", "reasoning_content": "Ah."},
        {"role": "user", "content": [picture(3)]},
        {"role": "assistant", "content": "More.", "reasoning_content": "Oh."},
    ]
    build = project.build(
        [{"messages": messages, "tools": tools}],
        tokenizer=write_model(project.folder / "model", "Qwen3VL"),
        chat_template=trl_template("qwen3_5_think"),
    )
    shown = [[image["bytes"] for image in example["images"]] for example in build.examples()]
    assert shown == [[saved(noise(seed)) for seed in range(1, last)] for last in (2, 3, 4)]


@slow
@pytest.mark.parametrize("way", ["drop_turns", "keep_start"])
def test_a_build_is_of_text_if_every_image_was_in_a_turn_that_was_cut(project, model, way):
    asked = ["<image>A?", "C?"][:: 1 if way == "drop_turns" else -1]
    row = showing(["1.png"], asked[0], "B.", asked[1], "D.")
    keys = {"overlength": "truncate", "truncate": way, "max_length": 72, "checks": LENIENT}
    build = project.build([row], tokenizer=model, **keys)
    assert "images" not in build.manifest["columns"]
    assert build.trained() == [[f"{'D' if way == 'drop_turns' else 'B'}.<|im_end|>"]]


@slow
def test_redaction_leaves_images_in_their_places(project, model):
    question = "<image>ann@acme.org<image>"
    rows = [showing([name, "2.png"], question, "Hm.") for name in ("1.png", "ann@acme.org/1.png")]
    keys = {"screen": {"personal_data": "redact"}, "checks": LENIENT}
    build = project.build(rows, tokenizer=model, **keys)
    assert "<|vision_end|>[EMAIL_1]<|vision_start|>" in build.texts()[0]
    assert build.reasons() == {2: "invalid_image"}
    assert files_holding(b"ann@acme", build.folder) == []


@slow
def test_a_deleted_customers_image_stays_only_in_its_file_and_gc_says_so(project, model):
    rows = [about(n) | {"customer": f"c{n}"} for n in range(3)]
    project.write("deleted.txt", "nobody\n")
    project.build(rows, tokenizer=model, filters={"exclude_from": {"customer": "deleted.txt"}})
    project.write("deleted.txt", "c1\n")
    project.build()
    done = collect(load_recipe(project.recipe), keep=5, erase_runs=lambda *_: (0, []))
    assert files_holding(saved(noise(1)), project.folder) == [project.folder / "1.png"]
    assert "the image files that the rows of `data` name" in done.deletion.remains
