"""What tests share: real tokenizers, projects on disk, and builds read back as a user would."""

import importlib.util
import json
import os
import subprocess
import sys
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from dataprep_assets import load_recipe
from dataprep_assets.api import execute
from dataprep_assets.cache.files import write_atomically
from dataprep_assets.pipeline.graph import with_upstream
from dataprep_assets.pipeline.pipeline import Pipeline

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"
GPT2 = "openai-community/gpt2"

ROOT = Path(__file__).resolve().parent.parent
PUBLIC_DATA = ROOT.parent / "shared" / "data"
LENIENT = {name: {"fail": 1} for name in ("truncation_rate", "empty_labels", "rejected_rows")}
"""A `checks` setting under which rates only warn."""


def public_data(name):
    if not (PUBLIC_DATA / name).exists():
        pytest.skip(f"the public data set {name} is not in ../shared/data")
    return PUBLIC_DATA / name


def package_folder(name):
    """Where a package is installed, without importing it."""
    return Path(importlib.util.find_spec(name).submodule_search_locations[0])


def trl_template(name):
    return package_folder("trl") / "chat_templates" / f"{name}.jinja"


@cache
def reference_tokenizer(name):
    """The oracle: transformers' own tokenizer. Do not change it, as it is shared."""
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


def chat(*texts, system=None):
    """A row of messages that alternate between user and assistant."""
    turns = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    return {"messages": [{"role": "system", "content": system}] * bool(system) + turns}


def numbered_chats(count, start=0):
    return [chat(f"What follows {n}?", f"It is {n + 1}.") for n in range(start, start + count)]


def dataprep(*arguments, cwd, env=None, timeout=300):
    """Run the real command."""
    return subprocess.run(
        [sys.executable, "-m", "dataprep_assets", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": str(ROOT), "COLUMNS": "120"} | (env or {}),
        capture_output=True,
        text=True,
        timeout=timeout,
    )


class Project:
    """A folder with data and a `recipe.yaml` named `test`."""

    def __init__(self, folder):
        self.folder = folder
        self.recipe = folder / "recipe.yaml"
        self.output = folder / "output" / "test"

    def write(self, name, content):
        """Write bytes, text, or a list of rows as JSON Lines."""
        if isinstance(content, list):
            content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in content)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def configure(self, rows=None, source=None, **settings):
        """Write the recipe. `rows` become `data.jsonl`, the one source, with `source`'s keys."""
        if rows is not None:
            self.write("data.jsonl", rows)
        sources = [{"path": "data.jsonl"} | (source or {})]
        recipe = {"name": "test", "tokenizer": SMOLLM2, "sources": sources} | settings
        plain = json.loads(json.dumps(recipe, default=str))
        # In one step, since a daemon may read it at any moment.
        write_atomically(self.recipe, yaml.safe_dump(plain, allow_unicode=True, sort_keys=False))
        return self

    def run(self, workers=1, **options):
        """`dataprep_assets.run`, on an instance in memory. A crash is raised, not reported."""
        from dataprep_tests.memory_instance import open_in_memory

        result = execute(load_recipe(self.recipe), workers, opener=open_in_memory, **options)
        for error in result.errors:
            assert not error.startswith("The run failed"), error
        return result

    def materialize(self, asset):
        """One asset's record, after making all that it needs."""
        with Pipeline(recipe := load_recipe(self.recipe), 1) as pipeline:
            return [pipeline.materialize(each) for each in with_upstream(recipe, [asset])][-1]

    def build(self, rows=None, source=None, **settings):
        """Configure if anything is given, run, and expect a published build."""
        if rows is not None or source or settings:
            self.configure(rows, source, **settings)
        result = self.run()
        assert result.published, (result.errors, [v for v in result.verdicts if v.status == "fail"])
        return Build(result.build, result)


def verdict(result, asset, check):
    (found,) = (v for v in result.verdicts if (v.asset, v.check) == (asset, check))
    return found


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


class Build:
    """A build's files, read with plain libraries."""

    def __init__(self, folder, result=None):
        self.folder, self.result = Path(folder), result
        self.manifest = json.loads((self.folder / "manifest.json").read_text(encoding="utf-8"))
        self.provenance = pq.read_table(self.folder / "provenance.parquet").to_pylist()
        self.rejects = read_lines(self.folder / "rejected.jsonl")

    @cached_property
    def tokenizer(self):
        from tokenizers import Tokenizer

        return Tokenizer.from_file(str(self.folder / "tokenizer" / "tokenizer.json"))

    def rows(self, split="train"):
        files = sorted((self.folder / split).glob("data-*.arrow"))
        return [row for file in files for row in pa.ipc.open_stream(file).read_all().to_pylist()]

    def examples(self, source=None):
        """The rows of an unpacked build with their provenance, in the order of the files."""
        rows = {split: self.rows(split) for split in self.manifest["splits"]}
        own = [p for p in self.provenance if source in (None, p["source"])]
        own.sort(key=lambda p: (p["source"], p["file"], p["row"], p["part"]))
        return [p | rows[p["split"]][p["index"]] for p in own]

    def decode(self, ids):
        return self.tokenizer.decode(ids, skip_special_tokens=False)

    def texts(self, source=None):
        return [self.decode(example["input_ids"]) for example in self.examples(source)]

    def trained(self, source=None):
        """For each example, the text of each run of trained tokens."""
        return [
            [self.decode(list(run)) for on, run in groupby(e["labels"], lambda i: i != -100) if on]
            for e in self.examples(source)
        ]

    def reasons(self):
        return {entry["row"]: entry["reason"] for entry in self.rejects}
