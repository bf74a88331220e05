"""An output folder that an earlier release wrote opens whole, and can be published over."""

import json
import shutil

import pytest
import xxhash
from datasets import load_from_disk

from dataprep_assets import DataprepError, RecipeError
from dataprep_assets.builds.manifest import FORMAT_VERSION, read_manifest
from dataprep_tests.browser.visiting import browsing
from dataprep_tests.release.stored import CHATS, END, HELD_OUT, START, STORED
from dataprep_tests.reports.asking import ask, say
from dataprep_tests.support import Build, chat, read_lines, verdict

KEPT = {("chats", row): CHATS[row - 1] for row in (1, 2, 5)} | {("held_out", 1): HELD_OUT[0]}


def chatml(row):
    """A row's columns, worked out from its bytes."""
    ids, labels = [], []
    for message in row["messages"]:
        header = [START, *f"{message['role']}\n".encode()]
        body = [*message["content"].encode(), END]
        trained = body if message["role"] == "assistant" else [-100] * len(body)
        ids += [*header, *body, ord("\n")]
        labels += [*[-100] * len(header), *trained, -100]
    return {"input_ids": ids, "labels": labels, "attention_mask": [1] * len(ids)}


def trained_tokens(rows):
    return sum(label != -100 for row in rows for label in chatml(row)["labels"])


def files(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.*")}


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def old(request, project, monkeypatch):
    """The stored build of each version, in a copy of its project."""
    stored = STORED / f"format_{request.param}"
    shutil.copytree(stored, project.folder, symlinks=True, dirs_exist_ok=True)
    monkeypatch.chdir(project.folder)
    build = Build((project.folder / "published" / "latest").resolve())
    assert build.manifest["format_version"] == request.param
    return build


def test_datasets_loads_every_row(old):
    data = load_from_disk(old.folder)
    assert data.num_rows == {"train": 3, "validation": 1}
    found = {(p["source"], p["row"]): data[p["split"]][p["index"]] for p in old.provenance}
    assert found == {place: chatml(row) for place, row in KEPT.items()}
    assert old.reasons() == {3: "duplicate", 4: "empty_labels"}


def test_transformers_loads_its_tokenizer(old):
    from transformers import AutoTokenizer

    encoded = AutoTokenizer.from_pretrained(old.folder / "tokenizer").apply_chat_template(
        CHATS[1]["messages"]
    )
    assert encoded["input_ids"] == chatml(CHATS[1])["input_ids"]


def test_the_manifest_reads_and_its_checksums_hold(old):
    manifest, content = read_manifest(old.folder), files(old.folder)
    del content["manifest.json"], content["README.md"]
    assert {file.name: (file.size, file.checksum) for file in manifest.files} == {
        name: (len(data), xxhash.xxh3_128_hexdigest(data)) for name, data in content.items()
    }
    chats = manifest.sources["chats"]
    assert (manifest.id, manifest.kind, manifest.max_length) == (old.folder.name, "sft", 128)
    assert (chats.rows_read, chats.rows_kept) == (5, 3)
    assert chats.rejected == {"duplicate": 1, "empty_labels": 1}
    assert manifest.splits["validation"].trained_tokens == trained_tokens(HELD_OUT)
    assert manifest.tokenizer.stop_ids == [END]


def test_inspect_and_why_read_it(old):
    found = ask("inspect", "published")
    assert (found["problems"], found["rows"]) == ([], len(KEPT))
    assert found["tokens"]["trained_tokens"] == trained_tokens(KEPT.values())
    fates = [ask("why", f"chats.jsonl:{row}")["fates"][0]["fate"] for row in range(1, 6)]
    assert fates == ["kept", "kept", "rejected", "rejected", "kept"]


def test_a_run_publishes_over_it_and_keeps_its_history_and_pin(old, project):
    before, more = files(old.folder), chat("One more?", "Yes.")
    project.write("chats.jsonl", [*CHATS, more])
    new = project.build()
    assert (project.folder / "published" / "latest").resolve() == new.folder != old.folder
    assert old.folder.name in verdict(new.result, "training_set", "drift").summary
    history = read_lines(project.folder / "published" / "history.jsonl")
    ids = old.folder.name, new.folder.name
    assert [(line["replaces"], line["id"]) for line in history] == [(None, ids[0]), ids]

    found = ask("diff")
    settings = {change["name"] for change in found["changes"] if change["kind"] == "setting"}
    new_defaults = ("checks.", "screen.", "train.close_last_turn")
    assert all(name.startswith(new_defaults) for name in settings)
    assert (found["before"], found["after"]) == ids
    assert [c["name"] for c in found["changes"] if c["kind"] == "input"] == ["chats.jsonl"]
    assert found["total"]["trained_tokens"] == {
        "before": trained_tokens(KEPT.values()),
        "after": trained_tokens([*KEPT.values(), more]),
    }

    assert ask("gc", "--keep", "0")["builds_kept"] == {ids[0]: "pinned", ids[1]: "latest"}
    assert files(old.folder) == before
    say("pin", ids[0], "--remove")
    assert ask("gc", "--keep", "0")["builds_removed"] == [ids[0]]
    assert not old.folder.exists()


def test_its_owner_still_keeps_other_recipes_out(old, project):
    project.write("other/recipe.yaml", project.recipe.read_text().replace(": pub", ": ../pub"))
    with pytest.raises(RecipeError, match="another recipe"):
        ask("gc", "other/recipe.yaml")


def test_a_later_format_asks_for_an_upgrade_whatever_its_shape(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(DataprepError, match="newer release"):
        read_manifest(tmp_path)


def test_its_duplicate_still_leads_to_the_row_that_it_repeats(old, project):
    with browsing(project) as site:
        duplicate, original = (site.get("/row", at=f"chats:chats.jsonl:{n}") for n in (3, 1))
    assert original.rows == [3]
    assert "The row that it repeats chats.jsonl:1" in duplicate.text
