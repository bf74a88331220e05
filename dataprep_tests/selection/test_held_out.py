"""A recipe with no safety setting trains on nothing that is held out, and loses nothing else."""

import datasets
import pandas as pd
import pytest

from dataprep_assets import RecipeError
from dataprep_tests.support import chat, numbered_chats, read_lines

SIGN_OFF = ("Thanks, bye", "You are welcome! Have a wonderful day, and come back at any time.")


def splits(build, source=None):
    return [example["split"] for example in build.examples(source)]


def by_file(build):
    return {example["file"]: example["split"] for example in build.examples()}


def folder(project, *names):
    for number, name in enumerate(names):
        project.write(name, numbered_chats(1, start=number))


@pytest.mark.parametrize("path", ["dev/data", "dev/data/**/*.jsonl"])
def test_each_file_goes_to_the_split_that_its_name_says(project, path):
    expected = {
        "dev/data/train.jsonl": "train",
        "dev/data/latest.jsonl": "train",
        "dev/data/devices.jsonl": "train",
        "dev/data/validation-00000-of-00001.jsonl": "validation",
        "dev/data/faq_dev2.jsonl": "validation",
        "dev/data/Test.jsonl": "test",
        "dev/data/eval/part-0.jsonl": "test",
        "dev/data/held_out.jsonl": "test",
    }
    folder(project, *expected)
    build = project.build(sources=[path])
    assert by_file(build) == expected
    assert {k: len(v) for k, v in datasets.load_from_disk(build.folder).items()} == {
        "train": 3,
        "validation": 2,
        "test": 3,
    }
    assert "dev/data/Test.jsonl and 2 more files as test" in "\n".join(build.result.notes)


def test_the_names_are_those_of_datasets(project):
    known = {
        word: str(s) for s, words in datasets.data_files.SPLIT_KEYWORDS.items() for word in words
    }
    folder(project, *(f"data/{word}.jsonl" for word in known))
    assert by_file(project.build(sources=["data"])) == {
        f"data/{word}.jsonl": split for word, split in known.items()
    }


@pytest.mark.parametrize(
    "sources",
    [
        ["data/train.jsonl", "data/test.jsonl"],
        ["data/test*.jsonl"],
        [{"path": "data", "split": "train"}],
    ],
)
def test_a_file_named_alone_and_a_stated_split_stay_as_asked(project, sources):
    folder(project, "data/train.jsonl", "data/test.jsonl", "data/test_2.jsonl")
    build = project.build(sources=sources)
    assert list(build.manifest["splits"]) == ["train"] and "data/test.jsonl" in by_file(build)


def test_a_name_with_two_splits_is_asked_about(project):
    folder(project, "data/train_val.jsonl", "data/test.jsonl")
    (error,) = project.configure(sources=["data"]).run().errors
    assert "data/train_val.jsonl" in error and "train and validation" in error


def test_a_limit_does_not_turn_a_test_file_into_the_training_set(project):
    folder(project, "data/test.jsonl", "data/train.jsonl")
    (error,) = project.configure(sources=[{"path": "data", "limit": 1}]).run().errors
    assert "The train split is empty" in error and "`limit`" in error


@pytest.mark.parametrize(
    "column",
    [
        lambda value: {"split": value},
        lambda value: {"Data Split": value and value.upper()},
        lambda value: {"extra_info": {"split": value}},
    ],
)
def test_each_row_goes_to_the_split_that_its_column_says(project, column):
    values = ["train", "test", "val", None, "contest", "test_sft"]
    build = project.build(
        [row | column(v) for row, v in zip(numbered_chats(6), values, strict=True)]
    )
    assert splits(build) == ["train", "test", "validation", "train", "train", "test"]
    assert "2 rows as test" in "\n".join(build.result.notes)


def test_a_table_has_its_splits_in_a_column_too(project):
    table = {"question": ["One?", "Two?"], "answer": ["1", "2"], "Split": ["Train", " test"]}
    pd.DataFrame(table).to_csv(project.folder / "faq.csv", index=False)
    assert splits(project.build(sources=["faq.csv"])) == ["train", "test"]


@pytest.mark.parametrize(
    "source", [{"split": "train"}, {"ignore": "split"}, {"filters": {"include": {"split": "test"}}}]
)
def test_a_split_column_gives_way_to_the_recipe(project, source):
    rows = [chat("One?", "1") | {"split": "train"}, chat("Two?", "2") | {"split": "test"}]
    build = project.build(rows, source)
    assert build.examples()[-1].items() >= {"row": 2, "split": "train"}.items()


def test_a_test_share_moves_no_validation_row(project):
    rows = numbered_chats(200)
    before = splits(project.build(rows, validation=0.2))
    build = project.build(rows, validation=0.2, test=0.2, exports="openai")
    after = splits(build)
    assert [side.replace("test", "train") for side in after] == before
    assert 20 <= after.count("test") <= 60  # 40, give or take 3.5 standard deviations.
    assert len(read_lines(build.folder / "exports/openai/test.jsonl")) == after.count("test")
    assert "'test'" not in (build.folder / "README.md").read_text()  # No trainer is given it.
    alone = splits(project.build(rows, test=0.2))
    assert [side.replace("validation", "train") for side in after] == alone


