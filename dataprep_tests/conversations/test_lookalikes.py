"""Rows that resemble a known shape without being it, and keys that resemble metadata."""

import json

import pytest

from dataprep_tests.conversations.reading import read
from dataprep_tests.support import chat

ALPACA = {"instruction": "Name the capital of France.", "output": "It is Paris, on the Seine."}
ASKED = [{"role": "user", "content": "Why?"}]


def completion(finish_reason="stop"):
    choice = {"message": {"role": "assistant", "content": "So."}, "finish_reason": finish_reason}
    return {"object": "chat.completion", "choices": [choice]}


def flagged(key, first, second):
    row = chat("One?", "Two.", "Three?", "Four.")
    row["messages"][1][key], row["messages"][3][key] = first, second
    return row


@pytest.mark.parametrize(
    ("columns", "asked"),
    [
        ({"task": "Answer in the voice of a guide."}, True),
        ({"task": "open qa", "source": "web crawl"}, False),
        ({"instruction_de": "Nenne die Hauptstadt."}, True),
        ({"text": "Q: Name the capital of France.\nA: It is Paris, on the Seine."}, False),
        ({"file_name": "map.png"}, True),
        ({"label": "rejected"}, True),
        ({"label": "no", "output": "No, it is not."}, False),
        ({"feedback": "thumbs_down"}, True),
    ],
)
def test_how_a_column_is_weighed(columns, asked):
    assert read(ALPACA | columns).stopped == asked


@pytest.mark.parametrize("flags", [("training_mode", True, False), ("use", "skip", "keep")])
def test_a_flag_varies_in_any_spelling(flags):
    assert read(flagged(*flags)).asked == [flags[0]]


def test_the_rest_of_a_column_is_judged_when_a_path_reaches_into_it():
    row = {"request": {"messages": ASKED}, "response": completion("length")}
    columns = {"messages": "request.messages", "answer": "response.choices.0.message"}
    assert read(row, columns=columns).asked == ["response.choices.0.finish_reason"]


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        ("Extract the person.", '{"role": "model", "name": "Ann"}'),
        ("List the people.", '[{"role": "model", "name": "Ann"}]'),
        ('{"role": "user", "name": "Ann", "text": "hello"}', "Ann greets."),
        ("Why did it end?", '{"stop_reason": "rain", "candidates": 3}'),
    ],
)
def test_json_that_is_no_message_stays_text(prompt, answer):
    said = read({"prompt": prompt, "completion": answer}).said
    assert said == [[f"user: {prompt}", f"assistant: {answer}"]]


def test_an_apis_response_is_never_trained_as_json():
    assert read({"prompt": "Why?", "response": json.dumps(completion())}).said == ["wrong_type"]
    logged = [json.dumps(completion()), completion("length")]
    found = read(*[chat("Hi", "Yo")] * 3, *({"messages": ASKED, "response": r} for r in logged))
    assert found.said[3:] == [["user: Why?", "assistant: So."], "answer_cut_off"]


def test_a_blank_rejected_response_makes_no_pair():
    assert read(ALPACA | {"rejected_response": ""}).format == "alpaca"


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ({"a": 3, "b": 2, "answer": 1}, ["user: Which?", "assistant: 1"]),
        ({"a": "3", "b": "2", "answer": "B"}, ["user: Which?\n\nA. 3\nB. 2", "assistant: B"]),
        (
            {"choices": ["1. x", "2. y"], "answer": 1},
            ["user: Which?\n\nA. x\nB. y", "assistant: A"],
        ),
        (
            {"choices": ["A: x", "B: y"], "answer": 1},
            ["user: Which?\n\nA: x\nB: y", "assistant: B"],
        ),
        ({"choices": {"1": "x", "2": "y"}, "answer": 0}, "wrong_type"),
        ({"choices": [1, 2, 3], "answer": 2}, "wrong_type"),
        ({"choices": ["x", "y", "z"], "answer": "0,2"}, "wrong_type"),
    ],
)
def test_numbers_among_choices(row, said):
    assert read({"question": "Which?"} | row).said == [said]


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        (
            ["System: Be kind.", "User: Hi", "Assistant: Yo"],
            ["system: Be kind.", "user: Hi", "assistant: Yo"],
        ),
        (["Ann: Hi", "Ann: Anyone?", "Bob: Yo", "Ann: Good"], "role_order"),
        (["Note: hi", "Yo"], ["user: Note: hi", "assistant: Yo"]),
    ],
)
def test_texts_that_name_their_speakers(texts, said):
    assert read({"messages": texts}).said == [said]


