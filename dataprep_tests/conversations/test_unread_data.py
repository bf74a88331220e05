"""What nothing reads is judged by its values: it blocks, warns or passes quietly."""

import json
import random
import string
from copy import deepcopy

import pytest
import yaml

from dataprep_assets.conversations import tasks
from dataprep_assets.reasons import Rejected
from dataprep_assets.sources import chunking
from dataprep_tests.conversations.reading import read
from dataprep_tests.support import chat, numbered_chats, public_data, verdict
from dataprep_tests.tokenization.labelling import TOOLS, assistant, user

PASSAGE = "The old mill was built in 1820 by a baker."
QA = {"question": "When was it built?", "answer": "In 1820."}
HI = chat("Hi", "Yo")


def flagged(first, second=None):
    return {
        "messages": [user("a"), assistant("b", **first), user("c"), assistant("d", **second or {})]
    }


def calling(**call):
    return {"messages": [user("Hi"), assistant("", tool_calls=[{"name": "f"} | call])]}


@pytest.mark.parametrize(
    ("row", "key", "mapping"),
    [
        (
            QA | {"passage": "Mills grind corn."},
            "passage",
            "columns: {prompt: [passage, question]}",
        ),
        (QA | {"zorp": PASSAGE}, "zorp", "columns: {prompt: [zorp, question]}"),
        (QA | {"question_2": PASSAGE}, "question_2", "columns: {prompt: [question_2, question]}"),
        (
            QA | {"given": {"zorp": PASSAGE}},
            "given.zorp",
            "columns: {prompt: [given.zorp, question]}",
        ),
        (HI | {"sys_msg": "Be brief."}, "sys_msg", "columns: {system: sys_msg}"),
        (HI | {"apis": TOOLS}, "apis", "columns: {tools: apis}"),
        (HI | {"worse": "Go away."}, "worse", "columns: {rejected: worse}"),
        (QA | {"before": HI["messages"]}, "before", "columns: {history: before}"),
        (
            {"question": "Which?", "zorp": ["oak", "tin"], "answer": 1},
            "zorp",
            "columns: {choices: zorp}",
        ),
        (
            {"text": "Sort it.", "code": "def f(x): return sorted(x)"},
            "code",
            "columns: {prompt: text, answer: code}",
        ),
        (flagged({"zorp": False}), "zorp", "message_keys: {train: zorp}"),
        (flagged({"skip": "yes"}, {"skip": "no"}), "skip", ""),
        (flagged({"exclude": 1}, {"exclude": 0}), "exclude", "message_keys: {mask: exclude}"),
        (flagged({"loss_scale": 0.5}), "loss_scale", ""),
        (flagged({"meta": {"train": False}}), "meta.train", ""),
        (flagged({"zorp": "Let me see."}), "zorp", "message_keys: {reasoning: zorp}"),
        (flagged({"text": "Something else."}), "text", "message_keys: {reasoning: text}"),
        (flagged({"acts": [{"name": "f", "arguments": {"n": 1}}]}), "acts", ""),
        ({"messages": [user([{"text": "Hi", "zorp": "And more."}]), assistant("Yo")]}, "zorp", ""),
        (calling(params={"n": 1}), "params", ""),
        (calling(arguments={}, weight=0), "weight", ""),
        (HI | {"tools": [{"name": "f", "schema": {"properties": {"n": {}}}}]}, "schema", ""),
        (QA | {"attachment": "scans/7.png"}, "attachment", ""),
        (HI | {"documents": [{"text": PASSAGE}]}, "documents.text", ""),
        ({"question": "Oak?", "option1": "tin", "answer": 1}, "option1", ""),
        (QA | {"options": ["billing", "late"]}, "options", "columns: {choices: options}"),
        (HI | {"label": -1}, "label", ""),
        (HI | {"label": 0}, "label", "format: labelled_completion"),
        ({"text": "Hi there", "role": "user"}, "role", ""),
    ],
)
def test_what_would_change_the_set_is_serious_and_its_advice_works(row, key, mapping):
    (finding,) = read(row).findings
    assert (finding.key.path, finding.concern.name, finding.key.mapping) == (
        key,
        "SERIOUS",
        mapping,
    )
    assert read(row, ignore=key).findings == []
    if mapping:
        mapped = read(row, **yaml.safe_load(mapping))
        assert (mapped.findings, mapped.stopped) == ([], False)
        assert mapped.results != read(row).results


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        (QA | {"zorp": "Somebody wrote this down later."}, {}),
        (QA | {"reviewer_notes": PASSAGE}, {}),
        (QA | {"explanation": PASSAGE}, {}),
        (QA | {"reasoning": "on"}, {}),
        (QA | {"system": True}, {}),
        (flagged({"reasoning": "Yes"}), {}),
        (QA | {"reasoning_content": "N/A"}, {}),
        ({"instruction": "Sort.", "output": "Done.", "evol_instruction": "Sort it fast."}, {}),
        (QA | {"rewritten_question": "In which year was it built?"}, {}),
        (HI | {"prompt_v2": "Hello there, how are you?"}, {}),
        (QA | {"metadata": {"context": PASSAGE}}, {}),
        (QA | {"context": PASSAGE}, {"columns": {"prompt": "question"}}),
        (HI | {"rejected": chat("Hi", "No")["messages"]}, {"format": "messages"}),
        (flagged({"channel": "analysis"}, {"channel": "final"}), {}),
        (flagged({"loss": 0.37}), {}),
        ({"text": "### Human: Hi### Assistant: Yo"}, {}),
    ],
)
def test_what_may_matter_is_doubtful(row, settings):
    assert list(read(row, **settings).concerns.values()) == ["doubtful"]


