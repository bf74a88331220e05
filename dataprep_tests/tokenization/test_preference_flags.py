"""DPO and KTO trainers train all of an answer, so a flag inside one cannot be passed on."""

from dataprep_tests.support import LENIENT
from dataprep_tests.tokenization.labelling import assistant, user


def test_a_partly_trained_answer_is_rejected(project):
    parts = [{"type": "text", "text": "Well. ", "train": False}, {"type": "text", "text": "Red."}]
    rows = [
        {"prompt": [user("Colour?")], "chosen": [assistant(text)], "rejected": [assistant("No.")]}
        for text in ("Blue.", parts)
    ]
    assert project.build(rows, checks=LENIENT).reasons() == {2: "unsupported_content"}