@pytest.mark.parametrize("name", ["utterance_idx", "create_time", "index"])
def test_messages_are_ordered_by_any_usual_name(name):
    rows = [
        {"chat_id": 1, name: n, "role": ("user", "assistant")[n % 2], "text": f"t{n}"}
        for n in (2, 3, 0, 1)
    ]
    assert read(*rows).said[1] == ["user: t0", "assistant: t1", "user: t2", "assistant: t3"]
    assert read(*rows, columns={"order": []}).said[3][0] == "user: t2"


def test_settings_and_two_rival_answers_are_no_choices():
    assert read(ALPACA | {"options": {"temperature": 0.2, "top_p": 1}}).format == "alpaca"
    assert read({"question": "Why?", "answer_a": "So.", "answer_b": "No.", "label": 1}).stopped


def test_the_sides_of_a_pair_may_be_json_with_a_role():
    sides = {"chosen": '{"role": "model", "age": 7}', "rejected": '{"role": "model"}'}
    (said,) = read({"prompt": "Extract it."} | sides).said
    assert said[1:] == [f"assistant: {sides['chosen']}", f"rejected: {sides['rejected']}"]


@pytest.mark.parametrize("part", [{"type": "text", "text": "Be brief."}, {"text": "Be brief."}])
def test_a_cell_may_hold_the_parts_of_a_system_text(part):
    assert read(chat("Hi", "Yo") | {"system": json.dumps([part])}).said[0][0] == "system: Be brief."


def test_a_named_result_may_not_take_the_place_of_an_unanswered_call():
    def reading(name):
        calls = {"role": "assistant", "tool_calls": [{"name": "f"}, {"name": "g"}]}
        result = {"role": "tool", "name": name, "content": "5"}
        return read({"messages": [*ASKED, calls, result, {"role": "assistant", "content": "5."}]})

    assert reading("g").said == ["role_order"]
    assert not reading("f").stopped


@pytest.mark.parametrize(
    ("pieces", "names"),
    [
        ([("a", "f", ""), ("b", "g", '{"x":'), (None, None, "1}")], ["f", "g"]),
        ([("a", "get_", ""), (None, "x", '{"x":1}')], ["get_x"]),
        ([("a", "f", '{"x":'), ("a", "f", "1}")], ["f"]),
    ],
)
def test_streamed_calls_that_all_have_the_index_0(pieces, names):
    calls = [{"index": 0, "id": i, "function": {"name": n, "arguments": a}} for i, n, a in pieces]
    chunks = [{"choices": [{"delta": {"tool_calls": [call]}}]} for call in calls]
    chunks[-1]["choices"][0]["finish_reason"] = "tool_calls"
    (found,) = read({"request": {"messages": ASKED}, "response": chunks}).results
    assert [call["name"] for call in found.messages[-1].tool_calls] == names
    assert found.messages[-1].tool_calls[-1]["arguments"] == {"x": 1}


@pytest.mark.parametrize(
    ("key", "response"),
    [
        ("messages", {"object": "chat.completion", "choices": [{"message": {"content": None}}]}),
        ("messages", {"type": "message", "content": [], "stop_reason": "end_turn"}),
        ("input", {"object": "response", "status": "completed", "output": []}),
    ],
)
def test_an_empty_response_is_no_answer(key, response):
    request = {key: chat("One?", "Two.", "Three?")["messages"]}
    assert read({"request": request, "response": response}).said == ["answer_failed"]


def test_documents_with_an_author_and_a_link_stay_documents(project):
    about = {"thread_id": 7, "video_url": "https://videos.example/watch?v=1"}
    rows = [about | {"speaker": name, "text": f"{name} spoke at length."} for name in ("Ann", "Bo")]
    assert project.build(rows).manifest["sources"]["data"]["formats"] == ["text"]


def test_one_speaker_that_is_a_role_makes_them_messages(project):
    rows = [{"thread_id": 7, "speaker": name, "text": "Hello."} for name in ("Ann", "bot", "Ann")]
    result = project.configure(rows).run()
    assert (result.published, result.sources["data"].formats) == (False, ["message_rows"])
    assert project.build(rows[:2], {"roles": {"Ann": "user"}}).trained() == [["Hello.<|im_end|>"]]
