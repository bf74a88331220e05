"""axolotl's instruction types, each as columns and a piecewise layout."""

from dataclasses import dataclass
from string import Formatter

from dataprep_assets.errors import RecipeError
from dataprep_assets.importers.draft import Draft
from dataprep_assets.importers.section import Keys, Section
from dataprep_assets.importers.source_keys import flat_rows, literal, placeholder, without_empty

_ANSWER = "{content}{eos}"


@dataclass(frozen=True)
class _Style:
    """How a prompt is written: its system text, and its turn with and without an input."""

    system: str
    with_input: str
    without_input: str


@dataclass(frozen=True)
class _Type:
    """The columns that a type reads, and what it writes before them."""

    prompt: tuple[str, ...] = ("instruction", "input")
    answer: str = "output"
    style: str = "instruct"
    preambles: tuple[str, str] | None = None
    """The system text of rows with and without an input."""
    system: str = ""
    """The column that holds the system text, in place of a preamble."""
    answer_start: str = ""


_STYLES = {
    "instruct": _Style(
        "{system}\n\n",
        "### Instruction:\n{instruction}\n\n### Input:\n{input}\n\n### Response:\n",
        "### Instruction:\n{instruction}\n\n### Response:\n",
    ),
    "chat": _Style(
        "SYSTEM: {system}\n",
        "USER: {instruction}\n{input}\nASSISTANT:",
        "USER: {instruction}\nASSISTANT:",
    ),
    "chatml": _Style(
        "<|im_start|>system\n{system}<|im_end|>\n",
        "<|im_start|>user\n{instruction}\n{input}<|im_end|>\n<|im_start|>assistant\n",
        "<|im_start|>user\n{instruction}<|im_end|>\n<|im_start|>assistant\n",
    ),
    "phi": _Style(
        "<|system|>\n{system}<|end|>\n",
        "<|user|>\n{instruction}<|end|>{input}<|assistant|>",
        "<|user|>\n{instruction}<|end|>\n<|assistant|>\n",
    ),
}
_ALL_STYLES = _STYLES | {
    "orca": _Style("### System:\n{system}\n", "", "### Human:\n{instruction}\n### Assistant:\n"),
    "tldr": _Style(
        "", "", "USER: Summarize the following article as a TL;DR.\n{instruction}\nASSISTANT:"
    ),
}
_TASK = "Below is an instruction that describes a task"
_ASK = "Write a response that appropriately completes the request."
_PAIRED = "paired with an input that provides further context"
_ALPACA = (f"{_TASK}, {_PAIRED}. {_ASK}", f"{_TASK}. {_ASK}")
_USERS_TASK = "Below is an instruction from a USER that describes a task"
_WRITES = "The ASSISTANT writes a response that"
_CONCISE = (
    f"{_USERS_TASK}, {_PAIRED}. {_WRITES} concisely and appropriately completes the request.\n\n",
    f"{_USERS_TASK}. {_WRITES} appropriately and concisely completes the request.\n\n",
)
_STYLED = {
    "alpaca": _Type(preambles=_ALPACA),
    "gpteacher": _Type(answer="response", preambles=_ALPACA),
    "oasst": _Type(("instruction",), "response", preambles=_ALPACA),
    "jeopardy": _Type(
        ("question", "category"), "answer", preambles=_ALPACA, answer_start="what is "
    ),
}
"""The types whose name may end in a style, as in `alpaca:chat`."""
_TYPES = _STYLED | {
    "alpaca_instruct": _Type(preambles=_ALPACA),
    "alpaca_instruct.load_no_prompt": _Type(),
    "alpaca_chat": _Type(style="chat", preambles=_ALPACA),
    "alpaca_chat.load_no_prompt": _Type(style="chat"),
    "alpaca_chat.load_concise": _Type(style="chat", preambles=_CONCISE),
    "alpaca_chat.load_qa": _Type(("question",), "answer", "chat", _CONCISE),
    "alpaca_chat.load_camel_ai": _Type(("message_1",), "message_2", "chat", _CONCISE),
    "alpaca_w_system": _Type(style="chat", system="system"),
    "alpaca_w_system.load_chat": _Type(style="chat", system="system"),
    "alpaca_w_system.load_instruct": _Type(system="system"),
    "alpaca_w_system.load_open_orca": _Type(
        ("question",), "response", "orca", system="system_prompt"
    ),
    "alpaca_w_system.load_open_orca_chatml": _Type(
        ("question",), "response", "chatml", system="system_prompt"
    ),
    "summarizetldr": _Type(("article",), "summary", "tldr"),
}


