"""A page of rows, as the browser lists it and `dataprep find` prints it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from dataprep_assets.builds.reading.entries import Origin, origin_of
from dataprep_assets.cache.arrow import Ints
from dataprep_assets.reports.rows.hidden_values import Concealer
from dataprep_assets.reports.rows.run import Run
from dataprep_assets.reports.rows.texts import around, built_texts, one_line, row_texts

_MASKED = 8000
"""Of a long text, so much is masked for a preview: enough for any secret that starts within it."""


class ListedRow(BaseModel, frozen=True):
    source: str
    file: str
    row: int
    part: int
    parts: int
    """How many its row has."""
    fate: str
    split: str | None
    index: int | None
    reason: str | None
    detail: str | None
    tokens: int | None
    uncut_tokens: int | None
    findings: list[str]
    """The screens that found something in it."""
    prompt: str
    answer: str
    match: tuple[str, str, str] | None
    """What was searched for, between the text before it and after it."""
    missing: str
    """Why no text can be shown, if none can."""

    @property
    def origin(self) -> Origin:
        return Origin(self.source, self.file, self.row)


def findings_of(run: Run, origins: Sequence[Origin]) -> dict[Origin, list[dict[str, Any]]]:
    rows = pa.array([origin.row for origin in origins], pa.int64())
    found = defaultdict(list)
    for finding in run.findings.filter(pc.is_in(run.findings["row"], rows)).to_pylist():
        found[origin_of(finding)].append(finding)
    return found


def listed_rows(run: Run, places: Ints, searched: str | None = None) -> list[ListedRow]:
    entries = run.entries.at(places)
    texts, findings = row_texts(run, entries), findings_of(run, list(map(origin_of, entries)))
    wholes = [text.whole for text in texts]
    if searched:
        kept = [at for at, entry in enumerate(entries) if entry["fate"] == "kept"]
        for at, built in zip(kept, built_texts(run, [entries[at] for at in kept]), strict=True):
            # The conversation reads better, but lacks what the template adds.
            wholes[at] = wholes[at] if around(wholes[at], searched) else built.whole

    def shown(text: str, entry: dict[str, Any]) -> str:
        return str(Concealer(run.recipe, entry["source"])(text))

    return [
        ListedRow(
            **entry | {"detail": entry["detail"] and shown(entry["detail"], entry)},
            parts=int(run.entries.distinct[run.entries.of_row(origin_of(entry))].sum()),
            tokens=size if (size := int(run.sizes.kept[place])) > 0 else None,
            uncut_tokens=size if (size := int(run.sizes.uncut[place])) > 0 else None,
            findings=list(dict.fromkeys(f["screen"] for f in findings[origin_of(entry)])),
            prompt=one_line(shown(text.prompt[:_MASKED], entry)),
            answer=one_line(shown(text.answer[:_MASKED], entry)),
            match=around(shown(whole, entry), searched) if searched else None,
            missing=text.missing,
        )
        for place, entry, text, whole in zip(places, entries, texts, wholes, strict=True)
    ]
