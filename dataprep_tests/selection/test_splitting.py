import pytest
import xxhash

from dataprep_assets import RecipeError
from dataprep_tests.support import chat, numbered_chats


def sides(build, source=None):
    return [example["split"] for example in build.examples(source)]


def test_no_row_changes_side_as_data_grows_or_moves(project):
    rows = numbered_chats(400)
    before = sides(project.build(rows, validation=0.25))
    assert 70 <= before.count("validation") <= 130  # 100, give or take 3.5 standard deviations.
    project.write("renamed.jsonl", rows[::-1] + numbered_chats(300, start=400))
    assert sides(project.build(sources=["renamed.jsonl"], validation=0.25))[:400] == before[::-1]


def test_a_key_has_the_side_that_every_release_has_given_it(project):
    def held_out(key):
        x = (xxhash.xxh3_64_intdigest(key.encode()) + 6 * 0x9E3779B97F4A7C15) % 2**64  # Seed 5.
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            x = (x ^ x >> shift) * factor % 2**64
        return x < 0.3 * 2**64

    rows = [row | {"user": n if n % 2 else None} for n, row in enumerate(numbered_chats(60))]
    keys = [f"group {n}" if n % 2 else f"text what follows {n}?" for n in range(60)]
    found = sides(project.build(rows, validation=0.3, test=0.2, seed=5, split_by="user"))
    assert [side == "validation" for side in found] == list(map(held_out, keys))


def test_a_larger_share_only_adds_rows_and_a_seed_draws_anew(project):
    rows = numbered_chats(100)
    small, large, other = (
        {n for n, side in enumerate(sides(project.build(rows, **settings))) if side != "train"}
        for settings in ({"validation": 0.2}, {"validation": 0.5}, {"validation": 0.2, "seed": 1})
    )
    assert small < large
    assert small != other


def test_one_question_stays_on_one_side_whatever_its_case_spacing_and_answer(project):
    rows = []
    for n in range(30):
        rows += [chat(f"Name a moon {n}", "Io"), chat(f" name  a\nMOON {n}", "Titan", system="Hi")]
    found = sides(project.build(rows, validation=0.5))
    assert found[::2] == found[1::2]
    assert set(found) == {"train", "validation"}


def test_the_windows_of_a_document_stay_together(project):
    rows = [{"text": f"{n} " + "and so on " * 12} for n in range(20)]
    examples = project.build(rows, validation=0.5, max_length=16).examples()
    assert len(examples) >= 40
    assert len({(e["row"], e["split"]) for e in examples}) == 20


def test_segments_go_by_their_whole_prompt_and_not_by_a_shared_opening(project):
    rows = [
        {"segments": [{"label": n == 2, "text": text} for n, text in enumerate(texts)]}
        for texts in (("Q:", f" {n // 2}?", f" Answer {n}") for n in range(40))
    ]
    sides = [example["split"] for example in project.build(rows, validation=0.5).examples()]
    assert sides[::2] == sides[1::2] and set(sides) == {"train", "validation"}


def test_split_by_groups_rows_however_their_id_is_spelled(project):
    ids = [spelled for n in range(30) for spelled in (n, float(n), f" {n}")]
    rows = [row | {"user": user} for row, user in zip(numbered_chats(90), ids, strict=True)]
    found = sides(project.build(rows, validation=0.5, split_by="user"))
    assert found[::3] == found[1::3] == found[2::3]
    assert set(found) == {"train", "validation"}


def test_rows_without_a_group_go_by_their_question(project):
    rows = numbered_chats(30)
    plain = sides(project.build(rows, validation=0.5))
    rows = [row | {"user": None} for row in rows] + [chat("Q", "A") | {"user": "u"}]
    assert sides(project.build(rows, validation=0.5, split_by="user"))[:30] == plain


def test_a_split_by_column_that_no_row_has_is_refused(project):
    with pytest.raises(RecipeError, match="`split_by` column `usr`"):
        project.build(numbered_chats(9), validation=0.5, split_by="usr")


def test_a_validation_source_evicts_training_rows_with_its_keys(project):
    project.write("a.jsonl", [chat("Keep?", "Yes"), chat("NAME a  moon", "Io")])
    project.write("v.jsonl", [chat("Other?", "No"), chat("Name a moon", "Titan")])
    build = project.build(sources=["a.jsonl", {"path": "v.jsonl", "split": "validation"}])
    assert (sides(build, "a"), sides(build, "v")) == (["train"], ["validation"] * 2)
    assert build.reasons() == {2: "in_validation"}
    assert "v.jsonl:2" in build.rejects[0]["detail"]


def test_a_training_source_keeps_its_keys_out_of_validation(project):
    project.write("a.jsonl", numbered_chats(20))
    project.write("b.jsonl", numbered_chats(40))
    sources = [{"path": "a.jsonl", "split": "train"}, "b.jsonl"]
    build = project.build(sources=sources, validation=0.5)
    assert sides(build, "a") == sides(build, "b")[:20] == ["train"] * 20
    assert "validation" in sides(build, "b")[20:]


@pytest.mark.parametrize(
    ("share", "empty", "advice"), [(1e-9, "validation", "Raise"), (1 - 1e-9, "train", "Lower")]
)
def test_an_empty_split_fails_with_advice(project, share, empty, advice):
    result = project.configure(numbered_chats(5), validation=share).run()
    assert not result.published
    assert f"The {empty} split is empty" in result.errors[0]
    assert f"{advice} `validation`" in result.errors[0]


def test_a_training_side_emptied_by_eviction_says_so(project):
    project.write("data.jsonl", numbered_chats(3))
    held_out = {"name": "v", "path": "data.jsonl", "split": "validation"}
    (error,) = project.configure(sources=["data.jsonl", held_out]).run().errors
    assert "3 in_validation" in error
    assert "Lower" not in error


def test_a_group_stays_together_however_each_file_spells_its_id(project):
    project.write("a.csv", "question,answer,user\n" + "".join(f"a{n},b,{n}.0\n" for n in range(40)))
    project.write(
        "b.jsonl", [{"question": f"b{n}", "answer": "b", "user": n / 1} for n in range(40)]
    )
    build = project.build(sources=["a.csv", "b.jsonl"], split_by="user", validation=0.5)
    sides = [[example["split"] for example in build.examples(name)] for name in "ab"]
    assert sides[0] == sides[1] and set(sides[0]) == {"train", "validation"}
