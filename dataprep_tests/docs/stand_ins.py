"""Model-written stand-ins for the files that a recipe names, shaped by its own settings."""

from pathlib import PurePosixPath

import pandas as pd
import pyarrow as pa
import yaml

from dataprep_assets.sources.listing import suffixes
from dataprep_tests.support import trl_template

ROWS = 150
"""Enough for a small `validation` share to hold some."""


def supply(project, recipe):
    for source in recipe.sources:
        _write_data(project, source, [_row(source, n) for n in range(ROWS)])
        functions = [
            source.transform,
            source.filters.function,
            *sum(source.converters.values(), ()),
        ]
        for module, _, name in (f.partition(":") for f in functions if f and ":" in f):
            with (project.folder / f"{module}.py").open("a") as file:
                file.write(f"def {name}(value):\n    return value\n")
        for name in (*source.depends_on, *source.filters.exclude_from.values()):
            project.write(name, "")
        if (source.chat_template or "").endswith(".jinja"):
            project.write(source.chat_template, trl_template("qwen2_5").read_bytes())
    for evaluation in recipe.decontaminate:
        row = dict.fromkeys(evaluation.columns or ["question"], "No training row asks this.")
        _write_data(project, evaluation, [row])


def _row(source, n):
    question, answer = f"What follows {n} in {source.name}?", f"It is {n + 1}, of course."
    columns, keys = source.columns, source.message_keys
    row = dict.fromkeys(source.kept_fields(), f"value {n}")
    row |= dict.fromkeys((*source.filters.exclude, *source.filters.exclude_from), "other")
    where = source.filters.model_dump(mode="json")["where"]
    row |= {column: bounds["min"] or bounds["max"] for column, bounds in where.items()}
    row |= {source.rank.by: n} if source.rank else {}
    row |= {column: values[0] for column, values in source.filters.include.items()}
    if source.chain:
        row |= {source.chain.id: f"r{n}", source.chain.parent: f"r{n - 1}" if n % 2 else ""}
    if columns.messages or source.format == "messages":
        names = {role: name for name, role in source.roles.items()}
        messages = [
            {keys.role[0]: names.get(role, role), keys.content[0]: text}
            for role, text in (("user", question), ("assistant", answer))
        ]
        row |= dict.fromkeys(columns.answer or (), answer)
        return row | {(columns.messages or ["messages"])[0]: messages}
    prompt = dict.fromkeys(columns.prompt or ["instruction"], question)
    return row | prompt | {(columns.answer or ["output"])[0]: answer}


def _write_data(project, files, rows):
    paths = [path.rpartition("://")[2].replace("**/", "").replace("*", "a") for path in files.path]
    if hub := files.hub:
        data = [{"split": hub.split, "path": "rows.jsonl"}]
        card = {"configs": [{"config_name": hub.config or "default", "data_files": data}]}
        project.write(f"{hub.id}/README.md", f"---\n{yaml.safe_dump(card)}---\n")
        paths = [f"{hub.id}/rows.jsonl"]
    for path in paths:
        path = path if PurePosixPath(path).suffix else f"{path}/rows.jsonl"
        kind, compression = suffixes(path)
        content = _WRITERS[files.file_type or kind](pd.DataFrame(rows), files)
        content = content.encode(files.encoding) if isinstance(content, str) else content
        project.write(path, pa.compress(content, compression, True) if compression else content)


_WRITERS = {
    "jsonl": lambda table, _: table.to_json(orient="records", lines=True),
    "json": lambda table, _: table.to_json(orient="records"),
    "csv": lambda table, files: table.to_csv(index=False, sep=files.delimiter or ","),
    "parquet": lambda table, _: table.to_parquet(),
    "txt": lambda table, _: "\n\n".join(table["output"]),
}
