"""`Check` and `Verdict`: a data check, and its result on one asset."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Generic, TypeVar, cast

from pydantic import BaseModel

from dataprep_assets.recipe.shared import Thresholds

OFFENDERS_SHOWN = 10


class Status(StrEnum):
    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"


def status_of(rate: float, thresholds: Thresholds) -> Status:
    if thresholds.fail is not None and rate > thresholds.fail:
        return Status.FAIL
    return Status.WARN if thresholds.warn is not None and rate > thresholds.warn else Status.PASS


class Offender(BaseModel, frozen=True):
    file: str
    row: int | None = None
    detail: str

    @property
    def position(self) -> str:
        return self.file if self.row is None else f"{self.file}:{self.row}"


class Verdict(BaseModel, frozen=True):
    """One check's result on one asset, measured over every row."""

    asset: str = ""
    check: str = ""
    status: Status
    summary: str
    value: float
    """A rate where there are thresholds, else the number of faults."""
    warn: float | None = None
    fail: float | None = None
    count: int = 0
    total: int = 0
    per_file: dict[str, float] = {}
    offenders: list[Offender] = []
    """The first few, in the order of the files."""
    advice: str = ""


Evidence = TypeVar("Evidence")
Finish = Callable[[], Verdict | None]
Measure = Callable[[Evidence], Verdict | Iterator[Finish] | None]


@dataclass(frozen=True)
class Check(Generic[Evidence]):
    """A named measurement of what a stage wrote."""

    name: str
    description: str
    measure: Measure[Evidence]
    """It gives `None` where the rows turn out to have nothing that it is about."""

    def begun(self, evidence: Evidence) -> AbstractContextManager[Finish]:
        """A generator sets workers going, and then yields what finishes the measurement."""
        if inspect.isgeneratorfunction(self.measure):
            return contextmanager(self.measure)(evidence)
        return nullcontext(cast(Finish, partial(self.measure, evidence)))


def checks_from(*functions: Measure[Evidence]) -> list[Check[Evidence]]:
    """Each is named after its function, and described by its docstring's first line."""
    return [Check(f.__name__, (inspect.getdoc(f) or "").partition("\n")[0], f) for f in functions]


def proof(
    faults: list[Offender], holds: str, broken: str, advice: str, unlisted: int = 0
) -> Verdict:
    """The verdict of a check that allows no fault at all. `unlisted` counts further faults."""
    count = len(faults) + unlisted
    return Verdict(
        status=Status.FAIL if faults else Status.PASS,
        summary=f"{count:,} {broken}" if faults else holds,
        value=count,
        count=count,
        offenders=faults[:OFFENDERS_SHOWN],
        advice=advice if faults else "",
    )


def rate(count: int, total: int, thresholds: Thresholds, what: str, advice: str) -> Verdict:
    """The verdict of a check on the share of some rows."""
    value = count / total if total else 0.0
    status = status_of(value, thresholds)
    limit = "" if status is Status.PASS else f", above {getattr(thresholds, status) * 100:g}%"
    return Verdict(
        status=status,
        summary=f"{count:,} of {total:,} rows {what} ({value:.2%}{limit})",
        value=value,
        warn=thresholds.warn,
        fail=thresholds.fail,
        count=count,
        total=total,
        advice="" if status is Status.PASS else advice,
    )
