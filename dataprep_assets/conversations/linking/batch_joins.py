"""The join of a batch's requests and results across files, worked out before they are read."""

from collections.abc import Callable, Sequence

from pydantic import BaseModel, Field

from dataprep_assets.conversations.apis import batches
from dataprep_assets.sources.model import Records, SourceFile

BATCH_FORMAT = "api_batch"


class Join(BaseModel, frozen=True):
    """It is part of a task's key, so it names other files by their content and not their path."""

    plan: batches.Fates
    hashes: dict[str, str]
    files: dict[str, SourceFile] = Field(exclude=True)

    def applied(self, records: Records, read: Callable[[SourceFile], Records]) -> Records:
        return batches.joined(records, self.plan, lambda label: read(self.files[label]))

    @property
    def only_results(self) -> bool:
        """Whether its lines all belong to exchanges that stand in other files."""
        return not any(isinstance(fate, batches.Partner) for fate in self.plan.values())


def joins(files: Sequence[SourceFile], lines: Sequence[list[batches.Line]]) -> dict[str, Join]:
    """The join of each of a source's batch files, from the lines of them all."""
    by_label = {file.label: file for file in files}
    found = {}
    for label, plan in batches.plan(dict(zip(by_label, lines, strict=True))).items():
        others = {other: by_label[other] for other in batches.partner_files(plan)}
        hashes = {other: file.hash for other, file in others.items()}
        found[label] = Join(plan=plan, hashes=hashes, files=others)
    return found
