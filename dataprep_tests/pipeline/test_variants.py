"""Variants against the oracle of the same settings as recipes of their own."""

import shutil

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from dataprep_assets import RecipeError, load_recipe
from dataprep_assets.api import execute
from dataprep_assets.pipeline.graph import assets_of
from dataprep_tests.memory_instance import open_in_memory
from dataprep_tests.support import GPT2, LENIENT, Build, Project, chat, numbered_chats

pytestmark = pytest.mark.slow

SOURCES = ["a.jsonl", "b.jsonl"]


def write_sources(project):
    """Some rows are long, some repeat one of the other source, and some have two answers."""
    for name in "ab":
        rows = [chat(f"{name} {n}?", "so " * (n % 9 * 4) + f"{name}{n}") for n in range(36)]
        rows += [chat(f"Both {n}?", f"Yes {n}") for n in range(4)]
        rows += [chat(f"First {name}{n}", f"One {n}", "Next", f"Two {name}{n}") for n in range(4)]
        project.write(f"{name}.jsonl", rows)


def builds(result):
    assert not result.errors
    return {name: Build(each.build) for name, each in ({"": result} | result.variants).items()}


def examples(build, split):
    own = (e for e in build.examples() if e["split"] == split)
    return [((e["source"], e["row"]), e["input_ids"], e["labels"]) for e in own]


def rows(build, split):
    return {(p["source"], p["row"]) for p in build.provenance if p["split"] == split}


CHANGES = st.fixed_dictionaries(
    {},
    optional={
        "max_length": st.sampled_from([50, 60]),
        "overlength": st.just("truncate"),
        "tokenizer": st.just(GPT2),
        "system_prompt": st.just("Be brief."),
        "train": st.just({"turns": "last"}),
        "budget": st.sampled_from([{"rows": 7}, {"tokens": 150}]),
        "without": st.just("a"),
        "sources": st.sampled_from([{"b": {"cap": 9}}, {"b": {"repeat": 1.5}}]),
    },
)


def as_a_recipe(changes):
    keys = {key: value for key, value in changes.items() if key not in ("without", "sources")}
    kept = (name for name in "ab" if name != changes.get("without"))
    own = changes.get("sources", {})
    return keys | {"sources": [{"path": f"{name}.jsonl"} | own.get(name, {}) for name in kept]}


def compare_with_recipes_of_their_own(folder, changes, seed, dedup):
    write_sources(project := Project(folder))
    shared = {"validation": 0.25, "test": 0.2, "seed": seed, "dedup": dedup, "checks": LENIENT}
    shared |= {"chat_template": "chatml", "sources": SOURCES}
    variants = {f"v{number}": own for number, own in enumerate(changes)}
    together = builds(project.configure(variants=variants, **shared).run())
    alone = {
        name: project.build(**shared | as_a_recipe(own), name=f"alone_{name}")
        for name, own in ({"": {}} | variants).items()
    }
    for name, build in together.items():
        assert build.rows("train") == alone[name].rows("train")
        assert examples(build, "train") == examples(alone[name], "train")
        for split in ("validation", "test"):
            common = set.intersection(*(rows(each, split) for each in alone.values()))
            expected = [each for each in examples(alone[name], split) if each[0] in common]
            assert examples(build, split) == expected
            assert rows(build, split) == common


def test_a_variant_is_its_own_recipe_but_for_the_shared_held_out_rows(tmp_path):
    changes = [{"max_length": 70, "tokenizer": GPT2}, {"without": "a", "budget": {"rows": 7}}]
    compare_with_recipes_of_their_own(tmp_path, changes, 0, "exact")


@settings(max_examples=20, phases=[Phase.explicit, Phase.generate])
@example([{"max_length": 50}, {"max_length": 50, "budget": {"rows": 7}}], 0, "near")
@given(
    st.lists(CHANGES, min_size=1, max_size=3),
    st.integers(0, 9),
    st.sampled_from(["none", "exact", "near"]),
)
def test_so_is_any_variant(tmp_path_factory, changes, seed, dedup):
    compare_with_recipes_of_their_own(tmp_path_factory.mktemp("variants"), changes, seed, dedup)


def test_same_rows_trains_only_what_all_can_hold_and_keeps_an_ablation(project):
    long = chat("A long one", "and so on " * 30)
    project.write("a.jsonl", [long, *numbered_chats(3)])
    project.write("b.jsonl", numbered_chats(2, 10))
    variants = {"short": {"max_length": 64}, "no_b": {"without": "b"}}
    project.configure(sources=SOURCES, variants=variants, same_rows=True, checks=LENIENT)
    made = builds(result := project.run())
    a, b = {("a", 2), ("a", 3), ("a", 4)}, {("b", 1), ("b", 2)}
    assert [rows(build, "train") for build in made.values()] == [a | b, a | b, a]
    assert [(r["reason"], r["detail"]) for r in made[""].rejects] == [
        ("not_common", "the variant `short` cannot hold it in train")
    ]
    assert [each.rows_in_common for each in (result, *result.variants.values())] == [5, 5, 3]
    assert result.rows_in_all == 3
    assert not any("short" in v["asset"] for v in made[""].manifest["verdicts"])
    assert not any(v["asset"].startswith("b_") for v in made["no_b"].manifest["verdicts"])

    # A damaged table of common rows is made again, and gives the same builds.
    (asset,) = (a for a in assets_of(load_recipe(project.recipe)) if a.key == "common_rows")
    shard = project.materialize(asset).shards["a"]
    (project.folder / ".dataprep/cache" / shard.name).write_bytes(b"damaged")
    shutil.rmtree(project.output)
    assert project.run().build_id == result.build_id


