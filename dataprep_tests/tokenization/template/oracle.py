"""What a chat should become under a template, worked out with transformers and nothing of ours.

Every text of a chat is one unique word, so that plain searching finds it.
"""

import json
import re
from contextlib import contextmanager
from functools import cache
from itertools import product

from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import render_jinja_template

from dataprep_tests.support import SMOLLM2, trl_template

_FILES = sorted(trl_template("any").parent.glob("*.jinja"))
NAMES = [file.stem for file in _FILES if not file.stem.endswith("_training")]

TERMINATORS = {
    "cohere": ["<|END_OF_TURN_TOKEN|>"],
    "deepseek": ["<｜end▁of▁sentence｜>"],
    "gemma4|diffusion_gemma": ["<turn|>", "<|tool_response>"],
    "gemma": ["<end_of_turn>"],
    "glm": ["<|user|>", "<|observation|>"],
    "gptoss": ["<|end|>", "<|return|>", "<|call|>"],
    "idefics|smolvlm": ["<end_of_utterance>"],
    "inkling": ["<|content_model_end_sampling|>"],
    "laguna": ["</assistant>"],
    "llama": ["<|eot_id|>"],
    "llava|mistral": ["</s>"],
    "muse": ["<|eot|>"],
    "olmo": ["<|im_end|>", "</s>"],
    "phi3|phi4_mini": ["<|end|>"],
    "lfm|nemotron|phi4|qwen|smollm": ["<|im_end|>"],
}
"""What ends an assistant's turn, as read in each family's templates."""

_MARKER = r"<\|\w+\|?>|<\w+\|>|<｜[^<>｜\s]+｜>|<(?:start|end)_of_\w+>|\[/?(?:INST|TOOL_\w+)\]"
_MARKERS = sorted(
    {word for file in _FILES for word in re.findall(_MARKER, file.read_text("utf-8"))}
)
TOKENIZER = {
    "name": SMOLLM2,
    "added_tokens": ["<think>", "</think>"],
    "special_tokens": {
        "bos_token": "<s>",
        "eos_token": "</s>",
        "additional_special_tokens": _MARKERS,
    },
}
"""One vocabulary in which every template's markers are single tokens, as in its own model's."""


@cache
def tokenizer():
    loaded = AutoTokenizer.from_pretrained(SMOLLM2)
    loaded.add_tokens(TOKENIZER["added_tokens"])
    loaded.add_special_tokens({"extra_special_tokens": _MARKERS})
    loaded.add_special_tokens({"bos_token": "<s>", "eos_token": "</s>"})
    return loaded


@cache
def source(name):
    """A template's text, with the clock stopped on the default `template_date`."""
    days = {"%Y-%m-%d": "2026-01-01", "%d %b %Y": "01 Jan 2026", "%Y": "2026"}
    return re.sub(
        r"""strftime_now\((['"])(.*?)\1\)""",
        lambda call: call[1] + days[call[2]] + call[1],
        trl_template(name).read_text("utf-8"),
    )


def terminators(name):
    return next(words for family, words in TERMINATORS.items() if re.match(family, name))


def words_of(message):
    """A message's words, in the order in which they were said."""
    calls = [call["function"]["arguments"]["town"] for call in message.get("tool_calls", [])]
    texts = [message.get("reasoning_content"), message["content"], *calls]
    return [text.strip() for text in texts if text]


def shapes(name, messages):
    """Every usual way to hand these messages to `apply_chat_template`."""
    # Reasoning in a template that has a field for it belongs in that field.
    has_field = re.search(r"reasoning_content|message\.thinking", source(name))
    # Inline, it is spaced as the generation prompt spaces its own tag.
    prompt = render(name, messages[:1], None, add_generation_prompt=True) or ""
    tags = "<think>{}</think>{}" if prompt.endswith("<think>") else "<think>\n{}\n</think>\n\n{}"
    inlines = [None] if has_field else [None, tags]
    found = []
    for options in product((False, True), inlines, (False, True), (False, True), ("", None)):
        if (shaped := _shaped(messages, *options)) not in found:
            found.append(shaped)
    return found


