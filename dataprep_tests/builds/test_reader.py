"""`open_build`, against the same files read with plain libraries."""

import json
import random
import re
import shutil
from itertools import pairwise
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pytest

from dataprep_assets import DataprepError, open_build
from dataprep_assets.builds import data_files
from dataprep_assets.builds.reading.search import TokenSearch
from dataprep_tests.support import LENIENT, ROOT, Build, chat, numbered_chats, trl_template

RELEASED = ROOT / "dataprep_tests" / "release" / "projects" / "format_1" / "published"
SAYINGS = ["Привет, МИР", "富士山の高さは？🗻", "a.b*c (d)\n\t[e]", "مرحبا بالعالم", "Tromsø Été"]


def origins(frame):
    return frame["row"].tolist()


@pytest.mark.parametrize("packing", [False, True])
def test_examples_come_with_their_origin_and_are_found_by_text_or_column(
    project, monkeypatch, packing
):
    monkeypatch.setattr(data_files, "FILE_TOKENS", 300)
    rows = [chat(f"Say {n}.", text) | {"Ticket": 2**60 + n} for n, text in enumerate(SAYINGS)]
    rows += [*numbered_chats(20), chat("Hello?", "")]
    plain = project.build(
        rows, {"keep_columns": ["Ticket"]}, packing=packing, max_length=128, checks=LENIENT
    )
    build = open_build(project.output)
    assert build.id == plain.folder.name and len(build.manifest.splits["train"].data) > 1

    examples = build.examples()
    assert examples[["file", "row"]].to_dict("records") == [
        {"file": p["file"], "row": p["row"]} for p in plain.provenance
    ]
    for column in ("input_ids", "labels"):
        written = [value for row in plain.rows() for value in row[column]]
        assert np.concatenate(examples[column].tolist()).tolist() == written
    assert examples["text"].tolist() == [plain.decode(ids) for ids in examples["input_ids"]]
    assert build.rejects()[["row", "reason"]].values.tolist() == [[26, "empty_labels"]]

    for row, text in enumerate(SAYINGS, 1):
        assert origins(build.find(text.swapcase())) == [row]
    assert origins(build.find("it is 1")) == [6, *range(15, 25)]
    assert build.find(Ticket=2**60 + 1)["ticket"].tolist() == [2**60 + 1]
    assert origins(build.find("say", ticket=str(2**60))) == [1]
    assert build.find("no such text").empty and build.find(ticket="seven").empty
    with pytest.raises(DataprepError, match=r"no column `tikcet`.*ticket"):
        build.find(tikcet=1)


def test_messages_are_read_and_searched_as_text(project):
    call = {"type": "function", "function": {"name": "say", "arguments": {"what": "Ja"}}}
    called = [{"role": "assistant", "content": 'A "quoted"\nline', "tool_calls": [call]}]
    asked, no = ([{"role": role, "content": "No."}] for role in ("user", "assistant"))
    pairs = [{"prompt": asked, "chosen": called, "rejected": no}]
    pairs += [{"prompt": asked, "chosen": [no[0] | {"content": "Yes."}], "rejected": no}]
    build = open_build(project.build(pairs, chat_template=trl_template("qwen2_5")).folder)
    found = build.find('"QUOTED"\nline')
    assert origins(found) == [1] and found["rejected"][0] == no


def test_a_build_of_the_last_release_opens_here_and_at_a_url(tmp_path):
    plain = Build(RELEASED / "latest")
    memory = fsspec.filesystem("memory")
    memory.put(str(plain.folder.resolve()), f"{tmp_path}/builds/{plain.manifest['id']}", True)
    memory.pipe(f"{tmp_path}/latest.json", json.dumps({"id": plain.manifest["id"]}).encode())
    for place in (RELEASED, RELEASED / "latest", RELEASED.as_uri(), f"memory://{tmp_path}"):
        build = open_build(place)
        for split in plain.manifest["splits"]:
            ids = [row.tolist() for row in build.examples(split)["input_ids"]]
            assert ids == [row["input_ids"] for row in plain.rows(split)]
        assert build.rejects().to_dict("records") == plain.rejects
        assert build.findings().empty and "screen" in build.findings()


@pytest.mark.parametrize("name", ["provenance.parquet", "train/data-00000-of-00001.arrow"])
def test_damage_is_named(tmp_path, name):
    shutil.copytree(RELEASED / "latest", folder := tmp_path / "copy")
    (folder / name).write_bytes((folder / name).read_bytes()[:400])
    with pytest.raises(DataprepError, match=f"Cannot read {name}"):
        open_build(folder).examples()
    with pytest.raises(DataprepError, match="is not a build"):
        open_build(tmp_path)


def plain(text):
    return re.sub(r"\s+", " ", text.lower())


def test_searching_ids_agrees_with_searching_their_text():
    draw, letters = random.Random(0), "abAéÉрР山 \n"
    for _ in range(60):
        texts = ["".join(draw.choices(letters, k=draw.choice([1, 3, 50]))) for _ in range(30)]
        pieces = []
        for data in map(str.encode, texts):
            cuts = draw.sample(
                range(1, len(data)), draw.randrange(len(data)) // draw.choice([1, 20])
            )
            edges = [0, *sorted(cuts), len(data)]
            pieces.append([data[a:b] for a, b in pairwise(edges)])
        vocabulary = sorted({piece for some in pieces for piece in some})
        ids = np.array([vocabulary.index(piece) for some in pieces for piece in some], np.int32)
        bounds = np.cumsum([0, *map(len, pieces)])
        start = draw.randrange(len(whole := "".join(texts)))
        wanted = whole[start : start + draw.choice([1, 2, 4, 30])].swapcase()
        found = TokenSearch(wanted, pa.array(vocabulary, pa.binary()))(ids, bounds)
        assert found.tolist() == [plain(wanted) in plain(text) for text in texts], wanted


@pytest.mark.slow
def test_a_build_opens_in_a_bucket(bucket):
    plain = Build(RELEASED / "latest")
    for path in filter(Path.is_file, plain.folder.resolve().rglob("*")):
        bucket.put(f"set/{path.relative_to(plain.folder.resolve())}", path.read_bytes())
    build = open_build(f"{bucket.url}/set", storage_options=bucket.storage_options)
    ids = [row.tolist() for row in build.examples("train")["input_ids"]]
    assert ids == [row["input_ids"] for row in plain.rows()]
