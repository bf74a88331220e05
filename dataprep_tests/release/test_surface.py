"""What was released keeps working, and nothing becomes public by accident."""

import pytest

from dataprep_tests.release.surface import only_in, recorded, surface


@pytest.fixture(scope="module")
def now():
    return surface()


def test_nothing_leaves_the_public_surface(now):
    gone = only_in(recorded(), now)
    advice = "Users rely on these, and they are gone or changed. Keep them working:"
    assert not gone, "\n  ".join([advice, *gone])


def test_all_that_is_public_is_recorded(now):
    new = only_in(now, recorded())
    advice = "If these are here to stay, run `python -m dataprep_tests.release.surface`:"
    assert not new, "\n  ".join([advice, *new])
