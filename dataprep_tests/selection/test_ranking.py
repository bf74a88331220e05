"""`rank`: the best of several answers, and pairs of the best and the worst."""

import json
import random
import re
from collections import Counter, defaultdict
from fractions import Fraction

import pytest

from dataprep_assets import DataprepError, load_recipe
from dataprep_assets.conversations import tasks
from dataprep_assets.sources import chunking
from dataprep_tests.browser.visiting import browsing
from dataprep_tests.support import Build, chat, read_lines, trl_template, verdict

LONG = "word " * 80
TOLERANT = {name: {"fail": 1} for name in ("truncation_rate", "rejected_rows", "drift")}


def scored(*rows):
    return [chat(*texts) | {"reward": reward} for *texts, reward in rows]


def answers(build):
    return [runs[-1].removesuffix("<|im_end|>") for runs in build.trained()]


def pairs(build):
    return [(e["chosen"][0]["content"], e["rejected"][0]["content"]) for e in build.examples()]


def test_the_best_answer_is_trained_and_the_others_name_it(project):
    project.write("runs/a.csv", "Question,Answer,Reward\nSum?,Five.,0.5\nSky?,Blue.,FALSE\n")
    project.write("runs/b.jsonl", scored(("Sum? ", "Six.", -1), ("Sum?", "Four.", 2)))
    project.write("runs/c.jsonl", scored(("Sea?", "Wet.", True), ("Sea?", "Dry.", False)))
    build = project.build(source={"path": "runs", "rank": "reward"})
    assert answers(build) == ["Four.", "Wet."]
    assert [(r["file"][5], r["row"], r["reason"], r["detail"]) for r in build.rejects] == [
        ("a", 2, "outranked", "runs/b.jsonl:2 (runs) has the same prompt, and wins by `reward`"),
        ("a", 3, "filtered", "rank: the best `reward` for its prompt is false"),
        ("b", 1, "outranked", "runs/b.jsonl:2 (runs) has the same prompt, and wins by `reward`"),
        ("c", 2, "outranked", "runs/c.jsonl:1 (runs) has the same prompt, and wins by `reward`"),
    ]


def test_the_prompt_is_all_that_precedes_the_last_reply(project):
    def looked_up(town, answer):
        call = {"id": town, "function": {"name": "weather", "arguments": {"town": town}}}
        turns = [{"role": "assistant", "content": "", "tool_calls": [call]}]
        turns += [{"role": "tool", "tool_call_id": town, "content": "5"}]
        row = chat("Cold?", answer) | {"tools": [{"name": "weather"}]}
        row["messages"][1:1] = turns
        return row

    rows = [
        chat("Hi", "A"),
        chat("Hi", "B", system="Be brief."),
        chat("Hi", "A", "And?", "Loses"),
        chat("Hi", "A", "And?", "C"),
        chat("Hi", "Z", "And?", "D"),
        chat("Cold?", "E"),
        looked_up("Rome", "Loses"),
        looked_up("Oslo", "F"),
    ]
    rows = [row | {"meta": {"score": n}} for n, row in enumerate(rows)]
    template = trl_template("qwen2_5")
    build = project.build(rows, {"rank": "meta.score"}, chat_template=template)
    assert answers(build) == [*"ABCDEF"]
    assert build.reasons() == {3: "outranked", 7: "outranked"}


def test_a_row_whose_answer_is_left_out_does_not_win_with_its_history(project):
    rows = scored(("Q", "<think>a</think>A", "R", LONG, 2), ("Q", "<think>a</think>A", "R", "B", 1))
    template = trl_template("qwen3")
    settings = {"chat_template": template, "max_length": 70, "checks": TOLERANT}
    build = project.build(rows, {"rank": "reward"}, **settings)
    assert [example["row"] for example in build.examples()] == [2, 2]
    assert [r["reason"] for r in build.rejects] == ["filtered", "overlength"]


def test_ties_follow_the_seed_and_not_the_order(project):
    rows = scored(*((f"Q{n}", f"{n} {letter}", 1) for n in range(12) for letter in "abc"))
    first, reordered, reseeded = (
        set(answers(project.build(some, {"rank": "reward"}, seed=seed)))
        for some, seed in ((rows, 0), (rows[::-1], 0), (rows, 1))
    )
    assert first == reordered != reseeded
    assert len(first) == 12 and {answer[-1] for answer in first | reseeded} == {*"abc"}


