"""Review decisions: made on a page, kept in a file, and honoured by the next run."""

import pytest
import xxhash
import yaml

from dataprep_assets import RecipeError, load_recipe
from dataprep_assets.conversations.model import Conversation, Message
from dataprep_assets.conversations.rules.reviewed import chat_keys
from dataprep_assets.pipeline.planner import Planner
from dataprep_assets.recipe.review import decision_key
from dataprep_tests.browser.visiting import browsing
from dataprep_tests.support import LENIENT, chat, numbered_chats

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


WRONG = chat("What does a new chain cost, fitted?", f"{' '.join(map(str, range(40)))} euros.")
NEARLY = chat("What does a new chain cost, fitted?", f"{' '.join(map(str, range(41)))} euros.")
GOES_ON = {"messages": WRONG["messages"] + chat("Sure?", "Yes.")["messages"]}
BLANK = chat("Is anyone there?", "")


def with_ids(rows):
    return [row | {"id": n} for n, row in enumerate(rows)]


def kept(build):
    return sorted(entry["row"] for entry in build.provenance)


@pytest.mark.parametrize("blocked", [False, True])
@pytest.mark.parametrize(
    ("row", "repeat", "settings"),
    [
        (WRONG, WRONG, {"dedup": "exact", "packing": True}),
        (WRONG, NEARLY, {"dedup": "near"}),
        (GOES_ON, WRONG, {"drop_prefixes": True}),
    ],
    ids=["exact", "near", "prefix"],
)
def test_no_repeat_takes_an_excluded_rows_place_and_undo_brings_all_back(
    project, row, repeat, settings, blocked
):
    rows = with_ids([row, *numbered_chats(2), repeat, repeat, BLANK])
    checks = {"empty_labels": {"fail": 0 if blocked else 1}}
    assert project.configure(rows, checks=checks, **settings).run().published != blocked
    with browsing(project) as site:
        page = site.row(1)
        assert "exact" not in page.text and ("Exclude, with 2 repeats" in page.text) != blocked
        site.submit(page, "/exclude")
        assert len((project.folder / FILE).read_text().splitlines()) == 2
        assert site.get("/rows").text.count("to be excluded") == (3 if blocked else 1)
        build = project.build(checks=LENIENT, **settings)
        assert kept(build) == [2, 3] and {build.reasons()[n] for n in (1, 4, 5)} == {"filtered"}
        assert "Left out 3 rows" in site.get("/review").text
        assert "Excluded, with data.jsonl:1" in site.row(5).text
        site.submit(site.row(5), "/undo")
    assert not (project.folder / FILE).exists()


def test_a_decision_holds_for_later_copies_in_any_format_but_not_for_a_correction(project):
    mailed = "Write to kari@sykkelbod.no or ola@sykkelbod.no."
    settings = {"dedup": "none", "screen": {"personal_data": "redact"}}
    project.build([chat("Who?", mailed), WRONG, *numbered_chats(1)], **settings)
    with browsing(project) as site:
        for number in (1, 2):
            site.submit(site.row(number), "/exclude")
    said = [[m["content"] for m in row["messages"]] for row in (WRONG, NEARLY)]
    said += [["Who?", mailed], ["Who else?", mailed]]
    rows = with_ids({"question": question, "answer": answer} for question, answer in said)
    assert kept(project.build(rows, **settings)) == [2, 4]


@pytest.mark.parametrize("blocked", [False, True])
def test_of_another_row_only_the_parts_that_repeat_go(project, blocked):
    code = "def split(row):\n    return [{'question': 'Who?', 'answer': a} for a in row['all']]\n"
    project.write("cleaning.py", code)
    rows = [{"all": names} for names in (["Ada", "Bo"], ["Cy", "Bo"], ["Cy"], ["Di", ""])]
    source, checks = {"transform": "cleaning:split"}, {} if blocked else LENIENT
    assert project.configure(rows, source, dedup="exact", checks=checks).run().published != blocked
    with browsing(project) as site:
        site.submit(site.row(1), "/exclude")
        assert site.row(2).links("/exclude")
    build = project.build(source=source, dedup="exact", checks=LENIENT)
    assert build.trained() == [["Cy<|im_end|>"], ["Di<|im_end|>"]]


def test_a_decision_in_one_variant_holds_in_all(project):
    project.write("more.jsonl", [NEARLY, *numbered_chats(1, 5)])
    sources, variants = ["data.jsonl", "more.jsonl"], {"less": {"without": ["more"]}}
    project.build([WRONG, *numbered_chats(1)], sources=sources, variants=variants, dedup="near")
    with browsing(project) as site:
        site.submit(site.row(1, variant="less"), "/exclude")
    assert kept(project.build()) == [2, 2]


def test_a_prompt_with_another_ground_truth_is_no_copy(project):
    rows = with_ids({"prompt": "6 times 7?", "answer": n} for n in (41, 42, 41))
    source = {"format": "prompt", "keep_columns": ["id", "answer"]}
    project.build([rows[0], {"prompt": "Other?", "answer": 1, "id": 9}], source)
    with browsing(project) as site:
        site.submit(site.row(1), "/exclude")
    assert kept(project.build(rows, source)) == [2]


def test_a_list_of_the_last_release_holds_and_is_kept(project):
    rows = numbered_chats(3)
    line = f"- {{exclude: '{decision_key(rows[0])}', seen_at: 'data.jsonl:1'}}\n"
    project.write(FILE, line)
    assert kept(project.build(rows)) == [2, 3]
    with browsing(project) as site:
        site.submit(site.row(2), "/exclude")
        site.submit(site.row(2), "/undo")
    assert yaml.safe_load((project.folder / FILE).read_text()) == yaml.safe_load(line)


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


def test_keys_stay_what_they_were(project):
    """They are stored. The expected one is XXH3-64 of the record's sorted, compact JSON."""
    stored = xxhash.xxh3_64_hexdigest('{"a":[1,0.5,"é"],"b":{"x":null,"y":true}}'.encode())
    assert decision_key({"b": {"y": True, "x": None}, "c": None, "a": [1, 0.5, "é"]}) == stored
    assert decision_key({"a": 2**70}) != decision_key({"a": 2**70 + 1})
    said = '{"messages": [{"content": "\\u00e9", "role": "user", "train": false}]}'
    key = chat_keys(load_recipe(project.configure().recipe).sources[0])
    asked = Conversation([Message("user", "é", train=False)], fields={"id": 1})
    assert key(asked) == xxhash.xxh3_64_hexdigest(said.encode())


def test_a_copy_stays_out_where_redaction_replaces_a_value_that_is_only_repeated(project):
    row = chat("Call me on 450 0840", "I have noted 450 0840")
    screen = {"personal_data": "redact"}
    project.build(with_ids([row, row, *numbered_chats(2)]), screen=screen)
    with browsing(project) as site:
        assert "I have noted [PHONE_1]" in site.row(1).text
        site.submit(site.row(1), "/exclude", note="")
    assert kept(project.build()) == [3, 4]
