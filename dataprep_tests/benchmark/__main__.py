"""Time whole `dataprep run` processes beside the peers' data steps. See docs/speed.md."""

import argparse
import compileall
import subprocess
import sys
import tempfile
from pathlib import Path

from dataprep_tests.benchmark.cases import CASES
from dataprep_tests.benchmark.measuring import summary
from dataprep_tests.benchmark.workspace import Workspace
from dataprep_tests.support import ROOT, SMOLLM2, package_folder


def parse_arguments():
    def path(text):
        return Path(text).absolute()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=path, nargs="?", help="JSON Lines chats, for cases of text")
    parser.add_argument("--trajectories", type=path, help="JSON Lines ShareGPT rows with tools")
    parser.add_argument("--parquet", type=path, help="real text, as `prompt` and `completion`")
    parser.add_argument("--large", type=path, help="ten times as many chats")
    parser.add_argument("--baseline", help="a git ref or a checkout, to run in the same rounds")
    parser.add_argument("--files", type=int, default=2000, help="of one chat each")
    parser.add_argument("--image-rows", type=int, default=5000)
    parser.add_argument("--tokenizer", default=SMOLLM2, help="for the chats")
    parser.add_argument("--recipe", default="{}", help="more recipe keys, as YAML")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--peers", type=path, help="a folder with an environment for each peer")
    parser.add_argument("--peer-runs", type=int, default=1, help="the rounds that peers run in")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    return parser.parse_args()


def checkout(baseline, scratch):
    if Path(baseline, "dataprep_assets").is_dir():
        return Path(baseline).absolute()
    archive = subprocess.check_output(["git", "archive", baseline, "dataprep_assets"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=scratch, check=True)
    return Path(scratch)


def main(scratch):
    options, runs = parse_arguments(), {}
    options.baseline = options.baseline and checkout(options.baseline, scratch)
    for package in filter(None, (package_folder("dataprep_assets"), options.baseline)):
        compileall.compile_dir(package, quiet=1)  # As pip does for the peers.
    for number in range(options.runs):
        for case in options.cases:
            with tempfile.TemporaryDirectory(prefix="dataprep-bench-") as folder:
                workspace = Workspace(Path(folder), options, number < options.peer_runs)
                for line in CASES[case](workspace):
                    runs.setdefault(line.name, []).append(line)
                    print(f"{line.name} | {line.measured} | {line.remark}", file=sys.stderr)
    medians = {name: summary([line.measured for line in lines]) for name, lines in runs.items()}
    print("| Case | Median s | CPU s | Peak MB | Ratio | Remark |\n|---|--:|--:|--:|---|---|")
    for name, (line, *_) in runs.items():
        own, other = medians[name], medians.get(line.against)
        ratio = f"{own.seconds / other.seconds:.2f} times {line.against}" if other else ""
        print(f"| {name} | {own} | {ratio} | {line.remark} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="dataprep-bench-") as folder:
        main(folder)
