"""Slices of a split select the rows that `datasets` selects."""

import datasets
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dataprep_assets import RecipeError, load_recipe
from dataprep_assets.importers.section import Section
from dataprep_assets.importers.splits import split_parts
from dataprep_assets.recipe.slices import Slice
from dataprep_assets.reports.show import preview
from dataprep_assets.reports.why import why
from dataprep_tests.importers.support import built, imported
from dataprep_tests.support import SMOLLM2, numbered_chats

BOUNDS = st.just("") | st.integers(-100, 100).map(str)


@given(BOUNDS, BOUNDS, st.sampled_from(["", "%"]), st.integers(1, 250))
def test_a_slice_means_what_it_means_to_datasets(start, stop, unit, total):
    text = f"train[{start and start + unit}:{stop and stop + unit}]"
    (theirs,) = datasets.ReadInstruction.from_spec(text).to_absolute({"train": total})
    ((_, keys),) = split_parts(Section({"split": text}), "split")
    ours = Slice(**keys.get("slice", {})).of(total)[: keys.get("limit")]
    assert list(ours) == list(range(theirs.from_, theirs.to))


def test_joined_slices_of_several_files_are_built(project):
    for part in range(3):
        rows = [{"text": f"Row {n}"} for n in range(part * 7, part * 7 + 7)]
        project.write(f"parts/{part}.jsonl", rows)
    split = "train[:10%]+train[25%:-25%]+train[-1:]"
    dataset = {"path": "parts", "type": "completion", "split": split}
    result = imported(project, {"base_model": SMOLLM2, "datasets": [dataset]})
    theirs = datasets.load_dataset(
        str(project.folder / "parts"), split=split, cache_dir=project.folder / "cache"
    )
    assert result.not_carried_over == {}
    assert sorted(built(project).texts()) == sorted(f"{t}<|im_end|>" for t in theirs["text"])


@pytest.mark.parametrize("text", ["train[::2]", "train[:5%](pct1_dropremainder)", "train[:101%]"])
def test_any_other_slice_is_refused(project, text):
    dataset = {"path": "org/set", "type": "alpaca", "split": text}
    with pytest.raises(RecipeError, match=r"slice"):
        imported(project, {"base_model": SMOLLM2, "datasets": [dataset]})


def test_a_slice_accounts_for_every_row_and_follows_a_file_that_grows(project):
    for total, kept in [(10, [3, 4]), (20, [5, 6])]:
        build = project.build(numbered_chats(total), {"slice": {"start": "20%"}, "limit": 2})
        assert [example["row"] for example in build.examples()] == kept
        assert build.reasons() == dict.fromkeys(range(1, kept[0]), "filtered")
        assert build.manifest["sources"]["data"]["rows_unread"] == total - kept[-1]
    (error,) = project.configure(source={"slice": {"stop": "1%"}}).run().errors
    assert "holds none of its 20 rows" in error


def test_show_and_why_follow_a_slice_through_its_files(project):
    def shown(**asked):
        return [(s.file[6], s.row, s.detail) for s in preview(load_recipe(project.recipe), **asked)]

    for number, name in enumerate("abcd"):
        project.write(f"parts/{name}.jsonl", numbered_chats(3, number * 3))
    source = {"name": "parts", "path": "parts", "slice": {"start": 4, "stop": "-25%"}}
    project.build(source=source | {"limit": 4})
    assert shown(count=9) == [("b", 2, None), ("b", 3, None), ("c", 1, None), ("c", 2, None)]
    before, after = "slice: the row comes before its start", "slice: the row comes after its end"
    rows = [("a", 3, before), ("b", 1, before), ("b", 2, None), ("c", 3, after), ("d", 1, after)]
    assert [shown(row=f"{name}.jsonl:{row}")[0] for name, row, _ in rows] == rows
    (fate,) = why(load_recipe(project.recipe), "c.jsonl:3").fates
    assert fate.detail == "past the source's `slice` and its `limit` of 4"
