import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from dataprep_assets import RecipeError, load_recipe
from dataprep_assets.importers.recipe_writer import as_yaml, comment
from dataprep_assets.recipe.loading import parse_recipe
from dataprep_tests.support import GPT2, chat, trl_template
from dataprep_tests.tokenization.labelling import TOOLS

pytestmark = pytest.mark.slow


def test_without_files_the_example_is_copied_and_builds(project, cli):
    assert cli("init").endswith("Next: dataprep run\n")
    assert project.build().rows()


def test_the_example_takes_another_tokenizer_and_place(project, cli):
    assert "dataprep run 'my set/r.yaml'" in cli("init", "--tokenizer", GPT2, "-o", "my set/r.yaml")
    assert load_recipe("my set/r.yaml").tokenizer.name == GPT2
    assert (project.folder / "my set/data/faq.csv").exists()


@pytest.mark.parametrize("existing", ["recipe.yaml", "data/faq.csv"])
def test_nothing_is_overwritten(project, cli, existing):
    mine = project.write(existing, "mine")
    with pytest.raises(RecipeError, match=f"{existing} already exists"):
        cli("init")
    assert [path for path in project.folder.rglob("*") if path.is_file()] == [mine]
    assert mine.read_text() == "mine"


def test_files_get_distinct_names_right_paths_and_their_formats(project, cli):
    project.write("a/train.jsonl", [chat("Hi", "Hello")])
    project.write("b/train.csv", "Question;Answer\nTwo?;2\n")
    project.write("${x} #1.jsonl", [{"instruction": "Three?", "output": "3"}])
    project.recipe = project.folder / "new/place/recipe.yaml"
    shown = cli("init", "a/train.jsonl", "b/train.csv", "${x} #1.jsonl", "-o", project.recipe)
    assert "train: messages\n  train_b: question_answer\n  x_1: alpaca\n" in shown
    text = project.recipe.read_text()
    assert "path: ../../b/train.csv\n    # Detected format: question_answer" in text
    assert sorted(project.build().trained()) == [[f"{a}<|im_end|>"] for a in ("2", "3", "Hello")]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("id,mr,Ref: text\n1,Hi,Hello\n", 'columns: {prompt: mr, answer: "ref:_text"}'),
        (
            "Ticket ID,Asked,Reply,Stars\nTCKT-ABCDEF,Hi,Hello,5\n",
            "columns: {prompt: asked, answer: reply}",
        ),
        ("prompt,question,answer\nHi,Yo,Hello\n", "ignore: [question]"),
    ],
)
def test_an_undecided_file_gets_a_line_to_uncomment(project, cli, content, line):
    project.write("odd.csv", content)
    assert "Next: settle the comments" in cli("init", "odd.csv")
    project.write("recipe.yaml", project.recipe.read_text().replace(f"# {line}", line))
    assert project.build().trained() == [["Hello<|im_end|>"]]


def test_chats_that_all_end_with_the_user_are_called_prompts(project, cli):
    project.write("a.jsonl", [chat("Make 7."), chat("Hi", "Yo", "Make 8.")])
    assert "Every chat ends with the user" in " ".join(cli("init", "a.jsonl").split())
    project.write("recipe.yaml", project.recipe.read_text().replace("# format:", "format:"))
    assert [row["prompt"][-1]["content"] for row in project.build().rows()] in (
        ["Make 7.", "Make 8."],
        ["Make 8.", "Make 7."],
    )


def test_a_file_in_another_encoding_is_pointed_out(project, cli):
    project.write("book.txt", "こころ".encode("cp932"))
    assert "`encoding:`" in cli("init", "book.txt")


def test_another_encoding_is_pointed_out_behind_ascii_rows(project, cli):
    project.write("a.csv", "prompt,answer\nTea?,Yes\nCafé?,Oui\n".encode("cp1252"))
    assert "a.csv:3: byte 0xE9 is not valid utf-8" in cli("init", "a.csv")


def test_an_unfamiliar_list_of_messages_is_suggested(project, cli):
    project.write("a.jsonl", [{"topic": "Greetings", "dialog": chat("Hi", "Yo")["messages"]}])
    cli("init", "a.jsonl")
    assert "# columns: {messages: dialog}" in project.recipe.read_text()


@pytest.mark.parametrize(
    ("file", "message"),
    [("gone.jsonl", "does not exist"), ("memory://me:hunter2@x/a.jsonl", "holds credentials")],
)
def test_a_wrong_file_writes_nothing(project, cli, file, message):
    with pytest.raises(RecipeError, match=message) as error:
        cli("init", file)
    assert "hunter2" not in str(error.value)
    assert not project.recipe.exists()


@given(st.text("a $}{:-#'\"\\\n\r\x85\u2028\x00é日", max_size=10) | st.just("$${a} ${b:-c}"))
def test_any_text_survives_being_written_to_a_recipe(tmp_path_factory, text):
    settings = {"tokenizer": "t", "sources": ["a.txt"], "system_prompt": text}
    written = yaml.safe_load(f"{comment(text)}\n{as_yaml(settings)}")
    assert parse_recipe(written, tmp_path_factory.getbasetemp() / "r.yaml").system_prompt == text


def test_each_file_gets_its_format_what_is_unread_and_what_the_template_cannot_write(project, cli):
    project.write("d/a.jsonl", [{"id": 1, "passage": "It is old.", "question": "Q", "answer": "A"}])
    project.write("d/b.jsonl", [chat("Hi", "Yo") | {"tools": [{"name": "f"}]}])
    first, second = " ".join(cli("init", "d").split()).split("d/b.jsonl: messages")
    assert "d/a.jsonl: question_answer Nothing reads this: `passage` holds text" in first
    assert "Unread, and harmless: id. The tokenizer's template can express" in first
    assert "d/b.jsonl:1: the template drops the tool definitions" in second
    assert "# columns: {prompt: [passage, question]}" in project.recipe.read_text()


@pytest.mark.parametrize(("words", "chosen"), [(5, 2048), (3000, 4096), (9000, 8192)])
def test_max_length_holds_the_longest_row_that_the_model_can(project, cli, words, chosen):
    rows = [chat(f"Say {n}.", "No.") for n in range(300)] + [chat("Go on.", " on" * words)]
    project.write("a.jsonl", rows)
    shown = cli("init", "a.jsonl")
    assert load_recipe(project.recipe).max_length == chosen
    assert ("the model takes 8,192" in shown) == (words > chosen)
    assert project.build().reasons() == ({301: "overlength"} if words > chosen else {})


def test_max_length_is_never_more_than_the_model_takes(project, cli):
    project.write("a.jsonl", [{"text": "Hello"}])
    cli("init", "a.jsonl", "--tokenizer", GPT2)
    assert load_recipe(project.recipe).max_length == 1024


def test_max_length_holds_rows_that_need_another_template(project, cli):
    project.write("a.jsonl", [chat("Go on.", " on" * 3000) | {"tools": TOOLS}])
    assert "Choose a `chat_template` that can" in cli("init", "a.jsonl")
    recipe = project.recipe.read_text()
    project.recipe.write_text(f"{recipe}chat_template: {trl_template('qwen3')}\n")
    assert project.build().rejects == []
