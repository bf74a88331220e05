"""Review decisions: made on a page, kept in a file, and honoured by the next run."""

import pytest
import xxhash
import yaml

from dataprep_assets import RecipeError, load_recipe
from dataprep_assets.pipeline.planner import Planner
from dataprep_assets.recipe.review import decision_key
from dataprep_tests.browser.visiting import browsing
from dataprep_tests.support import chat, numbered_chats

pytestmark = pytest.mark.slow

FILE = "dataprep-review.yaml"
NOTE = 'Wrong: "価格" #1, {see} 🗻'


def test_an_excluded_row_is_gone_wherever_it_moves_until_that_is_undone(project):
    a, b, c = numbered_chats(3)
    project.build([a, b, c], refresh={"settle_seconds": 0})
    with browsing(project) as site:
        assert not Planner(load_recipe(project.recipe)).plan_refresh().assets
        assert site.submit(site.row(2), "/exclude", note=NOTE).status == 303
        (decision,) = yaml.safe_load((project.folder / FILE).read_bytes())
        assert (decision["note"], decision["seen_at"]) == (NOTE, "data.jsonl:2")
        assert "follows" not in (project.folder / FILE).read_text()
        assert "to be excluded" in site.get("/rows").text
        assert "Not applied" in site.get("/review").text
        assert Planner(load_recipe(project.recipe)).plan_refresh().assets

        project.write("data.jsonl", [b | {"unused": None}, a, c, b])
        build = project.build()
        assert build.reasons() == {1: "filtered", 4: "filtered"} and len(build.rows()) == 2
        assert not Planner(load_recipe(project.recipe)).plan_refresh().assets
        assert site.get(site.get("/review").links("/rows?excluded")[0]).rows == [1, 4]

        assert site.submit(site.get("/review"), "/undo").status == 303
        assert len(project.build().rows()) == 4 and not (project.folder / FILE).exists()


def test_no_duplicate_or_prefix_takes_the_place_of_an_excluded_row(project):
    wrong, right = chat("Price?", "40 euros.", "Sure?", "Yes."), chat("Open?", "At nine.")
    chats = [wrong, right, wrong, right, chat("Price?", "40 euros.")]
    rows = [row | {"id": n} for n, row in enumerate(chats)]
    project.build(rows, dedup="exact", drop_prefixes=True, packing=True)
    with browsing(project) as site:
        site.submit(site.row(1), "/exclude")
    assert project.build().reasons() == dict.fromkeys((1, 3, 5), "filtered") | {4: "duplicate"}


def test_excluding_its_faulty_row_unblocks_a_run_but_a_stale_page_excludes_nothing(project):
    rows = [chat("Is anyone there?", ""), *numbered_chats(3)]
    assert not project.configure(rows[::-1]).run().published
    with browsing(project) as site:
        stale = site.row(4)
        assert not project.configure(rows).run().published
        refused = site.submit(stale, "/exclude")
        assert refused.status == 400 and "no longer the row" in refused.text
        site.submit(site.row(1), "/exclude")
    assert project.build().reasons() == {1: "filtered"}

    project.write("data.jsonl", [chat("Is anyone there?", "Yes."), *rows[1:]])
    build = project.build()
    assert not build.rejects and any("match no row" in note for note in build.result.notes)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("- {exclude: 12}", "decision 1: exclude"),
        ("- {exclude: '0123456789abcdef'}\n<<<<<<< HEAD\n- [", "line"),
        ("exclude: all", "list"),
    ],
)
def test_a_damaged_file_stops_the_run(project, text, said):
    project.configure(numbered_chats(2)).write(FILE, text)
    with pytest.raises(RecipeError, match=f"{FILE}.*{said}"):
        project.run()


def test_keys_stay_what_they_were():
    """They are stored. The expected one is XXH3-64 of the record's sorted, compact JSON."""
    stored = xxhash.xxh3_64_hexdigest('{"a":[1,0.5,"é"],"b":{"x":null,"y":true}}'.encode())
    assert decision_key({"b": {"y": True, "x": None}, "c": None, "a": [1, 0.5, "é"]}) == stored
    assert decision_key({"a": 2**70}) != decision_key({"a": 2**70 + 1})
