"""Where images are read from, and what an edit of one redoes."""

import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep_assets import load_recipe
from dataprep_assets.errors import RecipeError
from dataprep_assets.images import originals, references
from dataprep_assets.pipeline.errors import Staleness
from dataprep_assets.pipeline.planner import Planner
from dataprep_assets.pipeline.stages.conversations import CONVERSATIONS
from dataprep_assets.pipeline.state import State
from dataprep_tests.images.drawing import noise, saved, showing
from dataprep_tests.support import chat

ASSET = CONVERSATIONS.of("data")


def stored(project):
    """The record, and for each row its reject's detail or the ids of its images."""
    record, store = project.materialize(ASSET), State(load_recipe(project.recipe)).store
    rows = [row for _, table in record.tables(store) for row in table.to_pylist()]
    assert all(not row["messages"] and not row["fields"] for row in rows if row["reason"])
    return record, [
        row["detail"] or [image["id"] for m in row["messages"] for image in m["images"] or ()]
        for row in rows
    ]


@pytest.fixture
def decoded(monkeypatch):
    """The bytes of each image that is decoded."""
    seen, clean = [], originals.clean
    monkeypatch.setattr(originals, "clean", lambda data: seen.append(data) or clean(data))
    return seen


def test_a_bad_file_costs_its_row_and_none_outside_the_folder_is_read(project, decoded):
    outside = project.write("private.png", saved(noise(9)))
    good = project.write("set/img/a.png", saved(noise()))
    project.write("set/page.jpg", "<html>")
    (project.folder / "set/link.png").symlink_to(outside)
    os.mkfifo(project.folder / "set/pipe.png")
    os.truncate(project.write("set/huge.png", b""), 65 << 20)
    faults = {
        "gone.png": "'gone.png' does not exist",
        "page.jpg": "'page.jpg' is none of JPEG",
        "../private.png": "leads out of the folder",
        str(outside): "leads out of the folder",
        "link.png": "leads out of the folder",
        "https://me:pw@a.example/b.png?key=1": "'https://a.example/b.png' is a web address",
        "pipe.png": "is no file",
        "huge.png": "is larger than 64 MiB",
        "a\0.png": "is no path",
        "n" * 300: "cannot be read",
    }
    names = ["img/a.png", "img\\a.png", f"file://{good}", *faults]
    rows = [showing([name]) | {"id": 1} for name in names] + [chat("<image>\nHi", "Yo")]
    project.write("set/data.jsonl", rows)
    project.configure(source={"path": "set/data.jsonl", "keep_columns": "id"})
    record, (first, *found) = stored(project)
    assert found[:2] == [first, first]
    for detail, wanted in zip(found[2:], [*faults.values(), "and its images 0"], strict=True):
        assert wanted in detail
    assert record.reasons == {"invalid_image": len(faults) + 1}
    assert decoded == [good.read_bytes(), b"<html>"]


def test_paths_start_at_the_image_folder_or_at_each_file(project):
    for seed, folder in enumerate(("a", "b", "photos")):
        project.write(f"{folder}/1.png", saved(noise(seed)))
        project.write(f"{folder}/rows.jsonl", [showing(["1.png"])])
    source = {"name": "data", "path": ["a/rows.jsonl", "b/rows.jsonl"]}
    a, b = stored(project.configure(source=source))[1]
    c, d = stored(project.configure(source=source | {"image_folder": "photos"}))[1]
    assert a != b != c == d != a
    with pytest.raises(RecipeError, match="`image_folder` of `data`"):
        stored(project.configure(source=source | {"image_folder": "fotos"}))


