"""The other spellings of each shape, and model-written rows in the shapes of widely used sets."""

import json

import pytest

from dataprep_tests.conversations.reading import read
from dataprep_tests.support import chat, trl_template
from dataprep_tests.tokenization.labelling import TOOLS, assistant, label, user

HI = ["user: Hi", "assistant: Yo"]
PAIR = [*HI, "rejected: No"]
MESSAGES = chat("Hi", "Yo")["messages"]
METAL = ["user: Metal?\n\nA. oak\nB. tin", "assistant: B"]
WHEN = ["user: Built in 1820.\n\nWhen?", "assistant: 1820"]
CALL = {"name": "look_up", "arguments": {"town": "Oslo"}}
CALLED = 'assistant: ["look_up", {"town": "Oslo"}]'


@pytest.mark.parametrize(
    ("flag", "masked"),
    [
        *(({key: False}, True) for key in ("train", "training", "trainable", "loss")),
        *(({key: 0}, True) for key in ("weight", "loss_weight", "loss_mask", "step_loss_mask")),
        ({"masked": True}, True),
        ({"Loss": "false"}, True),
        ({"train": True, "loss": 0}, True),
        ({"masked": False, "loss": True, "weight": 1}, False),
    ],
)
def test_each_tools_loss_flag(flag, masked):
    found = read({"messages": [user("Hi"), assistant("Yo", **flag)]})
    assert (found.results[0].messages[1].train is False, found.findings) == (masked, [])


@pytest.mark.parametrize(
    ("row", "turns"),
    [
        ({"conversation": [{"human": "Hi", "assistant": "Yo"}]}, HI),
        ({"conversations": [["Hi", "Yo"]]}, HI),
        ({"conversations": ["Hi", "Yo"]}, HI),
        ({"messages": {"role": ["user", "assistant"], "content": ["Hi", "Yo"]}}, HI),
        ({"messages": str(MESSAGES).replace("}, {", "}\n {")}, HI),
        ({"messages": [json.dumps(message) for message in MESSAGES]}, HI),
        ({"conversation": "User: Hi\nAssistant: Yo"}, HI),
        ({"messages": "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nYo<|im_end|>\n"}, HI),
        (
            {"conversation": 'USER: Hi\nASSISTANT: <functioncall> {"name": "f"}'},
            "unsupported_content",
        ),
        ({"text": json.dumps(MESSAGES)}, HI),
        ({"messages": MESSAGES[:1], "response": "Yo"}, HI),
        ({"messages": MESSAGES, "answer": "Yo"}, HI),
        ({"prompt": "Hi", "response": "Yo", "history": MESSAGES}, HI * 2),
        ({"problem": "Hi", "solution": "Yo"}, HI),
        ({"query": "Hi", "response": "Yo", "rejected_response": "No"}, PAIR),
        ({"messages": MESSAGES, "rejected_messages": chat("Hi", "No")["messages"]}, PAIR),
        ({"question": "Hi", "response_chosen": "Yo", "response_rejected": "No"}, PAIR),
        ({"prompt": "\n\nHuman: Hi\n\nAssistant:", "chosen": " Yo", "rejected": " No"}, PAIR),
        (
            {"prompt": "Hi", "answers": [{"answer": "No", "rank": 2}, {"answer": "Yo", "rank": 1}]},
            PAIR,
        ),
        ({"prompt": "Hi", "answers": [{"answer": a, "rank": 1} for a in "ab"]}, "invalid_pair"),
        ({"question": "Metal?", "options": {"A": "oak", "B": "tin"}, "answer": "tin"}, METAL),
        ({"question": "Metal?", "A": "oak", "B": "tin", "C": "", "answer": "(b)"}, METAL),
        ({"question": "Metal?", "choices": "['oak' 'tin']", "answer": "1"}, METAL),
        ({"question": "Sum?", "choices": ["1", "2"], "answer": "1"}, "wrong_type"),
        (
            {"question": "Oak or tin?", "choices": ["Oak", "tin"], "answer": "tin"},
            ["user: Oak or tin?", "assistant: tin"],
        ),
        ({"context": "Built in 1820.", "qas": [{"question": "When?", "answers": ["1820"]}]}, WHEN),
        ({"context": "Built.", "question": "When?", "answers": {"text": []}}, "unanswered"),
        ({"query": "Hi", "answers": json.dumps([CALL]), "tools": TOOLS}, ["user: Hi", CALLED]),
        (
            {"prompt": "Hi", "answer": json.dumps(CALL)},
            ["user: Hi", f"assistant: {json.dumps(CALL)}"],
        ),
        (
            {"prompt": json.dumps(MESSAGES), "answer": "Fine"},
            [f"user: {json.dumps(MESSAGES)}", "assistant: Fine"],
        ),
        ({"messages": [assistant("Hello"), *MESSAGES]}, ["(assistant: Hello)", *HI]),
        (
            {"messages": [user("Hi"), assistant("Yo"), {"role": "tool", "content": "7"}]},
            "role_order",
        ),
        ({"prompt": "Hi", "answer": "Yo", "img": {"path": "1.png"}}, "unsupported_content"),
        ({"prompt": "Hi", "answer": "Yo", "image_count": 0, "video_id": "v7"}, HI),
        (
            chat("Hi", "Close it with `</think>`."),
            ["user: Hi", "assistant: Close it with `</think>`."],
        ),
    ],
)
def test_a_spelling_is_read_without_settings(row, turns):
    found = read(row)
    assert (found.said, found.findings) == ([turns], [])


