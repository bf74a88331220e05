import pytest

from dataprep_tests.support import SMOLLM2, chat, reference_tokenizer

ROWS = [
    chat("Hi", "Hello") | {"lang": "en", "score": 5},
    chat("Hei", "Hallo", "Takk", "Bare hyggelig") | {"lang": "no", "score": "5"},
    chat("Count", "one two three four five six seven eight nine ten") | {"lang": "en", "score": 1},
    chat("Why?", "As an AI, no."),
]


@pytest.mark.parametrize(
    ("filters", "dropped", "detail"),
    [
        ({"turns": {"min": 2}}, [1, 3, 4], "turns: 1"),
        ({"turns": {"max": 1}}, [2], "turns: 2"),
        # `Hello` and its terminator are two tokens; the ten numbers and theirs are eleven.
        ({"trained_tokens": {"min": 3}}, [1], "trained_tokens: 2"),
        ({"trained_tokens": {"min": 2, "max": 10}}, [3], "trained_tokens: 11"),
        ({"include": {"lang": "en"}}, [2, 4], "include: `lang` is 'no'"),
        ({"include": {"score": [5, None]}}, [3], "include: `score` is 1"),
        ({"exclude": {"lang": ["en", "de"]}}, [1, 3], "exclude: `lang` is 'en'"),
        ({"drop_matching": "(?i)as an ai"}, [4], "drop_matching: (?i)as an ai"),
        ({"keep_matching": ["^Takk$", "seven"]}, [1, 4], "keep_matching"),
        ({"function": "own:is_good"}, [3, 4], "function: own:is_good"),
        ({"turns": {"max": 1}, "exclude": {"score": 1}}, [2, 3], "turns: 2"),
    ],
)
def test_a_filter_drops_these_rows_and_says_why(project, filters, dropped, detail):
    project.write("own.py", "def is_good(row):\n    return int(row.get('score', 0)) > 3\n")
    build = project.build(ROWS, filters=filters)
    assert build.reasons() == dict.fromkeys(dropped, "filtered")
    assert detail in build.rejects[0]["detail"]
    assert [e["row"] for e in build.examples()] == [n for n in (1, 2, 3, 4) if n not in dropped]


def test_token_bounds_include_both_ends(project):
    rows = [chat("Say", " ".join(["la"] * count)) for count in range(1, 6)]
    ids = reference_tokenizer(SMOLLM2).apply_chat_template([row["messages"] for row in rows])
    lengths = [len(own) for own in ids["input_ids"]]
    build = project.build(rows, filters={"tokens": {"min": lengths[1], "max": lengths[3]}})
    assert build.reasons() == {1: "filtered", 5: "filtered"}


def test_a_source_adds_its_filters_to_the_recipes(project):
    project.write("a.jsonl", ROWS)
    project.write("b.jsonl", ROWS)
    own = {"path": "b.jsonl", "filters": {"trained_tokens": {"min": 3}}}
    build = project.build(sources=["a.jsonl", own], filters={"turns": {"max": 1}})
    assert [(r["source"], r["row"]) for r in build.rejects] == [("a", 2), ("b", 1), ("b", 2)]


def test_filters_that_leave_nothing_block_the_build_and_keep_the_rejects(project):
    result = project.configure(ROWS, filters={"tokens": {"max": 3}}).run()
    assert not result.published
    assert "The train split is empty" in result.errors[0]
    assert "4 filtered" in result.errors[0]
    assert len((result.report / "rejected.jsonl").read_text().splitlines()) == 4


def test_a_source_that_its_filters_empty_blocks_the_build(project):
    project.write("b.jsonl", ROWS)
    sources = ["data.jsonl", {"path": "b.jsonl", "filters": {"tokens": {"max": 3}}}]
    result = project.configure(ROWS, sources=sources).run()
    assert not result.published and result.errors[0].startswith("`b` yields no row")


@pytest.mark.parametrize("cell", ["no", "Yes", "off", "007", "1.10", "TRUE", "12:30"])
def test_a_cell_matches_its_own_spelling_whatever_yaml_makes_of_it(project, cell):
    project.write("a.csv", f"prompt,answer,tag\nHi,Yo,{cell}\nHo,Yo,other\n")
    recipe = project.configure(source={"path": "a.csv"}).recipe.read_text()
    project.write("recipe.yaml", f"{recipe}filters:\n  exclude:\n    tag: {cell}\n")
    assert project.build().reasons() == {2: "filtered"}


def test_rows_that_lack_a_filters_column_are_counted(project):
    rows = [ROWS[0] | {"is_toxic": False}, *ROWS[1:]]
    build = project.build(rows, filters={"exclude": {"is_toxic": True}})
    assert build.manifest["sources"]["data"]["repairs"] == {"filter_column_missing": 3}


@pytest.mark.parametrize(("values", "kept"), [(True, [1]), ([True, None], [1, 3, 4, 5])])
def test_include_leaves_out_rows_that_lack_the_column_unless_null_is_listed(project, values, kept):
    columns = [{"consent": True}, {"consent": False}, {}, {"consent": None}, {"consent": ""}]
    rows = [chat(f"Q{n}", "A") | some for n, some in enumerate(columns)]
    build = project.build(rows, filters={"include": {"consent": values}})
    assert [example["row"] for example in build.examples()] == kept
    assert set(build.reasons().values()) == {"filtered"}


def test_include_waits_for_a_column_that_annotate_adds(project):
    code = "def f(rows):\n    return [{'safe': True}, None, {'safe': True}]"
    project.write("scores.py", code)
    rows = [
        chat("Q1", "A") | {"consent": True},
        chat("Q2", "A") | {"consent": True},
        chat("Q", "A"),
    ]
    filters = {"include": {"safe": True, "consent": True}}
    build = project.build(rows, {"annotate": "scores:f"}, filters=filters)
    assert build.reasons() == {2: "filtered", 3: "filtered"}
