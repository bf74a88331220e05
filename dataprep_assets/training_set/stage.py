"""The `training_set` stage: from every source's tokens to a build folder that is not yet public."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pyarrow as pa

from dataprep_assets.conversations.formats import FORMATS
from dataprep_assets.conversations.model import Kind
from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.model import Recipe
from dataprep_assets.recipe.source import Source
from dataprep_assets.sources.model import SourceRecord
from dataprep_assets.storage.arrow import Ints
from dataprep_assets.storage.files import digest, hash_file
from dataprep_assets.storage.records import StageRecord
from dataprep_assets.storage.store import LIBRARIES, Receipt
from dataprep_assets.storage.tasks import Runner
from dataprep_assets.tokenization.template.choosing import read_template
from dataprep_assets.tokenization.vocabulary import BACKEND_FILE, Vocabulary
from dataprep_assets.training_set import ledger
from dataprep_assets.training_set.exports import EXPORTS, Written
from dataprep_assets.training_set.manifest import (
    PROVENANCE,
    REJECTS,
    Amount,
    BuildKind,
    FileHash,
    Manifest,
    SourceCounts,
    Split,
    TokenizerFacts,
)
from dataprep_assets.training_set.pool import Pool, Slice, slices_of
from dataprep_assets.training_set.rows import PACKED_SCHEMA, Shard, preference_schema, sft_schema
from dataprep_assets.training_set.selection import require_rows, select
from dataprep_assets.training_set.writing import Target, describe_splits, write_split


@dataclass(frozen=True)
class Branch:
    """One source's materialized stages."""

    source: Source
    files: SourceRecord
    conversations: StageRecord
    tokens: StageRecord | None

    def slices(self) -> list[Slice]:
        return slices_of(self.source.name, self.conversations, self.tokens)

    def counts(self) -> SourceCounts:
        """What is known of it before the training set is chosen."""
        stages = [stage for stage in (self.conversations, self.tokens) if stage]
        read, parts = self.conversations.counts, self.conversations.parts
        made = self.tokens.counts if self.tokens else {}
        amount = {name: made.get(name, 0) for name in Amount.model_fields}
        return SourceCounts(
            files=file_hashes(self.files),
            formats=list(dict.fromkeys(part.format for part in parts if part.format)),
            unused_columns=sorted(
                {name for part in parts for name in part.receipt.facts["unused"]}
            ),
            rows_read=read["rows"],
            rows_unread=read["unread"],
            rows_kept=made.get("kept_rows", 0)
            if self.tokens
            else read["rows"] - sum(self.conversations.reasons.values()),
            rejected=sum((Counter(stage.reasons) for stage in stages), Counter()),
            repairs=sum((Counter(stage.repairs) for stage in stages), Counter()),
            splits={"train": Amount(**amount)},
            share_asked=self.source.share,
        )


@dataclass(frozen=True)
class Inputs:
    branches: Sequence[Branch]
    evaluations: dict[str, tuple[SourceRecord, StageRecord]]
    tokenizer: Receipt


def file_hashes(record: SourceRecord) -> list[FileHash]:
    return [FileHash(name=file.label, size=file.size, checksum=file.hash) for file in record.files]


