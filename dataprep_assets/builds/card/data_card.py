"""A build's `README.md`: what it holds, what was left out, and how to train on it."""

from collections.abc import Iterator
from pathlib import Path

from dataprep_assets.builds.card.markdown import block, code, prose, table
from dataprep_assets.builds.card.serving_section import serving_section
from dataprep_assets.builds.card.trainer_lines import load_section, model_name
from dataprep_assets.builds.exports import EXPORTS
from dataprep_assets.builds.exports.base import Export
from dataprep_assets.builds.kinds import kind_of
from dataprep_assets.builds.manifest import (
    CUTS,
    FINDINGS,
    MANIFEST,
    PROMPTS,
    PROVENANCE,
    REJECTS,
    Manifest,
    is_echo,
)


def data_card(manifest: Manifest, build: Path, pushed_to: str | None = None) -> str:
    """`build` is the resolved folder in which the card will stand.

    In a pushed copy it is a folder to fetch the copy into. `pushed_to` is then the copy's URL, or
    empty if it has none that another machine could use.
    """
    paragraphs = [
        *_contents(manifest),
        *_whereabouts(build, pushed_to),
        *_trainers(manifest, build),
        *serving_section(manifest, build),
        *_sources(manifest),
        *_findings(manifest),
        *_verdicts(manifest),
        *_tokenizer(manifest),
        *_files(manifest),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _contents(manifest: Manifest) -> Iterator[str]:
    kind = kind_of(manifest)
    yield f"# {code(manifest.name)}, build {manifest.id}"
    yield (
        f"{kind.headline(manifest)}: {', '.join(map(code, manifest.columns))}. "
        f"`max_length` is {manifest.max_length:,} tokens."
    )
    yield table(
        ("Split", "Rows", "Examples", "Tokens", "Trained tokens"),
        ((n, s.rows, s.examples, s.tokens, s.trained_tokens) for n, s in manifest.splits.items()),
    )
    yield from kind.count_notes(manifest)


def _whereabouts(build: Path, pushed_to: str | None) -> Iterator[str]:
    if pushed_to is None:
        yield (
            f"This build never changes, and stands at {code(build)}. Give trainers that path and "
            "not `latest`, which may move while their workers are reading."
        )
        return
    yield "## Download"
    yield f"This build never changes. The lines below expect a copy of it in {code(build)}."
    lines = [
        "import fsspec",
        "",
        f"files, folder = fsspec.core.url_to_fs({pushed_to!r})",
        f"files.get(folder + '/', {f'{build}/'!r}, recursive=True)",
    ]
    yield from [block("python", lines)] * bool(pushed_to)


def _trainers(manifest: Manifest, build: Path) -> Iterator[str]:
    yield from load_section(manifest, build)
    yield from kind_of(manifest).trainer_sections(manifest, build)
    for export in dict.fromkeys(_exports(manifest).values()):
        yield from export.section(manifest, build) if export.section else ()


def _exports(manifest: Manifest) -> dict[Path, Export]:
    """The files and folders under `exports/`."""
    paths = (Path(*Path(file.name).parts[:2]) for file in manifest.files)
    return {p: e for p in paths for e in EXPORTS.values() if p.match(f"exports/{e.path}")}


def _sources(manifest: Manifest) -> Iterator[str]:
    def share(value: float | None) -> str:
        return "" if value is None else f"{value:.1%}"

    sources = manifest.sources.items()
    yield "## Sources"
    header = ("Source", "Format", "Files", "Rows read", "Unread", "Kept", "Trained tokens")
    yield table(
        (*header, "Share asked", "Share reached"),
        (
            (
                *(code(name), ", ".join(map(code, s.formats)), len(s.files)),
                *(s.rows_read, s.rows_unread, s.rows_kept, s.trained_tokens),
                *(share(s.share_asked), share(s.share_reached)),
            )
            for name, s in sources
        ),
    )
    yield f"Shares are of the training split's {manifest.recipe['mix_by'].replace('_', ' ')}."
    if evaluated := [file.name for files in manifest.evaluations.values() for file in files]:
        yield f"Rows were compared with the evaluation data in {', '.join(map(code, evaluated))}."
    yield "## Left out"
    rejects = [(code(n), code(why), count) for n, s in sources for why, count in s.rejected.items()]
    yield table(("Source", "Reason", "Count"), rejects) if rejects else "Nothing was left out."
    for name, source in sources:
        if unused := ", ".join(map(code, source.unused_columns)):
            yield f"Unused columns of {code(name)}: {unused}."
    if fixes := [
        (code(n), code(how), count) for n, s in sources for how, count in s.repairs.items()
    ]:
        yield "## Repairs"
        yield table(("Source", "Repair", "Count"), fixes)


def _findings(manifest: Manifest) -> Iterator[str]:
    lines: list[tuple[str | int, ...]] = [
        (code(name), code(screen), *(rows.get(action, 0) for action in ("flag", "drop", "redact")))
        for name, source in manifest.sources.items()
        for screen, rows in source.findings.items()
    ]
    if lines:
        yield "## Findings"
        yield table(("Source", "Screen", "Rows flagged", "Dropped", "Redacted"), lines)


def _verdicts(manifest: Manifest) -> Iterator[str]:
    yield "## Checks"
    warnings = [
        (code(v["asset"]), code(v["check"]), prose(v["summary"]))
        for v in manifest.verdicts
        if v["status"] != "pass" and not is_echo(v["asset"], v["check"])
    ]
    if warnings:
        yield table(("Asset", "Check", "Warning"), warnings)
    yield f"No {'other ' * bool(warnings)}check found a fault. {code(MANIFEST)} has each verdict."


def _tokenizer(manifest: Manifest) -> Iterator[str]:
    facts = manifest.tokenizer
    origin = code(model_name(manifest))
    commit = f" at {code(facts.commit)}" if facts.commit else ""
    words = ", ".join(f"{code(word)} is {code(ids)}" for word, ids in facts.stop_words.items())
    resize = f"Yes, to {facts.vocab_size}: tokens were added" if facts.resize_embeddings else "No"
    yield "## Tokenizer"
    yield table(
        ("Fact", "Value"),
        [
            ("Made from", origin + commit),
            ("Vocabulary", facts.vocab_size),
            ("Resize the embeddings", resize),
            ("Padding id", str(facts.pad_id)),
            ("Stop ids, for `generate(eos_token_id=...)`", code(facts.stop_ids)),
            ("Stop words, and their ids", words),
        ],
    )


def _files(manifest: Manifest) -> Iterator[str]:
    optional = {
        REJECTS: "Everything that was left out, with its file, row and reason.",
        FINDINGS: "Where the screens found something, without the text.",
        CUTS: "The examples that were cut, by their line in the provenance, and their full length.",
        PROMPTS: "Sampled chats with their trained ids, which `dataprep verify` asks a model.",
    }
    listed = {file.name for file in manifest.files}
    splits = "The rows, as Arrow streams. `pyarrow.ipc.open_file` does not open those."
    saved = "processor and its tokenizer" if manifest.has_images else "tokenizer"
    yield "## Files"
    yield table(
        ("Path", "Holds"),
        [
            (", ".join(code(f"{name}/") for name in manifest.splits), splits),
            ("`tokenizer/`", f"The {saved} as used, with added tokens, templates and stop ids."),
            (code(PROVENANCE), "Each example's source, file and row."),
            *((code(name), holds) for name, holds in optional.items() if name in listed),
            (code(MANIFEST), "The recipe, versions, checksums, counts and verdicts."),
            *(
                (code(path.as_posix()), e.holds + manifest.export_remarks.get(e.path, ""))
                for path, e in _exports(manifest).items()
            ),
        ],
    )
