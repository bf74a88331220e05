"""Our parsers against the standard library, on seeded random files, whole and damaged.

FUZZ_ROUNDS multiplies the number of files, for a longer search.
"""

import csv
import io
import json
import os
import random
from pathlib import Path

import pytest

from dataprep_assets.reasons import Rejected
from dataprep_assets.recipe.source import Reading
from dataprep_assets.sources.model import Reader, SourceFile, UnreadableFile
from dataprep_assets.sources.readers import count_records, csv_rows, read_records

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))
WORDS = ["a", "b c", " ", '"', "\\", ",", ":", ";", "\t", "\n", "{", "}", "[", "]", "'", "日", "7"]


class InMemory(Reader):
    def open_bytes(self):
        return io.BytesIO(self.file.label.encode())


def reader(text, file_type, **settings):
    fields = {"path": Path(), "compression": None, "size": 0, "hash": "", "chunks": []}
    file = SourceFile(label=text, file_type=file_type, **fields)
    return InMemory(file, file.whole, Reading(**settings), frozenset({"question", "answer"}))


def read(text, file_type, **settings):
    return [record for _, record in read_records(reader(text, file_type, **settings))]


def seeds(count):
    return map(random.Random, range(count * ROUNDS))


def text_of(rng, words=WORDS):
    return "".join(rng.choices(words, k=rng.randrange(5)))


def value_of(rng, depth=3):
    kind = rng.randrange(6 if depth else 4)
    if kind == 4:
        return [value_of(rng, depth - 1) for _ in range(rng.randrange(3))]
    if kind == 5:
        return {text_of(rng): value_of(rng, depth - 1) for _ in range(rng.randrange(3))}
    number = rng.choice([-1, 1]) * (2 ** rng.choice([0, 53, 63, 64, 70]) + rng.randrange(-1, 2))
    return [text_of(rng), number, rng.random() * 10 ** rng.randrange(-9, 30), None][kind]


def record_of(rng, number):
    turns = [{"role": "user", "content": text_of(rng)} for _ in range(rng.randrange(1, 3))]
    return {"id": number, "messages": turns, "more": value_of(rng, 6)}


def test_json_reads_as_the_standard_library_reads_it():
    for rng in seeds(300):
        rows = [record_of(rng, number) for number in range(rng.randrange(4))]
        array = json.dumps(rows, indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5)
        lines = "".join(json.dumps(row) + rng.choice(["\n", "\r\n", "\n \n"]) for row in rows)
        for text, kind in ((array, "json"), (lines, "jsonl")):
            assert repr(read(text, kind)) == repr(rows)  # As text, since 2**70 equals 2.0**70.
            assert count_records(reader(text, kind)) == len(rows)


def damaged(rng, text):
    """With one quote, bracket or comma more or less."""
    if rng.random() < 0.5:
        at = rng.randrange(1, len(text) - 1)
        return text[:at] + rng.choice('"""[]{},\\') + text[at:]
    at = rng.choice([index for index, mark in enumerate(text) if mark in '"[]{},\\'])
    return text[:at] + text[at + 1 :]


def test_an_array_that_the_standard_library_refuses_is_refused():
    for rng in seeds(1500):
        rows = [record_of(rng, number) for number in range(6)]
        texts = [json.dumps(row, indent=rng.choice([None, None, 1])) for row in rows]
        hit = rng.choices(range(6), k=rng.choice([1, 2, 2]))
        for number in hit:
            texts[number] = damaged(rng, texts[number])
        array = f"[{', '.join(texts)}]"
        try:
            json.loads(array)
        except ValueError:
            with pytest.raises(UnreadableFile, match=r"line \d"):
                read(array, "json")


def test_a_repeated_key_is_found_at_any_depth():
    for rng in seeds(300):
        text = json.dumps(record_of(rng, 0))
        key = rng.choice(['"id": ', '"role": ', '"content": ', '"more": '])
        (found,) = read(text.replace(key, f"{key}false, {key}", 1), "jsonl")
        assert isinstance(found, Rejected) and found.reason == "invalid_row", text


def table_of(rng, delimiter, **options):
    names = ["question", "answer", "id"][: rng.randrange(2, 4)]
    rng.shuffle(names)
    rows = [[f"r{n}" + text_of(rng), *(text_of(rng) for _ in names[1:])] for n in range(4)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **options).writerows([names, *rows])
    return text.getvalue(), [dict(zip(names, row, strict=True)) for row in rows]


@pytest.mark.parametrize("delimiter", ",;|\t")
def test_a_table_reads_as_it_was_written_below_any_title(delimiter):
    for rng in seeds(200):
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        ending = rng.choice(["\n", "\r\n"])
        text, rows = table_of(rng, delimiter, quoting=quoting, lineterminator=ending)
        title = rng.choice(["", "\ufeff", "\n\n", "Our FAQ\n", 'Sales, "2031\n\n', "a;b\n"])
        try:
            assert read(title + text, "tsv" if delimiter == "\t" else "csv") == rows, text
        except UnreadableFile as error:  # Its lines are rows too, if its quotes are text.
            assert delimiter == "\t" and "`quoting: csv`" in str(error), text
            assert read(title + text, "tsv", quoting="csv") == rows


def test_tsv_without_quoting_reads_as_split_does():
    phrases = ["plain", 'a 5" disk', '"To be or not"', '"Hi," she said', "one, two", '"Open']
    for rng in seeds(300):
        rows = [[f"q{n}", rng.choice(phrases), rng.choice(phrases)] for n in range(6)]
        text = "".join("\t".join(row) + "\n" for row in [["id", "question", "answer"], *rows])
        try:
            found = read(text, "tsv")
        except UnreadableFile:  # Only a cell that is no valid CSV shows that quotes are text.
            assert "she said" not in text, text
            found = read(text, "tsv", quoting="none")
        assert [list(record.values()) for record in found] == rows, text


def test_a_row_past_the_limit_costs_itself_however_it_is_quoted(monkeypatch):
    class Pieces(io.StringIO):
        def readline(self, size):
            return super().readline(size if size < 100 else rng.randrange(1, 9))

    monkeypatch.setattr(csv_rows, "MAX_ROW_BYTES", 20)
    for rng in seeds(500):
        text, _ = table_of(rng, ",", lineterminator="\n")
        lines, oracle, expected, start = text.split("\n"), csv.reader(io.StringIO(text)), [], 0
        for cells in oracle:
            size = sum(len(line) + 1 for line in lines[start : oracle.line_num])
            expected.append((start + 1, "row_too_large" if size > 20 else cells))
            start = oracle.line_num
        rows = csv_rows.split_rows(Pieces(text), 1, csv_rows.CsvDialect(",", width=0))
        assert [(n, getattr(row, "reason", row)) for n, row in rows] == expected, text


@pytest.mark.parametrize("file_type", ["json", "jsonl", "csv", "tsv", "txt"])
def test_noise_gives_rows_or_a_refusal_and_never_a_crash(file_type):
    words = [*WORDS, "question", "answer", "\r", "\0", '{"a": ', '""', "1e999"]
    for rng in seeds(400):
        text = "".join(rng.choices(words, k=rng.randrange(40)))
        try:
            numbers = [number for number, _ in read_records(reader(text, file_type))]
        except UnreadableFile:
            continue
        assert numbers == sorted(set(numbers))
        assert count_records(reader(text, file_type)) == len(numbers)
