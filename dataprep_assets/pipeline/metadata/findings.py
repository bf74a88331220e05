"""The metadata of findings: rows by screen and action."""

from collections.abc import Mapping, Sequence

from dataprep_assets.pipeline.metadata.values import Metadata, Table, totals_by_code
from dataprep_assets.screening.model import Screen


def findings_metadata(sources: Sequence[Mapping[str, Mapping[str, int]]]) -> Metadata:
    """From each source's rows by screen and action."""
    rows = {
        screen.value: {
            action: sum(found.get(screen, {}).get(action, 0) for found in sources)
            for action in ("flag", "drop", "redact")
        }
        for screen in Screen
    }
    totals = {screen: sum(actions.values()) for screen, actions in rows.items()}
    lines = [{"screen": screen, **actions} for screen, actions in rows.items() if totals[screen]]
    return totals_by_code("findings", totals) | {"screened_rows": Table(lines)}
