"""The alerts that have yet to arrive, and when each is tried again.

The command, the run itself and the daemon share one locked outbox, which is a file so that alerts
need no daemon. Whoever comes first sends, and whoever comes next retries.
"""

import hashlib
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, SecretStr, ValidationError

from dataprep_assets.cache.files import write_atomically
from dataprep_assets.orchestration.alerts.delivery import Problem, send, urls_unlogged
from dataprep_assets.pipeline.state import State
from dataprep_assets.recipe.model import Recipe

_MOST_WAITING = 20
_SENDING_SECONDS = 15
"""No alert is started later than this, so that the last one ends within a sensor's tick."""
_QUICK_TRIES, _LONGEST_PAUSE = 3, 3600
_UNANSWERED_TRIES, _UNANSWERED_PAUSE = 3, 600


class _Tries(BaseModel):
    """One alert's failures at one URL."""

    count: int = 0
    unanswered: int = 0
    problem: Problem = Problem.REFUSED
    next_at: float = 0

    def failed(self, problem: Problem, interval: float) -> None:
        self.count, self.problem = self.count + 1, problem
        self.unanswered += problem is Problem.UNANSWERED
        pause = 0 if self.count < _QUICK_TRIES else interval * 2 ** min(self.count - 2, 12)
        if problem is Problem.UNANSWERED:
            pause = _UNANSWERED_PAUSE * self.unanswered
        self.next_at = time.time() + min(pause, _LONGEST_PAUSE)


class Alert(BaseModel):
    title: str
    body: str
    """Its last line is a link."""
    kind: str
    delivered: list[str] = []
    """Hashes of the URLs that are done with it."""
    tries: dict[str, _Tries] = {}


class Outbox(BaseModel):
    since: float
    """Runs that ended earlier are done with."""
    seen: dict[str, float] = {}
    """When each later run that has been read ended."""
    standing: dict[str, str] = {}
    """The identity of each fault of a run that has been reported and has not recovered since."""
    failing: bool = False
    """Whether a failed run has been reported, and its recovery has not."""
    held_back: list[str] = []
    """The last asset of each variant that a failed run left unmade. A recovery waits for them."""
    stoppages: list[str] = []
    """The same for the kinds of fault that the monitor finds."""
    waiting: list[Alert] = []

    def deliver(self, recipe: Recipe) -> list[str]:
        """Try what is due, at all URLs side by side. Returns a note on each that is behind."""
        urls, interval = recipe.alerts.urls, recipe.refresh.interval_seconds
        self.waiting = self.waiting[-_MOST_WAITING:]
        distinct = list(dict.fromkeys(urls))
        with urls_unlogged(), ThreadPoolExecutor(len(distinct)) as pool:
            problems = list(pool.map(lambda url: self._deliver_to(url, interval), distinct))
        addresses = set(map(_address, urls))
        self.waiting = [alert for alert in self.waiting if addresses - set(alert.delivered)]
        return [
            f"An alert for alerts.urls[{urls.index(url)}] will be retried: {problem}."
            for url, problem in zip(distinct, problems, strict=True)
            if problem
        ]

    def _deliver_to(self, url: SecretStr, interval: float) -> Problem | None:
        address, deadline = _address(url), time.monotonic() + _SENDING_SECONDS
        own = [alert for alert in self.waiting if address not in alert.delivered]
        # A new alert takes the refused ones along, so that a recovery does not overtake its fault.
        has_news = any(address not in alert.tries for alert in own)
        for alert in own:
            tries = alert.tries.get(address, _Tries())
            is_due = tries.next_at <= time.time() or (has_news and not tries.unanswered)
            if not is_due or time.monotonic() > deadline:
                continue
            if problem := send(url, alert.title, alert.body, alert.kind):
                alert.tries[address] = tries
                tries.failed(problem, interval)
            if not problem or tries.unanswered == _UNANSWERED_TRIES:
                alert.delivered.append(address)
        left = (a.tries.get(address, _Tries()) for a in own if address not in a.delivered)
        return next((tries.problem for tries in left), None)


def _address(url: SecretStr) -> str:
    return hashlib.sha256(url.get_secret_value().encode()).hexdigest()


def outbox_file(recipe: Recipe) -> Path:
    return State(recipe).folder / "alerts.json"


@contextmanager
def open_outbox(recipe: Recipe, patience: float = -1) -> Iterator[Outbox]:
    """Raises filelock's `Timeout` if another process holds it for `patience` seconds."""
    path = outbox_file(recipe)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock"), timeout=patience):
        outbox = Outbox(since=time.time())
        with suppress(FileNotFoundError, ValidationError):
            outbox = Outbox.model_validate_json(path.read_bytes())
        try:
            yield outbox
        finally:
            write_atomically(path, outbox.model_dump_json())
