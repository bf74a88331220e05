"""`Export`, the base class of every export."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from dataprep_assets.builds.exports.staged_build import StagedBuild
from dataprep_assets.builds.manifest import Manifest
from dataprep_assets.conversations.model import Conversation
from dataprep_assets.recipe.source import Source


@dataclass(frozen=True)
class Export:
    """Another form of a build, for one consumer. The kinds of build say which ones they allow."""

    write: Callable[[StagedBuild, Path], str | None]
    """Is given the build's `exports/` folder. It may return a remark for the card."""
    path: str
    """A pattern for what it writes there."""
    holds: str
    """What the card says of those files."""
    section: Callable[[Manifest, Path], Iterable[str]] | None = None
    """The card's paragraphs on how to use them."""
    chat: Callable[[Conversation, Source], object] | None = None
    """For a hosted API: one row in its form. Raises `Rejected` for what that cannot express."""
    pairs: bool = False
    """Whether that form also has preference pairs."""
    doubts: Callable[[Path], Iterable[str]] = lambda folder: ()
    """Why its service may refuse the written files. Such limits change, so they only warn."""
