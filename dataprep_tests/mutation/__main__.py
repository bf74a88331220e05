"""Mutation testing: how many of a seeded sample of mutants the quick suite kills.

The tests are collected once, and run once to learn which lines each reaches. Then each mutant gets
a fork of this process, which runs the tests that reach its line until one fails.
"""

import argparse
import gc
import importlib
import os
import pickle
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from types import FunctionType

import coverage
import pytest

from dataprep_assets.cache.code_version import code_version
from dataprep_assets.tokenization import tasks
from dataprep_tests.mutation.mutants import sample

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ("conversations", "tokenization", "annotations", "selection", "screening")
TESTS = (*FOLDERS, "builds/test_preference.py", "builds/test_prompts.py")
MOST_MEMORY = 6 << 30


class Mutation:
    """A pytest plugin that takes the place of its loop over the tests."""

    def __init__(self, mutants, seconds, scratch):
        self.mutants, self.seconds, self.scratch = mutants, seconds, scratch
        self.survivors, self.failed = [], False

    def pytest_runtest_logreport(self, report):
        self.failed |= report.failed

    def pytest_runtestloop(self, session):
        self.folders = {path for path in self.scratch.rglob("*") if path.is_dir()}
        items = {item.nodeid: item for item in session.items}
        durations, reached, modules = self.forked(self.trace, session.items)
        self.functions = functions_after_importing(modules)
        for number, mutant in enumerate(self.mutants, 1):
            tests = {test for line in mutant.lines for test in reached[mutant.path].get(line, ())}
            chosen = [items[test] for test in in_order(tests & durations.keys(), durations, mutant)]
            # A mutant that crashes the fork, or hangs, gives no result.
            outcome = self.forked(self.try_on, mutant, chosen) if chosen else "not reached"
            if outcome and outcome != "killed":
                self.survivors.append(mutant)
            where = f"line {mutant.lines[0]} of {mutant.name}"
            print(f"{number} {outcome or 'crashed or hung'}: {where}", flush=True)
        return True

    def passes(self, item, following):
        tasks._labeller.cache_clear()  # Or only its first test would reach a template's probing.
        self.failed = False
        item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        return not self.failed

    def trace(self, items):
        """Each passing test's CPU time, the tests that reach each line, and the imports."""
        paths, durations = {mutant.path for mutant in self.mutants}, {}
        tracer = coverage.Coverage(data_file=None, include=list(map(str, paths)))
        with tracer.collect():
            for item, following in zip(items, [*items[1:], None], strict=True):
                tracer.switch_context(item.nodeid)
                start = time.process_time()
                if self.passes(item, following):
                    durations[item.nodeid] = time.process_time() - start
        reached = {path: tracer.get_data().contexts_by_lineno(str(path)) for path in paths}
        return durations, reached, list(sys.modules)

    def try_on(self, mutant, items):
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (self.seconds + 20, self.seconds + 20))
        signal.alarm(self.seconds * 30)
        mutant.install(self.functions)
        for done, (item, following) in enumerate(zip(items, [*items[1:], None], strict=True), 1):
            if not self.passes(item, following):
                return "killed"
            if time.process_time() > self.seconds or not following:
                return f"survived {done} of {len(items)} tests"
        return None

    def forked(self, function, *arguments):
        """Its result, or `None` if the fork died. What it wrote is removed, caches included."""
        result = self.scratch / "result"
        if not (child := os.fork()):
            try:
                result.write_bytes(pickle.dumps(function(*arguments)))
            finally:
                os._exit(0)
        _, status = os.waitpid(child, 0)
        found = None if status else pickle.loads(result.read_bytes())
        for path in (path for folder in (self.scratch, *self.folders) for path in folder.iterdir()):
            if path not in self.folders:
                with suppress(OSError):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
        return found


def functions_after_importing(modules):
    """Imports would take most of each fork's time, and so would collecting their garbage."""
    for name in modules:
        with suppress(Exception):  # Some were made by a test, or by another module.
            importlib.import_module(name)
            if name.startswith("dataprep_assets."):
                code_version(name)
    functions = [each for each in gc.get_objects() if type(each) is FunctionType]
    gc.freeze()
    return functions


def in_order(tests, durations, mutant):
    """Quick ones first, with a preference for the mutant's folder and for unlike tests."""
    cost, earlier = {}, defaultdict(int)
    for test in sorted(tests, key=durations.get):
        function = test.partition("[")[0]
        earlier[function] += 1
        near = test.split("/")[1] in mutant.path.parts
        cost[test] = (durations[test] + 0.005) * earlier[function] ** 0.5 * (1 if near else 4)
    return sorted(tests, key=lambda test: (cost[test], test))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", nargs="*", default=[f"dataprep_tests/{name}" for name in TESTS])
    parser.add_argument("--mutants", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=8, help="of CPU, after which one survives")
    parser.add_argument("--retry", type=Path, help="an earlier output: try only its survivors")
    options = parser.parse_args()
    folders = [ROOT / "dataprep_assets" / name for name in FOLDERS]
    sampled, total = sample(folders, options.mutants, options.seed)
    mutants = sampled
    if options.retry:
        lines = [line.partition(": ") for line in options.retry.read_text().splitlines()]
        alive = {what for outcome, _, what in lines if "survived" in outcome or "not " in outcome}
        mutants = [m for m in sampled if f"line {m.lines[0]} of {m.name}" in alive]
    with tempfile.TemporaryDirectory() as scratch:
        tempfile.tempdir = scratch
        plugin = Mutation(mutants, options.seconds, Path(scratch))
        quiet = ["-p", "no:terminal", "-p", "no:cacheprovider", "-o", "addopts=", "--capture=sys"]
        if status := pytest.main([*options.tests, "-m", "not slow", *quiet], [plugin]):
            raise SystemExit(status)
    for folder in folders:
        counts = Counter(m in plugin.survivors for m in sampled if folder in m.path.parents)
        print(f"{folder.name}: {counts[False]} of {counts.total()} killed")
    print(f"{len(sampled) - len(plugin.survivors)} of {len(sampled)} killed, sampled from {total}")


if __name__ == "__main__":
    main()
