"""Every spelling of a row with an image is read as the same chat."""

import json
from base64 import urlsafe_b64encode

import pytest

from dataprep_assets.conversations.model import IMAGE_MARK
from dataprep_tests.conversations.reading import read
from dataprep_tests.images.drawing import encoded, noise, saved, showing
from dataprep_tests.support import chat

PNG = saved(noise())
B64, FILE = encoded(PNG), {"name": "a.png"}
URL = f"data:image/png;base64,{B64}"
TEXT, ANSWER = {"type": "text", "text": "What is it?"}, {"role": "assistant", "content": "Noise."}
ANTHROPIC = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": B64}}
OPENAI = {"type": "image_url", "image_url": {"url": URL, "detail": "high"}}


def asking(*parts):
    return [{"role": "user", "content": list(parts)}]


def llava(question):
    turns = [{"from": "human", "value": question}, {"from": "gpt", "value": "Noise."}]
    return {"id": "1", "image": "a.png", "conversations": turns}


def gemini(part):
    asked = {"role": "user", "parts": [part, {"text": "What is it?"}]}
    return {"contents": [asked, {"role": "model", "parts": [{"text": "Noise."}]}]}


def span(*parts):
    said = [{"role": "assistant", "parts": [{"type": "text", "content": "Noise."}]}]
    asked = [{"role": "user", "parts": [*parts, {"type": "text", "content": "What is it?"}]}]
    return {"attributes": {"gen_ai.input.messages": asked, "gen_ai.output.messages": said}}


NAMED = {
    "llava": llava("<image>\nWhat is it?"),
    "llama-factory": showing(["a.png"]),
    "a list in a cell": showing(["a.png"]) | {"images": json.dumps(["a.png"])},
    "alpaca": {"instruction": "<image>What is it?", "output": "Noise.", "images": ["a.png"]},
    "trl": {"messages": [*asking({"type": "image"}, TEXT), ANSWER], "image": {"path": "a.png"}},
    "a part's own": {"messages": [*asking({"type": "image", "image": "a.png"}, TEXT), ANSWER]},
    "qwen-vl": chat("<img>a.png</img>\nWhat is it?", "Noise."),
    "no placeholder": {"question": "What is it?", "answer": "Noise.", "image_path": "a.png"},
}
EMBEDDED = {
    "openai": {"messages": [*asking(OPENAI, TEXT), ANSWER]},
    "openai log": {
        "request": {"messages": asking(OPENAI, TEXT)},
        "response": {"choices": [{"message": ANSWER, "finish_reason": "stop"}]},
    },
    "responses log": {
        "request": {"input": asking({"type": "input_image", "image_url": URL}, TEXT)},
        "response": {"object": "response", "output": [ANSWER]},
    },
    "anthropic": {"messages": [*asking(ANTHROPIC, TEXT), ANSWER]},
    "anthropic log": {
        "request": {"messages": asking(ANTHROPIC, TEXT)},
        "response": {"type": "message", "content": [{"type": "text", "text": "Noise."}]},
    },
    "gemini": gemini({"inlineData": {"mimeType": "image/png", "data": B64}}),
    "gemini's sdk": gemini(
        {"inline_data": {"mime_type": "image/png", "data": urlsafe_b64encode(PNG).decode()}}
    ),
    "bedrock log": {
        "request": {"messages": asking({"image": {"source": {"bytes": B64}}}, TEXT)},
        "response": {"output": {"message": ANSWER}},
    },
    "langchain": {
        "messages": [
            {"type": "human", "content": [{"type": "image", "base64": B64}, TEXT]},
            {"type": "ai", "content": "Noise."},
        ]
    },
    "opentelemetry": span({"type": "blob", "modality": "image", "content": B64}),
    "a column": showing([URL]),
}


@pytest.mark.parametrize("name", NAMED | EMBEDDED)
def test_a_spelling(name):
    found = read((NAMED | EMBEDDED)[name])
    assert found.said == [[f"user: {IMAGE_MARK}What is it?", "assistant: Noise."]]
    assert found.results[0].images() == [FILE if name in NAMED else {"data": PNG}]
    assert found.asked == []
    assert found.repairs == ({"image_placed_first": 1} if name == "no placeholder" else {})


