"""Any Arrow or Parquet data explained: what it is, whether it is whole, and what it would train."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from pydantic import BaseModel

from dataprep_assets.builds.output_folder import is_intact
from dataprep_assets.cache.store import Store
from dataprep_assets.errors import DataprepError
from dataprep_assets.quoting import excerpt
from dataprep_assets.recipe.base import user_path
from dataprep_assets.recipe.tokenizer import TokenizerSettings
from dataprep_assets.reports.arrow_containers import batches, build_around, container, identify
from dataprep_assets.reports.label_audit import FAULTS, Auditor, token_rows
from dataprep_assets.screening.model import Screen
from dataprep_assets.screening.sensitive_values import mask_pieces
from dataprep_assets.tokenization.tokenizer_loading import load_tokenizer
from dataprep_assets.tokenization.vocabulary import Vocabulary

_PLACES_SHOWN = 5


class FileFacts(BaseModel):
    name: str
    container: str | None = None
    rows: int = 0


class FaultCount(BaseModel):
    examples: int = 0
    first: list[str] = []
    """As `file[index]`, with the index counted from 0."""


class TextSpan(BaseModel, frozen=True):
    text: str
    trained: bool


class DecodedExample(BaseModel, frozen=True):
    place: str
    spans: list[TextSpan] = []
    """One example's text, where there is a tokenizer."""
    values: dict[str, str] = {}
    """Otherwise, the start of each column's value."""


class TokenTotals(BaseModel):
    examples: int = 0
    tokens: int = 0
    trained_tokens: int = 0
    padding: int = 0
    faults: dict[str, FaultCount] = {name: FaultCount() for name in FAULTS}


class Inspection(BaseModel):
    path: Path
    container: str
    opens_with: str
    rows: int = 0
    columns: dict[str, str] = {}
    files: list[FileFacts] = []
    problems: list[str] = []
    """Empty if the data is valid."""
    tokenizer: str | None = None
    tokens: TokenTotals | None = None
    """Over all rows, where there are `input_ids` and a tokenizer."""
    samples: list[DecodedExample] = []


def inspect(path: Path, tokenizer: str | None = None, samples: int = 3) -> Inspection:
    path = user_path(path).resolve()
    path = (path / "latest").resolve() if (path / "latest").is_symlink() else path
    data, stop_ids = identify(path), []
    found = Inspection(
        path=path, container=data.container, opens_with=data.opens_with, problems=data.problems
    )
    if around := build_around(path):
        build, manifest = around
        if build == path:
            found.container = f"build {manifest.id} of `{manifest.name}`, a {data.container}"
        damaged = [
            file.name
            for file in manifest.files
            if (build / file.name).is_relative_to(path) and not is_intact(build, file)
        ]
        found.problems += [
            f"{name} is missing, or not as the manifest lists it" for name in damaged
        ]
        if not tokenizer and not any(name.startswith("tokenizer/") for name in damaged):
            tokenizer, stop_ids = str(build / "tokenizer"), manifest.tokenizer.stop_ids
    found.tokenizer = tokenizer
    with _auditor(tokenizer, stop_ids) as auditor:
        for file in data.files:
            facts = FileFacts(
                name=file.relative_to(path if path.is_dir() else path.parent).as_posix()
            )
            found.files.append(facts)
            for batch in _valid_batches(file, facts, found):
                _read(batch, facts, found, auditor, samples)
                facts.rows += len(batch)
            found.rows += facts.rows
    return found


@contextmanager
def _auditor(tokenizer: str | None, stop_ids: list[int]) -> Iterator[Auditor | None]:
    if not tokenizer:
        yield None
        return
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        setup = load_tokenizer(store, TokenizerSettings(name=tokenizer), Path.cwd())
        yield Auditor(Vocabulary(store, setup), stop_ids)


def _valid_batches(file: Path, facts: FileFacts, found: Inspection) -> Iterator[pa.RecordBatch]:
    """As many as can be read. What stops them becomes a problem."""
    try:
        facts.container = container(file)
        for batch in batches(file):
            batch.validate(full=True)
            found.columns |= {field.name: str(field.type) for field in batch.schema}
            yield batch
    except (DataprepError, pa.ArrowException, OSError, ValueError) as error:
        found.problems.append(f"{facts.name}, after {facts.rows:,} rows: {error}")


def _read(
    batch: pa.RecordBatch, file: FileFacts, found: Inspection, auditor: Auditor | None, wanted: int
) -> None:
    for index, row in enumerate(token_rows(batch) if auditor else (), file.rows):
        assert auditor
        found.tokens = totals = found.tokens or TokenTotals()
        place, examples = f"{file.name}[{index}]", list(auditor.examples(row))
        tokens = sum(len(example.ids) for example in examples)
        totals.examples += len(examples)
        totals.tokens += tokens
        totals.padding += len(row["input_ids"]) - tokens
        for example in examples:
            totals.trained_tokens += int(example.trained[1:].sum())
            for fault in (totals.faults[name] for name in auditor.faults(example)):
                fault.examples += 1
                if len(fault.first) < _PLACES_SHOWN and place not in fault.first:
                    fault.first.append(place)
            if len(found.samples) < wanted:
                runs = list(example.runs())
                texts = mask_pieces(
                    [auditor.text(example.ids[a:b]) for a, b in runs], [Screen.SECRETS]
                )
                spans = [
                    TextSpan(text=text, trained=bool(example.trained[start]))
                    for text, (start, _) in zip(texts, runs, strict=True)
                ]
                found.samples.append(DecodedExample(place=place, spans=spans))
    for index, row in enumerate(batch.slice(0, wanted - len(found.samples)).to_pylist(), file.rows):
        values = {name: excerpt(value, 200) for name, value in row.items()}
        found.samples.append(DecodedExample(place=f"{file.name}[{index}]", values=values))