def test_it_precedes_duplicates_and_takes_no_row_from_a_test_file(project):
    project.write(
        "d/train.jsonl", scored(("Q", "A", 0), ("Q", "A", 2), ("Q", "B", 1), ("T", "C", 9))
    )
    project.write("d/test.jsonl", scored(("T", "D", 1), ("T", "E", 2)))
    build = project.build(source={"path": "d", "rank": "reward"}, dedup="exact")
    assert [(e["split"], e["row"]) for e in build.examples()] == [("test", 2), ("train", 2)]
    assert [r["reason"] for r in build.rejects] == ["outranked"] * 3 + ["in_validation"]


def test_pairs_are_those_of_a_preference_file(project):
    def reply(text):
        return [{"role": "assistant", "content": f"<think>On {text}</think>{text}"}]

    prompts = [chat("Q", system="Be brief.")["messages"], chat("R", "S", "T")["messages"]]
    rows = [
        {"messages": prompt + reply(text), "reward": reward}
        for text, reward in (("Bad", 0.1), ("Good", 0.3), ("Fair", 0.2))
        for prompt in prompts
    ]
    template = trl_template("qwen3")
    settings = {"chat_template": template, "exports": ["messages"], "dedup": "exact"}
    by_hand = [{"prompt": p, "chosen": reply("Good"), "rejected": reply("Bad")} for p in prompts]
    expected = project.build(by_hand, **settings)
    source = {"rank": {"by": "reward", "keep": "pairs", "margin": 0.2}}
    build = project.build(rows, source, checks=TOLERANT, **settings)
    assert build.manifest["kind"] == "preference" and len(build.rows()) == 2
    assert sorted(build.rows(), key=str) == sorted(expected.rows(), key=str)
    exported = [read_lines(b.folder / "exports/train.messages.jsonl") for b in (build, expected)]
    assert exported[0] == exported[1]
    assert build.rejects[0]["detail"] == "is the rejected answer in the pair of data.jsonl:3 (data)"

    project.write("pairs.jsonl", by_hand)
    both = project.build(sources=["pairs.jsonl", {"path": "data.jsonl"} | source], **settings)
    assert Counter(r["reason"] for r in both.rejects) == {"outranked": 4, "duplicate": 2}


def test_annotate_scores_each_answer_once_and_long_winners_are_reported(project):
    judge = """
def score(rows):
    with open(__file__ + ".log", "a") as log:
        log.write("x" * len(rows))
    return [{"size": len(row["messages"][-1]["content"])} for row in rows]
"""
    project.write("judge.py", judge)
    rows = [chat(f"Q{n}", answer) for n in range(20) for answer in ("No.", "No, never.")]
    source = {"annotate": "judge:score", "rank": {"by": "size", "keep": "pairs"}}
    build = project.build(rows, source, exports="openai")
    assert pairs(build) == [("No, never.", "No.")] * 20
    assert {entry["size"] for entry in build.provenance} == {10}
    assert verdict(build.result, "training_set", "length_bias").status == "warn"
    (file,) = (build.folder / "exports").rglob("train*.jsonl")
    assert {line["non_preferred_output"][0]["content"] for line in read_lines(file)} == {"No."}
    assert len((project.folder / "judge.py.log").read_text()) == 40


def test_each_variant_makes_its_own_pairs_and_the_browser_shows_both_answers(project):
    rows = scored(("Q", "Good.", 2), ("Q", "Poor.", 1), ("Q", LONG, 0))
    source = {"rank": {"by": "reward", "keep": "pairs"}}
    build = project.build(rows, source, checks=TOLERANT, variants={"short": {"max_length": 64}})
    assert pairs(build) == [("Good.", LONG)]
    assert pairs(Build(project.output / "variants/short/latest")) == [("Good.", "Poor.")]
    with browsing(project) as site:
        page = site.row(1)
    assert "Good." in page.text and "word word" in page.text


def test_an_answer_that_cannot_be_written_is_passed_over(project):
    rows = scored(("Q", "A", 3), ("Q", "B", 2), ("Q", "", 1), ("Q", "", 0))
    for row, name, number in ((rows[2], "f", 2**70), (rows[3], "no name", 1)):
        call = {"function": {"name": name, "arguments": {"n": number}}}
        row["messages"][1]["tool_calls"] = [call]
    settings = {"chat_template": trl_template("qwen2_5"), "exports": "openai"}
    checks = TOLERANT | {"exportable_rows": {"fail": 1}}
    source = {"rank": {"by": "reward", "keep": "pairs"}}
    build = project.build(rows, source, checks=checks, **settings)
    assert [json.loads(e["rejected"][0])["content"] for e in build.examples()] == ["B"]
    assert build.reasons() == {2: "outranked", 3: "unencodable", 4: "not_exportable"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (scored(("Q", "A", 1), ("Q", "B", "high")), "data.jsonl:2 (data) has 'high' as its"),
        (scored(("Q", "A", 1), ("Q", "B", [1])), "data.jsonl:2 (data) has [1] as its `reward`"),
        (scored(("Q", "A", 1), ("Q", "B", "inf")), "needs a number, true or false"),
        ([chat("Q", "A") | {"rewards": 1}], "the `rank.by` column `reward`"),
        ([{"text": "A page.", "reward": 1}], "data.jsonl has the format `text`"),
    ],
)
def test_bad_scores_stop_the_run(project, rows, message):
    with pytest.raises(DataprepError, match=re.escape(message)):
        project.configure(rows, {"rank": "reward"}).run()