@pytest.mark.parametrize("word", ["Yes", "no", "1", "high"])
def test_one_word_is_reasoning_where_the_key_or_the_recipe_says_so(word):
    answers = [
        read(QA | {"reasoning_content": word}),
        read(QA | {"reasoning": word}, columns={"reasoning": "reasoning"}),
        read(flagged({"reasoning_content": word})),
        read(flagged({"thinking": word}), message_keys={"reasoning": "thinking"}),
    ]
    assert [(a.results[0].messages[1].reasoning, a.findings) for a in answers] == [(word, [])] * 4


def test_ids_times_counts_scores_and_tags_pass_quietly():
    def row(n):
        columns = {
            "id": f"row-{n}",
            "traceId": f"a{n}f0",
            "created_at": f"2031-04-0{n + 1} 10:00:00",
            "when": f"2031-04-0{n + 1}T10:00:00Z",
            "prompt_tokens": n,
            "score": n,
            "helpfulness": n + 1,
            "tags": ["billing", "late delivery"],
            "topic": f"late delivery {n}",
            "office": ["New York", "San Jose", "Oslo"][n],
            "title": "How do I get my money back?",
            "url": f"https://example.com/{n}",
            "is_resolved": bool(n),
            "verified": bool(n),
            "avatar_url": "me.png",
            "metadata": {"user": {"id": n, "plan": "pro"}, "beta": bool(n), "note": "Seen twice."},
            "usage": {"total_tokens": 7},
            "finish_reason": "stop",
            "prompt": "a",
            "rendered": "### Q:\na\n### Q:\nc\n### A:\nd",
            "empty": "",
            "channel": "email",
            "tool_choice": "auto",
        }
        stamp = {"id": f"m{n}", "timestamp": 1e9 + n, "index": n, "toxic": bool(n), "refusal": None}
        return columns | flagged(
            stamp | {"model": "gpt-4o"}, {"annotations": [], "tokens": 1, "html": "<p>d</p>"}
        )

    assert read(*map(row, range(3))).concerns == {}


@pytest.mark.parametrize(
    "settings",
    [
        {"ignore": "PASSAGE"},
        {"ignore": "pass*"},
        {"keep_columns": "passage"},
        {"filters": {"exclude": {"passage": "x"}}},
    ],
)
def test_a_key_that_the_recipe_names_is_known(settings):
    assert read(QA | {"passage": PASSAGE}, **settings).findings == []


def test_a_part_that_is_switched_off_is_known():
    assert read(QA | {"system": "Be brief."}, columns={"system": []}).findings == []


def test_an_ignored_column_is_not_read_but_a_flag_in_a_message_still_is():
    row = flagged({"weight": 0}) | {"system": "Be brief.", "weight": 3, "image": "a.png"}
    found = read(row, ignore=["system", "weight", "image"])
    assert found.said == [["user: a", "(assistant: b)", "user: c", "assistant: d"]]


def test_a_row_that_is_left_out_trips_nothing():
    rows = [QA | {"kind": "spam", "passage": PASSAGE}, QA]
    assert read(*rows, filters={"exclude": {"kind": "spam"}}).findings == []


def test_one_flag_in_a_later_chunk_blocks_the_build_until_it_is_mapped(project, monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_BYTES", 4096)
    monkeypatch.setattr(tasks, "CHUNK_BYTES", 4096)
    rows = [*numbered_chats(300), flagged({"counts_for_loss": False})]
    result = project.configure(rows).run()
    found = verdict(result, "data_conversations", "unread_data")
    assert (found.status, result.published, found.offenders[0].row) == ("fail", False, 301)
    assert (
        found.offenders[0].detail == "`counts_for_loss` in messages holds a flag that varies: False"
    )
    assert "`message_keys: {train: counts_for_loss}`" in found.advice
    assert "`ignore: [counts_for_loss]`" in found.advice
    build = project.build(rows, {"message_keys": {"train": "counts_for_loss"}})
    assert build.trained()[-1] == ["d<|im_end|>"]


@pytest.mark.parametrize(
    "name",
    [
        *("alpaca_en_demo.json", "alpaca_zh_demo.json", "dpo_en_demo.json", "kto_en_demo.json"),
        *("fastchat_dummy.json", "glaive_toolcall_en_demo.json", "gsm8k_test.jsonl"),
        *("pii_labelled.jsonl", "reason_tool_use_demo_50.jsonl"),
    ],
)
def test_no_public_set_trips_it(name):
    text = public_data(name).read_text(encoding="utf-8")
    rows = json.loads(text) if name.endswith(".json") else map(json.loads, text.strip().split("\n"))
    found = read(*rows)
    assert (found.stopped, found.findings) == (False, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("gsm8k_train.jsonl", {}),
        ("kokoro_cp932.txt", {"encoding": "cp932"}),
        ("e2e_dev.csv", {"columns": {"prompt": "mr", "answer": "ref"}}),
    ],
)
def test_no_large_public_set_trips_it(project, name, settings):
    build = project.build(sources=[{"name": "set", "path": public_data(name)} | settings])
    assert verdict(build.result, "set_conversations", "unread_data").status == "pass"


