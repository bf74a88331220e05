"""Start-up and collection costs that a process of our own need not pay."""

import atexit
import gc
import os
import sys


def tune_process(*, without_torch: bool = False) -> None:
    """Only for processes that this package starts, since it changes the whole interpreter."""
    # Rows are millions of short-lived objects without cycles. At the default threshold, looking
    # for cycles among them takes a third of a run.
    gc.set_threshold(500_000)
    # Taking every module apart as the process ends would cost a tenth of a small run.
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin as NumPy loads.
    if without_torch:
        # Where torch is installed, transformers spends seconds importing it for nothing.
        sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
