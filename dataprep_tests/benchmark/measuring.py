"""The wall time, CPU time and peak anonymous memory of a command with all its child processes."""

import os
import re
import select
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil


@dataclass
class Measured:
    seconds: float
    megabytes: float
    own_cpu: float = 0
    children_cpu: float = 0

    @property
    def cpu(self):
        return self.own_cpu + self.children_cpu

    def __str__(self):
        return f"{self.seconds:.2f} | {self.cpu:.1f} | {self.megabytes:.0f}"


@dataclass
class Line:
    name: str
    measured: Measured
    against: str = ""
    """The line whose time this one is divided by."""
    remark: str = ""


def anonymous_memory(process):
    """Resident memory that no file backs, summed over a process tree. Linux only."""
    total = 0
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                memory = member.memory_info()
                total += memory.rss - memory.shared
    return total


def shared_once(process):
    """The same with each page counted once, though forked workers share it. It is slow to ask."""
    total = 0
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            with suppress(OSError, TypeError):  # It has just ended.
                sums = Path(f"/proc/{member.pid}/smaps_rollup").read_text()
                total += int(re.search(r"Pss_Anon: +(\d+)", sums)[1]) << 10
    return total


def cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system


def measure(command, folder, env):
    os.sync()  # So that it does not pay for writing out the files of the command before it.
    with tempfile.TemporaryFile() as log:
        start, peak, resident, children = time.perf_counter(), 0, 0, {}
        child = psutil.Popen(list(map(str, command)), cwd=folder, env=env, stdout=log, stderr=log)
        with os.fdopen(os.pidfd_open(child.pid)) as ended:
            while not select.select([ended], [], [], 0.2)[0]:
                if (now := anonymous_memory(child)) > resident * 1.02:
                    peak, resident = max(peak, shared_once(child)), now
                with suppress(psutil.Error):
                    children |= {c.pid: cpu_seconds(c) for c in child.children(recursive=True)}
        seconds, own = time.perf_counter() - start, cpu_seconds(child)
        if child.wait():
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read()[-3000:].decode(errors='replace')}")
    return Measured(seconds, peak / 1e6, own, sum(children.values()))


def summary(runs):
    """The median times and the highest peak."""
    seconds, cpu = median(run.seconds for run in runs), median(run.cpu for run in runs)
    return Measured(seconds, max(run.megabytes for run in runs), cpu)
