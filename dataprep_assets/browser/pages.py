"""The pages. Each takes a visit and gives a response."""

import io

import numpy as np
from starlette.responses import RedirectResponse, Response

from dataprep_assets.browser.page_request import Visit
from dataprep_assets.builds.output_folder import Output
from dataprep_assets.builds.reading.entries import Origin, origin_of
from dataprep_assets.cache.arrow import Ints
from dataprep_assets.checks.verdicts import Status
from dataprep_assets.checks.warnings import raised
from dataprep_assets.errors import RecipeError
from dataprep_assets.pipeline.metadata.charts import histogram
from dataprep_assets.reasons import ON_PURPOSE, Reason
from dataprep_assets.recipe.review import REVIEW_FILE, decision_key, read_decisions
from dataprep_assets.reports.diff import recorded_changes
from dataprep_assets.reports.rows import review as decisions
from dataprep_assets.reports.rows.check_rows import raised_for
from dataprep_assets.reports.rows.detail import copies_of, pack_of, row_detail, twin_of
from dataprep_assets.reports.rows.hidden_values import Concealer
from dataprep_assets.reports.rows.listing import listed_rows
from dataprep_assets.reports.rows.row_filter import Selected, verdict_named
from dataprep_assets.reports.rows.spreadsheet import write_rows

