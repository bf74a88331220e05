"""What nothing reads is judged by its values: it stops the run, or is only listed."""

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
        *(
            (QA | {name: text}, name, f"columns: {{prompt: [{name}, question]}}")
            for name in ("zorp", "passage_en", "source", "product_info", "reviewer_notes", "title")
            for text in (PASSAGE, "CREATE TABLE MILL (BUILT INT)")
        ),
        (
            QA | {"table_context": "mill 1820"},
            "table_context",
            "columns: {prompt: [table_context, question]}",
        ),
        (
            QA | {"metadata": {"x": PASSAGE}},
            "metadata.x",
            "columns: {prompt: [metadata.x, question]}",
        ),
        (QA | {"explanation": PASSAGE}, "explanation", "columns: {reasoning: explanation}"),
        (QA | {"answer_2": "Long ago."}, "answer_2", ""),
        (QA | {"generations": ["When was it built? In 1820.", "No."]}, "generations", ""),
        (
            HI | {"system_message": "be terse"},
            "system_message",
            "columns: {system: system_message}",
        ),
        (flagged({}) | {"zorp": [0, 1]}, "zorp", "columns: {train: zorp}"),
        (flagged({}) | {"zorp": [1, 0.5, 1, 1]}, "zorp", ""),
        (
            flagged({}) | {"turn_weights": "[0, 0, 0, 1]"},
            "turn_weights",
            "columns: {train: turn_weights}",
        ),
        (flagged({}) | {"trainable_turns": [3]}, "trainable_turns", ""),
        (flagged({}) | {"train_on": "last"}, "train_on", ""),
        (
            {"messages": [{"role": "system", "content": "Be brief."}, *HI["messages"]]}
            | {"context": PASSAGE},
            "context",
            "",
        ),
        (QA | {"table": {"header": ["Year"], "rows": [["2004"]]}}, "table", ""),
        (QA | {"zorp": [["2004", "Greece"]]}, "zorp", ""),
        (QA | {"schema": {"users": ["id", "name"]}}, "schema", ""),
        (QA | {"schema": "users(id,name)"}, "schema", "columns: {prompt: [schema, question]}"),
        (QA | {"passage": "磨坊建于1820年"}, "passage", "columns: {prompt: [passage, question]}"),
        (QA | {"zorp": "मिल पुरानी है।"}, "zorp", "columns: {prompt: [zorp, question]}"),
        (QA | {"edited_answer": "in 1820"}, "edited_answer", ""),
        (QA | {"correction": "1821"} | {"answer": "1820"}, "correction", ""),
        ({"text": "A fine film.", "sentiment": "good"}, "sentiment", ""),
        (
            {"text": PASSAGE, "summary": "Old."},
            "summary",
            "columns: {prompt: text, answer: summary}",
        ),
        (flagged({"is_error": True}), "is_error", "message_keys: {mask: is_error}"),
        (flagged({}) | {"masked": [True, False]}, "masked", ""),
        (HI | {"mask": "gpt"}, "mask", ""),
        (HI | {"sample_weight": 0.5}, "sample_weight", ""),
        (flagged({"pinned": True}), "pinned", "message_keys: {train: pinned}"),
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
        ({"text": "Hi there", "role": "user"}, "role", ""),
    ],
)
def test_what_would_change_the_set_stops_it_and_both_lines_work(row, key, mapping):
    found = read(row)
    assert (found.asked, found.lines[:-1]) == ([key], [mapping] if mapping else [])
    assert not read(row, **yaml.safe_load(found.lines[-1])).stopped
    if mapping:
        mapped = read(row, **yaml.safe_load(mapping))
        assert (mapped.findings, mapped.stopped) == ([], False)
        assert mapped.results != read(row).results


@pytest.mark.parametrize(
    "row",
    [
        QA | {"reasoning": "on", "system": True, "reasoning_content": "N/A"},
        QA | {"question_type": "open book", "context_id": "the old mill"},
        QA | {"train": True, "weight": 1, "masked": False, "loss": 0.37, "train_id": 0},
        HI | {"mask": "User", "loss_scale": "default"},
        HI | {"mask": "human,system"},
        flagged({"loss": 0.37, "channel": "final"}),
        flagged({"seen": True}, {"seen": "yes"}) | {"all_good": [1, 1], "turn_ids": [0, 1]},
        {"text": "An essay.", "title": "List of mills in the north of England"},
        {"text": "An essay.", "author": "human", "language_code": "en", "source": "talk.mp3"},
    ],
)
def test_what_is_only_named_like_a_mask_or_a_part_passes(row):
    assert not read(row).stopped