def test_a_ranked_pair_is_common_only_with_the_same_rejected_answer(project):
    answers = {"Short": ["Good", "Fair", "Bad"], "Long": ["Good", "Fair", "and so on " * 30]}
    data = [chat(q, a) | {"score": -n} for q, own in answers.items() for n, a in enumerate(own)]
    source, variants = {"rank": {"by": "score", "keep": "pairs"}}, {"short": {"max_length": 64}}
    project.configure(data, source, variants=variants, same_rows=True, checks=LENIENT)
    for build in builds(project.run()).values():
        assert [row["rejected"][0]["content"] for row in build.rows()] == ["Bad"]


def test_ablations_that_leave_no_common_row_say_what_to_do(project):
    write_sources(project)
    variants = {f"no_{name}": {"without": name} for name in "ab"}
    result = project.configure(sources=SOURCES, validation=0.3, variants=variants).run()
    assert not any(each.published for each in (result, *result.variants.values()))
    assert "none of a source that one is `without`" in result.errors[0]


def test_an_ablation_cannot_take_away_a_split_that_a_file_names(project):
    project.write("a/train.jsonl", numbered_chats(4))
    project.write("a/test.jsonl", numbered_chats(2, 10))
    project.write("b.jsonl", numbered_chats(4, 11))
    result = project.configure(sources=["a/", "b.jsonl"], variants={"no_a": {"without": "a"}}).run()
    assert not list(project.output.glob("**/latest"))
    assert "no test row in common: the variant `no_a` lacks each" in result.errors[0]


def test_budgets_share_all_earlier_assets_and_nest(project):
    first = project.build(numbered_chats(30), validation=0.2).result
    variants = {size: {"budget": {"rows": size}} for size in (4, 12)}
    result = project.configure(validation=0.2, variants=variants).run()
    assert (result.unchanged, result.build_id) == (True, first.build_id)
    assert [each.rows_tokenized for each in result.variants.values()] == [{"data": 0}] * 2
    whole, small, large = builds(result).values()
    assert rows(small, "train") < rows(large, "train") < rows(whole, "train")
    assert small.rows("validation") == whole.rows("validation")


def test_a_failed_token_check_blocks_all_and_a_failed_build_only_itself(project):
    def latest():
        return [link.readlink() for link in sorted(project.output.glob("**/latest"))]

    variants = {"short": {"max_length": 64}, "small": {"budget": {"rows": 8}}}
    project.configure(numbered_chats(9), variants=variants).run()
    before = latest()

    project.write("data.jsonl", numbered_chats(8) + [chat("Long", "and so on " * 30)] * 2)
    result = project.run()
    assert [v.asset for v in result.verdicts if v.status == "fail"] == ["short/data_tokens"]
    assert all(r.report.is_dir() and not r.published for r in (result, *result.variants.values()))
    assert latest() == before

    project.write("data.jsonl", numbered_chats(7))
    result = project.run()
    assert [r.published for r in (result, *result.variants.values())] == [True, True, False]
    assert [bool(r.report) for r in (result, *result.variants.values())] == [False, False, True]
    assert result.errors[0].startswith("In the variant `small`: The data cannot fill")
    assert [old == new for old, new in zip(before, latest(), strict=True)] == [False, False, True]


def test_a_failed_check_of_one_build_holds_back_only_that_one(project):
    project.write("b.jsonl", numbered_chats(9, 100))
    long = [chat(f"Question {n}", "and so on " * 9) for n in range(9)]
    project.write("a.jsonl", long)
    variants = {"no_a": {"without": "a"}}
    project.configure(sources=SOURCES, variants=variants).run()
    project.write("a.jsonl", long[:2])
    result = project.run()
    assert [(v.asset, v.check) for v in result.verdicts if v.status == "fail"] == [
        ("training_set", "drift")
    ]
    assert (result.published, result.variants["no_a"].published) == (False, True)


def test_a_new_variant_that_costs_the_others_most_rows_is_no_drift(project):
    data = numbered_chats(2) + [chat(f"Long {n}", "and so on " * 30) for n in range(8)]
    project.build(data, checks=LENIENT, same_rows=True)
    build = project.build(checks=LENIENT, same_rows=True, variants={"short": {"max_length": 64}})
    assert len(build.rows()) == 2


def test_one_variant_is_built_and_pushed_alone(project):
    variants = {"short": {"max_length": 64}, "small": {"budget": {"rows": 2}}}
    project.configure(numbered_chats(4), variants=variants, push="copy")
    result = execute(load_recipe(project.recipe, "small"), 1, opener=open_in_memory)
    assert not result.errors
    assert (result.name, len(Build(result.build).rows())) == ("test/small", 2)
    assert list(project.output.glob("**/latest")) == [project.output / "variants/small/latest"]
    assert list(project.folder.glob("copy/**/latest.json")) == [
        project.folder / "copy/variants/small/latest.json"
    ]


def test_a_wrong_export_of_a_variant_stops_the_run_before_any_work(project):
    project.configure(numbered_chats(2), variants={"v": {"exports": "csv"}})
    with pytest.raises(RecipeError, match="no export `csv`"):
        project.run()
    assert not project.output.exists()


def test_an_export_that_does_not_fit_the_rows_holds_back_only_its_variant(project):
    result = project.configure(numbered_chats(2), variants={"v": {"exports": "verl"}}).run()
    assert (result.published, result.variants["v"].published) == (True, False)
    assert result.errors[0].startswith("In the variant `v`: The `verl` export needs")
