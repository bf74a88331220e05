"""`inspect` finds the same examples in every container, and under any padding."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep_tests.release.stored import END, START, STORED
from dataprep_tests.reports.asking import ask
from dataprep_tests.support import chat

BYTES = STORED / "format_1" / "bytes"
"""A tokenizer whose ids are bytes, and which pads with its end token."""


def trained_texts(found):
    return sorted(s["text"] for sample in found["samples"] for s in sample["spans"] if s["trained"])


def faults(found):
    return [name for name, fault in found["tokens"]["faults"].items() if fault["examples"]]


def test_each_export_holds_the_builds_examples(project):
    exports = ["parquet", "arrow", "nanotron"]
    rows = [chat("Hi", "Hello."), chat("Two?", "2")]
    build = project.build(
        rows, tokenizer=BYTES, chat_template="chatml", max_length=40, exports=exports
    )
    tokens = len("<user\nHi>\n<assistant\nHello.>\n") + len("<user\nTwo?>\n<assistant\n2>\n")
    for name, container, opener, padding in [
        ("train.parquet", "Parquet file", "read_table", 0),
        ("train.arrow", "Arrow file", "open_file", 0),
        ("nanotron", "saved DatasetDict", "load_from_disk", 2 * 40 - tokens),
    ]:
        found = ask("inspect", build.folder / "exports" / name)
        assert (found["container"], found["rows"], found["problems"]) == (container, 2, [])
        assert opener in found["opens_with"]
        assert (found["tokens"]["tokens"], found["tokens"]["padding"]) == (tokens, padding)
        assert trained_texts(found) == ["2<|im_end|>", "Hello.<|im_end|>"]
        assert faults(found) == []


@pytest.mark.parametrize(
    ("left", "right", "masked"), [(0, 3, True), (3, 0, True), (0, 3, False), (3, 0, False)]
)
def test_padding_is_left_out_even_where_it_is_the_terminator(tmp_path, left, right, masked):
    def padded(values, filler):
        return [[filler] * left + values + [filler] * right]

    columns = {
        "input_ids": padded([START, *b"Q:A", END], END),
        "labels": padded([-100] * 3 + [*b"A", END], -100),
    }
    columns |= {"attention_mask": padded([1] * 5, 0)} if masked else {}
    pq.write_table(pa.table(columns), tmp_path / "padded.parquet")
    found = ask("inspect", tmp_path / "padded.parquet", "--tokenizer", BYTES)
    assert [found["tokens"][key] for key in ("tokens", "trained_tokens", "padding")] == [5, 2, 3]
    assert (trained_texts(found), faults(found)) == (["A<|im_end|>"], [])
