"""A sampled example with images, compared with the saved processor on the build's own files."""

from dataclasses import replace
from functools import lru_cache

from dataprep_assets.checks.parity.tokenizer_folder import BuildTokenizer, load_saved
from dataprep_assets.checks.second_opinion.reference import Refused, TemplateReference
from dataprep_assets.checks.second_opinion.sample import Sampled
from dataprep_assets.checks.second_opinion.trained_text import Published
from dataprep_assets.conversations.model import Conversation
from dataprep_assets.images.cleaning import opened, pixel_id
from dataprep_assets.images.processor import Inexact, Processor


@lru_cache(maxsize=4)
def _saved(tokenizer: BuildTokenizer) -> Processor:
    return Processor(tokenizer.folder, load_saved(tokenizer).encode)


def image_fault(
    reference: TemplateReference,
    tokenizer: BuildTokenizer,
    given: list[Conversation],
    example: Sampled,
    published: Published,
) -> str | None:
    """Where an example's text cannot be compared, the tokens of its images still are."""
    if not example.columns.get("images"):  # They stand in turns that it does not hold.
        return None if example.cut else reference.fault(given, published)
    processor, images = _saved(tokenizer), list(map(opened, example.columns["images"]))
    later = (image["id"] for image in given[0].images())
    if not all(pixel_id(image) in later for image in images):
        return "its images are not those of its messages"
    token, found = processor.token, list[str]()

    def expanded(text: str) -> str:
        first, *others = text.split(token)
        if not found and len(others) != len(images):
            raise Refused(f"its text has {len(others)} images, and the build {len(images)}")
        found[:] = found or processor.replacements(text, images)
        return first + "".join(a + b for a, b in zip(found, others, strict=False))

    try:
        if not (example.cut or any(token in text for m in given[0].messages for text in m.texts())):
            return replace(reference, expand=expanded).fault(given, published)
        expanded(token * len(images))
    except Inexact as error:
        return str(error)
    text = reference.tokenizer.squeezed(published.ids)
    whole = all(reference.tokenizer.spelled(replacement) in text for replacement in found)
    return None if whole else "it lacks tokens that the processor gives for its images"
