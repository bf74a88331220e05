"""Pushing to a folder, which takes the same steps as pushing to any other file system."""

import json
import os
import re
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem

from dataprep_assets import DataprepError, RecipeError, load_recipe, open_build
from dataprep_assets.checks.verify import verify
from dataprep_assets.cli.commands.push import command
from dataprep_assets.delivery.push import destinations_for, push_to_each
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.pipeline.stages.remote_copy import REMOTE_COPY
from dataprep_tests.builds.samples import snippets
from dataprep_tests.support import Build, Project, chat, numbered_chats, verdict

ROWS = [row | {"customer": f"customer-{n}"} for n, row in enumerate(numbered_chats(8))]
BAD_ROW = {"messages": "a private remark"}
SETTINGS = {"checks": {"rejected_rows": {"fail": 0.5}}, "validation": 0.3}


def pushed(project, url=None, *include, public=False):
    recipe = load_recipe(project.recipe)
    url = url and str(url)
    return push_to_each(recipe, destinations_for(recipe, url, project.folder, include, public))[0]


def pointer(remote):
    return json.loads((remote / "latest.json").read_text())["id"]


def contents(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


@pytest.fixture
def built(project):
    return project.build([*ROWS, BAD_ROW], {"keep_columns": "customer"}, **SETTINGS)


def test_the_data_goes_and_what_is_private_stays_unless_asked_for(project, built):
    remote, home = project.folder / "remote", contents(built.folder)
    copy = Path(pushed(project, remote).url)
    assert copy == remote / "builds" / pointer(remote) == remote / "builds" / built.folder.name
    sent = contents(copy)
    assert home.keys() - sent.keys() == {"rejected.jsonl", "findings.parquet"} & home.keys()
    changed = {name for name in sent if sent[name] != home[name]}
    assert changed == {"README.md", "manifest.json", "provenance.parquet"}
    bare = [{k: v for k, v in place.items() if k != "customer"} for place in built.provenance]
    assert pq.read_table(copy / "provenance.parquet").to_pylist() == bare
    assert b"private remark" in home["manifest.json"]
    assert [name for name in sent if b"private remark" in sent[name]] == []
    assert b"rejected.jsonl`" not in sent["README.md"].split(b"## Files")[1]

    pushed(project, remote, "rejects", "findings", "kept_columns")
    assert (Build(copy).rejects, Build(copy).provenance) == (built.rejects, built.provenance)
    pushed(project, remote)
    assert contents(copy) == sent


def test_the_card_names_no_local_path_and_its_lines_fetch_the_copy(project, built, monkeypatch):
    held_out = project.write("held/out_set.jsonl", [chat("What is unrelated?", "This.")])
    source = {"path": project.folder / "data.jsonl"}
    tokenizer = built.folder / "tokenizer"
    build = project.build(source=source, tokenizer=tokenizer, decontaminate=held_out, **SETTINGS)
    copy = Path(pushed(project, project.folder / "remote").url)
    card = (copy / "README.md").read_text().replace("\\", "")
    assert "out_set.jsonl" in card
    assert project.folder.name not in card

    import fsspec

    url = pushed(project, f"memory://{project.folder.name}").url
    (copy / "README.md").write_bytes(fsspec.filesystem("memory").cat_file(f"{url}/README.md"))
    monkeypatch.chdir(project.folder / "held")
    lines = snippets(type("Copy", (), {"folder": copy}))
    exec(lines["Download"], {})
    exec(lines["Load"].split("tokenizer =")[0].replace("from transformers", "#"), names := {})
    assert names["data"]["train"].to_list() == build.rows()


@pytest.mark.slow
def test_no_file_of_a_copy_names_a_local_folder_or_a_filtered_value(built, tmp_path, monkeypatch):
    project, data = Project(tmp_path / "own"), Project(tmp_path / "Ann Lee")
    mail = chat("Who is it?", "It is ann@acme.org.")
    files = [data.write("a/x.jsonl", [*ROWS, BAD_ROW]), data.write("b/x.jsonl", [ROWS[0], mail])]
    monkeypatch.setenv("MODEL", str(built.folder / "tokenizer"))
    template = data.write("t.jinja", (built.folder / "tokenizer/chat_template.jinja").read_text())
    held_out = data.write("e.jsonl", [chat("What is unrelated to all of that?", "This one is.")])
    project.build(
        source={"path": files},
        tokenizer="${MODEL}",
        chat_template=template,
        system_prompt="/no_think /brief",
        decontaminate=f"file://{held_out}",
        screen={"personal_data": "flag"},
        dedup="exact",
        filters={"exclude": {"customer": "customer-3"}, "drop_matching": "Ann Lee"},
        output=data.folder / "output",
        **SETTINGS,
    )
    for include in [("rejects", "findings"), ()]:
        copy = Path(pushed(project, tmp_path / "remote", *include).url)
        sent = contents(copy)
        assert [name for name in sent if re.search(b"Ann(.|%20)Lee", sent[name])] == []
        assert tmp_path.name.encode() not in sent["manifest.json"] + sent["README.md"]
        assert b"customer-3" not in sent["manifest.json"]
        assert b"/no_think /brief" in sent["manifest.json"]
        assert verify(copy).passed
        opened = open_build(copy)
        assert set(opened.examples()["file"]) == {"a/x.jsonl", "b/x.jsonl"}
        if include:
            assert "same as a/x.jsonl:1 (x)" in set(opened.rejects()["detail"])
            assert list(opened.findings()["file"]) == ["b/x.jsonl"]
    for table in (opened.rejects, opened.findings):
        with pytest.raises(DataprepError, match="was copied without"):
            table()


def test_a_push_that_stops_at_any_file_keeps_the_pointer_and_resumes(project, built, monkeypatch):
    remote, put = project.folder / "remote", LocalFileSystem.put_file
    pushed(project, remote)
    newer = project.build(ROWS[:-1], **SETTINGS)
    copy, sent = remote / "builds" / newer.folder.name, []

    def put_one_then_fail(files, local, path, **options):
        if len(sent) > done:
            Path(path).write_bytes(Path(local).read_bytes()[:5])
            raise OSError("No space left on device")
        sent.append(path)
        put(files, local, path, **options)

    monkeypatch.setattr(LocalFileSystem, "put_file", put_one_then_fail)
    for done in range(99):  # noqa: B007 (the function above reads it)
        try:
            pushed(project, remote)
            break
        except DataprepError as error:
            assert "No space left" in str(error)
        assert pointer(remote) == built.folder.name
        if (copy / "dataset_dict.json").exists():
            assert contents(copy / "train") == contents(newer.folder / "train")
    assert pointer(remote) == newer.folder.name
    assert len(sent) == len(set(sent)) == len(contents(copy)) + 1 > 10


def test_a_file_that_arrives_changed_leaves_the_pointer_and_one_that_changed_later_is_mended(
    project, built, monkeypatch
):
    remote = project.folder / "remote"
    with monkeypatch.context() as patch:
        patch.setattr(LocalFileSystem, "put_file", lambda _, a, b: Path(b).write_bytes(b"?"))
        with pytest.raises(DataprepError, match="does not read back"):
            pushed(project, remote)
    assert not (remote / "latest.json").exists()
    (data,) = Path(pushed(project, remote).url).glob("train/*.arrow")
    right = data.read_bytes()
    data.write_bytes(right[::-1])
    assert pushed(project, remote).files_sent == 1
    assert data.read_bytes() == right


def test_what_must_not_be_pushed_is_refused(project, built, tmp_path):
    remote = project.folder / "remote"
    pushed(project, remote)
    other = Project(tmp_path / "other").configure(ROWS, name="other")
    with pytest.raises(DataprepError, match="no build to push"):
        pushed(other, remote)
    other.build()
    with pytest.raises(DataprepError, match="another recipe, `test`"):
        pushed(other, remote)
    for arguments, message in [
        ((None,), "Give a URL"),
        ((project.output,), "own `output`"),
        ((remote, "secrets"), "'rejects', 'findings' or 'kept_columns'"),
        (("hf://owner/model",), "hf://datasets/<owner>/<name>"),
    ]:
        with pytest.raises(RecipeError, match=message):
            pushed(project, *arguments)
    with pytest.raises(RecipeError, match="`public` is for the Hub"):
        pushed(project, remote, public=True)
    with pytest.raises(DataprepError, match="Cannot push to nosuch://host/x: Protocol not known"):
        pushed(project, "nosuch://user:password@host/x")
    lacking = built.manifest | {"files": built.manifest["files"][:-1]}
    (built.folder / "manifest.json").write_text(json.dumps(lacking))
    with pytest.raises(DataprepError, match=r"manifest\.json is damaged, so nothing was pushed"):
        pushed(project, remote)
    (built.folder / "manifest.json").write_text(json.dumps(built.manifest))
    os.truncate(next(built.folder.glob("train/*.arrow")), 99)
    with pytest.raises(DataprepError, match="is damaged, so nothing was pushed"):
        pushed(project, remote)


@pytest.mark.parametrize("url", ["s3://bucket/sets", "hf://datasets/org/set"])
def test_a_url_as_output_is_refused(project, url):
    with pytest.raises(RecipeError, match="`push`"):
        project.build(ROWS, output=url)


def test_a_run_ends_in_each_destination_and_a_blocked_one_in_none(project):
    first = project.build(ROWS, push=["one", {"url": "two", "include": "rejects"}])
    assert verdict(first.result, "remote_copy", "copy_integrity").status == "pass"
    assert pointer(project.folder / "one") == pointer(project.folder / "two") == first.folder.name
    assert len(list(project.folder.glob("*/builds/*/rejected.jsonl"))) == 1
    project.write("data.jsonl", [ROWS[0], BAD_ROW])
    assert not project.run().published
    assert [path.name for path in (project.folder / "one" / "builds").iterdir()] == [
        first.folder.name
    ]


def test_a_run_downloads_its_data_once_and_the_check_alone_again(project, monkeypatch):
    reads, open_file, cat_file = Counter(), MemoryFileSystem._open, MemoryFileSystem.cat_file

    def counting(read):
        def counted(files, path, *arguments, **options):
            if "w" not in options.get("mode", "r") and files.exists(path):
                reads[Path(path).name] += 1
            return read(files, path, *arguments, **options)

        return counted

    monkeypatch.setattr(MemoryFileSystem, "_open", counting(open_file))
    monkeypatch.setattr(MemoryFileSystem, "cat_file", counting(cat_file))
    url, data = f"memory://{project.folder.name}", "data-00000-of-00001.arrow"
    built = project.build(ROWS, push=url)
    assert (verdict(built.result, "remote_copy", "copy_integrity").status, reads[data]) == (
        "pass",
        1,
    )
    assert project.run().pushed and reads[data] == 2

    MemoryFileSystem().pipe_file(f"{url}/builds/{built.folder.name}/train/{data}", b"?")
    with Pipeline(load_recipe(project.recipe), 1) as pipeline:
        assert [found.status for found in pipeline.check(REMOTE_COPY.of())] == ["fail"]


def test_a_push_after_a_blocked_run_says_that_its_build_is_older(project, capsys):
    def warning():
        command(str(project.folder / "remote"), recipe=project.recipe)
        return capsys.readouterr().err

    first = project.build(ROWS)
    assert warning() == ""
    assert not project.configure([ROWS[0], BAD_ROW]).run().published
    assert f"the older build {first.folder.name}" in warning()
    project.write("taken", "A file, where a folder is needed.")
    result = project.configure(ROWS[:7], push="taken").run()
    assert result.published and result.errors and warning() == ""
