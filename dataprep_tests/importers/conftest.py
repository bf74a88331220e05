import pytest
from typer.testing import CliRunner

from dataprep_assets.cli import app


@pytest.fixture
def cli(project, monkeypatch):
    """Runs a command in the project's folder, in this process, and returns what it printed."""
    monkeypatch.chdir(project.folder)

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run
