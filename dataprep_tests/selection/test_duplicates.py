import json
import re
from collections import Counter

import numpy as np
import pytest

from dataprep_tests.support import chat, public_data


def prose(start, count=30):
    return " ".join(f"w{n}" for n in range(start, start + count))


def details(build):
    return {(r["source"], r["row"]): (r["reason"], r["detail"]) for r in build.rejects}


def test_an_exact_copy_names_the_first_row_across_sources_and_formats(project):
    project.write("a.jsonl", [chat("One?", "1"), chat("Two?", "2"), chat("One?", "1")])
    project.write("b.csv", "prompt,completion\nThree?,3\nTwo?,2\nOne?,1\n")
    build = project.build(sources=["a.jsonl", "b.csv"], dedup="exact")
    assert details(build) == {
        ("a", 3): ("duplicate", "same as a.jsonl:1 (a)"),
        ("b", 3): ("duplicate", "same as a.jsonl:2 (a)"),
        ("b", 4): ("duplicate", "same as a.jsonl:1 (a)"),
    }


def test_the_row_that_is_repeated_and_the_similarity_are_fields(project):
    rows = [chat("Q", prose(0)), chat("Q", prose(0)), chat("Q", prose(0, 29) + " other")]
    exact, near = project.build(rows, dedup="near").rejects
    related = {"related_source": "data", "related_file": "data.jsonl", "related_row": 1}
    assert exact.items() >= related.items() and "similarity" not in exact
    assert near.items() >= (related | {"similarity": round(28 / 30, 4)}).items()


def test_rows_that_teach_anything_different_are_no_exact_copies(project):
    masked = chat("Q", "A", "R", "B")
    masked["messages"][1]["train"] = False
    rows = [chat("Q", "A"), chat("q", "A"), chat("Q", "A."), chat("Q", "A", system="Be brief.")]
    rows += [chat("Q", "A", "R", "B"), masked, chat("Q", "A") | {"id": "unread"}]
    assert project.build(rows, dedup="exact").reasons() == {7: "duplicate"}


def test_copies_stay_unless_asked(project):
    assert project.build([chat("Q", "A")] * 2).rejects == []


def test_a_row_that_was_left_out_takes_no_copy_with_it(project):
    project.write("a.jsonl", [chat("Q", "A"), chat("R", "a longer answer")])
    project.write("b.jsonl", [chat("Q", "A")])
    picky = {"path": "a.jsonl", "filters": {"trained_tokens": {"min": 3}}}
    build = project.build(sources=[picky, "b.jsonl"], dedup="near")
    assert [(r["source"], r["reason"]) for r in build.rejects] == [("a", "filtered")]


def test_the_copy_in_a_validation_source_is_the_one_kept(project):
    project.write("a.jsonl", [chat("Q", "A"), chat("R", "B")])
    project.write("v.jsonl", [chat("Q", "A")])
    sources = ["a.jsonl", {"path": "v.jsonl", "split": "validation"}]
    build = project.build(sources=sources, dedup="exact")
    assert details(build) == {("a", 1): ("duplicate", "same as v.jsonl:1 (v)")}


def test_every_window_of_a_copied_document_goes(project):
    build = project.build([{"text": prose(0)}] * 2, dedup="exact", max_length=32)
    parts = [e["part"] for e in build.examples()]
    assert len(parts) > 1
    assert [(r["row"], r["part"]) for r in build.rejects] == [(2, part) for part in parts]


def test_a_near_copy_names_the_kept_row_and_its_similarity(project):
    # 31 words make 29 three-grams. A new last word leaves 28 shared among 30.
    near = chat("Q", prose(0, 29) + " other")
    shouted = chat("q!", prose(0).upper().replace(" ", ",  "))
    rows = [chat("Q", prose(0)), chat("Q", prose(100)), near, near, shouted]
    assert details(project.build(rows, dedup="near")) == {
        ("data", 3): ("near_duplicate", "93% like data.jsonl:1 (data)"),
        ("data", 4): (
            "duplicate",
            "same as data.jsonl:3 (data), which is left out too: 93% like data.jsonl:1 (data)",
        ),
        ("data", 5): ("near_duplicate", "100% like data.jsonl:1 (data)"),
    }