def assemble(
    recipe: Recipe, inputs: Inputs, folder: Path, runner: Runner
) -> tuple[Manifest, list[str]]:
    """Fill an empty folder, all but its manifest and card. Also returns the cached tasks used.

    The rejects are written first, so that they are there even if nothing else can be.
    """
    if unknown := [name for name in recipe.exports if name not in EXPORTS]:
        raise RecipeError(f"There is no export `{unknown[0]}`. Choose from {', '.join(EXPORTS)}.")
    store, slices = runner.store, [piece for branch in inputs.branches for piece in branch.slices()]
    shards = tuple(store.folder / piece.tokens.name for piece in slices if piece.tokens)
    kind, schema = _kind(recipe, inputs.branches, shards)
    pool = Pool(store, slices, [source.name for source in recipe.sources])
    selection = select(recipe, pool, [index for _, index in inputs.evaluations.values()], runner)
    rejected = ledger.write_rejects(folder / REJECTS, ledger.rejects(store, slices, pool))
    require_rows(selection, pool)

    arguments = [recipe.source(piece.source).template_arguments for piece in slices]
    target = Target(folder, kind, schema, shards, arguments)
    data = {n: write_split(target, n, pool, rows, runner) for n, rows in selection.splits.items()}
    describe_splits(folder, data)
    ledger.write_provenance(folder / PROVENANCE, recipe, pool, selection.splits)
    tokenizer = _write_tokenizer(
        folder / "tokenizer", recipe, inputs, Vocabulary(store, inputs.tokenizer)
    )
    for name in dict.fromkeys(recipe.exports):
        (folder / "exports").mkdir(exist_ok=True)
        EXPORTS[name](
            Written(recipe, target, data, pool, selection.splits, tokenizer.pad_id),
            folder / "exports",
        )

    def amount(examples: Ints) -> dict[str, int]:
        tokens, trained = (
            int(x[examples].sum(dtype=np.int64)) for x in (pool.tokens, pool.trained)
        )
        return {"examples": len(examples), "tokens": tokens, "trained_tokens": trained}

    splits = {
        name: Split(rows=len(rows.rows) - 1, data=data[name], **amount(rows.examples))
        for name, rows in selection.splits.items()
    }
    measure = "examples" if recipe.mix_by == "rows" else recipe.mix_by
    kept = np.bincount(pool.source[pool.first_of_rows(pool.alive)], minlength=len(recipe.sources))
    sources = {}
    for number, branch in enumerate(inputs.branches):
        own = {
            n: amount(a.examples[pool.source[a.examples] == number])
            for n, a in selection.splits.items()
        }
        final = {
            "rows_kept": int(kept[number]),
            "rejected": dict(rejected[branch.source.name].most_common()),
            "splits": {name: Amount(**values) for name, values in own.items()},
            "share_reached": own["train"][measure] / getattr(splits["train"], measure),
        }
        sources[branch.source.name] = branch.counts().model_copy(update=final)
    files = _listed(folder, {file.name: file.checksum for files in data.values() for file in files})
    facts = [branch.tokens.facts for branch in inputs.branches if branch.tokens]
    manifest = Manifest(
        id=digest(files)[:16],
        kind=kind,
        name=recipe.name,
        columns={field.name: str(field.type) for field in schema},
        max_length=recipe.max_length,
        splits=splits,
        sources=sources,
        evaluations={name: file_hashes(files) for name, (files, _) in inputs.evaluations.items()},
        tokenizer=tokenizer,
        engines=sorted({engine for fact in facts for engine in fact["engines"]}),
        engine_notes=sorted({note for fact in facts for note in fact["engine_notes"]}),
        libraries={name: version(name) for name in ("dataprep-assets", *LIBRARIES)},
        files=files,
        recipe=recipe.as_recorded(),
    )
    return manifest, selection.keys


def _kind(
    recipe: Recipe, branches: Sequence[Branch], shards: Sequence[Path]
) -> tuple[BuildKind, pa.Schema]:
    """One recipe has one kind, and one set of columns."""
    names = {Kind.PAIR: "preference pairs", Kind.LABELLED: "labelled completions"}
    holders = {}
    for branch in branches:
        for part, _ in branch.conversations.shards():
            kind, layout = FORMATS[part.format].kind if part.format else None, branch.source.layout
            typed = kind is Kind.CHAT and layout and layout.token_types
            usual = "examples with token types" if typed else "supervised examples"
            holders[names.get(kind or Kind.CHAT, usual)] = part.file
    if len(holders) > 1:
        mixed = " and ".join(f"{what} ({file})" for what, file in holders.items())
        raise RecipeError(
            f"One recipe cannot mix {mixed}. Give each its own, or set their `format`."
        )
    (what,) = holders
    if recipe.packing and what != "supervised examples":
        raise RecipeError(f"`packing` does not apply to {what}.")
    if what in names.values():
        arguments = any(source.template_arguments for source in recipe.sources)
        opened = [Shard(path) for path in shards]
        return "preference", preference_schema(
            opened, paired=what == names[Kind.PAIR], arguments=arguments
        )
    return (
        ("packed", PACKED_SCHEMA)
        if recipe.packing
        else ("sft", sft_schema(token_types="types" in what))
    )


def _write_tokenizer(
    folder: Path, recipe: Recipe, inputs: Inputs, vocabulary: Vocabulary
) -> TokenizerFacts:
    files, info = vocabulary.files(), vocabulary.info
    del files[BACKEND_FILE]
    # Where sources differ, the template to chat with is the recipe's own.
    choices = {source.chat_template for source in recipe.sources if not source.layout}
    if choice := choices.pop() if len(choices) == 1 else recipe.chat_template:
        files = {name: content for name, content in files.items() if not name.endswith(".jinja")}
        files["chat_template.jinja"] = read_template(choice, recipe.folder).encode()
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    stop_words: dict[str, list[int]] = {}
    for branch in inputs.branches:
        stop_words |= branch.tokens.facts["stop_words"] if branch.tokens else {}
    single = [ids[0] for ids in stop_words.values() if len(ids) == 1]
    return TokenizerFacts(
        **info.model_dump(include=set(TokenizerFacts.model_fields)),
        pad_id=info.added[vocabulary.token("pad_token")],
        stop_words=stop_words,
        stop_ids=sorted(
            {info.added[vocabulary.token("eos_token")], *info.generation_stop_ids, *single}
        ),
    )


def _listed(folder: Path, known: dict[str, str]) -> list[FileHash]:
    names = sorted(
        path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()
    )
    return [
        FileHash(
            name=n, size=(folder / n).stat().st_size, checksum=known.get(n) or hash_file(folder / n)
        )
        for n in names
    ]