@pytest.mark.parametrize(
    ("name", "values", "line"),
    [
        ("mask_history", (False, True), "filters: {exclude: {mask_history: true}}"),
        ("no_loss", (False, True), "filters: {exclude: {no_loss: true}}"),
        ("do_not_train", (0, 1), "filters: {exclude: {do_not_train: 1}}"),
        ("exclude_from_training", (0, 1), "filters: {exclude: {exclude_from_training: 1}}"),
        ("skip", ("no", "yes"), 'filters: {exclude: {skip: "yes"}}'),
        ("is_test", (False, True), "filters: {exclude: {is_test: true}}"),
        ("subset", ("main", "validation"), "filters: {exclude: {subset: validation}}"),
        ("zorp", ("train", "dev"), "filters: {exclude: {zorp: dev}}"),
        ("use_for_training", (True, False), "filters: {exclude: {use_for_training: false}}"),
    ],
)
def test_a_row_that_is_marked_as_held_out_or_masked_stops_it(name, values, line):
    rows = [QA | {name: value} for value in values]
    assert read(*rows).lines == [line, f"ignore: [{name}]"]
    assert read(*rows, **yaml.safe_load(line)).said[1] == "filtered"
    assert not read(rows[0]).stopped


def test_a_file_of_one_split_and_a_tag_named_like_one_pass():
    assert not read(QA | {"subset": "test"}).stopped
    assert not read(*(QA | {"environment": name} for name in ("prod", "dev", "test"))).stopped


def test_the_lines_for_several_keys_are_one_that_keeps_the_present_settings():
    row = QA | {"zorp": PASSAGE, "blip": "It grinds rye all day.", "x": "Left out on purpose."}
    settings = {"columns": {"system": []}, "ignore": ["x"]}
    use, ignore = read(row, **settings).lines
    assert use == "columns: {prompt: [blip, zorp, question], system: []}"
    assert ignore == "ignore: [x, zorp, blip]"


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
            "title": "Refund",
            "company": ["Acme Inc.", "Bank of New York Mellon", "U.S."][n],
            "keywords": "billing, late delivery, refund request, urgent",
            "sent": f"Monday, January 1{n}, 2031 at 10:00 AM UTC",
            "agent": "Mozilla/5.0 (iPhone; CPU iPhone OS 17_0 like Mac OS X) (KHTML, like Gecko)",
            "day": ["Jan 5, 2024 at 3:15 p.m.", "5 de enero de 2024 a las 10:00", "2024. 1. 5."][n],
            "shelf": ["Home and garden > Food and drink", "Acme S.A.", "tools"][n],
            "waits": [0.4, 0.8],
            "times": [1e9, 1e9 + 1, 1e9 + 2, 1e9 + 3],
            "url": f"https://example.com/{n}",
            "is_resolved": bool(n),
            "verified": bool(n),
            "avatar_url": "me.png",
            "metadata": {"user": {"id": n, "plan": "pro"}, "beta": bool(n)},
            "usage": {"total_tokens": 7},
            "finish_reason": "stop",
            "prompt": "a",
            "rendered": "### Q:\na\n### A:\nb\n### Q:\nc\n### A:\nd",
            "empty": "",
            "channel": "email",
            "tool_choice": "auto",
        }
        stamp = {"id": f"m{n}", "timestamp": 1e9 + n, "index": n, "refusal": None}
        return columns | flagged(
            stamp | {"model": "gpt-4o"}, {"annotations": [], "tokens": 1, "html": "<p>d</p>"}
        )

    assert read(*map(row, range(3))).asked == []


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
    rows = [*numbered_chats(300), flagged({"graded": False})]
    result = project.configure(rows).run()
    found = verdict(result, "data_conversations", "unread_data")
    assert (found.status, result.published, found.offenders[0].row) == ("fail", False, 301)
    assert found.offenders[0].detail == "`graded` in messages holds a flag that varies: False"
    assert "`message_keys: {train: graded}`" in found.advice
    assert "`ignore: [graded]`" in found.advice
    build = project.build(rows, {"message_keys": {"train": "graded"}})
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
        "input": "The cat sleeps.",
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
_OPAQUE = ("arguments", "tools")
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
        told = told or after.results[1].messages[-1].blank  # `empty_labels` counts it.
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


def test_what_is_nested_too_deeply_to_be_seen_is_asked_about():
    value = PASSAGE
    for _ in range(20):
        value = {"a": value}
    assert read(QA | {"zorp": value}).stopped
