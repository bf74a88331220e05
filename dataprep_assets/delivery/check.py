"""The check on `remote_copy`. It reads what is there, as a trainer's machine would."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from dataprep_assets.builds.reading.location import locate
from dataprep_assets.checks.verdicts import Offender, Verdict, proof
from dataprep_assets.checks.verify import verify_at
from dataprep_assets.delivery.push import Pushed, explained
from dataprep_assets.delivery.remotes import remote_for
from dataprep_assets.errors import DataprepError
from dataprep_assets.recipe.destination import Destination
from dataprep_assets.recipe.model import Recipe


@dataclass(frozen=True)
class CopyEvidence:
    recipe: Recipe
    build_id: str
    pushed: Sequence[Pushed] = ()
    """What this very run sent to each destination, and read back. All else is downloaded."""


def copy_integrity(evidence: CopyEvidence) -> Verdict:
    """Each destination's `latest.json` names the build, and the copy there is whole."""
    pairs = zip_longest(evidence.recipe.push, evidence.pushed)
    faults = [fault for each, pushed in pairs for fault in _faults(evidence, each, pushed)]
    holds = f"each destination has all of build {evidence.build_id}"
    return proof(
        faults, holds, "faults in the copies", "Run again, or `dataprep push`, to mend it."
    )


def _faults(
    evidence: CopyEvidence, destination: Destination, pushed: Pushed | None
) -> list[Offender]:
    try:
        with explained(destination, "read"):
            remote = remote_for(destination, evidence.recipe.work_path)
            location = locate(remote.url, remote.options)
            if pushed and location.root.endswith(f"/{pushed.id}"):
                location = replace(location, read_back=pushed.read_back)
            found = verify_at(location)
    except DataprepError as error:
        return [Offender(file=destination.label, detail=str(error))]
    if found.id != evidence.build_id:
        return [Offender(file=destination.label, detail=f"it points at build {found.id}")]
    return [Offender(file=f"{found.location}/{p.file}", detail=p.detail) for p in found.problems]
