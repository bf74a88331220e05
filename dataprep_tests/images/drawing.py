"""Images that the tests draw, and rows that show them."""

from base64 import b64encode
from io import BytesIO

import numpy as np
from PIL import Image

from dataprep_tests.support import chat

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def noise(seed=0, size=(48, 32)):
    values = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
    return Image.fromarray(values)


def saved(image, format="PNG", **options):
    image.save(file := BytesIO(), format, **options)
    return file.getvalue()


def pixels(data):
    return np.asarray(Image.open(BytesIO(data)))


def encoded(data):
    return b64encode(data).decode()


def showing(images, *texts):
    """A row as LLaMA-Factory spells it."""
    return chat(*texts or ("<image>" * len(images) + "What is it?", "Noise.")) | {"images": images}


def picture(seed=0, size=(48, 32)):
    """A part that transformers reads as we do."""
    return {"type": "image", "url": f"data:image/png;base64,{encoded(saved(noise(seed, size)))}"}


def turns(*contents):
    """Messages that alternate, each given as a text, or as a list of texts and pictures."""
    lists = ([content] if isinstance(content, str) else content for content in contents)
    parts = (
        [p if isinstance(p, dict) else {"type": "text", "text": p} for p in ps] for ps in lists
    )
    return chat(*parts)["messages"]
