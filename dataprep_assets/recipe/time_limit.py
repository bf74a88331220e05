"""Stopping a call of the user's code that never returns, at no cost to those that do.

    @time_limited("the pattern {pattern}")
    def search(pattern, text): ...

    with enforced(30, "chats.jsonl"):
        for row, text in rows:
            try:
                search("(a+)+$", text)
            except Overdue as overdue:
                raise overdue.at(row) from None

The decorator only notes the function. A few times a second, `enforced` looks at the stack. If it
finds the same call of a noted function there for too long, it raises `Overdue` inside that call.
"""

import ctypes
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from dataprep_assets.errors import DataprepError
from dataprep_assets.quoting import printable

if TYPE_CHECKING:  # Reading a recipe needs no NumPy.
    from dataprep_assets.origins import Origins

F = TypeVar("F", bound=Callable[..., Any])

DEFAULT_SECONDS = 30

_TICK = 0.25
_LIMITED: dict[CodeType, tuple[str, int]] = {}


def time_limited(what: str, *, allowance: int = 1) -> Callable[[F], F]:
    """`what` may name the function's variables. It gets `allowance` times the limit."""

    def note(function: F) -> F:
        _LIMITED[function.__code__] = what, allowance
        return function

    return note


class Overdue(BaseException):
    """Not an `Exception`, so that code which catches its own errors lets it through."""

    rows: tuple[int, int | None] | None = None
    origins: "Origins | None" = None

    def at(self, first: int, last: int | None = None) -> Self:
        """Name the row, or the rows of a batch, unless a more exact place is known already."""
        self.rows = self.rows or (first, last)
        return self


@contextmanager
def working_on(origins: "Origins") -> Iterator[None]:
    """Say which files the rows of an `Overdue` in this block are in."""
    try:
        yield
        refuse_overrun()
    except Overdue as overdue:
        overdue.origins = overdue.origins or origins
        raise


class _Watch:
    def __init__(self, seconds: float) -> None:
        self.seconds, self.thread = seconds, threading.get_ident()
        self.call: FrameType | None = None
        self.waited, self.looked = 0.0, time.monotonic()
        self.culprit = ""

    def is_overdue(self, frame: FrameType | None) -> bool:
        while frame and frame.f_code not in _LIMITED:
            frame = frame.f_back
        # A long gap between two looks means that the process was suspended, or starved.
        gap, self.looked = min(time.monotonic() - self.looked, 4 * _TICK), time.monotonic()
        self.call, self.waited = frame, self.waited + gap if frame is self.call else 0
        if frame is None:
            return False
        if self.culprit:  # The task is lost already, so no later call is waited for.
            return True
        what, allowance = _LIMITED[frame.f_code]
        if self.waited < (limit := self.seconds * allowance):
            return False
        self.culprit = f"{what.format_map(frame.f_locals)} did not finish in {limit:g} s"
        return True

    def on_signal(self, number: int, frame: FrameType | None) -> None:
        caught_before = bool(self.culprit)
        if not self.is_overdue(frame):
            return
        if caught_before:
            # A bare `except` swallowed it. Raise it again from the first line of that handler.
            sys.settrace(lambda *event: None)
            while frame and frame is not self.call:
                frame.f_trace, frame = _raise_on_line, frame.f_back
        raise Overdue

    def tick(self, ended: threading.Event, by_signal: bool) -> None:
        while not ended.wait(_TICK):
            if by_signal:
                signal.pthread_kill(self.thread, signal.SIGVTALRM)
            elif self.is_overdue(sys._current_frames().get(self.thread)):
                thread, error = ctypes.c_ulong(self.thread), ctypes.py_object(Overdue)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)


def _raise_on_line(frame: FrameType, event: str, argument: object) -> Any:
    if event == "line":
        raise Overdue
    return _raise_on_line


_WATCH: ContextVar[_Watch | None] = ContextVar("watch", default=None)


def refuse_overrun() -> None:
    """Raise `Overdue` if a call overran, and the user's code caught that and went on."""
    if (watch := _WATCH.get()) and watch.culprit:
        raise Overdue


@contextmanager
def enforced(seconds: float, place: str) -> Iterator[None]:
    """Limit each call of a `time_limited` function in this block, and report one that overran."""
    watch, ended, tracer = _Watch(seconds), threading.Event(), sys.gettrace()
    by_signal = threading.current_thread() is threading.main_thread()
    ticker = threading.Thread(target=watch.tick, args=(ended, by_signal), daemon=True)
    with ExitStack() as cleanup:
        cleanup.callback(_WATCH.reset, _WATCH.set(watch))
        if by_signal:
            # A regular expression lets no thread run, so the processor's timer sends signals too.
            # SIGALRM is left to the user's own time-outs.
            before = signal.signal(signal.SIGVTALRM, watch.on_signal)
            # The default action is to die, and a last signal may still be on its way.
            cleanup.callback(signal.signal, signal.SIGVTALRM, before or (lambda *_: None))
            timer = signal.setitimer(signal.ITIMER_VIRTUAL, _TICK, _TICK)
            cleanup.callback(signal.setitimer, signal.ITIMER_VIRTUAL, *timer)
        ticker.start()
        cleanup.callback(ticker.join)
        cleanup.callback(ended.set)
        try:
            yield
            refuse_overrun()
        except Overdue as overdue:
            sys.settrace(tracer)
            if origins := overdue.origins:
                place = origins.place(*overdue.rows) if overdue.rows else origins.label
            raise DataprepError(
                f"{place}: {printable(watch.culprit)}. If it is only slow, raise `timeout_seconds`."
            ) from None
