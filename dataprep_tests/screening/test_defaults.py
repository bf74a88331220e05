"""A recipe that says nothing of screens leaks nothing, and loses no row that is harmless."""

import json
import re

import pytest
import yaml

from dataprep_assets import RecipeError, load_recipe
from dataprep_assets.delivery.push import push_to_each
from dataprep_assets.reports.show import preview
from dataprep_tests.screening.samples import api_key, card, holders, noise
from dataprep_tests.support import chat, dataprep, numbered_chats, verdict

KEY, CARD, EMAIL, HELP = api_key(), card(), "annabel.leetham@acme-holdings.org", "help@acme.org"
PARTS = (KEY[8:24], CARD[:10], EMAIL[:12])
LEAKS = [chat(f"My key is {KEY}", "Keep it."), chat("Who?", f"Ask {EMAIL}, or pay by {CARD}.")]


def failures(result):
    return [found for found in result.verdicts if found.status == "fail"]


def leaky(project):
    """Values in messages, in a kept column, and in rows that are rejected for something else."""
    rows = [
        *LEAKS,
        chat("Hi", "Hello") | {"owner": EMAIL},
        chat("Hey", "Hello") | {"owner": KEY},
        {"messages": f"{EMAIL} is no list"},
        {"messages": [{"role": EMAIL, "content": CARD}]},
        *numbered_chats(94),
    ]
    push = {"url": "copy", "include": ["rejects", "findings", "kept_columns"]}
    exports = ["messages", "parquet", "openai"]
    return project.configure(rows, {"keep_columns": "owner"}, exports=exports, push=push)


def test_a_dropped_value_is_in_no_build_copy_sample_or_verdict(project):
    build = leaky(project).build()
    assert [build.reasons()[row] for row in (1, 2, 4)] == ["secrets", "personal_data", "secrets"]
    assert [p["owner"] for p in build.provenance if p["row"] == 3] == ["[EMAIL]"]
    recipe = load_recipe(project.recipe)
    push_to_each(recipe, recipe.push)
    assert holders(project.output, *PARTS) == holders(project.folder / "copy", *PARTS) == set()
    shown = build.result.model_dump_json() + repr(preview(recipe, count=6))
    assert not any(part in shown for part in PARTS)


def test_a_phone_is_found_by_a_word_in_wide_letters_or_beside_a_no_break_space(project):
    notes = ["ＴＥＬ 0312345678", "text\xa0me 555 1234", "555-1234\xa0office"]
    rows = [chat("Who?", note) for note in notes] + numbered_chats(94)
    rows += [chat("Hi", f"Hello {n}") | {"note": note} for n, note in enumerate(notes)]
    build = project.build(rows, {"keep_columns": "note"})
    assert build.reasons() == dict.fromkeys((1, 2, 3), "personal_data")
    kept = {entry["note"] for entry in build.provenance}
    assert kept == {None, "ＴＥＬ [PHONE]", "text\xa0me [PHONE]", "[PHONE]\xa0office"}


@pytest.mark.slow
def test_a_dropped_value_is_in_no_log_or_metadata(project):
    run = dataprep("run", "--workers", 1, "--verbose", cwd=leaky(project).folder)
    assert run.returncode == 0 and not any(part in run.stdout + run.stderr for part in PARTS)
    assert holders(project.folder / ".dataprep" / "dagster", "Ask [EMAIL]")
    assert holders(project.folder / ".dataprep" / "dagster", *PARTS) == set()


def test_a_prompts_kept_columns_are_screened_as_its_text_is(project):
    rows = [{"question": f"Who is {n}?", "answer": EMAIL if n == 0 else "Ann"} for n in range(20)]
    build = project.build(rows, {"format": "prompt", "keep_columns": "answer"})
    assert build.reasons() == {1: "personal_data"} and holders(project.output, *PARTS) == set()


@pytest.mark.parametrize(
    ("leaks", "clean", "stops"),
    [(LEAKS[:1], 19, False), (LEAKS[:1], 9, True), (LEAKS, 38, False), (LEAKS, 37, True)],
)
def test_the_run_stops_past_five_percent_for_both_screens_together(project, leaks, clean, stops):
    result = project.configure(leaks + numbered_chats(clean)).run()
    assert (result.published, len(failures(result))) == (not stops, stops)


