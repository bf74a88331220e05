"""A loss that nobody asked for never becomes `latest`. No recipe here has a safety setting."""

import json

import dagster as dg
import pytest

from dataprep_assets import build_definitions, run
from dataprep_assets.recipe.review import REVIEW_FILE, Decision, as_yaml, decision_key
from dataprep_tests.support import Build, dataprep, numbered_chats, verdict

pytestmark = pytest.mark.slow

ROWS = [row | {"user": f"u{n}", "score": n} for n, row in enumerate(numbered_chats(40))]
MORE = [row | {"user": "new", "score": 99} for row in numbered_chats(1, start=99)]
SOURCE = {"keep_columns": ["user", "score"]}
LISTED = {"exclude_from": {"user": "gone.txt"}}


def drift(project, rows=None, source=(), **settings):
    """The status of the check, having seen that `latest` moves unless it fails."""
    link = project.output / "latest"
    before = link.is_symlink() and link.readlink()
    result = project.configure(rows, SOURCE | dict(source), **settings).run()
    status = verdict(result, "training_set", "drift").status
    assert result.published == (status != "fail")
    assert result.published or link.readlink() == before
    return status


def users(count):
    return "".join(f"u{n}\n" for n in range(count))


@pytest.mark.parametrize(("left", "expected"), [(32, "pass"), (20, "warn"), (19, "fail")])
def test_a_source_may_lose_half_of_its_rows(project, left, expected):
    drift(project, ROWS)
    assert [drift(project, ROWS[:left]), drift(project)] == [expected] * 2


def test_a_budget_neither_hides_a_loss_nor_makes_one(project):
    settings = {"sources": ["data.jsonl", "other.jsonl"], "budget": {"rows": 12}}
    project.write("other.jsonl", numbered_chats(10, 100))
    drift(project, ROWS, **settings)
    project.write("other.jsonl", numbered_chats(200, 100))
    assert drift(project, **settings) == "warn"  # Of the shares: `data` has 2 rows, and had 10.
    project.write("other.jsonl", numbered_chats(80, 100))
    assert drift(project, **settings) == "fail"  # Although it has 8 rows, and had 10.


def test_accepting_publishes_once(project):
    drift(project, ROWS)
    assert drift(project, ROWS[:10]) == "fail"
    assert "--accept-drift" in verdict(project.run(), "training_set", "drift").advice
    assert run(project.recipe, workers=1, accept_drift=True).published
    assert [drift(project), drift(project, ROWS[:4])] == ["warn", "fail"]


def test_the_run_config_accepts(project):
    drift(project, ROWS)
    project.write("data.jsonl", ROWS[:2])
    job = build_definitions(project.recipe).resolve_job_def("test_build")
    for accept in (False, True):
        config = {
            "resources": {"dataprep_test": {"config": {"workers": 1, "accept_drift": accept}}}
        }
        with dg.instance_for_test() as instance:
            assert job.execute_in_process(config, instance, raise_on_error=False).success == accept


def test_the_command_accepts(project):
    drift(project, ROWS)
    project.write("data.jsonl", ROWS[:2])
    runs = [dataprep("run", *flag, cwd=project.folder) for flag in ([], ["--accept-drift"])]
    assert [each.returncode for each in runs] == [1, 0]


@pytest.mark.parametrize(
    "edit",
    [
        {"filters": {"where": {"score": {"min": 35}}}},
        {"filters": {"drop_matching": r"follows [12]?\d\?"}},
        {"filters": LISTED},
        {"source": {"limit": 3}},
        {"source": {"cap": 3}},
    ],
)
def test_a_deletion_that_the_recipe_asks_for_is_no_drift(project, edit):
    project.write("gone.txt", users(35))
    drift(project, ROWS)
    assert [drift(project, ROWS + MORE, **edit), drift(project, **edit)] == ["pass"] * 2


def test_a_longer_list_and_review_decisions_are_no_drift(project):
    project.write("gone.txt", "")
    drift(project, ROWS, filters=LISTED)
    project.write("gone.txt", users(30))
    assert drift(project, filters=LISTED) == "pass"
    project.write(REVIEW_FILE, as_yaml(Decision(exclude=decision_key(row)) for row in ROWS[32:]))
    assert drift(project, filters=LISTED) == "pass"


def test_an_edited_function_is_no_drift(project):
    for least in (0, 35):
        project.write("own.py", f"def keep(row):\n    return row['score'] >= {least}\n")
        assert drift(project, ROWS, filters={"function": "own:keep"}) == "pass"


@pytest.mark.parametrize(
    "edit",
    [
        {"refresh": {"max_age_hours": 5}},
        {"seed": 1, "validation": 0.2, "system_prompt": "Count."},
        {"sources": [SOURCE | {"path": "data.jsonl"}, "other.jsonl"]},
        {"filters": {"where": {"score": {"min": 1}}}},
        {"filters": LISTED},
    ],
)
def test_another_edit_does_not_excuse_a_file_that_shrank(project, edit):
    project.write("gone.txt", users(1))
    project.write("other.jsonl", numbered_chats(3, start=50))
    drift(project, ROWS)
    assert drift(project, ROWS[:10], **edit) == "fail"


def test_an_earlier_edit_that_changed_no_row_excuses_nothing(project):
    drift(project, ROWS)
    drift(project, source={"limit": 1000})
    assert drift(project, ROWS[:10], source={"limit": 1000}) == "fail"


def test_rows_that_an_unchanged_filter_starts_to_catch_are_lost(project):
    filters = LISTED | {"where": {"score": {"min": 0}}}
    project.write("gone.txt", users(20))
    drift(project, ROWS, filters=filters)
    project.write("gone.txt", users(21))
    rows = [row | {"score": -1} for row in ROWS[:35]] + ROWS[35:]
    assert drift(project, rows, filters=filters) == "fail"


@pytest.mark.parametrize(
    ("rows", "edit", "expected"),
    [(ROWS[:10], {}, "fail"), (ROWS, {"filters": {"where": {"score": {"min": 35}}}}, "pass")],
)
def test_after_a_build_of_an_earlier_release(project, rows, edit, expected):
    drift(project, ROWS)
    (project.output / ".baselines.json").unlink()
    path = project.output / "latest" / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["recipe"]["sources"][0]["screen"] = {"secrets": "flag"}
    path.write_text(json.dumps(manifest))
    assert drift(project, rows, **edit) == expected


def test_rows_that_are_held_out_are_not_lost(project):
    drift(project, ROWS)
    named = [row | {"split": "test" if row["score"] >= 10 else "train"} for row in ROWS]
    assert drift(project, named) == "pass"
    assert len(Build(project.output / "latest").rows("test")) == 30


@pytest.mark.parametrize(("checks", "expected"), [({}, "warn"), ({"drift": {"fail": 0.5}}, "fail")])
def test_a_source_that_grows_fails_only_a_stated_threshold(project, checks, expected):
    sources = [SOURCE | {"path": "data.jsonl"}, "other.jsonl"]
    for count in (1, 200):
        project.write("other.jsonl", numbered_chats(count, start=50))
        status = drift(project, ROWS, sources=sources, checks=checks)
    assert status == expected


@pytest.mark.parametrize("content", ["", "{}", None])
def test_an_unreadable_previous_manifest_blocks(project, content):
    drift(project, ROWS)
    manifest = project.output / "latest" / "manifest.json"
    manifest.unlink() if content is None else manifest.write_text(content)
    assert drift(project, ROWS[:2]) == "fail"
    assert drift(project, checks={"drift": {"fail": 1}}) == "warn"
