from itertools import pairwise

import pytest

from dataprep_assets import DataprepError
from dataprep_tests.sources.support import records
from dataprep_tests.support import GPT2, public_data, reference_tokenizer

END = "<|endoftext|>"


@pytest.mark.parametrize(
    ("documents", "expected"),
    [
        ("file", {1: "a\r\nb\n \n\n c\n"}),
        ("paragraph", {1: "a\r\nb", 5: " c"}),
        ("line", {1: "a", 2: "b", 5: " c"}),
    ],
)
def test_what_a_document_is(project, documents, expected):
    rows = records(project, "a.txt", "\ufeffa\r\nb\n \n\n c\n", documents=documents)
    assert {row: record["text"] for row, record in rows} == expected


@pytest.mark.parametrize(
    ("content", "file_type"),
    [
        ("question\tanswer\r\nWhy?\tSo.\r\n", "tsv"),
        ("Our FAQ\n\nQuestion\tAnswer\tSeen\nWhy?\tSo.\t3\n", "tsv"),
        ('Frage\tAntwort\nWarum?\t"Darum.\nEben."\nWie?\tSo.\n', "tsv"),
        ("prompt;completion\nWhy?;So.\n", "csv"),
        ("id,text\n1,One\n2,Two\n", "csv"),
        ('{"question": "Why?", "answer": "So."}\n' * 2, "json"),
        ('[\n  {\n    "question": "Why?", "answer": "So."}]', "json"),
    ],
)
def test_a_table_or_json_saved_as_text_is_asked_about(project, content, file_type):
    with pytest.raises(
        DataprepError, match=f"faq.txt: .*`file_type: {file_type}`.*`file_type: txt`"
    ):
        records(project, "faq.txt", content)
    (_, first), *_ = records(project, "faq.txt", file_type=file_type)
    assert {"Why?", "Warum?", "One"} & {*first.values()}
    assert records(project, "faq.txt", file_type="txt") == [(1, {"text": content})]


@pytest.mark.parametrize(
    "content",
    [
        "\tIt was late.\n\tWe left.\n",
        "Well, no.\nYes, then.\n",
        "A title\twith a tab\n\nAnd prose, after it.\n",
        "[1] A note.\n{braces}\n",
    ],
)
def test_prose_is_not(project, content):
    assert records(project, "a.txt", content) == [(1, {"text": content})]


@pytest.mark.slow
def test_a_novel_in_cp932_joins_from_its_windows(project):
    file = public_data("kokoro_cp932.txt")
    source = {"path": str(file), "encoding": "cp932"}
    build = project.build(source=source, tokenizer=GPT2, max_length=64)
    assert max(len(row["input_ids"]) for row in build.rows()) == 64
    assert "".join(build.texts()) == file.read_bytes().decode("cp932") + END


def test_another_encoding_is_refused_with_the_key_to_set(project):
    project.write("a.txt", "こころ".encode("cp932"))
    result = project.configure(source={"path": "a.txt"}).run()
    assert not result.published
    assert "`encoding:`" in result.model_dump_json()


def test_overlapping_windows_hold_whole_characters_and_lose_nothing(project):
    # No character repeats, so each window's text says where in the document it stands.
    text = "".join(chr(0x29E3D + n) if n % 3 else chr(0x3042 + n) for n in range(60))
    project.write("a.txt", text)
    source = {"path": "a.txt", "window_overlap": 6}
    build = project.build(source=source, tokenizer=GPT2, max_length=16)
    spans = [((text + END).index(window), len(window)) for window in build.texts()]
    assert (spans[0][0], sum(spans[-1])) == (0, len(text + END))
    for (start, size), (later, _) in pairwise(spans):
        assert start < later < start + size
        assert len(reference_tokenizer(GPT2).encode(text[later : start + size])) <= 6
    assert all(
        len(row["labels"]) <= 16 and row["labels"] == row["input_ids"] for row in build.rows()
    )


@pytest.mark.parametrize("overlap", [0, 1, 2])
def test_every_window_trains_a_token_besides_the_end(project, overlap):
    rows = [{"text": " ".join(["la"] * count)} for count in range(1, 30)]
    settings = {"max_length": 8, "window_overlap": overlap, "train": {"terminators": "none"}}
    build = project.build(rows, tokenizer=GPT2, **settings)
    assert build.reasons() == {1: "empty_labels"}
    assert all(set(row["labels"][1:]) - {-100} for row in build.rows())
