"""Commands, run in this process."""

import json

from typer.testing import CliRunner

from dataprep_assets.cli import app


def say(*words):
    """What a command prints, given that it succeeds."""
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def ask(*words):
    return json.loads(say(*words, "--json"))
