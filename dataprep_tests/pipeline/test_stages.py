"""A new stage is one class. Its asset, caching, staleness and `gc` follow from that."""

import ast

import dagster as dg
import pyarrow as pa
import pytest

from dataprep_assets import build_definitions, load_recipe
from dataprep_assets.cache.code_version import cache_key, imported_files
from dataprep_assets.cache.records import ShardedRecord, TaskOutput
from dataprep_assets.cache.store import Receipt
from dataprep_assets.checks.verdicts import Offender, checks_from, proof
from dataprep_assets.conversations.model import from_table
from dataprep_assets.execution.tasks import Task
from dataprep_assets.pipeline.errors import Stale
from dataprep_assets.pipeline.pipeline import Pipeline
from dataprep_assets.pipeline.stages import ANNOTATIONS, CONVERSATIONS, STAGES, TOKENS, TRAINING_SET
from dataprep_assets.pipeline.stages.base import ShardedStage
from dataprep_assets.reports.gc import collect
from dataprep_tests.support import ROOT, chat, numbered_chats, verdict

pytestmark = pytest.mark.slow

PACKAGE = ROOT / "dataprep_assets"


def count_words(store, key, shard, word):
    rows = dict(from_table(store.read_verified(shard)))
    uses = [sum(m.content.count(word) for m in chat.messages) for chat in rows.values()]
    table = pa.table({"row": list(rows), "uses": uses})
    return Receipt(shards=[store.write(key, table)], counts={"rows": len(rows)})


def word_is_absent(evidence):
    """No row uses the word."""
    faults = [
        Offender(file=origins.label, row=row["row"], detail="it uses the word")
        for origins, table in evidence.record.tables(evidence.store)
        for row in table.to_pylist()
        if row["uses"]
    ]
    return proof(faults, "no row uses the word", "rows use the word", "")


class WordStage(ShardedStage):
    name, description, record = "word", "How often each row uses a word.", ShardedRecord
    inputs = (CONVERSATIONS,)

    def settings(self, recipe, name):
        return (recipe.folder / "word.txt").read_text()

    def make(self, run, name):
        word, shards = self.settings(run.recipe, name), run.current(CONVERSATIONS.of(name)).shards()
        tasks = [
            Task(
                origins.label, cache_key(__name__, word, shard.checksum), count_words, (shard, word)
            )
            for origins, shard in shards
        ]
        receipts = run.runner.cached("counting", tasks, Receipt)
        outputs = [
            TaskOutput.of(origins, receipt, shard.row_offset)
            for (origins, shard), receipt in zip(shards, receipts, strict=True)
        ]
        return ShardedRecord(outputs=outputs)

    def checks(self, recipe, name):
        return checks_from(word_is_absent)


WORD = WordStage()


@pytest.fixture
def toy(project):
    project.write("word.txt", "banana")
    STAGES.append(WORD)
    yield project.configure([chat("Fruit?", "An apple."), chat("More?", "A pear.")])
    STAGES.remove(WORD)


def stored(project):
    with Pipeline(load_recipe(project.recipe), 1) as pipeline:
        record = pipeline.current(WORD.of("data"))
        return record, pipeline.state.store.folder / record.shards()[0][1].name


def test_a_new_stage_is_in_the_lineage_with_its_check(toy):
    def node():
        graph = build_definitions(toy.recipe).resolve_asset_graph()
        return graph.get(dg.AssetKey(["test", "data_word"]))

    assert node().parent_keys == {dg.AssetKey(["test", "data_conversations"])}
    assert [check.name for check in node().check_keys] == ["word_is_absent"]
    before = node().code_version
    toy.write("word.txt", "pear")
    assert node().code_version != before


def test_a_new_stage_is_cached_goes_stale_and_is_collected(toy):
    assert verdict(toy.run(), "data_word", "word_is_absent").status == "pass"
    first, old_shard = stored(toy)
    toy.materialize(WORD.of("data"))
    assert (first.fresh_rows, stored(toy)[0].fresh_rows) == (2, 0)

    toy.write("word.txt", "pear")
    with pytest.raises(Stale, match="data_word"):
        stored(toy)
    assert [o.row for o in verdict(toy.run(), "data_word", "word_is_absent").offenders] == [2]

    collect(load_recipe(toy.recipe), keep=3)
    assert (old_shard.exists(), stored(toy)[1].exists()) == (False, True)


def test_a_second_recipe_parses_nothing_again_and_gc_spares_both(project):
    def fresh_rows(name):
        recipe = load_recipe(project.folder / f"{name}.yaml")
        project.recipe = recipe.file
        project.materialize(TRAINING_SET.of())
        with Pipeline(recipe, 1) as pipeline:
            stages = CONVERSATIONS, ANNOTATIONS, TOKENS
            return [pipeline.current(stage.of("data")).fresh_rows for stage in stages]

    for name, template in (("one", "chatml"), ("two", "llama3")):
        project.recipe = project.folder / f"{name}.yaml"
        project.configure(numbered_chats(20), name=name, chat_template=template, dedup="exact")
    assert fresh_rows("one") == [20, 20, 20]
    project.write("data.jsonl", numbered_chats(25))
    assert fresh_rows("one") == [5, 5, 5]
    assert fresh_rows("two") == [0, 0, 25]

    one = load_recipe(project.folder / "one.yaml")
    collect(one, keep=3)
    assert fresh_rows("two") == [0, 0, 0]
    (project.folder / "two.yaml").unlink()
    assert collect(one, keep=3).cache_files_removed > 0
    assert fresh_rows("one") == [0, 0, 0]


def test_an_edit_of_the_card_leaves_the_shards_alone():
    card = PACKAGE / "builds/card/data_card.py"
    assert card in imported_files(PACKAGE / "pipeline/stages/training_set.py")
    for room in ("conversations", "annotations", "tokenization"):
        files = imported_files(PACKAGE / room / "tasks.py")
        assert card not in files
        assert PACKAGE / "conversations/model.py" in files


def test_a_code_version_follows_every_import_that_python_sees():
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith(PACKAGE.name) for alias in node.names), file
            elif isinstance(node, ast.ImportFrom) and node.module.startswith(f"{PACKAGE.name}."):
                module = ROOT.joinpath(*node.module.split("."))
                inside = [module / f"{alias.name}.py" for alias in node.names]
                candidates = [module.with_suffix(".py"), module / "__init__.py", *inside]
                assert {path for path in candidates if path.is_file()} <= imported_files(file), file
