"""Reading a project's first source as a run would, without a tokenizer."""

from collections import Counter

from dataprep_assets import DataprepError, load_recipe
from dataprep_assets.cache.store import Store
from dataprep_assets.conversations.conversion import conversations_of
from dataprep_assets.conversations.detection.format_detection import detect_format
from dataprep_assets.conversations.tasks import reader_for
from dataprep_assets.reasons import Rejected
from dataprep_assets.sources.fingerprint import fingerprint
from dataprep_assets.sources.readers import read_records


def fingerprinted(project):
    recipe = load_recipe(project.recipe)
    record = fingerprint(recipe, recipe.sources[0], Store(project.folder / ".store"))
    if record.problems:
        raise DataprepError("\n".join(record.problems))
    return recipe.sources[0], record


def records(project, name, content=None, **settings):
    """Each row's number, with its record or its reason."""
    if content is not None:
        project.write(name, content)
    source, found = fingerprinted(project.configure(source={"path": name} | settings))
    readers = (reader_for(source, file, chunk) for file in found.files for chunk in file.chunks)
    rows = (pair for reader in readers for pair in read_records(reader))
    return [(row, r.reason if isinstance(r, Rejected) else r) for row, r in rows]


def conversations(project):
    """Each row's number, with its conversation or its rejection."""
    source, found = fingerprinted(project)
    (file,) = found.files
    reader = reader_for(source, file, file.whole)
    name = detect_format(reader, source, project.folder)
    rows = conversations_of(read_records(reader), source, project.folder, name, Counter())
    return [(row, result) for row, _, result in rows]


def said(project, rows, **settings):
    """For each row, its turns as `role: text`, or `reason: detail` as one string."""
    return [
        f"{c.reason}: {c.detail}"
        if isinstance(c, Rejected)
        else [f"{m.role}: {m.content}" for m in c.messages]
        for _, c in conversations(project.configure(rows, settings))
    ]