@pytest.mark.parametrize(("threshold", "removed"), [(0.7, [2]), (0.71, []), (1, []), (0.3, [2])])
def test_the_threshold_is_exact_and_inclusive(project, threshold, removed):
    rows = [{"text": prose(0, 10)}, {"text": prose(0, 7)}]
    settings = {"threshold": threshold, "ngram": 1}
    assert list(project.build(rows, dedup="near", near_duplicates=settings).reasons()) == removed


def test_a_shared_system_prompt_does_not_make_rows_alike(project):
    rows = [chat(f"Ask {n}", f"Tell {n}", system=prose(0, 200)) for n in range(5)]
    assert project.build(rows, dedup="near").rejects == []


INSTRUCTION = f"You label messages. {prose(0, 40)}. {prose(40, 40)}:"
MESSAGES = [
    ("My parcel never arrived", "delivery"),
    ("I was charged twice", "billing"),
    ("Why is the invoice so high", "billing"),
]


@pytest.mark.parametrize("separator", ["\n\n", " "])
def test_a_shared_instruction_does_not_make_rows_alike(project, separator):
    rows = [chat(INSTRUCTION + separator + text, label) for text, label in MESSAGES]
    assert project.build(rows, dedup="near").rejects == []


def test_under_a_shared_instruction_a_near_copy_is_still_found(project):
    asked = [prose(1000 + 30 * n) for n in range(200)] + [prose(1000, 29) + " other"]
    rows = [{"instruction": INSTRUCTION * 9, "input": text, "output": "yes"} for text in asked]
    build = project.build(rows, dedup="near", max_length=8192)
    assert [(r["row"], r["related_row"]) for r in build.rejects] == [(201, 1)]


def test_a_shared_disclaimer_does_not_make_rows_alike(project):
    rows = [chat(f"Dose {n}?", f"Take {n}. {prose(0, 80)}.") for n in range(12)]
    assert project.build(rows, dedup="near").rejects == []


def test_many_near_copies_of_one_row_leave_one(project):
    chats = [chat("Tell me.", f"{prose(0)}. {prose(50)}. Note {n}.") for n in range(30)]
    pages = [{"text": f"{prose(100)}. {prose(150)}. Visitor {n}."} for n in range(30)]
    for rows in (chats, pages):
        assert [e["row"] for e in project.build(rows, dedup="near").examples()] == [1]


def test_a_shared_header_does_not_make_documents_alike(project):
    rows = [{"text": f"{prose(0, 100)}.\n{prose(200 + 20 * n, 15)}"} for n in range(12)]
    assert project.build(rows, dedup="near").rejects == []


@pytest.mark.parametrize("ending", ["", " wrong"], ids=["exact", "near"])
def test_of_rows_that_are_alike_the_preferred_one_stays(project, ending):
    scored = [(ending, 0), ("", 1), (ending, 0.5)]
    rows = [chat("Solve it.", prose(0) + end) | {"score": score} for end, score in scored]
    build = project.build(rows, {"cap": 5, "cap_prefer": "score"}, dedup="near")
    assert [example["row"] for example in build.examples()] == [2]


@pytest.mark.parametrize("dedup", ["none", "exact", "near"])
@pytest.mark.parametrize("column", ["answer", "expected_output"])
def test_equal_prompts_with_different_ground_truths_both_go(project, dedup, column):
    truths = [("6 x 7?", 42), ("6 x 7?", "42"), ("6 x 7?", 41), ("2 + 2?", 4), ("2 + 2?", "4.0")]
    truths += [(f"{prose(0)} {n}", n) for n in (1, 2)]
    rows = [{"question": q, column: truth, "id": n} for n, (q, truth) in enumerate(truths)]
    build = project.build(rows, {"format": "prompt", "keep_columns": ["id", column]}, dedup=dedup)
    copies = {} if dedup == "none" else {5: "duplicate"}
    assert build.reasons() == dict.fromkeys((1, 2, 3), "conflicting") | copies
    assert [reject["related_row"] for reject in build.rejects[:3]] == [3, 3, 1]