CALLS = [
    {"id": own, "type": "function", "function": {"name": "look_up", "arguments": {"town": town}}}
    for own, town in (("c1", "Oslo"), ("c2", "Bergen"))
]
SCHEMA = TOOLS[0]["function"]["parameters"]
VALID = [
    {
        "system": "Be brief.",
        "tools": [{"name": "look_up", "description": "Finds a town.", "parameters": SCHEMA}],
        "chat_template_kwargs": {"enable_thinking": False},
        "messages": [
            user([{"type": "text", "text": "Which is wetter?"}], train=True),
            assistant("Let me look.", tool_calls=CALLS, reasoning_content="I need both."),
            {"role": "tool", "tool_call_id": "c2", "content": "Much rain falls."},
            {"role": "tool", "tool_call_id": "c1", "content": "Some rain falls."},
            assistant("Oslo is.", weight=0),
            user("Are you sure?"),
            assistant(
                [{"text": "Oops. ", "train": False}, {"text": "Hm.", "thought": True}, "Bergen."]
            ),
        ],
    },
    {
        "conversations": [
            {"from": "human", "value": "Hi there."},
            {"from": "gpt", "value": "Hello."},
        ]
    },
    {
        "instruction": "Translate it.",
        "input": "the cat sleeps",
        "output": "Le chat dort.",
        "reasoning": "Cat is chat.",
        "history": [["Hi", "Yo"]],
    },
    {"context": PASSAGE} | QA,
    {"prompt": "2+2?", "chosen": "It is 4.", "rejected": "It is 5.", "system": "Count well."},
    HI | {"rejected_response": "Go away."},
    {"prompt": "2+2?", "completion": "It is 5.", "label": False},
    {"question": "Which is a metal?", "choices": ["oak", "tin"], "answer": 1},
    {
        "conversation": [
            {"system": "Be brief.", "input": "Hi there.", "output": "Hello.", "loss": 0},
            {"input": "And now?", "output": "Bye."},
        ]
    },
    {"segments": [{"label": False, "text": "Q: Hi"}, {"label": True, "text": "A: Yo"}]},
]
MEANINGFUL = [
    PASSAGE + " Say nothing of it.",
    "短く、丁寧な言葉で答えてください。",
    HI["messages"] + [user("Go on.")],
    [CALLS[0] | {"function": {"name": "g", "arguments": {"n": 2}}}],
    [{"name": "g", "parameters": {}}],
    "scan.jpeg",
]
_OPAQUE = ("arguments", "parameters", "chat_template_kwargs")
"""What these hold is passed on whole, so a change there is a change of the data itself."""


def objects(value):
    if isinstance(value, dict):
        yield value
    items = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if type(value) is list
        else ()
    )
    for key, item in items:
        yield from () if key in _OPAQUE else objects(item)


def mutations(row, rng):
    """Each key renamed, and each meaningful value added, in every object of a row."""
    for index, found in enumerate(objects(row)):
        added = [*MEANINGFUL, *[False] * ("content" in found and found["role"] == "assistant")]
        for old, value in (*found.items(), *((None, value) for value in added)):
            changed = deepcopy(row)
            own = list(objects(changed))[index]
            own.pop(old, None)
            own["".join(rng.choices(string.ascii_lowercase, k=7))] = value
            yield old, changed


@pytest.mark.parametrize("row", VALID, ids=lambda row: "+".join(row)[:30])
def test_a_renamed_or_added_key_never_changes_a_row_silently(row):
    # A file has other rows too, in which the same keys have their usual values.
    usual = row | {"label": True} if "label" in row else row
    before, silent = read(usual, row), []
    assert (before.findings, [r for r in before.results if isinstance(r, Rejected)]) == ([], [])
    for old, changed in mutations(row, random.Random(7)):
        after = read(usual, changed)
        told = not after.format or after.findings or isinstance(after.results[1], Rejected)
        if not told and (old is None or after.results != before.results):
            silent.append((old, changed))
    assert silent == []


def test_a_flag_on_every_message_of_a_chain_does_not_vary():
    rows = [
        {
            "id": n,
            "parent_id": n - 1,
            "messages": [user("a", zorp=False), assistant("b", zorp=False)],
        }
        for n in (1, 2)
    ]
    assert read(*rows, chain={}).findings == []
