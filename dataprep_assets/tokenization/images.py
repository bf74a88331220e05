"""Examples with images: each image token that a template wrote becomes the processor's text."""

import re
from bisect import bisect_right
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from dataprep_assets.conversations.model import IMAGE_MARK, Kind, Message
from dataprep_assets.errors import RecipeError
from dataprep_assets.images.processor import LEAVE_OUT, Processor
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.tokenization.encoding import Encoder
from dataprep_assets.tokenization.examples import BODY, IMAGE, Example, Layout, subtract
from dataprep_assets.tokenization.template.layout import TemplateLayout
from dataprep_assets.tokenization.template.message_dialect import ASKED, REPLY, try_render


def processor_for(kind: Kind, layout: Layout, encoder: Encoder) -> Processor:
    """Raises `RecipeError` wherever rows would lose their images."""

    def refusal(why: str) -> RecipeError:
        return RecipeError(f"Some rows have images, but {why}. {LEAVE_OUT}")

    if not encoder.vocabulary.info.processor:
        raise refusal("the model that `tokenizer` names has no image processor, so it sees none")
    if kind is not Kind.CHAT:
        raise refusal("a build of prompts or of preference data cannot hold them")
    if not isinstance(layout, TemplateLayout):
        raise refusal("only a chat template has a place for them, and not a `layout`")
    processor, shown = _processor(encoder), Message("user", IMAGE_MARK + ASKED, images=[{}])
    written = try_render(layout.template.reference, layout.dialect, [shown, REPLY])
    if written.count(processor.token) != 1:
        raise refusal(f"the chat template does not write `{processor.token}` for one")
    return processor


@lru_cache(maxsize=4)
def _processor(encoder: Encoder) -> Processor:
    settings = {name: text.encode() for name, text in encoder.vocabulary.info.processor.items()}
    with TemporaryDirectory() as folder:
        for name, content in (encoder.vocabulary.files() | settings).items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content)
        processor = Processor(Path(folder), encoder.ids)
    processor.prove()
    return processor


def with_replacements(example: Example, processor: Processor) -> Example:
    """The whole text is encoded afterwards, since a token may reach across a replacement's end."""
    if not example.text or not (images := example.conversation.images()):
        return example
    text, token = example.text, processor.token
    written = (found.start() for found in re.finditer(re.escape(token), text))
    starts = [start for start in written if start not in example.literal]
    if len(starts) != len(images):
        detail = f"it has {len(images)} images, and the template writes {len(starts)}"
        raise Rejected(Reason.CONTENT_DROPPED, detail)
    texts = [processor.replacement(i["width"], i["height"], len(images) > 1) for i in images]
    ends = [start + len(token) for start in starts]
    shifts = list(accumulate((len(own) - len(token) for own in texts), initial=0))

    def moved(position: int) -> int:
        return position + shifts[bisect_right(ends, position)]

    places = [(moved(start), moved(end)) for start, end in zip(starts, ends, strict=True)]
    spans: list[int] = []
    for at in range(0, len(example.spans), 3):
        start, end, kind = example.spans[at : at + 3]
        for kept in subtract([(moved(start), moved(end))], places if kind == BODY else []):
            spans += (*kept, kind)
    around = [text[a:b] for a, b in pairwise([0, *sorted(starts + ends), len(text)])]
    around[1::2] = texts
    return replace(
        example,
        text="".join(around),
        spans=spans + [number for place in places for number in (*place, IMAGE)],
        literal=list(map(moved, example.literal)),
        images=images,
    )
