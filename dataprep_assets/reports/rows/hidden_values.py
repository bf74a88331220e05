"""Masking a row wherever it is shown: its secrets, and personal data that is not trained."""

from typing import Any

from dataprep_assets.recipe.model import Recipe
from dataprep_assets.reports.rows.images import without_image_data
from dataprep_assets.screening.sensitive_values import mask_all, mask_pieces


class Concealer:
    def __init__(self, recipe: Recipe, source: str, *, revealing: bool = False) -> None:
        # An old build can have a source that the recipe no longer has.
        own = [s for s in recipe.sources if s.name == source] or recipe.sources
        self._screens = [] if revealing else sorted({name for s in own for name in s.screen.masked})
        self._shown = frozenset.intersection(*(s.screen.shown for s in own))
        self.hid = False
        """Whether anything has been masked so far."""

    def __call__(self, value: Any) -> Any:
        """A text, or nested lists and mappings of them."""
        value = without_image_data(value)
        return self._noted(value, mask_all(value, self._screens, self._shown))

    def pieces(self, pieces: list[str]) -> list[str]:
        """A text in pieces, such as tokens."""
        return list(self._noted(pieces, mask_pieces(pieces, self._screens, self._shown)))

    def _noted(self, value: Any, masked: Any) -> Any:
        self.hid = self.hid or repr(masked) != repr(value)  # `repr`, since NaN is not NaN.
        return masked
