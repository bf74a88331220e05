import json

import pytest

from dataprep_assets import DataprepError
from dataprep_tests.conversations.reading import read
from dataprep_tests.sources.support import conversations, said
from dataprep_tests.support import chat, numbered_chats
from dataprep_tests.tokenization.labelling import assistant, user

HI = ["user: Hi", "assistant: Yo"]
SHAREGPT = {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yo"}]}


@pytest.mark.parametrize(
    ("row", "turns"),
    [
        (chat("Hi", "Yo"), HI),
        (SHAREGPT | {"system": "Hm."}, ["system: Hm.", *HI]),
        ({"messages": json.dumps(chat("Hi", "Yo")["messages"])}, HI),
        ({"Instruction": "Hi", "input": "", "output": "Yo"}, HI),
        ({"instruction": "a", "input": "b", "output": 7}, ["user: a\n\nb", "assistant: 7"]),
        ({"question": "a", "context": "b", "answer": "c"}, ["user: b\n\na", "assistant: c"]),
        (
            {"prompt": "a", "response": "b", "history": [["Hi", "Yo"]]},
            [*HI, "user: a", "assistant: b"],
        ),
        ({"prompt": chat("Hi")["messages"], "completion": chat("Hi", "Yo")["messages"][1:]}, HI),
        ({"prompt": "Hi", "completion": "Yo", "label": 1}, HI),
        ({"text": "Raw", "url": "x"}, ["text: Raw"]),
        ({"segments": [{"label": True, "text": "Made"}]}, ["segment: Made"]),
    ],
)
def test_auto_reads_the_usual_shapes(project, row, turns):
    assert said(project, [row]) == [turns]


def test_rows_may_spell_their_messages_differently(project):
    mixed = {"conversations": [{"role": "user", "value": "Hi"}, {"From": "GPT", "text": "Yo"}]}
    rows = [SHAREGPT, SHAREGPT, mixed, {"conversations": chat("Hi", "Yo")["messages"]}, SHAREGPT]
    assert said(project, rows) == [HI] * 5


@pytest.mark.parametrize(
    ("settings", "turns"),
    [
        ({}, ["system: s", "user: a\n\nb", "assistant: c"]),
        ({"columns": {"system": []}, "separator": "|"}, ["user: a|b", "assistant: c"]),
        ({"columns": {"prompt": ["gap", "Input"], "system": []}}, ["user: b", "assistant: c"]),
        (
            {"columns": {"prompt": ["gap", "input"], "system": []}, "join_blank": True},
            ["user: \n\nb", "assistant: c"],
        ),
    ],
)
def test_columns_can_be_mapped_and_switched_off(project, settings, turns):
    row = {"system": "s", "instruction": "a", "input": "b", "gap": None, "output": "c"}
    assert said(project, [row], **settings) == [turns]


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        (
            {"id": 1, "mr": "a", "ref": "b"},
            {},
            "'id', 'mr', 'ref'.*\n.*\n.*{prompt: mr, answer: ref}",
        ),
        ({"text": "a", "answer": "b"}, {}, "fit no format"),
        (
            {"prompt": "a", "question": "b", "answer": "c"},
            {},
            "fit prompt_completion and question_answer. .*`ignore: .question.`",
        ),
        (
            {"input": "a", "question": "b", "answer": "c"},
            {},
            r"Keep all of the prompt with `columns: {prompt: \[input, question\]}`",
        ),
        (
            {"prompt": "6x7?", "response": "Six sevens are 42.", "answer": "42"},
            {},
            "several answers.*{answer: answer}` or `columns: {answer: response}",
        ),
        (chat("a", "b"), {"format": "chatml"}, "There is no format `chatml`"),
        ({"q": "a", "answer": "b"}, {"columns": {"prompt": "qq"}}, "`columns.prompt` names `qq`"),
        (chat("a", "b"), {"converters": {"mesages": "clean_mrl"}}, "`converters` names `mesages`"),
        (
            chat("a", "b") | {"language": "de"},
            {"filters": {"exclude": {"langauge": "de"}}},
            "`filters.exclude` names `langauge`. Did you mean `language`",
        ),
        (
            chat("a", "b") | {"persona": "Be kind."},
            {"columns": {"system": "persnoa"}},
            "`columns.system` names `persnoa`",
        ),
        (chat("a", "b") | {"id": 1, "up": 0}, {"chain": {}}, "`chain.parent` names `parent_id`"),
    ],
)
def test_what_cannot_be_decided_is_shown(project, row, settings, message):
    with pytest.raises(DataprepError, match=message):
        said(project, [row], **settings)


def test_a_column_that_only_a_late_row_has_is_no_typo(project):
    rows = [{"q": "a", "answer": "b"}] * 300 + [{"q": "a", "hint": "c", "answer": "b"}]
    assert said(project, rows, columns={"prompt": ["q", "hint"]})[-1][0] == "user: a\n\nc"


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ({"question": " ", "answer": "b"}, "empty_prompt"),
        ({"answer": "b"}, "missing_field: no `context`"),
        ({"question": {"a": 1}, "answer": "b"}, "wrong_type: `question` should be text"),
        ({"question": "a", "answer": ["b", "c"]}, "wrong_type"),
        (
            {"question": "a", "answer": {"name": "b"}},
            "wrong_type: the answer {'name': 'b'} is neither",
        ),
        ({"question": "a", "answer": 1e30}, "wrong_type: the answer is a number too large"),
        ({"question": "a", "answer": "b", "videos": ["x.mp4"]}, "unsupported_content"),
    ],
)
def test_a_flat_row_that_cannot_be_read_says_why(project, row, fault):
    assert said(project, [{"question": "a", "answer": "b"}, row])[1].startswith(fault)


