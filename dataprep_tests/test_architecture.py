"""Imports run one way, down the pipeline, and docs/architecture.md is true."""

import ast
import re
import subprocess
import sys
import tomllib
from functools import cache

from dataprep_tests.support import ROOT

PACKAGE = ROOT / "dataprep_assets"
MANUAL = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
ORDER = [
    *("screening", "errors", "file_stamp", "text_decoding", "quoting", "causes", "reasons"),
    "origins",
    *("recipe", "cache", "execution", "sources", "conversations", "images", "annotations"),
    *("tokenization", "selection", "builds"),
    *("checks", "delivery", "pipeline", "importers", "reports", "browser", "orchestration"),
    *("definitions", "api", "cli", "__init__", "__main__"),
]
DISTRIBUTIONS = {
    "yaml": "pyyaml",
    "re2": "google_re2",
    "phonenumbers": "phonenumberslite",
    "stdnum": "python_stdnum",
    "PIL": "pillow",
}


@cache
def tree(path):
    return ast.parse(path.read_bytes())


def imports():
    """Each file's room, with every module that it imports anywhere."""
    for path in PACKAGE.rglob("*.py"):
        room = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(tree(path)):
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


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = project["dependencies"] + project["optional-dependencies"]["dask"]
    declared = {re.match(r"[\w-]+", line)[0].replace("-", "_") for line in wanted}
    used = {DISTRIBUTIONS.get(parts[0], parts[0]) for _, parts in imports()}
    assert used - declared - sys.stdlib_module_names == {PACKAGE.name}


def test_the_manual_lists_the_rooms_in_order():
    rooms = [name for name in ORDER if (PACKAGE / name).is_dir()]
    assert re.findall(r"^\| `(\w+)/` \|", MANUAL, re.MULTILINE) == rooms


def test_the_manual_says_where_things_are_registered():
    places = re.findall(r"`([A-Z_]+)`, `(\S+\.py)`", MANUAL)
    assert len(places) >= 6
    for name, file in places:
        assert re.search(rf"^{name}\b.* = ", (PACKAGE / file).read_text(), re.MULTILINE), name


def test_the_command_starts_without_any_heavy_library():
    code = "import sys, dataprep_assets.cli; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert "typer" in run.stdout.split()
    assert not {"dagster", "numpy", "pyarrow", "pydantic", "transformers"} & set(run.stdout.split())
