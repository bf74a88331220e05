"""Running an asset's checks, each once for a version of its files."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack

from dataprep_assets.checks.verdicts import Check, Evidence, Finish, Status, Verdict

CheckNames = Collection[str] | None
"""Some of an asset's checks, or all of them."""


def fails(verdicts: Iterable[Verdict]) -> bool:
    return any(verdict.status is Status.FAIL for verdict in verdicts)


class CheckRunner:
    def __init__(self) -> None:
        self.verdicts: dict[tuple[str, str], Verdict] = {}
        """What has been measured so far, by asset and check."""
        self._versions: dict[tuple[str, str], str | None] = {}

    def keep(self, verdicts: Iterable[Verdict], version: str | None = None) -> None:
        """Take verdicts as measured. With a version, they are not measured again for it."""
        for verdict in verdicts:
            key = (verdict.asset, verdict.check)
            self.verdicts[key], self._versions[key] = verdict, version

    def run(
        self,
        asset: str,
        checks: Sequence[Check[Evidence]],
        evidence: Evidence,
        version: str | None,
        only: CheckNames,
    ) -> list[Verdict]:
        """Damaged files have no version. They fail `arrow_validity`, and prove nothing else."""
        asked = [check for check in checks if only is None or check.name in only]
        due = [check for check in asked if check.name == "arrow_validity"]
        if version is not None:
            due = [check for check in asked if self._versions.get((asset, check.name)) != version]
        with ExitStack() as begun:
            finishes = {check.name: begun.enter_context(check.begun(evidence)) for check in due}
            verdicts = [self._verdict(asset, c.name, finishes.get(c.name), version) for c in asked]
        return list(filter(None, verdicts))

    def _verdict(
        self, asset: str, name: str, finish: Finish | None, version: str | None
    ) -> Verdict | None:
        key, label = (asset, name), {"asset": asset, "check": name}
        if finish:
            verdict, self._versions[key] = finish(), version
            self.verdicts.pop(key, None)
            if verdict:
                self.verdicts[key] = verdict.model_copy(update=label)
        elif version is None:
            self.verdicts.pop(key, None)
            self._versions.pop(key, None)
            summary = "not measured, since its files fail `arrow_validity`"
            return Verdict(status=Status.WARN, summary=summary, value=0).model_copy(update=label)
        return self.verdicts.get(key)
