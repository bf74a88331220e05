"""With no setting, each answer of a logged chat is trained once."""

from dataprep_tests.support import chat

TURNS = [text for n in range(4) for text in (f"Question {n}?", f"Answer {n}.")]
ANSWERS = [f"{answer}<|im_end|>" for answer in TURNS[1::2]]


def log(turns, **reply):
    """A line for each turn, as a proxy writes them."""
    lines = []
    for end in range(2, len(turns) + 1, 2):
        *history, answer = chat(*turns[:end])["messages"]
        choice = {"index": 0, "finish_reason": "stop", "message": answer | reply}
        response = {"object": "chat.completion", "choices": [choice]}
        lines.append({"request": {"model": "m", "messages": history}, "response": response})
    return lines


def test_only_the_last_exchange_of_a_chat_is_kept(project):
    build = project.build(log(TURNS))
    assert build.trained() == [ANSWERS]
    assert build.reasons() == dict.fromkeys((1, 2, 3), "prefix")


def test_chats_that_are_no_log_keep_their_prefixes_and_so_does_a_log_if_asked(project):
    assert len(project.build(log(TURNS), drop_prefixes=False).examples()) == 4
    project.write("chats.jsonl", [chat(*TURNS[:2]), chat(*TURNS, "More?", "No.")])
    build = project.build(sources=["data.jsonl", "chats.jsonl"])
    assert [(e["source"], e["row"]) for e in build.examples()] == [
        ("chats", 1),
        ("chats", 2),
        ("data", 4),
    ]


def test_an_answer_that_is_sent_back_without_its_reasoning_is_trained_with_it(project):
    build = project.build(log(TURNS, reasoning_content="Hmm."))
    assert len(trained := [text for example in build.trained() for text in example]) == 4
    assert all("Hmm." in t and t.endswith(a) for t, a in zip(trained, ANSWERS, strict=True))
    without = project.build(source={"drop_reasoning": True})
    assert without.trained() == [ANSWERS]


def test_a_held_out_exchange_is_not_trained_as_part_of_a_longer_one(project):
    project.write("logs/test.jsonl", log(TURNS[:4])[-1:])
    project.write("logs/train.jsonl", log(TURNS)[-1:] + log(["Other?", "Yes."]))
    assert project.build(sources=["logs"]).reasons() == {1: "in_validation"}
