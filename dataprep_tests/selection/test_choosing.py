"""Choosing rows by numbers, by a list, by what continues them, and within caps."""

import random

import pytest

from dataprep_assets import RecipeError
from dataprep_tests.support import LENIENT, chat, trl_template, verdict

GONE = {"exclude_from": {"customer": "gone.txt"}}


def rows_of(build):
    return sorted({entry["row"] for entry in build.provenance})


def details(build):
    return {entry["row"]: (entry["reason"], entry["detail"]) for entry in build.rejects}


def scored(*scores):
    return [chat(f"Q{n}", f"A{n}") | {"score": score} for n, score in enumerate(scores, 1)]


def test_where_keeps_the_numbers_in_bounds_however_they_are_spelled(project):
    rows = [*scored(4, "4.5", " 5 ", 3.99, 5.01, -4, None, "", "4,500", True), chat("Q", "A")]
    build = project.build(rows, filters={"where": {"Score": {"min": 4, "max": 5}}}, checks=LENIENT)
    assert rows_of(build) == [1, 2, 3]
    assert details(build) == {
        4: ("filtered", "where: `score` is 3.99"),
        5: ("filtered", "where: `score` is 5.01"),
        6: ("filtered", "where: `score` is -4"),
        **dict.fromkeys((7, 8, 11), ("filtered", "where: it has no `score`")),
        9: ("wrong_type", "where: `score` should be a number such as 4.5, not '4,500'"),
        10: ("wrong_type", "where: `score` should be a number such as 4.5, not True"),
    }


def test_where_on_a_misspelled_column_stops_the_run(project):
    result = project.configure(scored(1, 2), filters={"where": {"rating": {"max": -0.5}}}).run()
    assert not result.published
    assert "rating" in str(result.errors) + str([v.offenders for v in result.verdicts])


def test_exclude_from_follows_its_file_and_never_names_the_value(project):
    ids = [7, "7.0", "ACME-1", ["x", "acme-1"], 70, "007"]
    rows = [chat(f"Q{n}", "A") | {"ticket": {"id": id}} for n, id in enumerate(ids)]
    project.write("gone.txt", "")
    assert len(project.build(rows, filters={"exclude_from": {"ticket.id": "gone.txt"}}).rows()) == 6
    project.write("gone.txt", "\ufeff7\r\n\r\n Acme-1 ")
    build = project.build()
    assert rows_of(build) == [5, 6]
    assert {detail for _, detail in details(build).values()} == {
        "exclude_from: its `ticket.id` is in gone.txt"
    }


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "cannot read .*gone.txt"),
        ("ticket,reason\n7,asked\n", "line 1: .* one bare value"),
        ('7\n"8"\n', "line 2: .* one bare value"),
        ("# Gone # all\n7  # asked in May\n", "line 2: .* one bare value"),
        ("7\tasked\n", "line 1: .* one bare value"),
        ("7\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_list_that_would_exclude_nobody_is_refused(project, content, problem):
    if content:
        project.write("gone.txt", content)
    rows = [chat("Q", "A") | {"ticket": 7}]
    with pytest.raises(RecipeError, match=problem):
        project.configure(rows, filters={"exclude_from": {"ticket": "gone.txt"}}).run()


def test_a_sources_list_adds_to_the_recipes(project):
    project.write("shops.txt", "1")
    project.write("scores.txt", "20")
    rows = [row | {"shop": n} for n, row in enumerate(scored(10, 20, 30), 1)]
    shops, scores = ({"exclude_from": {name: f"{name}s.txt"}} for name in ("shop", "score"))
    assert rows_of(project.build(rows, {"filters": scores}, filters=shops)) == [3]
    other = {"filters": {"exclude_from": {"shop": "scores.txt"}}}
    with pytest.raises(RecipeError, match="two lists for `shop`"):
        project.configure(rows, other, filters=shops).run()


def test_a_list_for_a_column_that_no_row_has_stops_the_run(project):
    project.write("gone.txt", "7")
    result = project.configure(scored(1), filters={"exclude_from": {"customer": "gone.txt"}}).run()
    assert "names the column `customer`, which no row" in result.errors[0]


def test_a_list_matches_numbers_in_base_ten_and_refuses_mappings(project):
    ids = [8, 10, {"id": 10}, '{"id": 10}']
    rows = [chat(f"Q{n}", "A") | {"customer": id} for n, id in enumerate(ids)]
    project.write("gone.txt", "0010")
    build = project.build(rows, filters=GONE, checks=LENIENT)
    assert build.reasons() == {2: "filtered", 3: "wrong_type", 4: "wrong_type"}


def test_a_transform_cannot_hide_a_listed_value(project):
    project.write("gone.txt", "ann\nBOB!")
    project.write("own.py", "def f(row): return row | {'customer': row['customer'] + '!'}")
    rows = [chat(name, "A") | {"customer": name} for name in ("ann", "bob", "cy")]
    assert rows_of(project.build(rows, {"transform": "own:f"}, filters=GONE)) == [3]


def test_a_list_for_a_column_from_annotate_stops_the_run(project):
    project.write("gone.txt", "ann")
    project.write("own.py", "def f(rows): return [{'customer': 'ann'} for _ in rows]")
    result = project.configure(scored(1), {"annotate": "own:f"}, filters=GONE).run()
    assert "`customer`, a column from `annotate`" in result.errors[0]


@pytest.mark.parametrize("link", ["conversation_id", "parent_id"])
def test_a_listed_message_takes_its_chat_along_and_no_reject_quotes_that(project, link):
    roles = ["user", "assistant", "Ann", "user", "assistant", "user", "assistant"]
    links = ["ann"] * 5 + ["b"] * 2
    if link == "parent_id":
        links = ["", "ann0", "ann1", "ann2", "ann3", "", "ann5"]
    rows = [
        {"message_id": f"ann{n}", link: links[n], "role": role, "content": f"Text {n}"}
        for n, role in enumerate(roles)
    ]
    rows[0 if link == "parent_id" else 3]["customer"] = "ann"
    project.write("gone.txt", "ann")
    build = project.build(rows, filters=GONE)
    assert build.reasons() == dict.fromkeys(range(1, 6), "filtered") | {6: "merged_into_chain"}
    assert "ann" not in str(build.rejects).lower()


def test_only_the_longest_of_chats_that_continue_one_another_stays(project):
    draw = random.Random(5)
    chats = [[draw.choice("ab") for _ in range(2 * draw.randint(1, 3))] for _ in range(60)]
    build = project.build([chat(*texts) for texts in chats], drop_prefixes=True)
    continued = {
        n
        for n, a in enumerate(chats, 1)
        if any(len(b) > len(a) and b[: len(a)] == a for b in chats)
    }
    assert 10 < len(continued) < 50
    assert build.reasons() == dict.fromkeys(continued, "prefix")
    for row, (_, detail) in details(build).items():
        longer = int(detail.removeprefix("continued by data.jsonl:").split()[0])
        assert longer not in continued
        assert chats[longer - 1][: len(chats[row - 1])] == chats[row - 1]


@pytest.mark.parametrize("overlength", ["drop", "truncate"])
def test_a_chat_is_kept_if_the_longer_one_would_not_teach_it(project, overlength):
    masked = chat("c", "d", "e", "f")
    masked["messages"][1]["train"] = False
    rows = [
        *(chat("a", "b"), chat("a", "b", "c", "d"), chat("a", "b", "c", "d", "e", "long " * 99)),
        *(chat("c", "d"), masked),
        *(chat("x", "y"), chat("x", "y", "z", "w", system="Another.")),
    ]
    settings = {"max_length": 80, "overlength": overlength, "checks": LENIENT}
    build = project.build(rows, drop_prefixes=True, **settings)
    assert [row for row, reason in build.reasons().items() if reason == "prefix"] == [1]


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ({"train": {"turns": "last"}},) * 2,
        ({"format": "prompt"},) * 2,
        ({}, {"train": {"turns": "last"}}),
        ({"system_prompt": "Be brief."}, {}),
    ],
)
def test_a_chat_is_kept_if_the_longer_ones_settings_would_not_teach_it(project, short, long):
    project.write("short.jsonl", [chat("a", "b")])
    project.write("long.jsonl", [chat("a", "b", "c", "d")])
    sources = [{"path": "short.jsonl"} | short, {"path": "long.jsonl"} | long]
    assert not project.build(sources=sources, drop_prefixes=True).rejects


