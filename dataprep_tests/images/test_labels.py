"""Ids are the processor's, only answers are trained, and no image is cut."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataprep_assets.errors import RecipeError
from dataprep_assets.images.processor import Processor
from dataprep_assets.tokenization.token_table import trained_mask
from dataprep_tests.images.drawing import SMOLVLM, noise, picture, turns
from dataprep_tests.images.models import FAMILIES, reference_ids, reference_processor, write_model
from dataprep_tests.tokenization.labelling import label

A, B, C = picture(0, (300, 60)), picture(1, (90, 400)), picture(2, (500, 200))
CHATS = [
    turns("Hi", "One."),
    turns([A, "What is it?"], "One."),
    turns([B], "One.", "And?", "Two."),
    turns(["Is\n", A, " like ", B, "\n?"], "One.", ["And this?", C], "Two.", [A], "Three."),
]
ENDS = {"Qwen": "<|im_end|>", "Gemma3": "<end_of_turn>", "Gemma4": "<turn|>", "Llava": "</s>"}


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("qwen"), "Qwen2_5_VL")


def assert_exact(model, ending):
    found = label(*CHATS, tokenizer=model, max_length=16_000)
    assert [row["input_ids"] for row in found.table] == [reference_ids(model, c) for c in CHATS]
    for row, chat in zip(found.table, CHATS, strict=True):
        ids, mask = row["input_ids"], trained_mask(row["trained"], len(row["input_ids"]))
        trained = found.tokenizer.decode([i for i, on in zip(ids, mask, strict=True) if on], False)
        answers = [message["content"][0]["text"] + ending for message in chat[1::2]]
        assert trained.replace(" ", "") == "".join(answers)


@pytest.mark.slow
def test_smolvlm_is_labelled_as_its_processor_encodes():
    assert_exact(SMOLVLM, "<end_of_utterance>")


@pytest.mark.parametrize(
    "family", [f if f == "Gemma3" else pytest.param(f, marks=pytest.mark.slow) for f in FAMILIES]
)
def test_other_families_are_too(tmp_path, family):
    (ending,) = (word for start, word in ENDS.items() if family.startswith(start))
    assert_exact(write_model(tmp_path, family), ending)


@pytest.mark.slow
@pytest.mark.parametrize("family", [*FAMILIES, SMOLVLM])
def test_the_quick_way_to_ask_gives_what_a_whole_call_does_at_any_size(tmp_path, family):
    from huggingface_hub import snapshot_download

    name = family if family == SMOLVLM else write_model(tmp_path, family)
    folder = (
        snapshot_download(name, allow_patterns=["*.json", "*.txt"]) if family == SMOLVLM else name
    )
    oracle = reference_processor(name)
    ours = Processor(Path(folder), lambda t: oracle.tokenizer.encode(t, add_special_tokens=False))
    ours.prove()
    assert ours._is_quick or family not in (SMOLVLM, "Qwen2_5_VL")

    @settings(max_examples=8)
    @given(st.integers(7, 1400), st.integers(7, 1400))
    def agrees(width, height):
        made = oracle(
            text=[oracle.image_token],
            images=[[noise(0, (width, height))]],
            return_text_replacement_offsets=True,
        )
        assert (
            ours.replacement(width, height, False)
            == made["text_replacement_offsets"][0][0]["replacement"]
        )

    agrees()


@pytest.mark.parametrize(
    ("family", "cause"),
    [("PaliGemma", "changes the text around an image"), ("Mllama", "does not say which tokens")],
)
def test_a_model_that_does_more_is_refused_by_what_it_does(tmp_path, family, cause):
    with pytest.raises(RecipeError, match=cause):
        label(CHATS[1], tokenizer=write_model(tmp_path, family))


def test_what_has_no_place_for_images_stops_the_run_and_says_how_to_leave_them_out(qwen, tmp_path):
    (plain := tmp_path / "plain.jinja").write_text(
        "{% for m in messages %}{{ m.content }}\n{% endfor %}"
    )
    for keys, cause in (
        ({}, "has no image processor"),
        ({"tokenizer": qwen, "layout": "vicuna"}, "not a `layout`"),
        ({"tokenizer": qwen, "chat_template": plain}, r"does not write `<\|image_pad"),
    ):
        with pytest.raises(RecipeError, match=cause + r".*`filters: \{images: \{max: 0\}\}`"):
            label(CHATS[1], **keys)


def test_an_image_that_the_template_drops_costs_its_row(qwen, tmp_path):
    first = "{{ '<|image_pad|>' * (m.content[0].type == 'image') }}"
    texts = "{% for part in m.content %}{{ part.text }}{% endfor %}"
    (path := tmp_path / "first.jinja").write_text(
        f"{{% for m in messages %}}<|im_start|>{first}{texts}<|im_end|>{{% endfor %}}"
    )
    found = label(turns([A, "?"], "!"), turns([A, B, "?"], "!"), tokenizer=qwen, chat_template=path)
    assert [row["reason"] for row in found.table] == [None, "content_dropped"]


def test_an_image_token_that_a_message_spells_is_text(qwen):
    pad = reference_processor(qwen).image_token_id
    plain, spelled = label(
        turns(["?", A], "!"), turns(["<|image_pad|>", A, "<|image_pad|>"], "!"), tokenizer=qwen
    ).table
    assert spelled["input_ids"].count(pad) == plain["input_ids"].count(pad) > 0


@pytest.mark.parametrize("train", [{"turns": "everything"}, {"roles": ["user", "assistant"]}])
def test_an_image_is_masked_where_its_message_is_trained(qwen, train):
    found = label(CHATS[3], tokenizer=qwen, train=train)
    ids = found.table[0]["input_ids"]
    mask = trained_mask(found.table[0]["trained"], len(ids))
    trained = found.tokenizer.decode([i for i, on in zip(ids, mask, strict=True) if on], False)
    assert "<|image_pad|>" not in trained
    assert all(word in trained for word in ("Is", "like", "And this?", "Three."))


@pytest.mark.parametrize("way", ["keep_start", "keep_end", "drop_turns", "share_fields"])
def test_no_cut_goes_through_an_image_or_takes_one_from_its_answer(qwen, way):
    chat = turns([A, "Long? " * 4], "One.", ["And?", B], "Two.", "Well?", "Three.")
    pad, opening = reference_processor(qwen).tokenizer.encode("<|image_pad|><|vision_start|>")
    sizes = {300: 22, 90: 42}  # In patches of 28 by 28, by their width.
    whole, seen = len(reference_ids(qwen, chat)), set()
    for limit in range(whole, 70, -9):
        keys = {"max_length": limit, "overlength": "truncate", "truncate": way}
        found = label(chat, tokenizer=qwen, engines="reference", **keys)
        (row,) = found.table
        widths = tuple(image["width"] for image in row["images"] or ())
        seen.add(row["reason"] or widths)
        assert row["input_ids"].count(pad) == sum(map(sizes.get, widths))
        assert row["input_ids"].count(opening) == len(widths)
        text = found.tokenizer.decode(row["input_ids"])
        assert ("One" not in text or 300 in widths) and ("Two" not in text or 90 in widths)
    assert seen == {(300, 90)} | {
        "keep_start": {(300,), "empty_labels"},
        "drop_turns": {(90,), ()},
    }.get(way, {"overlength"})


def test_a_source_with_images_gets_the_processors_own_template(project):
    folder = Path(write_model(project.folder / "model", "Qwen2_5_VL"))
    template = (folder / "chat_template.jinja").read_text()
    (folder / "chat_template.jinja").unlink()
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": template}))
    config = json.loads((folder / "tokenizer_config.json").read_text())
    config["chat_template"] = template.replace("helpful", "plain")
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    project.write("text.jsonl", [{"messages": turns("Hi", "Hello " * 30)}])
    build = project.build(
        [{"messages": chat} for chat in CHATS[:2]],
        tokenizer="model",
        sources=["text.jsonl", "data.jsonl"],
    )
    expected = [reference_ids(str(folder), chat) for chat in CHATS[:2]]
    assert [example["input_ids"] for example in build.examples("data")] == expected
    assert "plain assistant" in build.texts("text")[0]
    assert reference_ids(str(build.folder / "tokenizer"), CHATS[1]) == expected[1]
