import re
import tomllib

import openpyxl
import pytest
import yaml
from typer.testing import CliRunner

from dataprep_assets.cli import app
from dataprep_assets.cli.run_summary import print_result
from dataprep_tests.support import ROOT, chat, dataprep, numbered_chats


@pytest.fixture
def screen(project, capsys):
    def run():
        print_result(project.run())
        return capsys.readouterr().out

    return run


def test_help_is_whole():
    assert not re.search(r"(?m)\w\.\.\.$", CliRunner().invoke(app, ["--help"]).stdout)
    for command in ("run", "init", "diff", "pin"):
        assert "[[" not in CliRunner().invoke(app, [command, "--help"]).stdout


def test_the_command_the_manifest_and_the_changelog_give_one_version(project):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert CliRunner().invoke(app, ["--version"]).stdout == f"{declared}\n"
    assert project.build(numbered_chats(1)).manifest["libraries"]["dataprep-assets"] == declared
    assert re.search(r"(?m)^## (.*)", (ROOT / "CHANGELOG.md").read_text())[1] == declared


def test_one_cause_is_one_warning(project, screen):
    rows, variants = [*numbered_chats(2), chat("Hello?", "")], {"other": {"max_length": 99}}
    project.configure(rows, checks={"empty_labels": {"fail": 1}}, variants=variants)
    shown = screen()
    assert re.findall(r"WARN (\S+ \w+)", shown) == ["data_tokens empty_labels"]
    assert "1 warned" in shown


def test_a_failed_rate_comes_with_a_setting_that_accepts_it(project, screen):
    project.configure([*numbered_chats(2), {"messages": 7}])
    shown = screen()
    assert re.search(r"data +messages +3 +2 +1 +- +-\n", shown)
    (setting,) = re.findall(r"set `(.*)` under `checks`", shown)
    assert setting == "rejected_rows: {fail: 0.34}"
    assert len(project.build(checks=yaml.safe_load(setting)).rows()) == 2


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        ([{"messages": 7}], {}),
        ([chat("Hi", "Yo"), chat("Hi", "word " * 99)], {"overlength": "fail", "max_length": 64}),
    ],
)
def test_no_threshold_is_offered_where_none_would_help(project, screen, rows, settings):
    project.configure(rows, **settings)
    shown = screen()
    assert "FAIL" in shown and "To accept" not in shown


def test_a_mapped_workbook_reports_only_what_is_read(project, screen):
    book = openpyxl.Workbook()
    for row in (["Ticket", "Asked", "Reply"], [1, "Hi", "Hello"], [2, "Six sevens?", 42]):
        book.active.append(row)
    book.save(project.folder / "a.xlsx")
    project.configure(source={"path": "a.xlsx", "columns": {"prompt": "Asked", "answer": "Reply"}})
    shown = screen()
    assert "prompt_completion" in shown
    assert "a: repairs 1 value_as_text; unused columns ticket" in shown


@pytest.mark.slow
def test_output_is_utf_8_in_any_locale(project):
    project.write("富士.jsonl", numbered_chats(1))
    done = dataprep("init", "富士.jsonl", cwd=project.folder, env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, "富士: messages" in done.stdout) == (0, True)
