"""DPO and KTO trainers train all of an answer, so a flag inside one cannot be passed on."""

import pytest

from dataprep_assets import RecipeError
from dataprep_tests.support import LENIENT
from dataprep_tests.tokenization.labelling import assistant, user


def test_a_partly_trained_answer_is_rejected(project):
    parts = [{"type": "text", "text": "Well. ", "train": False}, {"type": "text", "text": "Red."}]
    rows = [
        {"prompt": [user("Colour?")], "chosen": [assistant(text)], "rejected": [assistant("No.")]}
        for text in ("Blue.", parts)
    ]
    assert project.build(rows, checks=LENIENT).reasons() == {2: "unsupported_content"}


def test_preference_data_under_a_layout_is_refused(project):
    with pytest.raises(RecipeError, match="Preference data needs a chat template"):
        project.build([{"prompt": "2?", "chosen": "2", "rejected": "3"}], layout="plain")
