"""The empty folder in which one case prepares its files and runs its commands."""

import json
import os
import sys
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import yaml

from dataprep_tests.benchmark.measuring import Line, measure

WORKERS = 2
DATAPREP = [sys.executable, "-m", "dataprep_assets"]
ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "DAGSTER_HOME"}
ENVIRONMENT |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}


@dataclass
class Workspace:
    folder: Path
    options: Namespace
    with_peers: bool

    def settings(self, **more):
        usual = {"tokenizer": self.options.tokenizer, "max_length": 2048, "overlength": "truncate"}
        return usual | yaml.safe_load(self.options.recipe) | more

    def run(self, project, *sources, environment=ENVIRONMENT, **more):
        """`dataprep run` in a folder of its own. It is cold the first time."""
        (folder := self.folder / project).mkdir(exist_ok=True)
        recipe = {"name": "bench", "sources": sources} | self.settings(**more)
        (folder / "recipe.yaml").write_text(json.dumps(recipe, default=str))
        return measure([*DATAPREP, "run", "--workers", WORKERS], folder, environment)

    def beside_baseline(self, project, *sources, **more):
        """The lines of a cold run, and of the same with the baseline's code if there is one."""
        yield Line(project, self.run(project, *sources, **more))
        if self.options.baseline:
            name, code = f"{project}: baseline", {"PYTHONPATH": str(self.options.baseline)}
            measured = self.run(name, *sources, environment=ENVIRONMENT | code, **more)
            yield Line(name, measured, project)

    def build(self, project):
        return (self.folder / project / "output/bench/latest").resolve()

    def manifest(self, project):
        return json.loads((self.build(project) / "manifest.json").read_bytes())

    def has(self, peer):
        return self.with_peers and self.options.peers and (self.options.peers / peer).exists()

    def run_peer(self, peer, corpus, *arguments, **more):
        """It saves its rows in `<peer>/prepared`."""
        (folder := self.folder / peer).mkdir()
        script, settings = Path(__file__).parent / "peers" / f"run_{peer}.py", self.settings(**more)
        command = [self.options.peers / peer / "bin" / "python", script, corpus]
        command += [settings["tokenizer"], settings["max_length"], WORKERS, *arguments]
        return measure(command, folder, ENVIRONMENT | {"HF_DATASETS_CACHE": str(folder / "cache")})