def instruction_type(name: str, entry: Section) -> Keys | None:
    """The columns and layout of the type with this name, if it is an instruction type."""
    if name == "alpaca":
        return flat_rows(["instruction", "input"], "output") | {"format": name, "layout": name}
    if name == "context_qa.load_v2":
        user = "Context: {context}\nQuestion: {question}\n"
        layout = {"user": user, "assistant": f"Answer: {_ANSWER}"}
        return flat_rows(["context", "question"], "answer") | {"layout": layout}
    base, _, style = name.partition(":")
    if (kind := (_STYLED if style else _TYPES).get(base)) is None:
        return None
    style = entry.get("conversation", "") if name == "alpaca_chat" else style
    if style and style not in _STYLES:
        return None
    shape = flat_rows(list(kind.prompt), kind.answer, system=kind.system)
    return shape | {"layout": _layout(kind, _ALL_STYLES[style or kind.style])}


def _layout(kind: _Type, style: _Style) -> Keys:
    """The whole prompt is encoded as one text, and the answer as another."""
    starts = [style.system.format(system=text) for text in kind.preambles or ()] or ["", ""]
    joined = {"joined": True} if kind.system else {}
    user = [{"text": starts[1] + style.without_input.format(instruction="{content}")} | joined]
    if len(kind.prompt) > 1:
        instruction, more = kind.prompt
        text = style.with_input.format(
            instruction=placeholder(instruction), input=placeholder(more)
        )
        user = [{"text": starts[0] + text, "when": more} | joined, user[0] | {"unless": more}]
    system = kind.system and style.system.format(system="{content}")
    return without_empty({"system": system, "user": user, "assistant": kind.answer_start + _ANSWER})


def user_defined(kind: Section, draft: Draft) -> Keys:
    columns = {p: kind.get(f"field_{p}", p) for p in ("system", "instruction", "input", "output")}
    used: dict[str, None] = {}

    def piece(key: str, default: str, allowed: Keys) -> str:
        try:
            parts = list(Formatter().parse(kind.get(key, default)))
        except ValueError as error:
            raise RecipeError(f"`{kind.name(key)}` is not a format string: {error}.") from None
        if unknown := {name for _, name, _, _ in parts} - {None, *allowed}:
            raise RecipeError(f"`{kind.name(key)}` has the unknown field {{{unknown.pop()}}}.")
        used.update(dict.fromkeys(name for _, name, _, _ in parts if name))
        return "".join(
            literal(text) + (allowed[name] if name else "") for text, name, _, _ in parts
        )

    fields = {part: placeholder(columns[part]) for part in ("instruction", "input")}
    with_input = piece("format", "{instruction} {input} ", fields)
    without = piece("no_input_format", "{instruction} ", fields | {"input": ""})
    user = [
        {"text": with_input, "when": columns["input"], "joined": True},
        {"text": without, "unless": columns["input"], "joined": True},
    ]
    system = piece("system_format", "{system}", {"system": "{content}"})
    prompt = [columns[part] for part in fields if part in used] or [columns["instruction"]]
    shape = flat_rows(prompt, columns["output"], system=columns["system"] * ("system" in used))
    # A format without `{system}` writes nothing that depends on the row.
    default = kind.get("system_prompt", "")
    layout = without_empty(
        {"system": system * ("system" in used), "user": user, "assistant": _ANSWER}
    )
    if "system" not in used and system:
        draft.notes[kind.name("system_format")] = "it has no {system}; put its text in the layout"
    draft.leave_unread(kind)
    return shape | {"layout": layout, "system_prompt": default * ("system" in used)}