def test_neither_redaction_nor_the_order_of_arguments_hides_a_prefix(project):
    tools = [{"name": "mail", "description": "Writes to help@acme.org"}]
    rows = [chat("a", "b"), chat("a", "b", "I am ann@acme.org", "d")]
    for row, arguments in zip(rows, ({"x": 1, "y": 2}, {"y": 2, "x": 1}), strict=True):
        row["messages"][1]["tool_calls"] = [{"name": "mail", "arguments": arguments}]
    rows[1]["messages"][2]["role"] = "tool"
    settings = {"screen": {"personal_data": "redact"}, "chat_template": trl_template("qwen2_5")}
    build = project.build([row | {"tools": tools} for row in rows], drop_prefixes=True, **settings)
    assert build.reasons() == {1: "prefix"}


def test_a_cap_per_value_prefers_the_highest_score(project):
    draw = random.Random(3)
    scores = draw.sample(range(-50, 50), 40)
    rows = [row | {"shop": draw.choice([7, "7.0", "B", "b ", "c"])} for row in scored(*scores)]
    build = project.build(rows, {"cap": 3, "cap_per": "shop", "cap_prefer": "score"})
    best = [
        n
        for shops in ((7, "7.0"), ("B", "b "), ("c",))
        for _, n in sorted((-r["score"], n) for n, r in enumerate(rows, 1) if r["shop"] in shops)[
            :3
        ]
    ]
    assert rows_of(build) == sorted(best)
    assert set(details(build).values()) == {("capped", "past `cap: 3` for its `shop`")}


def test_a_cap_prefers_the_longest_answer(project):
    rows = [chat("long " * 50, "a"), chat("Q", "a b c d"), chat("Q", "a b", "R", "c d e")]
    assert rows_of(project.build(rows, {"cap": 2, "cap_prefer": "longest_answer"})) == [2, 3]


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ({"cap_per": "score"}, "without `cap`"),
        ({"cap": 1, "cap_per": "shop"}, "No row of `data` has the `cap_per` column `shop`"),
        ({"cap": 1, "cap_prefer": "score"}, r"needs numbers, but data.jsonl:2 \(data\) has 'high'"),
    ],
)
def test_a_cap_that_cannot_work_is_refused(project, source, problem):
    with pytest.raises(RecipeError, match=problem):
        project.configure(scored(1, "high"), source).run()


@pytest.mark.parametrize(
    ("longer", "pairs", "status"), [(19, 20, "warn"), (12, 20, "pass"), (5, 5, "pass")]
)
def test_pairs_that_nearly_always_choose_the_longer_answer_warn(project, longer, pairs, status):
    sides = [("Yes, it is so.", "Yes.")[:: 1 if n < longer else -1] for n in range(pairs)]
    rows = [
        {"prompt": f"A long question, {n}?", "chosen": a, "rejected": b}
        for n, (a, b) in enumerate(sides)
    ]
    found = verdict(project.build(rows).result, "data_conversations", "length_bias")
    assert (found.status, found.count, found.total) == (status, longer, pairs)
