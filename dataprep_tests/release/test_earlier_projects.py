"""A whole project as each earlier release left it, with its cache and its Dagster instance.

A release made all of its archive from made-up rows, so its builds are the oracle:

    curated   Built, pinned, and built again with another `cap`. It uses every step of curation.
    packed    Alpaca's layout and raw text, mixed by trained tokens.
    pairs     Preference pairs.
    votes     Labelled completions. Then line 9 was added, which is cut off and blocked a run.
    support   Since 0.2: logs, a flagged phone, `annotate`, `exclude_from`, review and `push`.
"""

import tarfile

import pytest

from dataprep_assets import open_build
from dataprep_tests.browser.visiting import browsing
from dataprep_tests.release.stored import STORED
from dataprep_tests.reports.asking import ask, say
from dataprep_tests.support import ROOT, Build, dataprep, read_lines

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True, params=["0_1", "0_2"])
def release(request, project, monkeypatch):
    with tarfile.open(STORED / f"release_{request.param}.tar.xz") as archive:
        archive.extractall(project.folder, filter="data")
    monkeypatch.chdir(project.folder)
    return request.param


def builds_of(project, name):
    """Make this the project's recipe, and give its builds in order."""
    project.recipe, output = project.folder / f"{name}.yaml", project.folder / "output" / name
    return [Build(output / "builds" / line["id"]) for line in read_lines(output / "history.jsonl")]


@pytest.mark.parametrize("name", ["curated", "packed", "pairs", "votes"])
def test_its_build_is_whole_and_its_recipe_gives_the_same_rows(project, name):
    old = builds_of(project, name)[-1]
    assert "is whole" in say("verify", old.folder) and not ask("inspect", old.folder)["problems"]
    opened = open_build(old.folder)
    assert (len(opened.examples()), len(opened.rejects())) == (
        len(old.provenance),
        len(old.rejects),
    )

    project.write("votes.jsonl", (project.folder / "votes.jsonl").read_text().rpartition("{")[0])
    new = project.build()
    for split in old.manifest["splits"]:
        assert new.rows(split) == old.rows(split)
    assert (new.provenance, new.reasons()) == (old.provenance, old.reasons())
    assert "0 gained, 0 lost, 0 changed" in say("diff", "-r", project.recipe)


def test_reports_read_it_before_any_new_run(project):
    first, second = builds_of(project, "curated")
    recipe = "-r", project.recipe
    assert "cap: 18 -> 20" in say("diff", *recipe)
    assert "rejected as duplicate" in say("why", "chats.jsonl:31", *recipe)
    found = ask("find", "file=threads.csv", "row=3", "--all", *recipe)
    assert [build["build"] for build in found] == [second.folder.name, first.folder.name]
    assert [found[1]["matches"][0][side] for side in ("prompt", "answer")] == ["… user Hi", "Hello"]
    with browsing(project) as site:
        assert site.get("/rows", reason="duplicate").rows == [31]


def test_its_blocked_run_still_explains_its_rejects(release):
    assert "rejected as invalid_json" in say("why", "votes.jsonl:9", "-r", "votes.yaml")
    fate = {"0_1": "`dataprep run` brings back", "0_2": "held: nothing rejected it"}[release]
    assert fate in say("why", "votes.jsonl:1", "-r", "votes.yaml")


@pytest.mark.parametrize("release", ["0_2"], indirect=True)
def test_a_recipe_that_leaked_stops_and_the_changelogs_steps_give_its_rows(project):
    (old,), scored = builds_of(project, "support"), (project.folder / "scored.txt").read_text()
    assert "is whole" in say("verify", "pushed")
    assert [v.check for v in project.run().verdicts if v.status == "fail"] == ["personal_data"]

    steps = "screen: {secrets: flag, personal_data: flag}", "drop_prefixes: false"
    assert all(f"`{step}`" in (ROOT / "CHANGELOG.md").read_text() for step in steps)
    project.write("support.yaml", project.recipe.read_text() + "\n".join(steps))
    new = project.build()
    assert (new.rows(), new.provenance) == (old.rows(), old.provenance)
    assert new.reasons() == old.reasons() == dict.fromkeys((4, 5, 6), "filtered")
    assert (project.folder / "scored.txt").read_text() == scored
    assert f"Build {new.folder.name} " in say("verify", "pushed")


def test_a_run_adds_to_its_dagster_history_and_gc_frees_only_what_is_old(project, release):
    import dagster as dg

    def history():
        with dg.DagsterInstance.from_config(str(project.folder / ".dataprep/dagster")) as instance:
            made = instance.fetch_materializations(dg.AssetKey(["curated", "training_set"]), 9)
            runs = [(run.run_id, run.is_success) for run in instance.get_runs()]
            return runs, [record.run_id for record in made.records]

    (pinned, _), (runs, made) = builds_of(project, "curated"), history()
    successes, cache = {"0_1": (5, "recipes/curated/shards"), "0_2": (6, "cache")}[release]
    assert [success for _, success in runs] == [False, *[True] * successes] and len(made) == 2
    old_shards = set((project.folder / ".dataprep" / cache).rglob("*.*"))

    done = dataprep("run", project.recipe, "--workers", 1, cwd=project.folder)
    assert done.returncode == 0, done.stderr
    kept = ask("gc", project.recipe, "--keep", 0)["builds_kept"]
    assert (kept.pop(pinned.folder.name), *kept.values()) == ("pinned", "latest")
    freed = {not shard.exists() for shard in old_shards}
    assert freed == ({True} if release == "0_1" else {True, False})  # 0.2's recipes share a cache.
    (newest, *runs_now), made_now = history()
    assert (runs_now, made_now) == (runs, [newest[0], *made])
