"""Folders of vision-language models: each family's real processor, on a stand-in vocabulary."""

import json
import re
from functools import cache
from unittest.mock import patch

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from dataprep_tests.support import trl_template

_QWEN = {
    "template": "qwen2_5_vl",
    "images": "Qwen2VLImageProcessor",
    "tokens": {"eos_token": "<|im_end|>", "image_token": "<|image_pad|>"},
}
_LLAVA = {"template": "llava_next", "tokens": {"eos_token": "</s>", "image_token": "<image>"}}
_PATCHES = {"patch_size": 14, "vision_feature_select_strategy": "default"}
_GEMMA = {"eos_token": "<eos>", "boi_token": "<start_of_image>", "eoi_token": "<end_of_image>"}
_GEMMA_4 = {"eos_token": "<eos>", "boi_token": "<|image>", "eoi_token": "<image|>"}
_AUDIO = {"audio_token": "<|audio|>", "boa_token": "<|audio>", "eoa_token": "<audio|>"}
FAMILIES = {
    "Qwen2_5_VL": _QWEN,
    "Qwen3VL": _QWEN | {"template": "qwen3_vl"},
    "Gemma3": {
        "template": "gemma3",
        "images": "Gemma3ImageProcessor",
        "tokens": _GEMMA | {"image_token": "<image_soft_token>"},
    },
    "Gemma4": {
        "template": "gemma4",
        "images": "Gemma4ImageProcessor",
        "tokens": _GEMMA_4 | _AUDIO | {"image_token": "<|image|>"},
        "settings": {
            "feature_extractor": {"feature_extractor_type": "Gemma4AudioFeatureExtractor"}
        },
    },
    "LlavaNext": _LLAVA | {"images": "LlavaNextImageProcessor", "settings": _PATCHES},
    "LlavaOnevision": _LLAVA
    | {
        "images": "LlavaOnevisionImageProcessor",
        "settings": {"num_image_tokens": 729, "vision_feature_select_strategy": "full"},
    },
}
INEXACT = {
    "PaliGemma": _LLAVA | {"images": "SiglipImageProcessor", "sizes": {"image_seq_length": 16}},
    "Mllama": _LLAVA | {"images": "MllamaImageProcessor"},
}


def write_model(folder, family):
    """Its tokenizer knows bytes, runs of line breaks, and the markers of its template."""
    facts = (FAMILIES | INEXACT)[family]
    template = trl_template(facts["template"]).read_text()
    pieces = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "ĊĊ", "ĊĊĊ"]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("Ċ", "Ċ"), ("ĊĊ", "Ċ")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokens = {"bos_token": "<s>", "pad_token": "<pad>"} | facts["tokens"]
    markers = re.findall(r"<\|?\w+\|>|<\|\w+>|<\w+_of_\w+>", template)
    tokenizer.add_special_tokens(sorted({*markers, *tokens.values()}))
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text(template)
    files = {
        "tokenizer_config": {"tokenizer_class": "TokenizersBackend", **tokens},
        "preprocessor_config": {"image_processor_type": facts["images"], **facts.get("sizes", {})},
        "processor_config": {"processor_class": f"{family}Processor", **facts.get("settings", {})},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return str(folder)


@cache
def reference_processor(name):
    """The oracle. Only its video processor is missing, since that needs torchvision."""
    from transformers import AutoProcessor, ProcessorMixin

    with patch.object(ProcessorMixin, "check_argument_for_proper_class"):
        return AutoProcessor.from_pretrained(name, video_processor="absent")


def reference_ids(name, messages):
    """What transformers makes of a chat whose parts hold their images."""
    (ids,) = reference_processor(name).apply_chat_template(
        messages, tokenize=True, processor_kwargs={"add_special_tokens": False}
    )
    return list(ids)