def test_rows_without_a_score_block_the_build_as_faulty_rows_do(project):
    result = project.configure(scored(("Q", "A", 1), ("Q", "B", None)), {"rank": "reward"}).run()
    (offender,) = verdict(result, "training_set", "rejected_rows").offenders
    assert not result.published and (offender.row, offender.detail) == (
        2,
        "rank: it has no `reward`",
    )


@pytest.mark.parametrize(
    ("rank", "message"),
    [
        ({"keep": "best"}, "by"),
        ({"by": "r", "keep": "all"}, "'best' or 'pairs'"),
        ({"by": "r", "margin": 1}, "without `keep: pairs`"),
        ({"by": "r", "keep": "pairs", "margin": -1}, "margin"),
    ],
)
def test_bad_settings_are_refused(project, rank, message):
    with pytest.raises(DataprepError, match=message):
        load_recipe(project.configure(source={"rank": rank}).recipe)


def allowed_outcomes(rows, rank):
    """By brute force, in exact fractions: every way to keep one row, or a pair, of some rivals."""
    score = {at: Fraction(str(float(reward))) for at, (_, reward) in rows.items()}
    outcomes = set()
    for best in (at for at in rows if score[at] == max(score.values())):
        answer, reward = rows[best]
        worse = [
            at
            for at in rows
            if rows[at][0] != answer
            and score[at] < score[best]
            and score[best] - score[at] >= Fraction(str(rank.get("margin", 0)))
        ]
        if reward is False or ("min" in rank and score[best] < Fraction(str(rank["min"]))):
            outcomes.add(None)
        elif rank["keep"] == "best":
            outcomes.add((best, answer))
        else:
            least = min((score[at] for at in worse), default=None)
            outcomes |= {(best, answer, rows[at][0]) for at in worse if score[at] == least} or {
                None
            }
    return outcomes


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 24))]
)
def test_random_rollouts_against_brute_force(project, monkeypatch, seed):
    for module in (chunking, tasks):
        monkeypatch.setattr(module, "CHUNK_BYTES", 3000)
    rng = random.Random(seed)
    rank = {"by": "reward", "keep": ("best", "pairs")[seed % 2]}
    rank |= {"min": 0.3} if seed & 2 else {}
    rank |= {"margin": rng.choice([0, 0.2])} if seed % 2 else {}
    rivals = defaultdict(dict)
    for file in ("r/a.jsonl", "r/b.jsonl"):
        lines = []
        for row in range(1, 100):
            number, answer = rng.randrange(50), rng.choice([*"ABCD", LONG, None])
            reward = rng.choice([-0.1, 0.1, "0.3", 0.3, 0.5] if number % 3 else [True, False])
            lines += scored((f"Question {number}", answer, reward)) if answer else [[]]
            if answer not in (LONG, None):
                rivals[number][file, row] = answer, reward
        project.write(file, lines)
    settings = {"max_length": 64, "checks": TOLERANT, "validation": 0.3, "dedup": "exact"}
    build = project.build(source={"path": "r", "rank": rank}, seed=seed, **settings)

    said = pairs(build) if seed % 2 else [(answer,) for answer in answers(build)]
    kept = {(e["file"], e["row"]): texts for e, texts in zip(build.examples(), said, strict=True)}
    rejects = {(entry["file"], entry["row"]): entry for entry in build.rejects}
    assert len(kept) > 5 and len(kept) + len(rejects) == 198
    for rows in rivals.values():
        (winner,) = [(at, *kept[at]) for at in rows if at in kept] or [None]
        assert winner in allowed_outcomes(rows, rank), json.dumps([*rows.items()])
        for entry in (rejects[at] for at in rows if at not in kept):
            named = entry.get("related_file"), entry.get("related_row")
            due = ("outranked", winner[0]) if winner else ("filtered", (None, None))
            assert (entry["reason"], named) == due
