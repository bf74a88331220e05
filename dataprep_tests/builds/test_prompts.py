"""`format: prompt`, and its export for verl."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from datasets import load_from_disk
from hypothesis import given
from hypothesis import strategies as st

from dataprep_assets import RecipeError
from dataprep_assets.builds.kinds.kept_columns import widened
from dataprep_tests.builds.consumers import run_with
from dataprep_tests.builds.samples import TOOLS, calls, says, snippets
from dataprep_tests.support import (
    LENIENT,
    SMOLLM2,
    Project,
    chat,
    reference_tokenizer,
    trl_template,
)

PROMPT = {"format": "prompt"}
SUMS = [{"question": f"What is {n} + {n}?", "answer": str(2 * n), "level": n} for n in range(12)]
LONGEST = {"path": "data.jsonl", "cap": 1, "cap_prefer": "longest_answer"}
KEPT = PROMPT | {"keep_columns": ["answer", "level"]}


def in_file_order(build):
    rows = load_from_disk(build.folder)["train"].to_list()
    return [rows[p["index"]] for p in sorted(build.provenance, key=lambda p: p["row"])]


def lengths(build):
    return [p["length"] for p in sorted(build.provenance, key=lambda p: p["row"])]


def oracle_length(messages, **arguments):
    return len(
        reference_tokenizer(SMOLLM2).apply_chat_template(
            messages, add_generation_prompt=True, return_dict=False, **arguments
        )
    )


def test_prompts_come_from_bare_rows_and_from_chats_without_their_last_answer(project):
    rows = [
        {"prompt": "Hi", "problem": "Hi"},
        {"prompt": [says("system", "Be brief."), says("user", "Why?")]},
        {"instruction": "Add", "input": "2, 2", "system": "Count."},
        chat("Q", "A", "R", "B"),
        chat("S"),
        {"prompt": " "},
        {"messages": [says("system", "Alone.")]},
        {"prompt": "Say <|im_end|>"},
        {"prompt": "Think", "chat_template_kwargs": {"documents": ["A text."]}},
    ]
    build = project.build(rows, PROMPT, checks=LENIENT)
    prompts = [
        [says("user", "Hi")],
        rows[1]["prompt"],
        [says("system", "Count."), says("user", "Add\n\n2, 2")],
        chat("Q", "A", "R")["messages"],
        [says("user", "S")],
    ]
    assert build.manifest["kind"] == "prompt"
    assert in_file_order(build) == [{"prompt": prompt} for prompt in prompts]
    assert lengths(build) == list(map(oracle_length, prompts))
    assert build.reasons() == {
        6: "empty_prompt",
        7: "empty_prompt",
        8: "special_token",
        9: "content_dropped",
    }
    assert build.manifest["sources"]["data"]["repairs"]["last_answer_removed"] == 1


@pytest.mark.parametrize("as_messages", [False, True])
def test_a_prompt_in_a_chain_follows_its_ancestors_answers(project, as_messages):
    said = [(None, "Q", "A"), (1, "R", "B"), (2, "S"), (3, "T", "D")]
    rows = [
        {"id": n, "parent_id": parent}
        | (chat(*texts) if as_messages else dict(zip(("question", "answer"), texts, strict=False)))
        for n, (parent, *texts) in enumerate(said, 1)
    ]
    source = PROMPT | {"chain": {"id": "id"}, "filters": {"turns": {"min": 2}}}
    build = project.build(rows, source, checks=LENIENT)
    assert in_file_order(build) == [{"prompt": chat(*t)["messages"]} for t in ("QAR", "QARBS")]
    assert build.reasons() == {1: "filtered", 4: "broken_chain"}


def test_a_cell_may_hold_the_prompts_messages_as_json(project):
    messages = chat("Why?", system="Be brief.")["messages"]
    build = project.build([{"prompt": json.dumps(messages)}], PROMPT)
    assert in_file_order(build) == [{"prompt": messages}]


def test_the_length_counts_tools_and_template_arguments(project):
    asked = [says("user", "Cold?"), calls(town="Bodø"), says("tool", "4", name="weather")]
    arguments, template = {"enable_thinking": False}, trl_template("qwen3")
    row = {"messages": [*asked, says("assistant", "Yes.")], "tools": TOOLS}
    own = {"prompt": "Think.", "enable_thinking": True}
    build = project.build(
        [row, own], PROMPT, checks=LENIENT, chat_template=template, template_arguments=arguments
    )
    (found,) = load_from_disk(build.folder)["train"]
    assert (found["prompt"], json.loads(found["tools"])) == (asked, TOOLS)
    wanted = oracle_length(asked, tools=TOOLS, chat_template=template.read_text(), **arguments)
    assert lengths(build) == [wanted]
    assert build.reasons() == {2: "unsupported_content"}


def test_a_prompt_that_is_too_long_is_dropped_or_loses_old_turns(project):
    rows = [chat("Short?"), chat("An old question", "An old answer", "Short?"), chat("Long " * 50)]
    settings = {"max_length": oracle_length(rows[0]["messages"]), "checks": LENIENT}
    assert project.build(rows, PROMPT, **settings).reasons() == {2: "overlength", 3: "overlength"}
    cut = project.build(rows, PROMPT, overlength="truncate", truncate="drop_turns", **settings)
    assert in_file_order(cut) == [{"prompt": rows[0]["messages"]}] * 2
    assert cut.reasons() == {3: "overlength"}


def test_kept_columns_reach_the_trainer_with_their_types(project):
    values = [
        {"truth": "4", "mixed": 4, "tests": ["a"], "rule": {"name": "x"}, "free": {"a": 0.3}},
        {"truth": None, "mixed": 4.5, "tests": [], "rule": {"name": "y"}, "free": {"b": [1, "x"]}},
        {"truth": "0.10", "mixed": "4", "tests": None, "rule": None, "free": None},
    ]
    rows = [{"prompt": f"Q{n}", "completion": n} | row for n, row in enumerate(values)]
    build = project.build(rows, PROMPT | {"keep_columns": [*values[0], "completion"]})
    data = load_from_disk(build.folder)["train"]
    assert repr(
        [data[p["index"]] for p in sorted(build.provenance, key=lambda p: p["row"])]
    ) == repr(
        [
            {"prompt": [says("user", f"Q{n}")]} | row | {"source_completion": n}
            for n, row in enumerate(values)
        ]
    )
    assert build.manifest["columns"]["prompt"].startswith("list<item: struct")


_SCALARS = st.none() | st.booleans() | st.integers(-(2**64), 2**64) | st.just(0.5) | st.just("a")
_VALUES = st.recursive(
    _SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


@given(st.lists(_VALUES, max_size=3))
def test_a_column_is_json_unless_its_type_holds_each_value_exactly(values):
    kind = pa.null()
    for value in values:
        kind = widened(kind, value)
    if kind != pa.json_():
        stored = pa.array(values, kind).to_pylist()
        assert json.dumps(stored, sort_keys=True) == json.dumps(values, sort_keys=True)


def test_duplicates_decontamination_splits_and_mixing_apply(project):
    project.write("held.jsonl", [{"question": SUMS[3]["question"]}])
    build = project.build(
        [*SUMS, SUMS[0]],
        KEPT | {"repeat": 2},
        dedup="exact",
        decontaminate={"path": "held.jsonl", "ngram": 4},
        validation=0.3,
    )
    assert build.reasons() == {4: "contaminated", 13: "duplicate"}
    train, validation = ([row["level"] for row in build.rows(s)] for s in ("train", "validation"))
    assert validation
    assert sorted(train) == sorted(list({*range(12)} - {3, *validation}) * 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"exports": "openai"}, "not prompt data"),
        ({"exports": "gemini"}, "has to be packed or sft"),
        ({"packing": True}, "`packing` does not apply to prompts"),
        ({"layout": "alpaca"}, "remove `layout`"),
        ({"overlength": "truncate"}, "`truncate: drop_turns`"),
        ({"mix_by": "trained_tokens"}, "Remove `mix_by`"),
        ({"train": {"turns": "last"}}, "Remove `train`"),
        ({"sources": LONGEST | PROMPT}, "Remove `cap_prefer`"),
        ({"sources": {"path": "data.jsonl", "keep_columns": "nothing"} | PROMPT}, "`nothing`"),
    ],
)
def test_what_does_not_apply_to_prompts_is_refused(project, settings, message):
    with pytest.raises(RecipeError, match=message):
        project.build([{"prompt": "Hi"}], PROMPT, **settings)


def test_the_verl_export_has_its_columns_and_reads_back(project, tmp_path):
    build = project.build(SUMS, KEPT, exports=["verl", "messages"])
    file = build.folder / "exports" / "verl" / "train.parquet"
    asked = [SUMS[place["row"] - 1] for place in build.provenance]
    rows = [
        {
            "prompt": [says("user", row["question"])],
            "data_source": "data",
            "reward_model": {"style": "rule", "ground_truth": row["answer"]},
            "extra_info": {"level": row["level"], "index": index},
        }
        for index, row in enumerate(asked)
    ]
    assert pq.read_table(file).to_pylist() == rows

    source = PROMPT | {"path": file, "keep_columns": ["data_source", "reward_model", "extra_info"]}
    again = Project(tmp_path / "again").build(source=source, exports="verl")
    found = pq.read_table(again.folder / "exports" / "verl" / "train.parquet").to_pylist()
    assert sorted(found, key=lambda row: row["extra_info"]["index"]) == rows
    messages = (build.folder / "exports" / "train.messages.jsonl").read_bytes()
    assert Project(tmp_path / "messages").build(messages, KEPT).rows() == build.rows()


@pytest.mark.slow
def test_each_source_of_a_mixture_gives_its_own_ground_truth(project):
    project.write("a.jsonl", [{"question": "A?", "answer": "1", "data_source": "sums"}])
    project.write("b.jsonl", [{"problem": "B?", "solution": "2"}])
    project.write("c.jsonl", [{"prompt": "C?"}])
    kept = {"a": ["answer", "data_source"], "b": ["solution"], "c": []}
    sources = [PROMPT | {"path": f"{name}.jsonl", "keep_columns": kept[name]} for name in kept]
    build = project.build(sources=sources, exports="verl")
    rows = pq.read_table(build.folder / "exports" / "verl" / "train.parquet").to_pylist()
    assert {
        (row["prompt"][0]["content"], row["data_source"], row["reward_model"]["ground_truth"])
        for row in rows
    } == {("A?", "sums", "1"), ("B?", "b", "2"), ("C?", "c", None)}

    lines = snippets(build)["TRL GRPOTrainer"]
    exec(lines[lines.index("def reward") : lines.index("tokenizer.")], names := {})
    completions = [[says("assistant", text)] for text in ("1", "2", "None")]
    truths = {"answer": ["1", None, None], "solution": [None, "2", None]}
    assert names["reward"](completions, **truths) == [1, 1, 0]

    project.write("b.jsonl", [{"problem": "B?", "solution": 2}])
    with pytest.raises(RecipeError, match="`answer` and `solution` differ in type"):
        project.build()


LOAD_IN_VERL = """
import types
from importlib.util import find_spec

