"""A run in the terminal: progress bars, then one screen."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil

from rich import box
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn
from rich.table import Table
from rich.text import Text

from dataprep_assets.api import STARTING
from dataprep_assets.builds.manifest import Amount, SourceCounts
from dataprep_assets.checks.verdicts import Status, Verdict
from dataprep_assets.checks.warnings import raised
from dataprep_assets.cli.common import console
from dataprep_assets.execution import tasks
from dataprep_assets.pipeline.result import RunResult
from dataprep_assets.quoting import printable, visible

STYLES = {Status.PASS: "green", Status.WARN: "yellow", Status.FAIL: "bold red"}
_ROWS_SHOWN = 3


@contextmanager
def progress_bars(*, hidden: bool) -> Iterator[tasks.Progress]:
    screen = console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    disable = hidden or not screen.is_terminal
    bars = Progress(*columns, console=screen, transient=True, disable=disable, refresh_per_second=4)
    current: dict[str, TaskID] = {}

    def update(title: str, done: int, total: int) -> None:
        bars.start()
        if title not in current:
            current[title] = bars.add_task(visible(title), total=None)
            if len(current) > 8 or (len(current) > 1 and STARTING in current):
                bars.remove_task(current.pop(next(iter(current))))
        bars.update(current[title], completed=done, total=total or None)

    try:
        yield update
    finally:
        bars.stop()


def print_result(result: RunResult) -> None:
    screen = console()
    if result.sources:
        screen.print(_sources_table(result.sources), soft_wrap=False)
    for name, counts in result.sources.items():
        if facts := _facts(counts):
            screen.print(visible(f"{name}: {'; '.join(facts)}"))
    for note in result.notes:
        screen.print(visible(note))

    tripped, passed = raised(result.verdicts), sum(v.status is Status.PASS for v in result.verdicts)
    failed = sum(verdict.status is Status.FAIL for verdict in tripped)
    screen.print(f"\nChecks: {passed} passed, {len(tripped) - failed} warned, {failed} failed")
    for verdict in tripped:
        screen.print(_verdict(verdict))
    if any(offender.row for verdict in tripped for offender in verdict.offenders):
        screen.print("`dataprep browse` shows these rows.")

    screen.print()
    for error in result.errors:
        console(stderr=True).print(visible(f"Error: {error}"), style="red")
    results = [result, *result.variants.values()]
    if result.variants and not any(each.published for each in results):
        results = [result]
    for each in results:
        for line in _outcome(each, named=len(results) > 1):
            screen.print(visible(line), style="bold")
    if len(results) > 1:
        screen.print()
        screen.print(_variants_table(result), soft_wrap=False)
        if result.rows_in_all is not None:
            screen.print(f"Training rows that are in all of them: {result.rows_in_all:,}.")


def _outcome(result: RunResult, *, named: bool) -> list[str]:
    if not result.published:
        what = f"{result.name} was not published" if named else "Nothing was published"
        return [f"{what}. Verdicts and rejects: {result.report}"]
    line = f"{'Unchanged' if result.unchanged else 'Published'}: {result.build}"
    return [line, *(f"Pushed: {url}" for url in result.pushed)]


def _table(words: Sequence[str], numbers: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in words:
        table.add_column(title, overflow="fold")
    for title in numbers:
        table.add_column(title, justify="right", no_wrap=True)
    return table


def _variants_table(result: RunResult) -> Table:
    """Their training splits."""
    table = _table(["variant"], ["rows", "tokens", "trained", "in common"])
    table.add_column("shares", overflow="fold")
    for name, each in ({"(recipe)": result} | result.variants).items():
        if not each.published:
            table.add_row(visible(name), *"----", "not published")
            continue
        own = [counts.splits["train"] for counts in each.sources.values()]
        totals = (sum(getattr(amount, unit) for amount in own) for unit in Amount.model_fields)
        common = "-" if each.rows_in_common is None else f"{each.rows_in_common:,}"
        shares = (f"{s} {c.share_reached:.0%}" for s, c in each.sources.items() if c.share_reached)
        table.add_row(
            visible(name), *map("{:,}".format, totals), common, visible(", ".join(shares))
        )
    return table


def _sources_table(sources: dict[str, SourceCounts]) -> Table:
    table = _table(["source", "format"], ["read", "kept", "rejected", "tokens", "trained"])
    for name, c in sources.items():
        numbers = (c.rows_read, c.rows_kept, sum(c.rejected.values()), c.tokens, c.trained_tokens)
        cells = [f"{number:,}" for number in numbers]
        if c.rows_kept and not c.tokens:  # It was stopped before it was tokenized.
            cells[-2:] = "--"
        table.add_row(visible(name), ", ".join(c.formats), *cells)
    return table


def _facts(counts: SourceCounts) -> list[str]:
    def listed(numbers: dict[str, int]) -> str:
        return ", ".join(f"{count:,} {code}" for code, count in numbers.items())

    done = {"flag": "flagged", "drop": "dropped", "redact": "redacted"}
    found = [
        f"{rows:,} {screen} {done[action]}"
        for screen, actions in counts.findings.items()
        for action, rows in actions.items()
    ]
    more = f" and {left} more" if (left := len(counts.unused_columns) - 8) > 0 else ""
    facts = [
        counts.rejected and f"rejected {listed(counts.rejected)}",
        counts.repairs and f"repairs {listed(counts.repairs)}",
        counts.findings and f"findings {', '.join(found)}",
        counts.rows_unread and f"{counts.rows_unread:,} rows unread past its limit or slice",
        counts.unused_columns and f"unused columns {', '.join(counts.unused_columns[:8])}{more}",
        *(
            f"{amount.examples:,} in {split}"
            for split, amount in counts.splits.items()
            if amount.examples and split != "train"
        ),
        counts.share_asked
        and counts.share_reached is not None
        and f"share {counts.share_reached:.1%} of {counts.share_asked:.1%} asked",
    ]
    return [fact for fact in facts if isinstance(fact, str)]


def _verdict(verdict: Verdict) -> Text:
    head = f" {verdict.asset} {verdict.check}: {verdict.summary}"
    rows = [f"{o.position}: {printable(o.detail)}" for o in verdict.offenders[:_ROWS_SHOWN]]
    lines = [*rows, verdict.advice, _allowance(verdict)]
    body = "".join(f"\n     {visible(line)}" for line in lines if line)
    return Text.assemble((verdict.status.upper(), STYLES[verdict.status]), visible(head), body)


def _allowance(verdict: Verdict) -> str:
    """The setting under which a failed rate would only warn, if there is one."""
    # A file without one usable row fails whatever the threshold, and so does an empty source.
    hopeless = verdict.check == "rejected_rows" and 1 in verdict.per_file.values()
    if (
        verdict.fail
        and verdict.fail < verdict.value
        and verdict.count < verdict.total
        and not hopeless
    ):
        limit = ceil(verdict.value * 100) / 100
        return f"To accept that, set `{verdict.check}: {{fail: {limit:g}}}` under `checks`."
    return ""
