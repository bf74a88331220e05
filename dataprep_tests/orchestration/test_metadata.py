import base64
import re
from xml.etree import ElementTree

import dagster as dg
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dataprep_assets import run
from dataprep_assets.cache.store import Store
from dataprep_assets.pipeline.metadata.charts import histogram, length_bins
from dataprep_assets.pipeline.metadata.tokens import _lengths
from dataprep_tests.orchestration.launching import key
from dataprep_tests.support import LENIENT, SMOLLM2, chat, numbered_chats, reference_tokenizer

MARKUP = "```\n![pixel](http://127.0.0.1/pixel.png)\n````\n<think>**bold**</think>"


def shown(instance, asset):
    event = instance.get_latest_materialization_event(key(asset))
    return event.asset_materialization.metadata


def svg_of(markdown):
    return ElementTree.fromstring(base64.b64decode(re.search(r"base64,(.*)\)", markdown)[1]))


def words_of(markdown):
    return [node.text for node in svg_of(markdown) if node.text]


def test_each_asset_shows_its_figures_and_no_data_as_markdown(project, instance):
    rows = [chat("Draw.", MARKUP), *numbered_chats(4), *numbered_chats(1), chat("a " * 200, "b")]
    project.write("![x](y).jsonl", [*rows, {"messages": 3}])
    source = {"name": "data", "path": "![x](y).jsonl"}
    project.configure(source=source, max_length=100, dedup="exact", checks=LENIENT)
    assert run(project.recipe).published
    assets = ("data_source", "data_conversations", "data_tokens", "training_set")
    files, conversations, tokens, build = everything = [shown(instance, a) for a in assets]

    assert [m["dagster/row_count"].value for m in everything[1:]] == [8, 7, 5]
    assert all(m["dagster/column_schema"].schema.columns and m["path"] for m in everything[1:])
    assert "dagster/row_count" not in files
    assert list(build)[:5] == ["path", "train_rows", "tokens", "trained_tokens", "warnings"]
    assert [r.data["check"] for r in build["warnings"].records] == [
        "rejected_rows on data_conversations",
        "truncation_rate on data_tokens",
    ]
    assert [name for name in build if ": " in name and not build[name].value] == []
    check = dg.AssetCheckKey(key("data_tokens"), "truncation_rate")
    result = instance.get_latest_asset_check_evaluation_record(check).evaluation
    assert result.metadata["value"].value == 0.1429
    assert files["files"].value == 1
    assert files["bytes"].value == (project.folder / source["path"]).stat().st_size
    assert (conversations["format"].value, conversations["rejected"].value) == ("messages", 1)
    assert (tokens["rows_tokenized"].value, tokens["rows_reused"].value) == (7, 0)
    assert tokens["rejected: overlength"].value == 1

    template = reference_tokenizer(SMOLLM2).apply_chat_template
    lengths = [len(template(row["messages"])["input_ids"]) for row in rows]
    limits = {r.data["max_length"]: r.data["kept_whole"] for r in tokens["other_limits"].records}
    assert limits == {limit: sum(length <= limit for length in lengths) for limit in limits}
    assert {100, max(lengths)} < limits.keys()
    assert "max_length 100" in words_of(tokens["lengths"].value)
    assert "\n  What follows 0?" in tokens["samples"].value
    assert "\n+ It is 1.<|im_end|>\n" in tokens["samples"].value
    assert words_of(build["funnel"].value) == [
        *("rows read", "8", "without malformed", "7", "without overlength", "6"),
        *("without duplicate", "5", "rows kept", "5"),
    ]
    assert build["mixture"].records[0].data["share_of_examples"] == "100.0%"

    values = [value for metadata in everything for value in metadata.values()]
    markdown = [value.value for value in values if isinstance(value, dg.MarkdownMetadataValue)]
    html = "".join(map(MarkdownIt().render, markdown))
    assert "&lt;think&gt;**bold**" in html
    assert not re.search('<img src="(?!data:)|<strong|<think|<a ', html)


def test_a_damaged_shard_fails_its_check_and_not_its_figures(project, instance, monkeypatch):
    def write_to_a_bad_disk(store, key, table, index=0, **options):
        shard = write(store, key, table, index, **options)
        if "trained_tokens" in table.column_names:
            (path := store.folder / shard.name).write_bytes(path.read_bytes()[:-300])
        return shard

    write = Store.write
    monkeypatch.setattr(Store, "write", write_to_a_bad_disk)
    project.configure(numbered_chats(3))
    result = run(project.recipe, workers=1)
    failed = [(v.asset, v.check) for v in result.verdicts if v.status == "fail"]
    assert (failed, result.errors) == ([("data_tokens", "arrow_validity")], [])


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=9), st.integers(2, 2000))
def test_bars_are_red_exactly_where_examples_are_too_long(lengths, limit):
    svg = ElementTree.fromstring(histogram(length_bins(np.bincount(lengths), limit), "", limit))
    colours = {node.get("fill") for node in svg if node.tag.endswith("rect")} - {"#fff"}
    assert colours == {"#d24235" if length > limit else "#4f43dd" for length in lengths}


@pytest.mark.parametrize("outliers", [[], [9000]])
def test_limits_and_bins_follow_the_rows_and_not_max_length(outliers):
    counts = np.bincount([*range(190, 232), *outliers])
    assert sum(own.examples > 0 for own in length_bins(counts, 8192)) >= 5
    shares = [row["share"] for row in _lengths(counts, 8192)["other_limits"].rows]
    assert len(set(shares)) >= 3 and shares[-1] == "100.0%"
