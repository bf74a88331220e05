"""The reports of `why`, `diff`, `inspect` and `gc` as lines of text."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dataprep_assets.quoting import printable

if TYPE_CHECKING:  # Each command should load only its own report.
    from dataprep_assets.reports.diff import Difference, Figure, RowsByOrigin
    from dataprep_assets.reports.diff_examples import Surplus
    from dataprep_assets.reports.gc import Collection
    from dataprep_assets.reports.inspect import Inspection
    from dataprep_assets.reports.why import Answer

_LISTED = 10


def why_lines(answer: "Answer", variant: str = "") -> Iterator[str]:
    run = "the last run, which was blocked" if answer.blocked else f"build {answer.folder.name}"
    yield f"{answer.file}:{answer.row} in {run}{variant and f', of the variant {variant}'}"
    yield from answer.notes
    for fate in answer.fates:
        several = any(other.part for other in answer.fates if other.source == fate.source)
        subject = f"{fate.source}, part {fate.part}" if several else fate.source
        if fate.fate == "kept":
            at = f" from token {fate.offset:,}" if fate.offset else ""
            yield f"  {subject}: kept as {fate.split}[{fate.index}], {fate.length:,} tokens{at}"
        else:
            reason = f" as {fate.reason}" if fate.reason else ""
            yield f"  {subject}: {fate.fate}{reason}: {printable(fate.detail)}"
    if answer.blocked:
        yield f"Verdicts and rejects: {answer.folder}"
    for name, own in answer.variants.items():
        yield from why_lines(own, name)


def diff_lines(difference: "Difference") -> Iterator[str]:
    yield f"{difference.before} -> {difference.after}"
    if difference.before == difference.after:
        yield "The two builds hold the same data."
    elif not difference.changes:
        yield "No recorded input differs. An image, review, template or function may have changed."
    for change in difference.changes:
        before, after = setting_text(change.before), setting_text(change.after)
        yield f"  {change.kind} {change.name}: {before} -> {after}"
    groups = list(difference.sources.items())
    for name, figures in groups + [("all sources", difference.total)] * (len(groups) > 1):
        moved = {key: figure for key, figure in figures.items() if _visibly_moved(figure)}
        yield f"\n{name}" if moved else f"\n{name}: the same counts"
        yield from (_figure(key, figure) for key, figure in moved.items())
        for verb, found in (("gained", difference.gained), ("lost", difference.lost)):
            yield from (_surplus(verb, some) for some in found if some.source == name)
    yield from _by_origin(difference.rows)


def _visibly_moved(figure: "Figure") -> bool:
    """Shares are shown to a tenth of a percent."""
    return round(figure.before, 3) != round(figure.after, 3)


def _by_origin(rows: "RowsByOrigin") -> Iterator[str]:
    moved = f", {rows.moved:,} moved" if rows.moved else ""
    kinds = {"gained": rows.gained, "lost": rows.lost, "changed": rows.changed}
    counts = ", ".join(f"{some.rows:,} {kind}" for kind, some in kinds.items())
    yield f"\nRows by origin: {counts}{moved}, {rows.unchanged:,} unchanged"
    yield from [rows.caveat] if rows.caveat else []
    for kind, some in kinds.items():
        for row in some.first:
            place = printable(f"{row.file}:{row.row} ({row.source})")
            yield f"  {kind:<8}{place}{': ' * bool(row.note)}{row.note}"
        if more := some.rows - len(some.first):
            yield f"  {kind:<8}{more:,} more, which `-n` lists"


def _surplus(verb: str, some: "Surplus") -> str:
    examples = f" ({some.examples:,} examples)" if some.examples != some.rows else ""
    trained = f" with {some.trained_tokens:,} trained tokens" if some.trained_tokens else ""
    places = ", ".join(some.first + ["…"] * (some.rows > len(some.first)))
    return f"  {some.split} {verb} {counted(some.rows, 'row')}{examples}{trained}: {places}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def setting_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return "(none)" if value is None else value.replace("\n", "\\n") or '""'
    return json.dumps(value, ensure_ascii=False)


def _figure(key: str, figure: "Figure") -> str:
    before, after, form = figure.before, figure.after, ".1%" if "share" in key else ","
    zero = "z" if "share" in key else ""  # No -0.0%.
    name = key.replace(".", " as ") if "." in key else key.replace("_", " ")
    return f"  {name:<32}{before:>13{form}} ->{after:>13{form}}{after - before:>+{zero}13{form}}"


def inspect_lines(found: "Inspection", faults: dict[str, str]) -> Iterator[str]:
    yield f"{found.path}: {found.container}, {found.rows:,} rows"
    yield f"Open it with: {found.opens_with}"
    if found.container == "Arrow stream":
        yield '`open_file` says "Not an Arrow file" of any stream. That alone is no damage.'
    for file in found.files[:_LISTED] if found.path.is_dir() else ():
        yield f"  {file.name}: {file.container or 'unreadable'}, {file.rows:,} rows"
    if len(found.files) > _LISTED:
        yield f"  and {len(found.files) - _LISTED:,} more files"
    yield f"Columns: {', '.join(f'{name} ({kind})' for name, kind in found.columns.items())}"
    yield from [f"INVALID {problem}" for problem in found.problems] or ["Every row is valid Arrow."]
    if totals := found.tokens:
        yield (
            f"\n{totals.examples:,} examples, {totals.tokens:,} tokens, {totals.trained_tokens:,} "
            f"trained, and {totals.padding:,} of padding"
        )
        for name, fault in totals.faults.items():
            cause = f" {faults[name]}, such as {', '.join(fault.first)}" if fault.examples else ""
            yield f"  {name.replace('_', ' ')}: {fault.examples:,}{cause}"
    elif "input_ids" in found.columns and not found.tokenizer:
        yield "Name a --tokenizer to decode the rows and audit their labels."
    for sample in found.samples:
        yield f"\n{sample.place}{', with trained text in ⟦ ⟧' if sample.spans else ''}"
        yield from (f"  {name}: {value}" for name, value in sample.values.items())
        if sample.spans:
            yield "".join(f"⟦{span.text}⟧" if span.trained else span.text for span in sample.spans)


def gc_lines(done: "Collection") -> Iterator[str]:
    removed = "Would remove" if done.dry_run else "Removed"
    yield from (f"Kept {build} ({reason})" for build, reason in done.builds_kept.items())
    yield from (f"{removed} {build}" for build in done.builds_removed)
    yield from (f"Left alone, as not ours: {path}" for path in done.left_alone[:_LISTED])
    if len(done.left_alone) > _LISTED:
        yield f"Left alone: {len(done.left_alone) - _LISTED:,} more"
    yield from (f"Kept, though the recipe has no such variant: {p}" for p in done.former_variants)
    if deletion := done.deletion:
        gone = {
            "run": deletion.runs_removed,
            "`annotate` result": deletion.annotate_results_removed,
        }
        if counts := [counted(number, noun) for noun, number in gone.items() if number]:
            yield f"{removed} {' and '.join(counts)} from before the last exclusion."
        yield "Rows that `exclude_from` lists may still be in:"
        yield from (f"  {place}" for place in deletion.remains)
    if done.run_is_live:
        yield "A run is live, so the cache was left as it is."
    yield (
        f"{removed} {counted(len(done.builds_removed), 'build')} and "
        f"{counted(done.cache_files_removed, 'cache file')}: {done.bytes_freed / 1e6:,.1f} MB."
    )
