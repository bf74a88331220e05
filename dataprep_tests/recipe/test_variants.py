import pytest

from dataprep_assets import RecipeError, load_recipe
from dataprep_tests.support import GPT2

SOURCES = [
    {"path": "a.jsonl", "share": 0.2, "system_prompt": "Own"},
    {"path": "b.jsonl", "share": 0.3},
    {"path": "c.jsonl", "share": 0.5},
    {"path": "held.jsonl", "split": "validation"},
]


def variant(project, changes, **settings):
    project.configure(sources=SOURCES, variants={"v": changes}, **settings)
    return load_recipe(project.recipe, "v")


def test_keys_are_replaced_whole_and_null_is_the_default(project):
    changes = {"train": {"turns": "last"}, "budget": None, "system_prompt": "New"}
    own = variant(project, changes, train={"terminators": "none"}, budget={"rows": 5})
    assert (own.train.turns, own.train.terminators, own.budget) == ("last", "turn", None)
    assert [source.system_prompt for source in own.sources[:2]] == ["Own", "New"]
    assert own.output_folder == project.output / "variants" / "v"
    assert own.base.budget.rows == 5


def test_the_sources_that_are_left_keep_their_proportions(project):
    own = variant(project, {"without": "c"})
    assert {source.name: source.share for source in own.sources} == pytest.approx(
        {"a": 0.4, "b": 0.6, "held": None}
    )


def test_a_source_is_tokenized_by_the_first_variant_with_its_settings(project):
    variants = {
        "small": {"budget": {"rows": 1}},
        "other": {"tokenizer": GPT2},
        "other_small": {"tokenizer": {"name": GPT2}, "budget": {"rows": 1}},
        "prompted": {"system_prompt": "New"},
    }
    recipe = load_recipe(project.configure(sources=SOURCES, variants=variants).recipe)
    assert [[each.tokenized_by(name) for name in "ab"] for each in recipe.family] == [
        *[["", ""]] * 2,
        *[["other", "other"]] * 2,
        ["", "prompted"],
    ]
    assert recipe == load_recipe(project.recipe)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"seed": 1}, "`seed` has to be the same in every variant"),
        ({"validation": 0.5}, "`validation` has to be the same"),
        ({"variants": {}}, "`variants` has to be the same"),
        ({"max_lenght": 9}, "Did you mean `max_length`"),
        ({"max_length": "long"}, "max_length: should be a whole number"),
        ({"sources": {"a": {"path": "x"}}}, "`path` has to be the same"),
        ({"sources": {"a": {"split": "test"}}}, "`split` has to be the same"),
        ({"without": "a", "sources": {"b": {"cap": 0}}}, "sources.b.cap: should be greater"),
        ({"sources": {"d": {}}}, "no source `d`. The sources are: a, b, c, held"),
        ({"sources": ["a"]}, "should map a source's name"),
        ({"sources": {"a": 0.5}}, "should be a mapping"),
        ({"sources": {"a": {"share": 0.5}}}, "shares add up to 1.3"),
        ({"sources": {"a": {"cap": 1, "cap_per": "user"}}}, "add `user` to `keep_columns`"),
        ({"layout": {"user": "{topic} {content}"}}, "differ in `topic`"),
        ({"without": ["d"]}, "no source `d`"),
        ({"without": "held"}, "`held` is held out"),
        ({"without": ["a", "b", "c"]}, "nothing would be trained"),
        ({"without": "a", "sources": {"a": {}}}, "under both"),
        ("gpt2", "should be a mapping"),
    ],
)
def test_a_mistake_names_the_variant_and_the_cause(project, changes, error):
    with pytest.raises(RecipeError, match=f"variants.v: .*{error}"):
        variant(project, changes)


@pytest.mark.parametrize(
    ("variants", "error"),
    [
        ({"../up": {}}, "a variant's name has"),
        ({"latest": {}}, "another name"),
        ({"": {}}, "a variant's name has"),
        ({"a-b": {}, "A_b": {}}, "too like `a-b`"),
        (["a"], "should be a mapping"),
    ],
)
def test_names_have_to_make_distinct_folders_and_keys(project, variants, error):
    with pytest.raises(RecipeError, match=error):
        load_recipe(project.configure(variants=variants).recipe)


def test_a_name_that_looks_like_a_number_stays_as_written(project):
    names = ["025", "50", "1.1", "1.10", "1_000"]
    text = project.configure().recipe.read_text() + "variants:\n"
    project.write("recipe.yaml", text + "".join(f"  {name}:\n" for name in names))
    assert [each.variant for each in load_recipe(project.recipe).family[1:]] == names


def test_an_unknown_variant_is_refused(project):
    with pytest.raises(RecipeError, match="Its variants are: a, 1000"):
        load_recipe(project.configure(variants={"a": None, 1000: {}}).recipe, "b")


def test_each_variant_is_pushed_to_a_place_of_its_own(project):
    push = {"url": "s3://bucket/set/", "storage_options": {"secret": "hush"}, "include": "rejects"}
    (own,) = variant(project, {}, push=push).push
    assert (own.url, own.include) == ("s3://bucket/set/variants/v", ("rejects",))
    assert own.storage_options["secret"].get_secret_value() == "hush"
    own = variant(project, {"push": push})
    assert "hush" not in repr([own.base, own.base.as_recorded(), own.as_recorded()])
    assert variant(project, {"push": []}, push="hf://datasets/us/set").push == ()
    with pytest.raises(RecipeError, match="its own `push`"):
        variant(project, {}, push="hf://datasets/us/set")
    with pytest.raises(RecipeError, match="`test` is pushed to s3://bucket/set already"):
        variant(project, {"push": "s3://bucket/set"}, push=push)
