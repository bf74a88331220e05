"""Resending a Ctrl-C that arrives where Python can only print an exception and go on."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTS = frozenset({"KeyboardInterrupt", "DagsterExecutionInterruptedError"})
"""The names of what Ctrl-C raises, outside a step and within one."""
_RESEND_SECONDS = 0.01


def interrupt_main_thread() -> None:
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


@contextmanager
def resending_lost_interrupts() -> Iterator[None]:
    """They get lost in finalizers, in weak references' callbacks and as pydantic builds a model."""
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
