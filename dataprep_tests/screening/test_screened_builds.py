"""Screens in a run: verdicts, findings, dropped rows, and what is left on disk."""

import json

import pyarrow.parquet as pq
import pytest

from dataprep_assets import RecipeError, load_recipe
from dataprep_assets.conversations import shard_redaction
from dataprep_assets.errors import DataprepError
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.reports.inspect import inspect
from dataprep_assets.reports.show import preview
from dataprep_assets.screening.model import Screen
from dataprep_assets.sources.readers.json_text import parse_exactly
from dataprep_tests.screening.samples import api_key, card, holders, private_key, tool, web_token
from dataprep_tests.support import LENIENT, chat, dataprep, numbered_chats, verdict

KEY, CARD, EMAIL = api_key(), card(), "annabel.leetham@acme-holdings.org"


def with_call(name, result, **arguments):
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    messages = [
        {"role": "user", "content": "Please pay."},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": result},
        {"role": "assistant", "content": "It is paid."},
    ]
    return {"messages": messages, "tools": [tool("pay", {"type": "object"})]}


PLANTED = [
    ("secrets", "api_key", 0, chat(f"My key is {KEY}", "Do not share it.")),
    ("personal_data", "email", 1, chat("誰に聞く？", f"{EMAIL}に聞いてください。")),
    ("garbled_text", "mojibake", 0, chat("Is the cafÃ© open?", "Yes.")),
    ("repetition", "loop", 1, chat("你好", "我很高兴见到你。" * 9)),
    ("boilerplate", "model_identity", 1, chat("Who are you?", "I am ChatGPT.")),
    ("tool_schema", "undeclared_tool", 1, with_call("refund", "done")),
]
ROWS = [row for *_, row in PLANTED] + numbered_chats(4)