def test_roles_are_mapped_then_checked(project):
    def row(*roles):
        return {"messages": [{"role": role, "content": str(n)} for n, role in enumerate(roles)]}

    rows = [row("Client", "bot"), row("user", "bot", "user", "user"), row("user", "tool"), row("x")]
    mapped, twice, orphan, unknown = said(project, rows, roles={"client": "user"})
    assert mapped == ["user: 0", "assistant: 1"]
    assert twice.startswith("role_order: message 4 is a second user message")
    assert orphan == "role_order: message 2 is a tool result without a call"
    assert unknown.startswith("unknown_role: message 1")
    assert said(project, rows, merge_repeated_roles=True)[1][-1] == "user: 2\n\n3"


def test_arguments_keep_their_values_in_either_encoding(project):
    arguments = {"town": "Tromsø", "n": 10**30 + 1, "x": 7.5, "day": "2031-04-05", "note": None}
    rows = [chat("Hi", None), chat("Hi", None)]
    for row, given in zip(rows, (arguments, json.dumps(arguments)), strict=True):
        row["messages"][1]["tool_calls"] = [{"function": {"name": "f", "arguments": given}}]
    calls = [c.messages[1].tool_calls for _, c in conversations(project.configure(rows))]
    assert calls == [[{"name": "f", "arguments": arguments}]] * 2


def test_a_limit_spans_files_and_the_rest_is_reported_as_unread(project):
    for number in range(3):
        project.write(f"d/{number}.jsonl", numbered_chats(3, start=3 * number))
    build = project.build(source={"path": "d", "limit": 4})
    assert build.trained() == [[f"It is {n}.<|im_end|>"] for n in (1, 2, 3, 4)]
    assert build.rejects == []
    assert build.manifest["sources"]["d"]["rows_unread"] == 5


def test_one_row_with_more_of_a_prompt_is_not_outvoted(project):
    rows = [{"question": "a", "answer": "b"}] * 3 + [{"input": "c", "question": "a", "answer": "b"}]
    with pytest.raises(DataprepError, match="Keep all of the prompt"):
        said(project, rows)
    assert said(project, rows, columns={"prompt": ["input", "question"]})[3][0] == "user: c\n\na"


@pytest.mark.parametrize("settings", [{"format": "alpaca"}, {"columns": {"answer": "output"}}])
def test_of_two_answers_the_chosen_one_is_read(project, settings):
    assert said(project, [{"instruction": "Hi", "output": "Yo", "answer": "1"}], **settings) == [HI]


@pytest.mark.parametrize(("converter", "town"), [("json", "Bodø"), ("json:dumps", r"Bod\u00f8")])
def test_a_structured_answer_can_be_trained_as_json(project, converter, town):
    rows = [{"prompt": "Where?", "answer": {"town": "Bodø"}}]
    (turns,) = said(project, rows, converters={"answer": converter})
    assert turns[1] == f'assistant: {{"town": "{town}"}}'


@pytest.mark.parametrize("repeated", [False, True])
def test_a_pairs_prompt_is_kept_beside_whole_sides(project, repeated):
    prompt = [{"role": "system", "content": "Hm."}]
    sides = {
        side: prompt * repeated + chat("Hi", text)["messages"]
        for side, text in (("chosen", "Yo"), ("rejected", "No"))
    }
    assert said(project, [{"prompt": prompt} | sides]) == [["system: Hm.", *HI]]


CALL = {"role": "function_call", "content": '{"name": "f", "arguments": {}}'}
SPANS = [{"begin_offset": 0, "end_offset": 3, "train": True}]


def test_a_trained_range_includes_both_of_its_ends():
    detail = [{"begin_offset": 2, "end_offset": 4, "train": True}]
    (found,) = read({"messages": [user("Q"), assistant("0123456", train_detail=detail)]}).results
    assert found.messages[1].untrained == [[0, 2], [5, 7]]


@pytest.mark.parametrize(
    "answers",
    [
        [assistant([{"type": "reasoning", "text": "Hm", "train": False}, "Yo"])],
        [assistant([{"type": "tool_call", "name": "f", "arguments": {}, "weight": 0}])],
        [assistant([{"type": "text", "text": "good WRONG"}], train_detail=SPANS)],
        [assistant("Yo"), CALL | {"weight": 0}],
        [assistant("Yo", weight=0), CALL],
        [assistant("Yo"), CALL | {"content": f"<think>Hm</think>{CALL['content']}"}],
    ],
)
def test_a_flag_or_thought_that_would_be_lost_rejects_the_row(project, answers):
    (fault,) = said(project, [{"messages": [user("Hi"), *answers]}])
    assert fault.startswith("unsupported_content")


def test_what_nothing_reads_is_listed(project):
    answer = assistant("Yo", model="m", refusal=None, Weight=1)
    build = project.build([{"messages": [user("Hi"), answer], "topic": "x"}])
    assert build.manifest["sources"]["data"]["unused_columns"] == ["model (in messages)", "topic"]
    assert "`model (in messages)`, `topic`" in (build.folder / "README.md").read_text()
