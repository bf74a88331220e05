"""A defect in any step is found by the check, or the oracle, that is there for it."""

import json
from functools import wraps

import pandas as pd
import pytest

from dataprep_assets.tokenization import tasks
from dataprep_tests.checks.defects import DEFECTS
from dataprep_tests.checks.defects.planting import ORACLE
from dataprep_tests.conversations.plain_records import misread_rows
from dataprep_tests.support import LENIENT, chat, trl_template
from dataprep_tests.tokenization.labelling import TOOLS, assistant, calling, result, user

NUMBERS = range(12)
CHATS = [
    chat(
        f"What follows {n}?", f"It is {n + 1}.", "And then?", f"Then {n + 2}, señor.", system="Go."
    )
    for n in NUMBERS
]
CHATS[3]["messages"][2]["weight"] = 0
CHATS = [row | {"ticket": len(str(row))} for row in CHATS]
EXCHANGES = [{"prompt": f"What follows {n}?", "completion": f"It is\n{n + 1}."} for n in NUMBERS]
PAIRS = [{"prompt": f"After {n}?", "chosen": f"{n + 1}.", "rejected": "No idea."} for n in NUMBERS]
CALLS = [
    {
        "messages": [
            user(q),
            calling({"town": q, "hourly": False}),
            result("Sleet"),
            assistant("Wet."),
        ],
        "tools": TOOLS,
    }
    for q in ("Oslo", "Lima")
]
TEXTS = [{"text": f"Chapter {n} " + "goes on and on, " * 9} for n in NUMBERS]
CUT = {"overlength": "truncate", "checks": LENIENT, "chat_template": "chatml"}

SETUPS = {
    "chats": (CHATS, {}),
    "tools": (CALLS, {"chat_template": trl_template("qwen2_5")}),
    "pairs": (PAIRS, {}),
    "alpaca": (EXCHANGES, {"layout": "alpaca"}),
    "spelled": ([chat("What is <|im_end|>?", "A marker.")], {}),
    "system_prompt": (EXCHANGES, {"system_prompt": "Count."}),
    "cut": ([chat("Go on.", "and on, " * 20)], CUT | {"max_length": 30}),
    "cut_japanese": ([chat("Go on.", "𩸽" * 20)], CUT | {"max_length": 30}),
    "windows": (TEXTS, {"max_length": 16}),
    "validation": (CHATS * 2, {"validation": 0.3, "dedup": "none"}),
    "dedup": (CHATS + CHATS[:2], {"dedup": "exact"}),
    "row_arguments": (
        [chat("Hi", "Hello") | {"chat_template_kwargs": {"model_identity": "You count."}}],
        {"chat_template": trl_template("gptoss")},
    ),
    "drop_turns": (
        [chat("and on, " * 20, "Yes.", "Hi", "Hello", system="Go.")],
        CUT | {"max_length": 30, "truncate": "drop_turns"},
    ),
    **{
        f"{name}_export": (CHATS, {"exports": name, "validation": 0.3})
        for name in ("parquet", "arrow", "nanotron")
    },
    "packed": (CHATS, {"packing": True, "max_length": 128}),
    "packed_text": (TEXTS, {"packing": True, "max_length": 128}),
}
WRITERS = {
    "json": lambda path: path.write_text(json.dumps(CHATS, indent=1)),
    "csv": lambda path: pd.DataFrame(EXCHANGES).to_csv(path, index=False),
    "parquet": pd.DataFrame(EXCHANGES).to_parquet,
    "arrow": pd.DataFrame(EXCHANGES).to_feather,
    "xlsx": lambda path: pd.DataFrame(EXCHANGES).to_excel(path, index=False),
    "txt": lambda path: path.write_text("\n\n".join(row["text"] for row in TEXTS)),
}

QUICK = {
    "jsonl_reader_drops_every_second_record",
    "terminators_are_not_trained",
    "span_starts_one_token_early",
    "ids_are_reversed_after_encoding",
    "cut_splits_a_character",
    "split_ignores_its_keys",
    "rejects_are_not_written",
    "positions_do_not_restart",
    "ids_are_reversed_and_every_label_is_7",
}


def configured(project, setup):
    if setup in WRITERS:
        WRITERS[setup](project.folder / f"data.{setup}")
        return project.configure(source={"path": f"data.{setup}", "documents": "paragraph"})
    rows, settings = SETUPS[setup]
    return project.configure(rows, **settings)


@pytest.fixture(autouse=True)
def _no_layout_outlives_its_defect():
    tasks._labeller.cache_clear()
    yield
    tasks._labeller.cache_clear()


@pytest.mark.slow
@pytest.mark.parametrize("setup", [*SETUPS, *WRITERS])
def test_without_a_defect_it_is_published(project, setup):
    configured(project, setup).build()


def plant(monkeypatch, defect):
    table = isinstance(defect.owner, dict)
    real = defect.owner[defect.name] if table else getattr(defect.owner, defect.name)
    wrong = wraps(real)(lambda *arguments, **more: defect.wrong(real, *arguments, **more))
    (monkeypatch.setitem if table else monkeypatch.setattr)(defect.owner, defect.name, wrong)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in QUICK else [pytest.mark.slow])
        for name, defect in DEFECTS.items()
        if defect.check != ORACLE
    ],
)
def test_a_defect_blocks_publication(project, monkeypatch, name):
    plant(monkeypatch, defect := DEFECTS[name])
    outcome = configured(project, defect.setup).run()
    assert not outcome.published and not (project.output / "latest").exists()
    assert defect.check in {v.check for v in outcome.verdicts if v.status == "fail"}, outcome.errors


def misread(project, setup):
    (path,) = configured(project, setup).folder.glob("data.*")
    return misread_rows(project, path)


@pytest.mark.parametrize("setup", ["chats", "tools", "pairs", *sorted(WRITERS.keys() - {"txt"})])
def test_rows_are_read_as_the_oracle_reads_them(project, setup):
    assert misread(project, setup) == []


@pytest.mark.parametrize("name", [name for name in DEFECTS if DEFECTS[name].check == ORACLE])
def test_a_defect_in_parsing_is_told_by_the_oracle(project, monkeypatch, name):
    plant(monkeypatch, DEFECTS[name])
    assert misread(project, DEFECTS[name].setup)
