"""`dataprep verify` passes a whole build wherever it is, and nothing else."""

import json
import shutil
from functools import partial

import fsspec
import pyarrow as pa
import pytest
import xxhash
from typer.testing import CliRunner

from dataprep_assets import DataprepError
from dataprep_assets.checks.verify import verify
from dataprep_assets.cli import app
from dataprep_tests.release.stored import STORED
from dataprep_tests.reports.asking import ask, say
from dataprep_tests.support import Project, chat, numbered_chats
from dataprep_tests.tokenization.labelling import user

DATA = "train/data-00000-of-00001.arrow"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("built"))
    return project.build([*numbered_chats(30), chat("Why?", "")], validation=0.2).folder


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built, tmp_path / "elsewhere")


def problems(folder):
    return [f"{problem.position}: {problem.detail}" for problem in verify(folder).problems]


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_bytes())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_a_copy_is_whole_with_no_recipe(built, copy):
    (copy / "train" / "cache-0123.arrow").write_bytes(b"what a trainer leaves")
    assert f"Build {built.name} at {copy} is whole: 30 examples" in say("verify", copy)
    assert ask("verify", built.parent.parent)["id"] == built.name


@pytest.mark.parametrize("stored", sorted(STORED.glob("format_*")), ids=lambda path: path.name)
def test_a_build_of_an_earlier_release_is_whole(stored):
    assert problems(stored / "published" / "latest") == []


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (numbered_chats(1), {}),
        (
            [{"prompt": "Q", "chosen": "A"}],
            {"source": {"format": "prompt", "keep_columns": "chosen"}},
        ),
        (numbered_chats(9), {"packing": True, "max_length": 99, "exports": ["parquet"]}),
        ([{"prompt": "Q", "chosen": "A", "rejected": "B"}], {}),
        ([{"prompt": [user("Q", name="guest")], "chosen": "A", "rejected": "B"}], {}),
    ],
)
def test_each_kind_is_whole_and_passes_for_no_other(project, rows, settings):
    folder = project.build(rows, **settings).folder
    assert problems(folder) == []
    own = json.loads((folder / "manifest.json").read_bytes())["kind"]
    for other in {"sft", "packed", "preference", "prompt"} - {own}:
        edit_manifest(folder, partial(dict.update, kind=other))
        assert f"not those of the kind `{other}`" in problems(folder)[0]


def test_a_pushed_root_stands_for_the_build_that_it_points_at(built, tmp_path):
    remote, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    remote.put(f"{built}/", f"{root}/builds/{built.name}", recursive=True)
    remote.pipe(f"{root}/latest.json", json.dumps({"id": built.name}).encode())
    try:
        assert ask("verify", root)["location"] == f"{root}/builds/{built.name}"
        remote.rm(f"{root}/builds/{built.name}/{DATA}")
        assert problems(root) == [f"{DATA}: it is missing"]
    finally:
        remote.rm(root, recursive=True)


def test_any_file_that_is_changed_cut_or_missing_is_named(copy):
    names = [file["name"] for file in json.loads((copy / "manifest.json").read_bytes())["files"]]
    assert DATA in names and "tokenizer/tokenizer.json" in names
    for name in names:
        whole = (copy / name).read_bytes()
        for damaged in (whole[:-1] + bytes([whole[-1] ^ 1]), whole[:-1], None):
            (copy / name).unlink() if damaged is None else (copy / name).write_bytes(damaged)
            assert [problem.file for problem in verify(copy).problems] == [name]
        (copy / name).write_bytes(whole)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda m: m["files"].pop(0), "its list of files is not that of build"),
        (lambda m: m.update(id="0" * 16), "its list of files is not that of build"),
        (lambda m: m["files"][0].update(name="../x"), "outside the build"),
        (lambda m: m["splits"].pop("validation"), "its splits leave out validation/"),
        (lambda m: m["splits"]["train"].update(examples=1), "it states 1 examples in train"),
        (lambda m: m["splits"]["train"].update(rows=1), "it states 1 rows in train"),
        (lambda m: m["splits"]["train"].update(trained_tokens=1), "it states 1 trained tokens"),
        (lambda m: m["splits"]["train"]["data"][0].update(rows=1), "rows of the 1 stated"),
        (lambda m: m["sources"]["data"]["splits"]["train"].update(tokens=1), "from `data`"),
        (lambda m: m["sources"]["data"].update(rejected={}), "0 `empty_labels` rejects"),
        (lambda m: m["columns"].pop("labels"), "its columns are not those of the manifest"),
        (lambda m: [own.update(max_length=9) for own in (m, m["recipe"])], "longer than 9 tokens"),
        (lambda m: m.update(max_length=4096), "its `max_length` is not that of its recipe"),
        (lambda m: m.update(name="other"), "its `name` is not that of its recipe"),
        (lambda m: m["sources"]["data"].update(rows_kept=31), "states 31 of 31 rows of `data`"),
        (lambda m: m["sources"]["data"].update(rows_kept=29), "the provenance names 30"),
        (lambda m: m["sources"]["data"].update(files=[]), "`data` lacks its file data.jsonl"),
        (lambda m: m["tokenizer"].update(vocab_size=9), "an id that the tokenizer lacks"),
        (lambda m: m["verdicts"][0].update(status="fail"), "it records that `readable` failed"),
    ],
)
def test_a_manifest_that_disagrees_with_its_files(copy, change, expected):
    edit_manifest(copy, change)
    assert expected in "\n".join(problems(copy))


def test_wrong_labels_are_found_under_right_checksums(copy):
    table = pa.ipc.open_stream((copy / DATA).read_bytes()).read_all()
    sevens = pa.array([[7] * len(row) for row in table["labels"].to_pylist()], table[1].type)
    with pa.ipc.new_stream(str(copy / DATA), table.schema) as writer:
        writer.write_table(table.set_column(1, "labels", sevens))
    content = (copy / DATA).read_bytes()

    def sign(manifest):
        for file in manifest["files"] + manifest["splits"]["train"]["data"]:
            if file["name"] == DATA:
                file.update(size=len(content), checksum=xxhash.xxh3_128_hexdigest(content))
        listed = json.dumps([manifest["files"]], separators=(",", ":")).encode()
        manifest["id"] = xxhash.xxh3_128_hexdigest(listed)[:16]

    edit_manifest(copy, sign)
    assert problems(copy)[0] == f"{DATA}:1: a label is not its token's id"


def test_the_exit_status(copy):
    (copy / DATA).unlink()
    result = CliRunner().invoke(app, ["verify", str(copy)])
    assert result.exit_code == 1 and f"{DATA}: it is missing" in result.stdout
    (copy / "manifest.json").write_text("")
    with pytest.raises(DataprepError, match="is not a build"):
        verify(copy)


def test_a_run_writes_a_deleted_manifest_again(project):
    folder = project.build(numbered_chats(2)).folder
    edit_manifest(folder, partial(dict.update, kind="packed"))
    assert "delete its manifest.json" in CliRunner().invoke(app, ["verify", str(folder)]).output
    (folder / "manifest.json").unlink()
    assert problems(project.build().folder) == []
