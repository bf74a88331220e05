"""The public surface, one line for each thing that a user's code or recipe may rely on.

`python -m dataprep_tests.release.surface` records it in `surface.json`.
"""

import inspect
import json
from enum import Enum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args, get_origin

import typer
from pydantic_core import to_jsonable_python

import dataprep_assets
from dataprep_assets.builds.exports import EXPORTS
from dataprep_assets.builds.kinds import KINDS
from dataprep_assets.builds.manifest import Manifest
from dataprep_assets.builds.reading.reader import Build
from dataprep_assets.cli import app
from dataprep_assets.conversations.formats import FORMATS
from dataprep_assets.conversations.rules.row_rules import CONVERTERS
from dataprep_assets.reasons import Reason, Repair
from dataprep_assets.recipe.layouts import PRESETS
from dataprep_assets.sources.readers import READERS
from dataprep_tests.docs.reference import model_of, within
from dataprep_tests.support import ROOT, Project

RECORD = Path(__file__).with_name("surface.json")


def choices(field):
    for kind in within(field.annotation):
        if get_origin(kind) is Literal:
            yield from get_args(kind)
        elif isinstance(kind, type) and issubclass(kind, Enum):
            yield from (member.value for member in kind)


def keys(model, prefix=""):
    """A model's keys at every depth, and the values of those that have a fixed choice."""
    for name, field in model.model_fields.items():
        yield prefix + name
        yield from (f"{prefix}{name}: {choice}" for choice in choices(field))
        if inner := model_of(field):
            yield from keys(inner, f"{prefix}{name}.")


def defaults(model, prefix="", given=None):
    """The defaults that are not blank. A mapping's may be `given` by the key that holds it."""
    for name, field in model.model_fields.items():
        value = getattr(given, name) if isinstance(given, model) else field.default
        if inner := model_of(field):
            yield from defaults(inner, f"{prefix}{name}.", value)
        elif not field.is_required() and value not in (None, "", (), {}):
            yield f"{prefix}{name} = {json.dumps(to_jsonable_python(value))}"


def parameters(name, function):
    named = (p for p in inspect.signature(function).parameters.values() if p.name != "self")
    for place, p in enumerate(named, 1):
        how = "by keyword" if p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) else f"in place {place}"
        yield f"{name}({p.replace(annotation=p.empty)}) {how}"


def python_api():
    for name, member in vars(Build).items():
        if not name.startswith("_"):
            yield (label := f"open_build().{name}")
            if inspect.isfunction(member):
                yield from parameters(label, member)
    for name in dataprep_assets.__all__:
        yield name
        thing = getattr(dataprep_assets, name)
        if inspect.isfunction(thing):
            yield from parameters(name, thing)
        elif issubclass(thing, Exception):
            yield f"{name} extends {thing.__base__.__name__}"
        elif thing is not dataprep_assets.Recipe:
            yield from keys(thing, f"{name}.")


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        yield name
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        for p in command.params:
            if p in arguments:
                spellings = [f"argument {arguments.index(p) + 1}{'...' * (p.nargs < 0)}"]
            else:
                spellings = [flag + " VALUE" * (not p.is_flag) for flag in p.opts]
            default = "" if p.default is None or p.default is False else f" = {p.default}"
            yield from (f"{name} {s}{', required' if p.required else default}" for s in spellings)


def recipe_keys():
    yield from keys(dataprep_assets.Recipe)
    templates = (ROOT / "dataprep_assets").rglob("built_in/*.jinja")
    registries = {
        "sources.format": ["auto", *FORMATS],
        "sources.file_type": READERS,
        "sources.converters": CONVERTERS,
        "layout": ["chat_template", *PRESETS],
        "chat_template": [path.stem for path in templates],
        "exports": EXPORTS,
    }
    yield from (f"{key}: {value}" for key, values in registries.items() for value in values)


def definitions(project):
    """Of a recipe `test` with the source `data` and the evaluation file `held`."""
    for refresh in ({"cron": "0 3 * * *"}, {"watch": True}):
        project.configure(refresh=refresh, decontaminate="held.jsonl")
        defs = dataprep_assets.build_definitions(project.recipe)
        graph = defs.resolve_asset_graph()
        for key in graph.get_all_asset_keys():
            yield f"asset {key.to_user_string()} in the group {graph.get(key).group_name}"
        for check in graph.asset_check_keys:
            yield f"check {check.name} on {check.asset_key.to_user_string()}"
        for kind in ("job", "schedule", "sensor"):
            yield from (f"{kind} {thing.name}" for thing in getattr(defs, f"{kind}s") or ())


def surface():
    with TemporaryDirectory() as folder:
        project = Project(Path(folder))
        parts = {
            "python": python_api(),
            "commands": commands(),
            "recipe keys": recipe_keys(),
            "recipe defaults": defaults(dataprep_assets.Recipe),
            "definitions": definitions(project),
            "reasons": map(str, Reason),
            "repairs": map(str, Repair),
            "manifest keys": [*keys(Manifest), *(f"kind: {kind}" for kind in KINDS)],
        }
        return {name: sorted(set(lines)) for name, lines in parts.items()}


def only_in(ours, theirs):
    return [
        f"{part}: {line}"
        for part, lines in ours.items()
        for line in lines
        if line not in theirs.get(part, ())
    ]


def recorded():
    return json.loads(RECORD.read_bytes())


if __name__ == "__main__":
    before, now = recorded(), surface()
    RECORD.write_text(json.dumps(now, indent=1) + "\n", encoding="utf-8")
    for sign, lines in (("-", only_in(before, now)), ("+", only_in(now, before))):
        for line in lines:
            print(sign, line)