def template(project):
    """ChatML with tools."""
    text = (
        "{{ tools | tojson if tools }}{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{{ m.content }}{% for c in m.tool_calls or [] %}{{ c.function | tojson }}{% endfor %}"
        "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    return project.write("tools.jinja", text).name


def findings(folder):
    return pq.read_table(folder / "findings.parquet").to_pylist()


def expected_findings(action):
    origin = {"source": "data", "file": "data.jsonl"}
    return [
        origin | {"row": row, "screen": screen, "kind": kind, "message": message, "action": action}
        for row, (screen, kind, message, _) in enumerate(PLANTED, 1)
    ]


def test_a_screen_that_flags_warns_and_keeps_the_row(project):
    build = project.build(ROWS, chat_template=template(project), screen="flag")
    assert build.rejects == []
    assert findings(build.folder) == expected_findings("flag")
    for row, (screen, kind, message, _) in enumerate(PLANTED, 1):
        found = verdict(build.result, "data_annotations", screen)
        assert (found.status, found.value) == ("warn", 0.1)
        assert [(o.row, o.detail) for o in found.offenders] == [
            (row, f"{kind} in message {message + 1}")
        ]
    assert build.manifest["sources"]["data"]["findings"] == {s: {"flag": 1} for s in Screen}
    assert "| `data` | `secrets` | 1 | 0 | 0 |" in (build.folder / "README.md").read_text()
    assert KEY in build.texts()[0]
    assert "My key is [API_KEY]" in inspect(build.folder, samples=10).model_dump_json()

    dropped = project.build(chat_template=template(project), screen="drop")
    assert dropped.result.rows_tokenized == {"data": 0}
    assert dropped.reasons() == {row: screen for row, (screen, *_) in enumerate(PLANTED, 1)}
    assert [example["row"] for example in dropped.examples()] == [7, 8, 9, 10]
    assert findings(dropped.folder) == expected_findings("drop")
    assert {verdict(dropped.result, "data_annotations", s).status for s in Screen} == {"pass"}


def test_a_threshold_blocks_and_the_findings_are_in_the_report(project):
    checks = {screen: {"fail": 0.05} for screen in Screen}
    result = project.configure(
        ROWS, chat_template=template(project), checks=checks, screen="flag"
    ).run()
    assert not result.published
    assert [v.check for v in result.verdicts if v.status == "fail"] == list(Screen)
    assert findings(result.report) == expected_findings("flag")


def test_drop_takes_only_the_record_that_has_the_finding(project):
    project.write("halves.py", "def split(row):\n    return row['chats']\n")
    rows = [{"chats": [ROWS[6], ROWS[0], ROWS[7]]}]
    build = project.build(rows, {"transform": "halves:split"}, screen="drop")
    assert [(entry["part"], entry["reason"]) for entry in build.rejects] == [(1, "secrets")]
    assert len(build.texts()) == 2


def test_a_source_overrides_single_screens(project):
    project.write("data.jsonl", ROWS[:3] + ROWS[6:])
    own = {
        "name": "own",
        "path": "data.jsonl",
        "screen": {"secrets": "flag", "garbled_text": "skip"},
    }
    screen = {"secrets": "drop", "personal_data": "drop"}
    build = project.build(sources=["data.jsonl", own], screen=screen)
    assert [(f["source"], f["screen"], f["action"]) for f in findings(build.folder)] == [
        ("data", "secrets", "drop"),
        ("data", "personal_data", "drop"),
        ("data", "garbled_text", "flag"),
        ("own", "secrets", "flag"),
        ("own", "personal_data", "drop"),
    ]


def test_a_source_that_a_screen_empties_is_refused(project):
    project.write("clean.jsonl", ROWS[6:])
    result = project.configure(ROWS[:1], sources=["clean.jsonl", "data.jsonl"], screen="drop").run()
    assert result.errors == ["`data` yields no row. Loosen its `screen` for `secrets`."]


@pytest.mark.parametrize("screen", ["redact", {"repetition": "redact"}, {"secret": "drop"}])
def test_an_action_that_does_not_exist_is_refused(project, screen):
    with pytest.raises(RecipeError, match="screen"):
        load_recipe(project.configure(ROWS, screen=screen).recipe)


def test_a_layouts_columns_are_screened_and_redacted(project):
    rows = [{"prompt": "Sum it up", "answer": "A note.", "memo": f"Mail {EMAIL}"}]
    layout = {"user": "{memo}\n{content}\n", "assistant": "{content}{eos}"}
    flagged = project.build(rows, layout=layout, screen="flag")
    assert [(f["kind"], f["message"]) for f in findings(flagged.folder)] == [("email", None)]
    redacted = project.build(rows, layout=layout, screen={"personal_data": "redact"})
    assert "Mail [EMAIL_1]\nSum it up" in redacted.texts()[0]


@pytest.mark.slow
def test_a_redacted_value_is_in_no_file_of_the_project(project):
    rows = [
        chat(f"I am {EMAIL}, key {KEY}", f"Hello {EMAIL}.") | {"owner": EMAIL},
        with_call("pay", json.dumps({"card": int(CARD)}), card=int(CARD), to=EMAIL),
        {"messages": f"{'so ' * 12}{EMAIL} is not a list"},
        {"messages": [{"role": EMAIL, "content": KEY}]},
        chat("Hey", "Hi") | {"notes": {CARD: "These words go on for long enough to be some text."}},
        chat("Hello", "Hi") | {"comment": f"Written by {EMAIL}, who pays with {CARD} as usual."},
        *(row | {"owner": f"user{n}@acme.org"} for n, row in enumerate(numbered_chats(20))),
    ]
    source = {"keep_columns": ["owner"], "split_by": "owner"}
    settings = {
        "chat_template": template(project),
        "screen": {"secrets": "redact", "personal_data": "redact"},
        "validation": 0.3,
        "exports": ["messages", "parquet"],
        "checks": LENIENT,
    }
    asked = verdict(
        project.configure(rows, source, **settings).run(), "data_conversations", "unread_data"
    )
    assert '`ignore: ["notes.*", comment]`' in asked.advice
    project.configure(rows, source | {"ignore": ["notes.*", "comment"]}, **settings)
    run = dataprep("run", "--workers", 1, cwd=project.folder)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "1 secrets redacted, " in run.stdout
    parts = (KEY[8:24], CARD[:10], EMAIL[:12])
    assert holders(project.folder, *parts) == {"data.jsonl"}
    assert not any(part in run.stdout + run.stderr for part in parts)

    latest = project.output / "latest"
    spelled = inspect(latest, samples=99).model_dump_json()
    assert "I am [EMAIL_1], key [API_KEY_1]" in spelled
    assert not any(part in spelled for part in parts)
    assert {f["action"] for f in findings(latest)} == {"redact"}
    assert "Hello [EMAIL_1]." in preview(load_recipe(project.recipe), row="1")[0].model_dump_json()


def test_the_copy_of_a_remote_file_is_deleted_once_it_is_redacted(project):
    url = project.write("data.jsonl", ROWS[:2] + ROWS[6:]).as_uri()
    sources = [{"name": name, "path": url} for name in ("one", "two")]
    project.build(sources=sources, screen={"secrets": "redact", "personal_data": "redact"})
    assert project.run().unchanged
    assert preview(load_recipe(project.recipe))
    assert holders(project.folder, KEY, EMAIL) == {"data.jsonl"}


def test_an_error_that_quotes_a_row_hides_what_the_source_redacts(project):
    rows = [{"dialog": chat(f"Mail {EMAIL} please", "I have sent it.")["messages"]}]
    (error,) = project.configure(rows, screen={"personal_data": "redact"}).run().errors
    assert "Mail [EMAIL] please" in error


def test_the_check_finds_what_a_redaction_left_behind(project, monkeypatch):
    monkeypatch.setattr(shard_redaction, "edited", lambda text, edits: text)
    settings = {"screen": {"secrets": "redact"}}
    result = project.configure(ROWS[:1], **settings).run()
    assert verdict(result, "data_annotations", "secrets").status == "fail"
    assert not result.published


@pytest.mark.slow
def test_a_flagged_secret_is_only_in_the_data(project):
    rows = [ROWS[0], {"messages": f"{'so ' * 9}{KEY}"}, *numbered_chats(3)]
    run = dataprep(
        "run", "--workers", 1, cwd=project.configure(rows, checks=LENIENT, screen="flag").folder
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "findings 1 secrets flagged" in run.stdout
    assert KEY[8:20] not in run.stdout + run.stderr
    assert {name.rpartition(".")[2] for name in holders(project.folder, KEY[8:20])} == {
        "jsonl",
        "arrow",
    }
    assert holders(project.output, KEY[8:20]) == set()
    assert holders(project.folder / ".dataprep", "My key is [API_KEY]")


def test_a_sample_hides_a_secret_that_a_cut_goes_through(project):
    settings = {"max_length": 16, "overlength": "truncate", "layout": "plain"}
    project.configure([chat("Key?", f"It is {KEY} for now.")], **settings)
    (sample,) = preview(load_recipe(project.recipe))
    assert "It is [API_KEY]" in "".join(run.text for run in sample.segments)
    assert sample.cuts[0].text.startswith(" for now.")


def test_quotes_and_errors_hide_secrets_and_never_hold_half_a_value():
    assert excerpt(f"so {KEY[:40]}") == "'so [API_KEY]'"
    values = {KEY: "API_KEY", web_token(): "WEB_TOKEN", private_key(): "PRIVATE_KEY"}
    for value, kind in (values | {EMAIL: "EMAIL", "+1 415 555 2671": "PHONE"}).items():
        assert excerpt(f"{'so ' * 16}{value} and so on") == f"'{'so ' * 16}[{kind}]…"
    assert Rejected(Reason.FUNCTION_ERROR, f"bad {KEY}").detail == "bad [API_KEY]"
    assert str(DataprepError(f"bad {KEY}")) == "bad [API_KEY]"


def test_broken_json_is_quoted_without_any_part_of_a_value():
    for value in (KEY, EMAIL):
        for gap in range(25):
            for text in (f'["{value}"{" " * gap}oops]', f'[oops{" " * gap}"{value}"]'):
                with pytest.raises(Rejected, match="oops") as raised:
                    parse_exactly(text)
                assert value[:4] not in raised.value.detail
                assert value[-4:] not in raised.value.detail
