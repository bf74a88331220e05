"""Follows a page of the manual as its reader would.

- A block whose paragraph ends in "as `NAME`:" is saved as that file. One after "to `NAME`:" is
  added to its end.
- Each `$` line of a `console` block runs in a shell. It has to print the lines below it, where `…`
  stands for anything, and to succeed unless those lines report a failed check.
- `dataprep ui` and `dataprep browse` keep running until the page is done.
"""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from dataprep_tests.docs.pages import blocks
from dataprep_tests.orchestration.servers import PATIENCE, started
from dataprep_tests.support import ROOT

HOME = "/home/me/shop"
"""The reader's folder, in every page."""
SERVERS = ("dataprep ui", "dataprep browse")
VARYING = {r"\b[0-9a-f]{16}\b": "<build>", r"127\.0\.0\.1:\d+": "<address>"}
"""A build's id changes with the libraries that save its tokenizer, and a port with the folder."""


def agrees(shown, printed):
    """Whether a page's output is what was printed. `…` stands for any text, of any length."""

    def steady(text):
        for varying, name in VARYING.items():
            text = re.sub(varying, name, text)
        return "\n".join(line.rstrip() for line in text.strip().splitlines())

    pattern = ".*".join(map(re.escape, re.split(r"\n?…\n?", steady(shown))))
    return re.fullmatch(pattern, steady(printed), re.DOTALL) is not None


class Reader:
    """`replacing` swaps what the page tells its reader to fill in, such as a bucket's name."""

    def __init__(self, page, project, servers, replacing):
        self.project, self.servers = project, servers
        self.replacing = {HOME: str(project.folder)} | replacing
        self.steps = self._steps(page)
        self.differences = []

    def follow(self, until=None):
        """Go on to the page's end, or through the command `until`. Gives what that printed."""
        for command, shown in self.steps:
            printed = self._run(command, succeeds="\nFAIL " not in shown)
            if not agrees(shown, printed):
                self.differences.append(f"$ {command}\n{printed}")
            if until and command.startswith(until):
                return printed
        assert until is None, f"the page never runs {until}"
        assert not self.differences, "The page differs from:\n" + "\n".join(self.differences)
        return None

    def _steps(self, page):
        paragraph = ""
        for block in blocks(page):
            if block.type == "inline":
                paragraph = block.content
            if block.type != "fence":
                continue
            text = block.content
            for written, real in self.replacing.items():
                text = text.replace(written, real)
            if block.info == "console":
                for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                    yield step.partition("\n")[::2]
            elif named := re.search(r"\b(as|to)\s`([^`]+)`:$", paragraph):
                path = self.project.folder / named[2]
                self.project.write(named[2], (path.read_text() if named[1] == "to" else "") + text)
            paragraph = ""

    def _run(self, command, succeeds):
        if command.startswith(SERVERS):
            arguments = shlex.split(command, comments=True)[1:]
            server = self.servers.enter_context(started(self.project, *arguments))
            server.wait_for("Ready at")
            return server.log.read_text()
        python = shlex.quote(sys.executable)
        programs = (
            f'python() {{ {python} "$@"; }}; dataprep() {{ python -m dataprep_assets "$@"; }}'
        )
        done = subprocess.run(
            ["bash", "-c", f"{programs}\n{command}"],
            cwd=self.project.folder,
            env=os.environ | {"PYTHONPATH": str(ROOT), "COLUMNS": "100"},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert (done.returncode == 0) == succeeds, f"$ {command}\n{done.stdout}{done.stderr}"
        return done.stdout


@contextmanager
def reading(page, project, replacing=None):
    with ExitStack() as servers:
        yield Reader(ROOT / page, project, servers, replacing or {})