# Its packages' own imports would bring Ray and the rest of the trainer.
root = find_spec("verl").submodule_search_locations[0]
for name in ("verl", "verl.utils", "verl.utils.dataset"):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [root + name[4:].replace(".", "/")]
from omegaconf import OmegaConf
from transformers import AutoTokenizer
from verl.utils.dataset.rl_dataset import RLHFDataset

config = OmegaConf.create(given["data"])
tokenizer = AutoTokenizer.from_pretrained(given["tokenizer"])
data = RLHFDataset(config.train_files, tokenizer, config)
items = [data[n] for n in range(len(data))]
print(json.dumps([[i["index"], i["raw_prompt"], i["reward_model"]["ground_truth"]] for i in items]))
"""


@pytest.mark.slow
def test_verls_own_data_set_loads_every_prompt_with_the_cards_lines(project, monkeypatch):
    longest = oracle_length([says("user", SUMS[-1]["question"])])
    build = project.build(SUMS, KEPT, exports="verl", max_length=longest)
    monkeypatch.setenv("HF_DATASETS_CACHE", str(project.folder / "cache"))
    lines = yaml.safe_load(snippets(build)["verl"])
    found = run_with("verl", LOAD_IN_VERL, lines | {"tokenizer": build.folder / "tokenizer"})
    assert found == [[n, row["prompt"], row["answer"]] for n, row in enumerate(build.rows())]
    assert len(found) == len(SUMS)


def test_verl_is_given_the_builds_tokenizer_and_no_prompt_without_its_tools(project):
    build = project.build(SUMS, KEPT, exports="verl")
    lines = yaml.safe_load(snippets(build)["verl"])
    assert lines["actor_rollout_ref"]["model"] == {
        "tokenizer_path": str(build.folder / "tokenizer")
    }
    assert lines["reward"]["custom_reward_function"].keys() == {"path", "name"}
    rows = [row | {"tools": [{"name": "add", "parameters": {}}]} for row in SUMS]
    settings = {"exports": "verl", "chat_template": trl_template("qwen2_5")}
    with pytest.raises(RecipeError, match="tool_config_path"):
        project.build(rows, KEPT, **settings)
    assert "tools" not in project.build(rows, KEPT | {"ignore": "tools"}, **settings).rows()[0]