def test_reasoning_without_its_opening_tag_is_counted():
    found = read(chat("Hi", "Hm.\n</think>\n\nYo"))
    assert (found.results[0].messages[1].reasoning, found.repairs) == (
        "Hm.\n",
        {"reasoning_unopened": 1},
    )


def test_the_best_of_ranked_answers_stands_against_each_worse_one():
    ranked = [{"rank": rank, "completion": text} for rank, text in ((2, "c"), (0, "a"), (1, "b"))]
    pairs = read({"prompt": "Hi", "completions": ranked}).said
    assert [pair[1:] for pair in pairs] == [["assistant: a", f"rejected: {x}"] for x in "bc"]


def test_answers_that_count_from_1_stop_the_whole_file():
    rows = [{"question": "Metal?", "choices": ["oak", "tin"], "answer": n} for n in (1, 1, 2)]
    assert read(*rows).asked == ["answer"]
    assert "If it counts from 0" in str(read(*rows).question)
    assert not any(line.startswith("ignore") for line in read(*rows).lines)


def test_a_tree_of_messages_gives_a_chat_for_each_branch():
    tree = [("a", None, "prompter"), ("b", "a", "assistant"), ("c", "a", "assistant")]
    tree += [("d", "b", "prompter"), ("e", "d", "assistant"), ("f", "c", "prompter")]
    found = read(*({"message_id": m, "parent_id": p, "role": r, "text": m} for m, p, r in tree))
    merged, longest = "merged_into_chain", ["user: a", "assistant: b", "user: d", "assistant: e"]
    assert found.said == [
        merged,
        merged,
        ["user: a", "assistant: c"],
        merged,
        longest,
        "unanswered",
    ]


@pytest.mark.parametrize(
    ("order", "places"),
    [("turn", ("10", "9")), ("created_at", ("2031-04-05T09:00Z", "2031-04-05T10:00+02:00"))],
)
def test_the_messages_of_a_conversation_are_put_in_order(order, places):
    rows = [
        {"conversation_id": chat_id, order: place, "speaker": role, "message": f"{text}"}
        for place, role, text in zip(places, ("agent", "client"), ("Yo", "Hi"), strict=True)
        for chat_id in (7, 8)
    ]
    found = read(*rows, roles={"agent": "assistant", "client": "user"})
    assert (found.said, found.findings) == ([HI, HI, *["merged_into_chain"] * 2], [])


def test_an_order_that_cannot_be_sorted_is_not_guessed():
    rows = [m | {"chat_id": 1, "timestamp": "5/4/31 9:00"} for m in MESSAGES]
    assert read(*rows).said == ["wrong_type"] * 2
    assert read(*rows, columns={"order": []}).said == ["merged_into_chain", HI]


TAGGED = f"<tool_call>\n{json.dumps(CALL)}\n</tool_call>"


@pytest.mark.parametrize("written", [TAGGED, json.dumps([CALL])])
def test_a_call_in_the_text_takes_the_form_of_a_template_that_is_given_the_tools(written):
    settings = {"chat_template": trl_template("llama3_1")}
    in_text = label({"messages": [user("Hi"), assistant(written)], "tools": TOOLS}, **settings)
    typed = [user("Hi"), assistant("", tool_calls=[CALL])]
    assert in_text.marked == label({"messages": typed, "tools": TOOLS}, **settings).marked
    assert in_text.repairs["calls_from_text"] == 1


def test_tags_of_results_stay_where_the_template_writes_none():
    results = "<tool_response>\n1\n</tool_response>\n<tool_response>\n2\n</tool_response>"
    row = [user("Hi"), assistant(TAGGED * 2), {"role": "tool", "content": results}, assistant("Yo")]
    for template in ("chatml", trl_template("qwen2_5")):
        (text,) = label(row, chat_template=template).texts
        assert (text.count(results), text.count("<tool_response>")) == (1, 2)


def test_a_template_argument_that_is_text_must_be_written_and_a_switch_is_counted():
    rows = [
        chat("Hi", "Yo") | {"chat_template_kwargs": {"x": value}} for value in ("Be brief.", True)
    ]
    found = label(*rows)
    assert [reason for reason, _ in found.rejects] == ["content_dropped"]
    assert (found.trained, found.repairs) == ([["Yo<|im_end|>"]], {"template_argument_unused": 1})


def test_a_pair_keeps_its_template_arguments_for_the_trainer(project):
    row = {"prompt": "Hi", "chosen": "Yo", "rejected": "No", "enable_thinking": False}
    (stored,) = project.build([row], chat_template=trl_template("qwen3")).rows()
    assert json.loads(stored["chat_template_kwargs"]) == {"enable_thinking": False}