def test_rows_that_are_filtered_anyway_neither_stop_nor_dilute(project):
    settings = {"filters": {"drop_matching": "My key|follows \\d\\d"}}
    assert project.configure([LEAKS[0]] * 5 + numbered_chats(9), **settings).run().published
    assert not project.configure([LEAKS[1], *numbered_chats(99)], **settings).run().published


def test_each_line_of_the_advice_works_when_pasted(project):
    (stop,) = failures(result := project.configure(LEAKS + numbered_chats(8)).run())
    assert not any(part in result.model_dump_json() for part in PARTS)
    lines = re.findall(r"`(screen: .*?)`", stop.advice)
    trained = []
    for line in lines:
        pasted = yaml.safe_load(line.replace("VALUE", f"{KEY}, {EMAIL}, {CARD}"))
        text = "".join(project.build(**pasted).texts())
        trained.append((KEY in text, EMAIL in text, "[EMAIL_1]" in text))
    redacted, kept, dropped = (False, False, True), (True, True, False), (False, False, False)
    assert trained == [redacted, kept, dropped, kept]


@pytest.mark.parametrize("action", ["auto", "drop", "redact"])
def test_only_the_allowed_values_are_trained(project, action):
    url = f"redis://app:{noise(12)}@db.acme.org"
    said = f"Mail {HELP.upper()}, call (415) 555-2671, or use {KEY} at {url}."
    rows = [chat("Help?", said), chat("Who?", f"{HELP} or {EMAIL}"), *numbered_chats(18)]
    screen = {"secrets": action, "personal_data": action, "allow": [HELP, KEY, url]}
    build = project.build(rows, {"screen": {"allow": 4155552671}}, screen=screen)
    assert build.trained()[0] == [f"{said}<|im_end|>"] and EMAIL not in "".join(build.texts())
    assert holders(project.output, KEY[8:24], url[12:24]) == set()
    assert build.manifest["recipe"]["screen"]["allow"][0] == HELP
    shown = repr(preview(load_recipe(project.recipe), count=1))
    assert HELP.upper() in shown and KEY not in shown + repr(load_recipe(project.recipe))


def test_a_value_that_is_no_longer_allowed_is_dropped(project):
    rows = [LEAKS[0], *numbered_chats(19)]
    assert project.build(rows, screen={"allow": KEY}).rejects == []
    assert project.build(rows, screen={"allow": api_key()}).reasons() == {1: "secrets"}


def test_values_that_are_reserved_for_documentation_are_trained(project):
    values = ["jane@example.com", "203.0.113.7", "(202) 555-0143", "4242 4242 4242 4242"]
    build = project.build([chat("An example?", f"Use {value}.") for value in values])
    assert build.rejects == []
    assert verdict(build.result, "data_annotations", "personal_data").status == "pass"


@pytest.mark.parametrize(
    "setting",
    [
        {"system_prompt": f"Your key is {KEY}."},
        {"template_arguments": {"note": KEY}},
        {"layout": {"user": KEY + " {content}", "assistant": "{content}"}},
    ],
)
def test_a_secret_in_the_recipes_own_text_is_refused_unless_it_is_allowed(project, setting):
    with pytest.raises(RecipeError, match=r"screen\.allow") as raised:
        load_recipe(project.configure(**setting).recipe)
    assert KEY not in "".join(raised.value.args)
    recipe = load_recipe(project.configure(screen={"allow": KEY}, **setting).recipe)
    assert KEY not in json.dumps(recipe.as_recorded())


def test_an_address_in_the_system_prompt_is_meant(project):
    assert HELP in project.build(numbered_chats(1), system_prompt=f"Refer to {HELP}.").texts()[0]


@pytest.mark.parametrize("source", [{}, {"format": "prompt"}])
def test_the_hash_that_groups_redacted_rows_is_in_no_build(project, source):
    rows = [row | {"to": f"+1 415 555 26{n:02}"} for n, row in enumerate(numbered_chats(20))]
    source |= {"split_by": "to", "keep_columns": "to"}
    build = project.build(rows, source, screen={"personal_data": "redact"}, validation=0.5)
    assert {p["to"] for p in build.provenance} == {"[PHONE]"}
    assert holders(project.output, "[PHONE_") == set()