def _shaped(messages, parts, inline, strings, ids, blank):
    shaped, waiting = [], []
    for index, original in enumerate(messages):
        message = json.loads(json.dumps(original))
        if thought := message.get("reasoning_content"):
            message["reasoning"] = thought
        if thought and inline:
            del message["reasoning_content"], message["reasoning"]
            message["content"] = inline.format(thought, message["content"] or "")
        for number, call in enumerate(message.get("tool_calls", [])):
            waiting.append(f"c{index:05}{number:03}")
            call.update({"id": waiting[-1]} if ids else {})
            if strings:
                call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
        if message["role"] == "tool":
            message |= {"name": "look_up", "tool_call_id": waiting.pop(0)}
            if not ids:
                del message["tool_call_id"]
        content = message["content"] or blank
        in_parts = parts and content is not None
        message["content"] = [{"type": "text", "text": content}] if in_parts else content
        shaped.append(message)
    return shaped


_SWITCH = {}


@contextmanager
def in_the_mode_of(name, messages):
    """Meanwhile a template that has a thinking switch is told whether these messages reason."""
    if switch := re.search(r"\b(enable_)?thinking is (not )?defined|enable_thinking", source(name)):
        variable = "enable_thinking" if "enable_thinking" in source(name) else switch[0].split()[0]
        _SWITCH[variable] = any("reasoning_content" in message for message in messages)
    try:
        yield
    finally:
        _SWITCH.clear()


def render(name, messages, tools, **options):
    """The template's text, or `None` if it raises."""
    try:
        return tokenizer().apply_chat_template(
            messages,
            tools=tools,
            chat_template=source(name),
            **{"tokenize": False} | _SWITCH | options,
        )
    except Exception:
        return None


def is_faithful(text, messages, tools):
    """Whether a text says all that the last message had before it at inference, and that one."""
    if text is None or re.search(r"""\{'(town|type)': |\\"town\\"|>None""", text):
        return False
    said = [words_of(message) for message in messages]
    for index, message in enumerate(messages[:-1]):
        if message["role"] == "assistant":  # History may lose thoughts, and remarks beside a call.
            needed = said[index][-len(message.get("tool_calls", [0])) :]
            said[index] = [word for word in said[index] if word in needed or word in text]
    if not all(word in text for words in said for word in words):
        return False
    turns = [w for w, m in zip(said, messages, strict=True) if m["role"] != "system"]
    places = [sorted(map(text.index, words)) for words in turns]
    flat = [at for some in places for at in some]
    return flat == sorted(flat) and (not tools or "Gazetteer" in text)


def can_express(name, messages, tools):
    """Whether one shape shows every answer in full, at least when that answer is the last."""
    ends = [n for n, message in enumerate(messages, 1) if message["role"] == "assistant"]
    said = [word for m in messages if m["role"] != "assistant" for word in words_of(m)]
    for shaped in shapes(name, messages):
        whole = render(name, shaped, tools)
        if (
            whole is not None
            and all(word in whole for word in said)
            and all(is_faithful(render(name, shaped[:n], tools), messages[:n], tools) for n in ends)
        ):
            return True
    return False


def turn_span(name, text, messages, shaped, tools, index):
    """From the end of the generation prompt, or else of its header, through the terminator."""
    earlier = [word for message in messages[:index] for word in words_of(message) if word in text]
    anchor = max(earlier, key=text.index)
    after = text.index(anchor) + len(anchor)
    prompt = render(name, shaped[:index], tools, add_generation_prompt=True).partition(anchor)[2]
    if not text.startswith(prompt, after):
        prompt = re.split(r"</?think>|<\|channel>", prompt)[0]
    assert text.startswith(prompt, after), (prompt, text[after:])
    last = max(text.index(word) + len(word) for word in words_of(messages[index]))
    stop = re.compile("|".join(map(re.escape, terminators(name)))).search(text, last)
    return after + len(prompt), stop.end() if stop else len(text.rstrip()), bool(stop)


def marked_spans(name, text, shaped, tools):
    """What `{% generation %}` marks in the template's twin or in itself, if it writes this text."""
    twin = f"{name}_training" if trl_template(f"{name}_training").exists() else name
    if not re.search(r"\{%-?\s*generation", source(twin)):
        return None
    try:
        (written,), (spans,) = render_jinja_template(
            [shaped],
            tools=tools,
            chat_template=source(twin),
            return_assistant_tokens_mask=True,
            **tokenizer().special_tokens_map | _SWITCH,
        )
    except Exception:
        return None
    return spans if written == text else None