PAGE_ROWS = 50
_MEDIA = {
    ".csv": "text/csv",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


def overview(visit: Visit) -> Response:
    run, summary = visit.opened.run, visit.opened.summary
    lengths = summary.lengths and histogram(
        summary.lengths,
        " tokens",
        run.max_length,
        lambda own: visit.url("/rows", min_length=own.least, max_length=own.most),
    )
    trained = summary.trained_percents and histogram(
        summary.trained_percents,
        "% trained",
        href=lambda own: visit.url("/rows", min_trained=own.least, max_trained=own.most),
    )
    reasons = dict.fromkeys([*map(str, Reason), *(found := run.entries.values("reason"))])
    losses = {
        reason: visit.count(reason=reason, lost=True) for reason in reasons if reason in found
    }
    return visit.render(
        "overview.html",
        run=run,
        summary=summary,
        lengths=lengths,
        trained=trained,
        raised=sorted(raised(run.verdicts), key=lambda verdict: verdict.status is not Status.FAIL),
        losses={reason: rows for reason, rows in losses.items() if rows},
        on_purpose=ON_PURPOSE,
    )


def _selected(visit: Visit) -> tuple[Selected, Ints]:
    """What the URL chooses, and the entries to show: all of them, or a random page."""
    selected = visit.opened.matching(visit.row_filter())
    if "random" not in visit.query:
        return selected, selected.places
    draw, places = np.random.default_rng(visit.number("random", 0)), selected.places
    return selected, draw.choice(places, min(PAGE_ROWS, len(places)), replace=False)


def _paged(visit: Visit, total: int) -> tuple[slice, dict[str, int]]:
    pages = max(-(-total // PAGE_ROWS), 1)
    page = min(max(visit.number("page", 1), 1), pages)
    return slice((page - 1) * PAGE_ROWS, page * PAGE_ROWS), {"page": page, "pages": pages}


def rows(visit: Visit) -> Response:
    run, (selected, places) = visit.opened.run, _selected(visit)
    own, paging = _paged(visit, len(places))
    shown, check = listed_rows(run, places[own], visit.query.get("q")), visit.query.get("check")
    checks = raised_for(run) if "to_fix" in visit.query else []
    notes = [  # For a row that shows no fault of its own, the checks that counted it.
        ", ".join(name for name, counted in checks if counted[at])
        * (not (row.detail or row.findings or run.overlong[at]))
        for row, at in zip(shown, places[own], strict=True)
    ]
    return visit.render(
        "rows.html",
        run=run,
        selected=selected,
        rows=shown,
        excluded=decisions.decisions_on(run, [row.origin for row in shown]),
        verdict=check and verdict_named(run, visit.query.get("asset"), check),
        notes=notes,
        seed=visit.number("random", 0) + 1,
        **paging,
    )


def named_run(visit: Visit) -> Response:
    """A link from Dagster leads on to the run that it was recorded for."""
    build = visit.workspace.marked(visit.query["run"], visit.query)
    return RedirectResponse(visit.changed(run=None, build=build), 303)


def download(visit: Visit) -> Response:
    suffix, run, file = visit.path.removeprefix("/rows"), visit.opened.run, io.BytesIO()
    write_rows(run, _selected(visit)[1], suffix, file)
    name = f"rows{'-to-fix' * ('to_fix' in visit.query)}-{run.name}{suffix}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(file.getbuffer(), media_type=_MEDIA[suffix], headers=headers)


def row(visit: Visit) -> Response:
    run, origin = visit.opened.run, visit.origin()
    detail = row_detail(run, origin)
    key = decision_key(detail.original) if isinstance(detail.original, dict) else None
    twin, copies = twin_of(run, origin), copies_of(run, origin)
    kept = [entry for entry in detail.entries if entry["fate"] == "kept"]
    packed = kept and run.build and "seq_lengths" in run.build.manifest.columns
    pack = pack_of(run, kept[0]) if packed else None
    before = visit.query.get("before")
    return visit.render(
        "row.html",
        run=run,
        detail=detail,
        key=key,
        decision=decisions.decisions_on(run, [origin]).get(origin),
        twin=twin and row_detail(run, twin),
        copies=listed_rows(run, copies[:10]),
        copy_count=len(copies),
        pack=None if pack is None else listed_rows(run, pack[:200]),
        pack_size=0 if pack is None else len(pack),
        neighbours=_neighbours(visit, origin),
        hide=Concealer(run.recipe, origin.source, revealing="reveal" in visit.query),
        earlier=before and row_detail(visit.workspace.open(before).run, visit.origin("was")),
    )


def _neighbours(visit: Visit, origin: Origin) -> dict[str, Origin]:
    """The rows before and after one, in the list that led to it."""
    entries, places = visit.opened.run.entries, _selected(visit)[1]
    own = entries.of_row(origin)
    if not len(at := np.flatnonzero((places >= own[0]) & (places <= own[-1]))):
        return {}
    sides = {"previous": places[: at[0]][-1:], "next": places[at[-1] + 1 :][:1]}
    return {name: origin_of(entries.at(place)[0]) for name, place in sides.items() if len(place)}


def diff(visit: Visit) -> Response:
    workspace, query = visit.workspace, visit.query
    output, builds = Output(workspace.recipe), workspace.builds
    after_id = query.get("after") or query.get("build") or output.latest_id() or ""
    replaced = [e.replaces for e in output.history() if e.id == after_id and e.replaces in builds]
    others = [build for build in (*builds, *workspace.others) if build != after_id]
    before_id = query.get("before") or next(iter(replaced[::-1] + others), None)
    if not before_id or not after_id:
        return visit.render("diff.html", changes=None)
    before, after = workspace.open(before_id).run, workspace.open(after_id).run
    assert before.build and after.build
    changes = workspace.changes(before, after)
    kinds = {"gained": changes.gained, "lost": changes.lost, "changed": changes.changed}
    kind = query.get("change") or next((name for name, own in kinds.items() if len(own)), "gained")
    if kind not in kinds:
        raise RecipeError("`change` has to be gained, lost or changed.")
    own, paging = _paged(visit, len(kinds[kind]))
    shown = listed_rows(before if kind == "lost" else after, kinds[kind][own])
    return visit.render(
        "diff.html",
        before=before,
        after=after,
        recorded=recorded_changes(before.build.manifest, after.build.manifest),
        changes=changes,
        counts={name: len(places) for name, places in kinds.items()},
        kind=kind,
        rows=shown,
        notes=changes.notes(kind, own),
        was=list(map(origin_of, before.entries.at(changes.changed_from[own]))),
        **paging,
    )


def review(visit: Visit) -> Response:
    made = list(read_decisions(visit.workspace.recipe.folder).values())
    own, paging = _paged(visit, len(made))
    return visit.render(
        "review.html", file=REVIEW_FILE, decisions=made[::-1][own], total=len(made), **paging
    )


def exclude(visit: Visit) -> Response:
    key, note = visit.form.get("key", ""), visit.form.get("note", "")
    decisions.exclude(visit.opened.run, visit.origin(), key, note)
    return RedirectResponse(visit.changed("/row"), 303)


def undo(visit: Visit) -> Response:
    decisions.undo(visit.workspace.recipe, visit.form.get("key", ""))
    return RedirectResponse(visit.changed("/row" if "at" in visit.query else "/review"), 303)