def test_rows_without_words_are_alike_only_if_identical(project):
    rows = [chat("?", "!"), chat("…", "👍"), chat("??", "—"), chat("?", "!")]
    assert project.build(rows, dedup="near").reasons() == {4: "duplicate"}


def test_japanese_is_compared_by_characters(project):
    text = "駅の北口を出て右に曲がると、小さな図書館が見えてきます。開館は朝の九時です"
    rows = [chat("道は？", text), chat("道は？", text + "よ"), chat("道は？", "南口の左側です")]
    assert project.build(rows, dedup="near").reasons() == {2: "near_duplicate"}


def test_completions_with_opposite_labels_are_never_alike(project):
    answers = [("Yes", True), ("No", False), ("Yes!", True)]
    rows = [{"prompt": prose(0), "completion": text, "label": good} for text, good in answers]
    assert project.build(rows, dedup="near").reasons() == {3: "near_duplicate"}


def test_near_duplicates_against_brute_force(project, record_property):
    path = public_data("fastchat_dummy.json")
    chats = [
        [m["value"].lower() for m in r["conversations"]] for r in json.loads(path.read_bytes())
    ]

    def sentences(texts):
        found = (re.findall(r"\w+", s) for text in texts for s in re.split(r"[.!?:\n]", text))
        return [tuple(words) for words in found if words]

    asked, said = ([frozenset(sentences(c[::step])) for c in chats] for step in (2, 1))
    in_prompts = Counter(
        s for own in dict(zip(said[::-1], asked[::-1], strict=True)).values() for s in own
    )
    anywhere = Counter(
        s for own in dict(zip(asked[::-1], said[::-1], strict=True)).values() for s in own
    )
    sets, shared = {}, {}
    for row, texts in enumerate(chats, 1):
        marked = [(w, in_prompts[s] >= 3 or anywhere[s] >= 10) for s in sentences(texts) for w in s]
        grams = [tuple(zip(*marked[n : n + 3], strict=True)) for n in range(len(marked) - 2)]
        sets[row], shared[row] = {g for g, _ in grams}, {g for g, marks in grams if all(marks)}

    def alike(a, b):
        either = (sets[a] | sets[b]) - (shared[a] & shared[b])
        return sets[a] == sets[b] or len(sets[a] & sets[b] & either) / len(either) >= 0.7

    kept, expected = [], set()
    for row in sets:
        if any(alike(row, other) for other in kept):
            expected.add(row)
        else:
            kept.append(row)

    build = project.build(sources=[path], dedup="near")
    found = set(build.reasons())
    record_property("found, expected, both", (len(found), len(expected), len(found & expected)))
    assert len(expected) > 100
    assert len(found & expected) >= 0.95 * len(expected)
    for reject in build.rejects:
        named = [int(row) for row in re.findall(r"json:(\d+)", reject["detail"])]
        assert alike(reject["row"], named[0])
        assert named[-1] not in found


def test_a_row_is_compared_with_what_removed_rows_had_hidden_from_it(project, monkeypatch):
    """Each bucket offers one row. Only the first is like the last, and the second is in the way."""
    monkeypatch.setattr("dataprep_assets.selection.lsh_buckets.BUCKET_ROWS", 1)
    monkeypatch.setattr("dataprep_assets.selection.near_duplicates.TASK_ROWS", 2)
    monkeypatch.setattr(
        "dataprep_assets.annotations.minhash.signatures",
        lambda _, offsets: np.zeros((128, len(offsets) - 1), np.uint32),
    )
    rows = [{"text": prose(start, 10)} for start in (1, 0, 2)]
    build = project.build(rows, dedup="near", near_duplicates={"ngram": 1})
    assert details(build) == {
        ("data", row): ("near_duplicate", "82% like data.jsonl:1 (data)") for row in (2, 3)
    }