def shown(row, **settings):
    (result,) = read(row, **settings).results
    return [
        m.content.replace(IMAGE_MARK, "[{}]").format(*(one["name"] for one in m.images or ()))
        for m in result.messages
    ]


def test_images_keep_their_order_and_their_turns():
    row = showing(["a", "b", "c"], "Is <image> like <image>?", "No.", "And this?\n<image>", "Yes.")
    assert shown(row) == ["Is [a] like [b]?", "No.", "And this?[c]", "Yes."]
    parts = asking(*({"type": "image", "index": n, "text": None} for n in (1, 0)))
    assert shown({"messages": [*parts, ANSWER], "images": ["a", "b"]})[0] == "[b][a]"
    twice = {"messages": [*asking("<image>"), *asking("<image>"), ANSWER], "images": ["a", "b"]}
    assert shown(twice, merge_repeated_roles=True)[0] == "[a]\n\n[b]"


def test_another_column_is_refused_until_it_is_named():
    row = chat("<image>Hi", "Yo") | {"photo": "a.png"}
    assert "`columns.images`" in read(row).results[0].detail
    assert shown(row, columns={"images": "photo"}) == ["[a.png]Hi", "Yo"]


@pytest.mark.parametrize(
    ("row", "detail"),
    [
        (showing(["a"], "<image><image>Hi", "Yo"), "placeholders number 2, and its images 1"),
        (showing(["a", "b"], "<image>Hi", "Yo"), "placeholders number 1, and its images 2"),
        (showing(["a"], "Hi", "Yo", "And?", "No."), "placeholders number 0, and its images 1"),
        ({"messages": [*asking({"type": "image"}), ANSWER]}, "number 1, and its images 0"),
        (showing(["a"], "Draw it.", "<image>"), "in an answer"),
        (chat("Draw it.", [OPENAI]), "in an answer"),
        (chat("Hi", "Yo", system=[OPENAI]), "in a system message"),
        (chat("Hi", "Yo") | {"system": [OPENAI]}, "in a system message"),
        (showing(["data:image/png;base64,not*base64"]), "not valid base64"),
        (chat([{"type": "input_image", "file_id": "f"}], "Yo"), "kept by the provider"),
        (showing([7]), "a path or its bytes"),
        (showing([{"path": None, "bytes": None}]), "neither a path nor bytes"),
    ],
)
def test_what_does_not_fit_costs_its_row(row, detail):
    (result,) = read(row).results
    assert (result.reason, detail in result.detail) == ("invalid_image", True), result.detail


def test_a_filter_leaves_rows_with_images_out():
    found = read(showing(["a"]), chat("Hi", "Yo"), filters={"images": {"max": 0}})
    assert found.said == ["filtered", ["user: Hi", "assistant: Yo"]]


@pytest.mark.parametrize(
    "row",
    [
        gemini({"inlineData": {"mimeType": "audio/wav", "data": B64}}),
        showing(["a.png"]) | {"videos": ["a.mp4"]},
        {"text": "A caption.", "image": "a.png"},
    ],
)
def test_other_media_stay_rejected(row):
    assert read(row).said == ["unsupported_content"]


def test_each_named_column_gives_its_images_and_of_the_usual_ones_only_the_first():
    row = chat("Are they one coin?", "Yes.") | {"front": "a", "back": ["b", "c"], "edge": None}
    named = {"images": ["front", "edge", "back"]}
    assert shown(row, columns=named)[0] == "[a][b][c]Are they one coin?"
    assert shown(chat("Hi", "Yo") | {"image": "a", "image_path": "old/a"})[0] == "[a]Hi"


def test_an_image_that_only_a_rejected_answer_has_costs_its_pair():
    call = {"role": "assistant", "tool_calls": [{"name": "look", "arguments": {}}]}
    worse = [call, {"role": "tool", "content": [OPENAI]}, ANSWER]
    (result,) = read({"prompt": "What is it?", "chosen": "A cat.", "rejected": worse}).results
    assert (result.reason, "rejected answer" in result.detail) == ("invalid_image", True)
