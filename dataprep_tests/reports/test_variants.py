"""The commands and the browser, on a recipe with variants."""

import re

import pytest

from dataprep_assets import load_recipe
from dataprep_assets.api import execute
from dataprep_assets.cli.run_summary import print_result
from dataprep_tests.browser.visiting import browsing
from dataprep_tests.memory_instance import open_in_memory
from dataprep_tests.reports.asking import ask, say
from dataprep_tests.support import LENIENT, Build, Project, chat, numbered_chats

pytestmark = pytest.mark.slow

VARIANTS = {"short": {"max_length": 64}, "small": {"budget": {"rows": 2}}}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    data = [chat("A long one", "and so on " * 30), *numbered_chats(4)]
    project = Project(tmp_path_factory.mktemp("variants"))
    return project, project.configure(data, variants=VARIANTS, checks=LENIENT).run()


def test_a_run_ends_with_the_variants_side_by_side(built, capsys):
    print_result(result := built[1])
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    trained = {}
    for name, each in ({"(recipe)": result} | result.variants).items():
        build = Build(each.build)
        labels = [label for row in build.rows() for label in row["labels"]]
        trained[name] = {place["row"] for place in build.provenance}
        numbers = (
            len(build.rows()),
            len(labels),
            len(labels) - labels.count(-100),
            len(trained[name]),
        )
        assert [name, *map(str, numbers), "data", "100%"] in lines[-4:]
    assert lines[-1][-1] == f"{len(set.intersection(*trained.values()))}."


def test_why_show_diff_and_find_know_them(built, monkeypatch):
    monkeypatch.chdir(built[0].folder)
    answer = ask("why", "data.jsonl:1")
    assert answer["fates"][0]["fate"] == "kept"
    assert answer["variants"]["short"]["fates"][0]["reason"] == "overlength"
    assert "of the variant short\n  data: rejected as overlength" in say("why", "data.jsonl:1")
    assert ask("why", "data.jsonl:1", "--variant", "short") == answer["variants"]["short"]
    assert ask("show", "--row", 1, "--variant", "short")[0]["reason"] == "overlength"
    assert "overlength" in say("find", "A long one", "--variant", "short")
    difference = ask("diff", "latest", "short")
    assert [row["row"] for row in difference["rows"]["lost"]["first"]] == [1]
    assert "max_length" in [change["name"] for change in difference["changes"]]


def test_the_browser_stays_with_a_variant_and_compares_it(built):
    with browsing(built[0]) as site:
        assert site.get("/rows", fate="kept").rows == [1, 2, 3, 4, 5]
        assert site.get("/rows", fate="kept", variant="short").rows == [2, 3, 4, 5]
        overview = site.get("/", variant="short")
        assert all("variant=short" in link for link in overview.links("/rows?"))
        (counted,) = (link for link in overview.links("/rows?") if "data_tokens" in link)
        assert site.get(counted).rows == [1]
        assert site.row(1, variant="short").tokens("over")
        compared = site.get("/diff", variant="short")
        assert re.search(r"1 lost", compared.text)
        assert "A long one" in site.get(compared.links("/row?")[0]).text
        assert site.request("GET", "/?variant=other").status == 400


def test_gc_keeps_what_each_needs_and_a_deletion_waits_for_all(project, monkeypatch):
    def holding(text):
        files = (*project.output.rglob("*"), *project.folder.glob(".dataprep/cache/*"))
        return [path for path in files if path.is_file() and text in path.read_bytes()]

    monkeypatch.chdir(project.folder)
    data = [row | {"user": f"user-{n}"} for n, row in enumerate(numbered_chats(5))]
    settings = {
        "filters": {"exclude_from": {"user": "gone.txt"}},
        "source": {"keep_columns": "user"},
    }
    project.write("gone.txt", "")
    project.configure(data, variants=VARIANTS, **settings).run()
    project.write("gone.txt", "user-3\n")
    execute(load_recipe(project.recipe, "short"), 1, opener=open_in_memory)
    assert "has to come first" in say("gc")

    del (variants := dict(VARIANTS))["small"]
    result = project.configure(variants=variants, **settings).run()
    done, former = ask("gc"), project.output / "variants" / "small"
    assert list(done["builds_kept"]) == [
        result.build_id,
        f"short/{result.variants['short'].build_id}",
    ]
    assert len(done["builds_removed"]) == 2
    assert f"the builds in {former}" in done["deletion"]["remains"]
    assert all(former in path.parents for path in holding(b"What follows 3?") + holding(b"user-3"))
    again = project.run()
    assert [r.rows_tokenized for r in (again, again.variants["short"])] == [{"data": 0}] * 2
