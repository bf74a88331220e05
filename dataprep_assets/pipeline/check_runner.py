"""Running an asset's checks, each once for a version of its files."""

from collections.abc import Collection, Iterable, Sequence

from dataprep_assets.checks.verdicts import Check, Evidence, Status, Verdict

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
        verdicts, asked = [], [check for check in checks if only is None or check.name in only]
        begun = {
            check.name: check.begin(evidence)
            for check in asked
            if (self._versions.get((asset, check.name)) != version and version is not None)
            or (version is None and check.name == "arrow_validity")
        }
        for check in asked:
            key, label = (asset, check.name), {"asset": asset, "check": check.name}
            if version is None and check.name not in begun:
                summary = "not measured, since its files fail `arrow_validity`"
                verdicts.append(
                    Verdict(status=Status.WARN, summary=summary, value=0).model_copy(update=label)
                )
                self.verdicts.pop(key, None)
                self._versions.pop(key, None)
                continue
            if check.name in begun:
                verdict, self._versions[key] = begun[check.name](), version
                self.verdicts.pop(key, None)
                if verdict:
                    self.verdicts[key] = verdict.model_copy(update=label)
            verdicts += filter(None, [self.verdicts.get(key)])
        return verdicts
