"""The report of a blocked run: its verdicts, and every reject and finding that it knows of."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from dataprep_assets.builds.findings import write_findings
from dataprep_assets.builds.inputs import PreparedSource
from dataprep_assets.builds.manifest import FINDINGS, REJECTS
from dataprep_assets.builds.rejects import rejects, write_rejects
from dataprep_assets.cache.files import atomic, write_atomically
from dataprep_assets.checks.file_integrity import Validator
from dataprep_assets.checks.verdicts import Verdict
from dataprep_assets.pipeline.state import State
from dataprep_assets.selection.example_pool import ShardGroup

VERDICTS, _MAX_LENGTH = "verdicts.json", "max_length"


def last_verdicts(state: State) -> list[Verdict] | None:
    """Those of the last run, while it stands blocked."""
    with suppress(FileNotFoundError, ValidationError):
        return TypeAdapter(list[Verdict]).validate_json((state.blocked / VERDICTS).read_bytes())
    return None


def last_max_length(state: State) -> int | None:
    """That of the blocked run. The recipe's may have been raised since."""
    with suppress(FileNotFoundError, ValueError):
        return int((state.blocked / _MAX_LENGTH).read_bytes())
    return None


class BlockedReport:
    def __init__(self, state: State, max_length: int) -> None:
        self._folder, self._store, self._max_length = state.blocked, state.store, max_length
        self._has_rejects = False

    def keep_rejects_of(self, build: Path) -> None:
        """An assembled build knows more of them than the shards do: duplicates, caps and so on."""
        if (build / REJECTS).exists():
            with atomic(self._folder / REJECTS) as temporary:
                shutil.copyfile(build / REJECTS, temporary)
            self._has_rejects = True

    def write(
        self, verdicts: Iterable[Verdict], sources: Sequence[PreparedSource], validator: Validator
    ) -> None:
        """The verdicts come last, so that their presence means a whole report."""
        groups = [
            whole
            for prepared in sources
            for group in prepared.groups()
            if (whole := self._undamaged(group, validator))
        ]
        if not self._has_rejects:
            with atomic(self._folder / REJECTS) as temporary:
                write_rejects(temporary, rejects(self._store, groups, None))
        with atomic(self._folder / FINDINGS) as temporary:
            write_findings(temporary, self._store, groups)
        write_atomically(self._folder / _MAX_LENGTH, str(self._max_length))
        text = TypeAdapter(list[Verdict]).dump_json(list(verdicts), indent=2).decode()
        write_atomically(self._folder / VERDICTS, text)

    def _undamaged(self, group: ShardGroup, validator: Validator) -> ShardGroup | None:
        """As many of its shards as can be read, unless its conversations cannot."""
        shards = (group.conversations, group.tokens, *group.annotations.values())
        damaged = validator.damaged(self._store.folder, [shard for shard in shards if shard])
        if group.conversations.name in damaged:
            return None
        tokens = group.tokens if group.tokens and group.tokens.name not in damaged else None
        annotations = {name: s for name, s in group.annotations.items() if s.name not in damaged}
        return group.model_copy(update={"tokens": tokens, "annotations": annotations})

    def clear(self) -> None:
        self._has_rejects = False
        for name in (VERDICTS, REJECTS, FINDINGS):
            (self._folder / name).unlink(missing_ok=True)
        shutil.rmtree(self._folder, ignore_errors=True)