def test_shares_that_leave_nothing_to_train_are_refused(project):
    with pytest.raises(RecipeError, match="leave nothing to train"):
        project.build(numbered_chats(3), validation=0.5, test=0.5)


def test_a_test_file_that_is_also_the_evaluation_stays_whole(project):
    folder(project, "data/train.jsonl")
    project.write("data/test.jsonl", [chat("Which moon is the largest?", "Ganymede")])
    assert project.build(sources=["data"], decontaminate="data/test.jsonl").rejects == []


def evicted(project, held_out, training):
    """The training rows that are rejected, each with the held-out row that it names."""
    project.write("data/test.jsonl", held_out)
    project.write("data/train.jsonl", [*training, {key: OTHER[key] for key in held_out[0]}])
    build = project.build(sources=["data"])
    assert {r["reason"] for r in build.rejects} <= {"in_validation"}
    return {r["row"]: r["related_row"] for r in build.rejects}


OTHER = chat("Something else?", "Quite.") | {"text": "Something else."}
LONG = "The mill dates from 1820, and ground flour until the flood took its wheel."


@pytest.mark.parametrize(
    ("held_out", "twin"),
    [
        (chat("What is 7 + 3?", "10"), chat("what is 7+3", "Ten.")),
        (chat("Hello, who’s there?", "Me"), chat("hello who's  there!", "I", system="Be brief.")),
        (chat("橋はいくつですか。", "三つ"), chat("橋は、いくつですか？", "3")),
        (chat("Hi", "Hello!", "How old is it?", LONG), chat("Hey", "Hi!", "How old is it", LONG)),
        (chat("How old is the mill?", LONG), chat("Hi", "Hello", "How old is the mill", "Old.")),
        (chat("Hi", "Yes?", "Age?", "200"), chat("Hi", "Hello", "Age?", "Old.")),
        (chat("Age?", LONG, "Why?", LONG * 2), chat("Age?", LONG)),
        ({"text": "The mill dates from 1820."}, {"text": "the mill dates from 1820"}),
    ],
)
def test_a_twin_of_a_held_out_row_is_not_trained(project, held_out, twin):
    assert evicted(project, [held_out], [twin]) == {1: 1}


@pytest.mark.parametrize(
    ("held_out", "other"),
    [
        (chat("What is 7 + 3?", "A number."), chat("What is 7 - 3?", "A number.")),
        (chat("Round 7.3", "Done"), chat("Round 73", "Done")),
        (chat("Sort 1, 23", "Done"), chat("Sort 12, 3", "Done")),
        (chat("Is x != y?", "No"), chat("Is x = y?", "No")),
        (chat("Hi", "Hello!"), chat("Hi", "Hey!", "How old is it?", LONG)),
        (chat("Hi", "Hello!", "Age?", LONG), chat("Hi", "Hello!", "Height?", "Nine metres tall.")),
        (chat("Age?", LONG, *SIGN_OFF), chat("Where?", LONG, *SIGN_OFF)),
        (chat("Age?", "200", "Tell me more", LONG), chat("Where?", "Here", "Tell me more", "No.")),
    ],
)
def test_a_row_that_only_resembles_one_is_trained(project, held_out, other):
    assert evicted(project, [held_out], [other]) == {}


def test_a_sign_off_that_is_longer_than_the_answers_makes_no_twin(project):
    rows = [chat(f"What follows {n}?", str(n + 1), *SIGN_OFF) for n in range(12)]
    assert evicted(project, rows[:2], [*rows[2:], chat(*SIGN_OFF)]) == {}


def test_one_question_about_different_system_texts_makes_no_twins(project):
    rows = [chat("Is it a complaint?", "Yes", system=f"Ticket {n}: it broke.") for n in range(12)]
    assert evicted(project, rows[:2], rows[1:]) == {1: 2}


def test_drawn_rows_keep_their_sides_and_lose_their_twins(project):
    asked = [chat(f"What follows {n}{mark}", f"{n + 1}") for mark in ("?", "") for n in range(60)]
    sides = [splits(project.build(half, validation=0.3)) for half in (asked[:60], asked[60:])]
    build = project.build(asked, validation=0.3)
    expected = {
        row + 1: "in_validation" if own == "train" != sides[1 - row // 60][row % 60] else own
        for row, own in enumerate(sides[0] + sides[1])
    }
    assert {e["row"]: e["split"] for e in build.examples()} | build.reasons() == expected
    assert len(build.rejects) > 10


def test_rows_keyed_by_a_column_do_not_leak_into_another_source(project):
    project.write("a.jsonl", [row | {"user": n} for n, row in enumerate(numbered_chats(60))])
    project.write("b.jsonl", numbered_chats(60))
    build = project.build(
        sources=[{"path": "a.jsonl", "split_by": "user"}, "b.jsonl"], validation=0.4
    )
    rows = {
        s: {e["row"] for e in build.examples() if e["split"] == s} for s in ("train", "validation")
    }
    assert len(build.rejects) > 10 and rows["train"].isdisjoint(rows["validation"])


def test_a_customer_in_the_test_file_is_not_trained(project):
    project.write("data/test.jsonl", [chat("One?", "1") | {"user": "a"}])
    project.write("data/train.jsonl", [chat(f"{n}?", "2") | {"user": n} for n in "ab"])
    assert project.build(sources=["data"], split_by="user").reasons() == {1: "in_validation"}
