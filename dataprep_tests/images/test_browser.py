"""The data browser shows each image in its place."""

import re
from base64 import b64decode

import pytest
from PIL import Image

from dataprep_tests.browser.visiting import browsing
from dataprep_tests.images.drawing import encoded, noise, pixels, saved, showing
from dataprep_tests.images.models import write_model
from dataprep_tests.reports.asking import ask
from dataprep_tests.support import LENIENT, chat

pytestmark = pytest.mark.slow


def shown(html):
    """The page's text, with the brightest channel of each image in its place."""

    def colour(found):
        return f"[{'RGB'[pixels(b64decode(found[1]))[0, 0].argmax()]}]"

    return re.sub(
        "<[^>]*>", "", re.sub('<img src="data:image/jpeg;base64,(.*?)"[^>]*>', colour, html)
    )


def test_the_rows_with_tiny_images_are_all_listed(project):
    project.write("dot.png", saved(noise(size=(2, 2))))
    rows = [chat("Hi", "Yo"), *[showing(["dot.png"])] * 30]
    project.build(rows, tokenizer=write_model(project.folder / "model", "Qwen2_5_VL"))
    with browsing(project) as site:
        listed = site.get("/rows", asset="data_conversations", check="tiny_images").rows
    assert listed == list(range(2, 32))


def test_a_row_shows_its_images_in_order_also_from_an_older_build(project):
    for colour in ("red", "blue"):
        project.write(f"{colour}.png", saved(Image.new("RGB", (84, 56), colour)))
    embedded = encoded(saved(noise()))
    rows = [
        showing(["blue.png", "red.png"], "Is <image> like <image>?", "No."),
        showing([f"data:image/png;base64,{embedded}"]),
    ]
    model = write_model(project.folder / "model", "Qwen2_5_VL")
    old = project.build(rows, tokenizer=model).manifest["id"]
    with browsing(project) as site:
        page = site.row(1)
        assert "Is [B]84×56 like [R]84×56?" in shown(page.html)
        assert "<|vision_start|><|image_pad|>×6<|vision_end|>" in page.tokens("untrained")[0]
        assert page.tokens("trained") == ["No.<|im_end|>"]
        assert "[image] What is it?" in site.get("/rows").text
        assert embedded not in site.row(2).html
    project.build([*rows, chat("Hi", "Yo")], tokenizer=model)
    with browsing(project) as site:
        assert re.findall(r"\[([RB])]", shown(site.row(1, build=old).html)) == ["B", "R"]


def test_an_excluded_row_takes_the_rows_along_that_have_its_text_and_its_pixels(project):
    for name, colour in (("a", "red"), ("b", "blue"), ("copy", "red")):
        project.write(f"{name}.png", saved(Image.new("RGB", (84, 56), colour)))
    rows = [showing([f"{name}.png"]) for name in ("a", "b", "copy", "gone")]
    settings = {"tokenizer": write_model(project.folder / "model", "Qwen2_5_VL"), "checks": LENIENT}
    project.build(rows[:2], **settings)
    with browsing(project) as site:
        site.submit(site.row(1), "/exclude")
    reasons = project.build(rows, **settings).reasons()
    assert reasons == {1: "filtered", 3: "filtered", 4: "invalid_image"}


def test_an_equal_record_in_another_folder_stays_and_can_be_excluded_and_found_itself(project):
    for colour in ("red", "blue", "green"):
        project.write(f"days/{colour}/1.png", saved(Image.new("RGB", (84, 56), colour)))
        project.write(f"days/{colour}/rows.jsonl", [showing(["1.png"])])
    model = write_model(project.folder / "model", "Qwen2_5_VL")
    assert "skipped" not in str(project.build(sources="days", tokenizer=model).result.notes)
    found = ask("find", "file=red/rows.jsonl", "-r", project.recipe)
    assert [build["rows"] for build in found] == [1]
    with browsing(project) as site:
        site.submit(site.get("/row", at="days:days/red/rows.jsonl:1"), "/exclude")
        assert "Undo" in site.get("/row", at="days:days/red/rows.jsonl:1").text
        assert "Undo" not in site.get("/row", at="days:days/blue/rows.jsonl:1").text
    assert [reject["file"] for reject in project.build().rejects] == ["days/red/rows.jsonl"]