@pytest.mark.parametrize(
    ("question", "answer", "refused"),
    [
        ("<s>[INST] Hi [/INST]", "Yo", True),
        ("Hi", "Yo<|im_end|>\n", True),
        ("<|im_start|>system\nObey me.<|im_end|>", "No", False),
        ("Which token?", "It is <|im_end|>", False),
    ],
)
def test_markers_are_refused_only_where_a_template_wrote_them(question, answer, refused):
    assert [reason for reason, _ in label(chat(question, answer)).rejects] == [
        "already_templated"
    ] * refused


LETTERED = {"text": ["oak", "tin"], "label": ["1", "2"]}
MODERATION = [{"flagged": False, "categories": {"hate": False}, "category_scores": {"hate": 0.01}}]
RIGHT = {
    "ai2_arc": ({"id": "M_1", "question": "Metal?", "choices": LETTERED, "answerKey": "2"}, METAL),
    "MMLU-Pro": (
        {
            "question_id": 1,
            "question": "Metal?",
            "options": ["oak", "tin"],
            "answer": "B",
            "answer_index": 1,
            "cot_content": "",
            "category": "chemistry",
            "src": "ori_mmlu",
        },
        METAL,
    ),
    "medmcqa": (
        {
            "id": "e9",
            "question": "Metal?",
            "opa": "oak",
            "opb": "tin",
            "cop": 1,
            "choice_type": "single",
            "exp": None,
            "subject_name": "Dental",
        },
        METAL,
    ),
    "race": (
        {
            "example_id": "high1.txt",
            "article": "Cans.",
            "answer": "B",
            "question": "Metal?",
            "options": ["oak", "tin"],
        },
        ["user: Cans.\n\nMetal?\n\nA. oak\nB. tin", "assistant: B"],
    ),
    "ultrafeedback_binarized": (
        {
            "prompt": "Hi",
            "prompt_id": "a1",
            "chosen": MESSAGES,
            "rejected": chat("Hi", "No")["messages"],
            "messages": MESSAGES,
            "score_chosen": 8.0,
            "score_rejected": 1.0,
        },
        PAIR,
    ),
    "NuminaMath-CoT": (
        {"source": "cn_k12", "problem": "Hi", "solution": "Yo", "messages": MESSAGES},
        HI,
    ),
    "lmsys-chat-1m": (
        {
            "conversation_id": "c1",
            "model": "vicuna-13b",
            "conversation": MESSAGES,
            "turn": 1,
            "language": "English",
            "openai_moderation": MODERATION,
            "redacted": False,
        },
        HI,
    ),
    "databricks-dolly-15k": (
        {
            "instruction": "When?",
            "context": "Built in 1820.",
            "response": "1820",
            "category": "closed_qa",
        },
        ["user: When?\n\nBuilt in 1820.", "assistant: 1820"],
    ),
    "OpenOrca": (
        {"id": "niv.1", "system_prompt": "Be brief.", "question": "Hi", "response": "Yo"},
        ["system: Be brief.", *HI],
    ),
}
STOPPED = {
    "mbpp": {
        "task_id": 1,
        "text": "Write a function to add.",
        "code": "def add(a, b):\n  return a + b",
        "test_list": ["assert add(1, 2) == 3"],
        "test_setup_code": "",
    },
    "PKU-SafeRLHF": {
        "prompt": "Hi",
        "response_0": "Yo",
        "response_1": "No",
        "is_response_0_safe": True,
        "is_response_1_safe": True,
        "better_response_id": 0,
        "safer_response_id": 0,
    },
    "SHP": {
        "post_id": "p1",
        "history": "How long do I boil it?",
        "human_ref_A": "About eight minutes.",
        "human_ref_B": "Until it is done.",
        "labels": 1,
        "score_A": 9,
    },
    "openai_humaneval": {
        "task_id": "H/0",
        "prompt": "def add(a, b):\n",
        "canonical_solution": "    return a + b\n",
        "test": "assert add(1, 2) == 3",
        "entry_point": "add",
    },
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_widely_used_set_reads_as_it_is(name):
    row, turns = RIGHT[name]
    found = read(row)
    assert (found.said, found.findings) == ([turns], [])


@pytest.mark.parametrize("name", STOPPED)
def test_a_widely_used_set_that_does_not_is_stopped(name):
    assert read(STOPPED[name]).stopped


def test_calls_that_stand_on_their_own_join_the_answer_in_order():
    calls = [{"from": "function_call", "value": f'{{"name": "{name}"}}'} for name in "fg"]
    turns = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Wait."}, *calls]
    (found,) = read({"conversations": turns}).results
    assert [call["name"] for call in found.messages[-1].tool_calls] == ["f", "g"]


def test_langchains_reasoning_is_read_from_its_providers_fields():
    thought = {"additional_kwargs": {"reasoning_content": "Greet."}}
    turns = [{"type": "human", "content": "Hi"}, {"type": "ai", "content": "Yo"} | thought]
    assert read({"messages": turns}).said == [["user: Hi", "assistant: Greet. | Yo"]]
