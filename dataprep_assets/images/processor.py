"""A model's processor, asked what stands in its text for an image. No model is known by name."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dataprep_assets.conversations.messages.images import invalid
from dataprep_assets.errors import RecipeError
from dataprep_assets.recipe.secrets import first_line

if TYPE_CHECKING:
    from PIL.Image import Image

SETTINGS_FILES = (
    "processor_config.json",
    "preprocessor_config.json",
    "video_preprocessor_config.json",
)
LEAVE_OUT = "To leave those rows out on purpose, add `filters: {images: {max: 0}}` to the recipe."
_SHAPES_ONLY = {
    "resample": 0,
    **dict.fromkeys(("do_rescale", "do_normalize", "do_convert_rgb"), False),
}
"""With these, and one channel, a processor cuts an image as ever and skips most of its work."""
_VIDEO = "video_processor"
_PROBES = ((640, 480), (90, 330))


class Inexact(Exception):
    """A processor does more to a text than to replace its image tokens."""


class Processor:
    """For SmolVLM, `<image>` and a size become some hundred tokens with a marker for each tile.

    Raises `RecipeError` for a model whose ids cannot be had by putting such replacements in place.
    """

    def __init__(self, folder: Path, encode: Callable[[str], list[int]]) -> None:
        """`encode` is the tokenizer that will be given the text, without its special tokens."""
        self._loaded, self._encode = _load(folder), encode
        self.token = str(getattr(self._loaded, "image_token", None))
        self.replacement = lru_cache(maxsize=4096)(self._replacement)
        self._is_quick = False

    def prove(self) -> None:
        """Try it on blank images, and learn whether it can be asked the quick way."""
        blanks = [_blank("RGB", size) for size in _PROBES]
        try:
            wanted = self.replacements(f"Look: {self.token}\n{self.token} What?", blanks)
        except Exception as error:  # A processor can raise anything.
            raise _refusal(first_line(error)) from None
        try:
            self._is_quick = self._of_sizes(_PROBES, quick=True) == wanted
        except Exception:
            self._is_quick = False

    def replacements(self, text: str, images: Sequence["Image"]) -> list[str]:
        """Those of a whole call, as a trainer makes it. Raises `Inexact`."""
        made = self._call(text, images)
        found = _replacements_in(made)
        if len(found) != len(images):
            raise Inexact("its processor does not say which tokens stand for an image")
        pieces = zip(text.split(self.token), [*found, ""], strict=True)
        if list(ids := made["input_ids"][0]) != self._encode("".join(a + b for a, b in pieces)):
            raise Inexact("its processor changes the text around an image")
        for name in (name for name in made if name.endswith("token_type_ids")):
            if list(made[name][0]) != self._loaded.create_mm_token_type_ids([ids])[0]:
                raise Inexact(f"its `{name}` do not follow from the ids")
        return found

    def _replacement(self, width: int, height: int, among_others: bool) -> str:
        """Some processors cut an image into fewer tiles if its row has others."""
        try:
            return self._of_sizes([(width, height), *_PROBES[1:] * among_others], self._is_quick)[0]
        except MemoryError:
            raise
        except Exception as error:  # A processor can raise anything.
            detail = f"the processor refuses an image of {width}×{height}: {first_line(error)}"
            raise invalid(detail) from None

    def _of_sizes(self, sizes: Sequence[tuple[int, int]], quick: bool) -> list[str]:
        blanks = [_blank("L" if quick else "RGB", size) for size in sizes]
        options = _SHAPES_ONLY if quick else {}
        return _replacements_in(self._call(self.token * len(sizes), blanks, **options))

    def _call(self, text: str, images: Sequence["Image"], **options: Any) -> Any:
        return self._loaded(
            text=[text],
            images=[list(images)],
            add_special_tokens=False,
            return_text_replacement_offsets=True,
            verbose=False,
            **options,
        )


def _replacements_in(made: Any) -> list[str]:
    (places,) = made.get("text_replacement_offsets") or [[]]
    return [place["replacement"] for place in places]


def _blank(mode: str, size: tuple[int, int]) -> "Image":
    from PIL import Image

    return Image.new(mode, size)


def _refusal(cause: str) -> RecipeError:
    problem = f"Rows with images cannot be labelled for this model: {cause.rstrip('.')}."
    return RecipeError(f"{problem} {LEAVE_OUT}")


def _load(folder: Path) -> Any:
    import transformers

    try:
        paths = (folder / name for name in (*SETTINGS_FILES, "tokenizer_config.json"))
        named = (json.loads(p.read_bytes()).get("processor_class") for p in paths if p.is_file())
        kind = getattr(transformers, next(filter(None, named), ""), None)
        if kind is None or "image_processor" not in kind.get_attributes():
            raise Inexact("its files name no `processor_class` for images that transformers has")
        loader = _without_video(kind) if _VIDEO in kind.get_attributes() else kind
        return loader.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    except Exception as error:  # transformers raises many unrelated kinds.
        if isinstance(error, ImportError | ValueError) and "torch" in str(error).lower():
            raise _refusal("its processor needs torch, which is not used here") from None
        raise _refusal(first_line(error)) from None


def _without_video(kind: Any) -> Any:
    """A class that loads a processor but for its part for videos, which needs torchvision.

    Both subclasses keep the constructor, whose signature says which saved settings are read.
    """
    parts = [name for name in kind.get_attributes() if name != _VIDEO]
    lenient = type(kind.__name__, (kind,), {"check_argument_for_proper_class": lambda *_: None})

    def made(_: Any, *loaded: Any, **settings: Any) -> Any:
        return lenient(**dict(zip(parts, loaded, strict=False)) | settings | {_VIDEO: "absent"})

    return type(kind.__name__, (kind,), {"get_attributes": lambda: parts, "__new__": made})
