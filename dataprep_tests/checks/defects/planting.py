"""A defect wraps a real function, and spoils its arguments or its result."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Defect:
    owner: object
    name: str
    wrong: object
    """Called with the real function, and then its arguments."""
    check: str
    setup: str = "chats"


DEFECTS = {}
ORACLE = "plain_records"
"""In place of a check: the gate does not parse rows again, so the tests' oracle has to tell."""


def planted(owner, name, check, setup="chats"):
    def register(wrong):
        DEFECTS[wrong.__name__] = Defect(owner, name, wrong, check, setup)

    return register


def result_of(owner, name, check, setup="chats"):
    """For a defect that needs only the real result."""

    def register(spoil):
        def wrong(real, *arguments, **more):
            return spoil(real(*arguments, **more))

        DEFECTS[spoil.__name__] = Defect(owner, name, wrong, check, setup)

    return register


def reversed_rows(values, offsets):
    return np.concatenate([row[::-1] for row in np.split(values, offsets[1:-1])])
