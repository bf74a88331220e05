"""The verdicts that a reader has to look at, with one line for each cause."""

from collections.abc import Iterable

from dataprep_assets.builds.manifest import is_echo
from dataprep_assets.checks.verdicts import Status, Verdict


def raised(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """Those that warn or fail. What variants have to say in the same words is said once."""
    first: dict[tuple[str, ...], Verdict] = {}
    for v in verdicts:
        if v.status is Status.FAIL or (v.status is Status.WARN and not is_echo(v.asset, v.check)):
            said = v.asset.rpartition("/")[2], v.check, v.model_dump_json(exclude={"asset"})
            first.setdefault(said, v)
    return list(first.values())
