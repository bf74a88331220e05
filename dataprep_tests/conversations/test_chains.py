import json

import pytest

from dataprep_assets.conversations.linking import parent_chains
from dataprep_tests.sources.support import conversations, said
from dataprep_tests.tokenization.labelling import TOOLS


def link(own, parent, **more):
    return {"id": own, "parent_id": parent, "question": f"q{own}", "answer": f"a{own}"} | more


def turns(*ids):
    return [turn for own in ids for turn in (f"user: q{own}", f"assistant: a{own}")]


def test_each_row_gets_its_ancestors_in_any_order_and_only_the_roots_system(project):
    rows = [link(3, 2.0), link(1, None, system="Root"), link(2, "1", system="Later"), link(4, 99)]
    root = ["system: Root"]
    expected = [root + turns(1, 2, 3), root + turns(1), root + turns(1, 2), turns(4)]
    assert said(project, rows, chain={}) == expected


def test_leaves_only_accounts_for_the_rows_that_were_merged(project):
    rows = [link(1, None), link(2, 1), link(3, 1)]
    merged, *leaves = said(project, rows, chain={"leaves_only": True})
    assert merged == "merged_into_chain: row 3 continues it"
    assert leaves == [turns(1, 2), turns(1, 3)]


def test_cycles_are_named_and_cost_only_their_rows(project):
    rows = [link("a", "b"), link("b", "a"), link("c", "a"), link("d", "d"), link("e", "")]
    cycles = ["b → a → b", "a → b → a", "a → b → a", "d → d"]
    expected = [f"broken_chain: parents form a cycle: {cycle}" for cycle in cycles]
    assert said(project, rows, chain={}) == [*expected, turns("e")]


def test_a_doubled_id_or_a_bad_ancestor_breaks_its_chain(project):
    rows = [link(1, None), link(1, None), link(2, 1), link(3, None, question=""), link(4, 3)]
    assert said(project, rows, chain={}) == [
        *["broken_chain: the id `1` is used by 2 rows"] * 2,
        "broken_chain: its ancestor `1` in row 2 was left out",
        "empty_prompt: the prompt is blank",
        "broken_chain: its ancestor `3` in row 4 was left out",
    ]


@pytest.mark.parametrize(
    "sides", [{"chosen": "a2", "rejected": "no"}, {"answer": "a2", "label": False}]
)
def test_a_preference_rows_ancestors_are_part_of_its_prompt(project, sides):
    rows = [{"id": n, "parent_id": n - 1, "question": f"q{n}"} | sides for n in (1, 2)]
    _, (_, child) = conversations(project.configure(rows, {"chain": {}}))
    assert [m.content for m in child.messages[child.answer_at :]] == ["a2"]


def test_a_row_inherits_its_ancestors_tools(project):
    rows = [link(1, None, tools=TOOLS), link(2, 1), link(3, 2, tools=TOOLS)]
    assert [c.tools for _, c in conversations(project.configure(rows, {"chain": {}}))] == [
        TOOLS
    ] * 3


def test_a_deep_chain_is_written_once_or_stopped_at_its_limit(project, monkeypatch):
    rows = [link(n, n - 1) for n in range(1, 3001)]
    *merged, leaf = said(project, rows, chain={"leaves_only": True})
    assert leaf == turns(*range(1, 3001))
    assert merged[0] == "merged_into_chain: row 2 continues it"
    monkeypatch.setattr(parent_chains, "MAX_ANCESTORS", 2)
    *_, longest, refused = said(project, rows[:4], chain={})
    assert longest == turns(1, 2, 3)
    assert refused.startswith("too_deep: it would repeat more than 2 ancestors; `leaves_only")


@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        ({"turns": {"min": 2, "max": 2}}, [turns(1, 2)]),
        ({"keep_matching": "q2"}, [turns(1, 2), turns(1, 2, 3)]),
    ],
)
def test_filters_judge_a_row_together_with_its_ancestors(project, filters, kept):
    found = said(project, [link(1, None), link(2, 1), link(3, 2)], chain={}, filters=filters)
    assert [chat for chat in found if isinstance(chat, list)] == kept


GONE = {"filters": {"exclude_from": {"customer": "gone.txt"}}}


def lines(*rows):
    return b"".join((r if type(r) is bytes else json.dumps(r).encode()) + b"\n" for r in rows)


def reasons(found):
    return [chat.partition(":")[0] if isinstance(chat, str) else "kept" for chat in found]


@pytest.mark.parametrize(
    ("root", "settings", "expected"),
    [
        (b'{"id": 1, "customer": "ann", "question": "\xff"}', GONE, ["filtered"] * 3),
        (b'{"id": 1, "question": "\xff"}', {}, ["invalid_encoding", *["broken_chain"] * 2]),
        (b'{"id": 1, "customer": "ann", "que', GONE, ["invalid_json", *["broken_chain"] * 2]),
        (b'{"id": 1, "customer": "ann", "que', {}, ["invalid_json", "kept", "kept"]),
        (link(1, None, customer="ann", bad=1), GONE | {"transform": "own:f"}, ["filtered"] * 3),
    ],
)
def test_a_root_that_cannot_be_read_takes_its_chain_along(project, root, settings, expected):
    project.write("gone.txt", "ann")
    project.write("own.py", "def f(row): return 1 / 0 if 'bad' in row else row")
    rows = lines(root, link(2, 1), link(3, 2), link(4, None))
    assert reasons(said(project, rows, chain={}, **settings)) == [*expected, "kept"]


def message(chat, role, **more):
    return {"conversation_id": chat, "role": role, "content": role} | more


def test_a_chat_that_names_nobody_is_left_out_if_an_unreadable_row_may_name_them(project):
    project.write("gone.txt", "ann")
    cut = b'{"conversation_id": "a", "customer": "ann", "ro'
    bob = [message("b", "user", customer="bob"), message("b", "assistant")]
    rows = lines(cut, message("a", "user"), message("a", "assistant"), *bob)
    expected = ["invalid_json", "broken_chain", "broken_chain", "merged_into_chain", "kept"]
    assert reasons(said(project, rows, **GONE)) == expected


def test_an_unreadable_row_does_not_hide_the_column_that_orders_messages(project):
    rows = lines(b'{"cut', message("a", "assistant", msg_idx=2), message("a", "user", msg_idx=1))
    assert said(project, rows)[1] == ["user: user", "assistant: assistant"]


@pytest.mark.parametrize(("first", "kept"), [(None, [1]), ("root", [1, 3])])
def test_messages_that_lost_their_history_are_not_trained(project, first, kept):
    said_by = [(1, first, "user"), (2, 1, "assistant"), (5, 4, "user"), (6, 5, "assistant")]
    rows = [{"id": n, "parent_id": up, "role": role, "text": f"t{n}"} for n, up, role in said_by]
    found = said(project, rows)
    assert [n for n, result in enumerate(found) if isinstance(result, list)] == kept
    assert (found[2] == "broken_chain: its parent '4' is not in this file") == (first is None)
