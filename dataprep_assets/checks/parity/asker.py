"""`Asker`: whatever turns messages into the ids that a model is given."""

from typing import Protocol

from dataprep_assets.tokenization.serving.trained_prompts import TrainedPrompt


class Refused(Exception):
    """Its template raised an error, or it has none."""


class Asker(Protocol):
    def ask(self, prompt: TrainedPrompt) -> list[int]:
        """The ids up to where the answer starts. Raises `Refused`."""

    def text(self, ids: list[int]) -> str: ...
