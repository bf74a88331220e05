"""Start-up and collection costs that a process of our own need not pay."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from pathlib import Path


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def tune_process(*, without_torch: bool = False) -> None:
    """Only for processes that this package starts, since it changes the whole interpreter."""
    # Rows are millions of short-lived objects without cycles. At the default threshold, looking
    # for cycles among them takes a third of a run.
    gc.set_threshold(500_000)
    # Taking every module apart as the process ends would cost a tenth of a small run.
    atexit.register(gc.freeze)
    # Neither library starts a thread then, so that the workers can be forked.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
    if without_torch:
        # Where torch is installed, transformers spends seconds importing it for nothing.
        sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
    import pyarrow as pa

    # pyarrow imports pandas to ask whether the first list that it converts is a Series. If that
    # fails it stops asking, and still imports pandas when something really needs it.
    sys.meta_path.insert(0, refusal := _NoPandas())
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(refusal)


def has_one_thread() -> bool:
    """Libraries' own threads count too. Only Linux tells, so elsewhere the answer is no."""
    with suppress(OSError):
        return len(list(Path("/proc/self/task").iterdir())) == 1
    return False
