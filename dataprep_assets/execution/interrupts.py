"""Keeping a Ctrl-C that Python or Dagster would let drop."""

import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

INTERRUPTS = frozenset({"KeyboardInterrupt", "DagsterExecutionInterruptedError"})
"""The names of what Ctrl-C raises, outside a step and within one."""
_RESEND_SECONDS = 0.01


def interrupt_main_thread() -> None:
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


@contextmanager
def resending_lost_interrupts() -> Iterator[None]:
    """They get lost in finalizers, in weak references' callbacks and as pydantic builds a model."""
    if threading.current_thread() is not threading.main_thread():  # Ctrl-C never reaches it.
        yield
        return
    report = sys.unraisablehook

    def resend(lost: "sys.UnraisableHookArgs") -> None:
        if lost.exc_type.__name__ in INTERRUPTS:
            # Sent at once, it would be raised in this hook, and be lost again.
            threading.Timer(_RESEND_SECONDS, interrupt_main_thread).start()
        else:
            report(lost)

    sys.unraisablehook = resend
    try:
        yield
    finally:
        sys.unraisablehook = report


@contextmanager
def raising_swallowed_interrupts() -> Iterator[None]:
    """Dagster holds a Ctrl-C back until the next step starts, and forgets it after the last."""
    stops = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not (stops and threading.current_thread() is threading.main_thread()):
        yield
        return
    heard, told = socket.socketpair()
    with heard, told:
        told.setblocking(False)
        before = signal.set_wakeup_fd(told.fileno(), warn_on_full_buffer=False)
        try:
            yield
        finally:
            signal.set_wakeup_fd(before)
        with suppress(BlockingIOError):
            if signal.SIGINT in heard.recv(1 << 16, socket.MSG_DONTWAIT):
                raise KeyboardInterrupt
