"""Imports run one way, down the pipeline."""

import ast
import subprocess
import sys

from dataprep_tests.support import ROOT

PACKAGE = ROOT / "dataprep_assets"
ORDER = [
    *("errors", "reasons", "recipe", "storage", "sources", "conversations", "tokenization"),
    *("training_set", "checks", "pipeline", "importers", "reports", "orchestration"),
    *("definitions", "api", "cli", "__init__", "__main__"),
]


def imports():
    """Each file's room, with every module that it imports anywhere."""
    for path in PACKAGE.rglob("*.py"):
        room = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((room, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield room, node.module.split(".")


def test_no_room_imports_a_later_one():
    used = {(room, parts[1]) for room, parts in imports() if parts[0] == PACKAGE.name and parts[1:]}
    assert [(a, b) for a, b in sorted(used) if ORDER.index(b) > ORDER.index(a)] == []


def test_only_orchestration_knows_dagster():
    rooms = {room for room, parts in imports() if parts[0].startswith("dagster")}
    assert rooms - {"definitions"} == {"orchestration"}


def test_nothing_imports_torch():
    assert [room for room, parts in imports() if parts[0] == "torch"] == []


def test_the_command_starts_without_any_heavy_library():
    code = "import sys, dataprep_assets.cli; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert "typer" in run.stdout.split()
    assert not {"dagster", "numpy", "pyarrow", "pydantic", "transformers"} & set(run.stdout.split())
