"""One run mends any damage to what it stored, and a mistake is refused before any work."""

import shutil

import pytest

from dataprep_assets import RecipeError, run
from dataprep_tests.release.stored import STORED
from dataprep_tests.support import Project, numbered_chats

pytestmark = pytest.mark.slow

BYTES = STORED / "format_1" / "bytes"
DAMAGE = {
    "emptied": lambda whole: b"",
    "zeroed": lambda whole: bytes(len(whole)),
    "digits changed": lambda whole: whole.replace(b"20", b"19"),
}
GOOD = numbered_chats(20)


@pytest.mark.parametrize("damage", DAMAGE)
def test_one_run_mends_every_file_of_the_cache_and_of_the_build(project, damage):
    build = project.build(
        GOOD, exports="parquet", dedup="near", tokenizer=BYTES, chat_template="chatml"
    )
    unlisted = {"manifest.json", "README.md"}
    data = {p: p.read_bytes() for p in build.folder.rglob("*.*") if p.name not in unlisted}
    for path in [*data, *(project.folder / ".dataprep").rglob("*")]:
        if path.is_file():
            path.write_bytes(DAMAGE[damage](path.read_bytes()))
    mended = project.build()
    assert (mended.folder, mended.manifest) == (build.folder, build.manifest)
    assert {path: path.read_bytes() for path in data} == data


def test_counts_that_were_altered_in_a_receipt_are_not_believed(project):
    build = project.build(GOOD)
    for path in project.folder.glob(".dataprep/cache/*.json"):
        path.write_bytes(path.read_bytes().replace(b'"rows":20', b'"rows":19'))
    assert project.build().folder == build.folder


@pytest.mark.parametrize("name", ["README.md", "manifest.json"])
def test_an_emptied_card_or_manifest_is_written_again(project, name):
    build = project.build(GOOD)
    (build.folder / name).write_bytes(b"")
    assert project.build().folder == build.folder
    assert build.manifest["id"] in (build.folder / name).read_text()


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_the_card_of_a_moved_project_names_its_new_folder(tmp_path, move):
    old, new = Project(tmp_path / "old"), Project(tmp_path / "new")
    old.build(GOOD)
    move(old.folder, new.folder, **{"symlinks": True} if move is shutil.copytree else {})
    build = new.build()
    card = (build.folder / "README.md").read_text()
    assert build.result.unchanged and str(build.folder) in card and str(old.folder) not in card


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("runs.db", lambda whole: b"not a database" * 99),
        ("**/*.db", lambda whole: b""),
        ("runs/*-*.db", lambda whole: b"not a database" * 99),
        ("runs/index.db", lambda whole: whole[:4096] + b"\xff" * (len(whole) - 4096)),
    ],
)
def test_a_damaged_history_of_runs_blocks_no_build(project, name, damage):
    first = run(project.configure(GOOD).recipe, workers=1)
    paths = list(project.folder.glob(f".dataprep/dagster/history/{name}"))
    assert paths
    for path in paths:
        path.write_bytes(damage(path.read_bytes()))
    second = run(project.recipe, workers=1)
    assert (second.published, second.errors, second.build_id) == (True, [], first.build_id)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"exports": "parqet"}, "There is no export `parqet`"),
        ({"source": {"repeat": 4294967297}}, "repeat: should be less than"),
        ({"source": {"repeat": "inf"}}, "repeat: should be"),
        ({"source": {"limit": 2**70}}, "limit: should be less than"),
        ({"max_length": 2**32 + 5}, "max_length: should be less than"),
    ],
)
def test_a_mistake_is_refused_before_any_row_is_read(project, settings, message):
    with pytest.raises(RecipeError, match=message):
        project.configure(GOOD, **settings).run()
    assert not list(project.folder.rglob("*.arrow"))


def test_more_repeats_than_can_be_held_are_refused(project):
    with pytest.raises(RecipeError, match="asks for 600,000,000 examples"):
        project.configure(numbered_chats(600), {"repeat": 1_000_000}).run()