def test_bytes_in_parquet_are_the_images_that_files_are(project, decoded):
    data = [saved(noise()), saved(noise().convert("RGBA")), b"junk"]
    rows = [showing([{"bytes": one, "path": "elsewhere.png"}]) for one in (*data, data[1])]
    pq.write_table(pa.Table.from_pylist(rows), project.folder / "data.parquet")
    project.write("a.bmp", saved(noise(), "BMP"))
    project.configure(
        [showing(["a.bmp"])], {"name": "data", "path": ["data.jsonl", "data.parquet"]}
    )
    record, (file, plain, clear, junk, again) = stored(project)
    assert file == plain == clear == again
    assert junk.startswith("an image in the row is none of")
    assert record.repairs == {"image_converted": 1, "image_flattened": 2}
    assert decoded[1:] == data


def test_a_shard_holds_few_images_and_all_records_of_a_row(project, monkeypatch):
    monkeypatch.setattr(references, "SHARD_IMAGES", 4)
    project.write("a.png", saved(noise()))
    project.write("thrice.py", "def records(row):\n    return [row] * 3\n")
    project.configure([showing(["a.png"])] * 4, {"transform": "thrice:records"})
    record, store = stored(project)[0], State(load_recipe(project.recipe)).store
    rows = [table["row"].to_pylist() for _, table in record.tables(store)]
    assert rows == [[1] * 3, [2] * 3, [3] * 3 + [4] * 3]


def test_an_edited_image_makes_its_source_due_and_few_are_decoded_again(project, decoded):
    for seed in range(200):
        project.write(f"{seed}.png", saved(noise(seed, (4, 4))))
    project.configure([showing([f"{seed}.png"]) for seed in range(201)])

    def looked():
        plan = Planner(load_recipe(project.recipe), lambda _: "").plan_refresh()
        return plan.assets.get(ASSET) is Staleness.FILES, plan.inputs

    before = stored(project)[1]
    assert (len(decoded), looked()[0]) == (200, False)
    seen = {looked()[1]}
    for name in ("7.png", "200.png"):
        project.write(name, saved(noise(len(seen) + 500)))
        assert looked()[0]
        seen.add(looked()[1])
    after = stored(project)[1]
    assert len(seen) == 3
    assert [n for n in range(201) if before[n] != after[n]] == [7, 200]
    assert (len(decoded) < 400, looked()[0]) == (True, False)


def test_files_that_share_a_shard_have_their_own_folders(project):
    for number, name in enumerate("ab"):
        project.write(f"set/{name}/x.png", saved(noise(number)))
        project.write(f"set/{name}/rows.jsonl", [chat("Hi", "Yo"), showing(["x.png"])])
    project.configure(sources=[{"name": "data", "path": "set"}])
    record, (_, first, _, second) = stored(project)
    assert len(record.outputs) == 1 and len({*first, *second}) == 2 and len(first) == 1


@pytest.mark.parametrize("source", [{"image_folder": "now"}, {"path": "now/rows.jsonl"}])
def test_a_link_that_leads_to_other_images_makes_its_source_due(project, source):
    rows, link = [showing(["a.png"])], project.folder / "now"
    for seed in range(2):
        project.write(f"v{seed}/a.png", saved(noise(seed)))
    os.link(project.write("v0/rows.jsonl", rows), project.folder / "v1/rows.jsonl")
    link.symlink_to("v0")
    before = stored(project.configure(rows, {"name": "data"} | source))[1]
    assert not is_due(project.recipe)
    link.unlink()
    link.symlink_to("v1")
    assert is_due(project.recipe)
    assert stored(project)[1] != before


def test_a_copy_of_a_project_watches_its_own_images(project, tmp_path_factory):
    project.write("a.png", saved(noise()))
    stored(project.configure([showing(["a.png"])]))
    copy = shutil.copytree(project.folder, tmp_path_factory.mktemp("copy") / project.folder.name)
    recipe = load_recipe(copy / project.recipe.name)
    before = Planner(recipe, lambda _: "").inputs()
    (copy / "a.png").write_bytes(saved(noise(1)))
    assert Planner(recipe, lambda _: "").inputs() != before


def is_due(recipe):
    plan = Planner(load_recipe(recipe), lambda _: "").plan_refresh()
    return plan.assets.get(ASSET) is Staleness.FILES
