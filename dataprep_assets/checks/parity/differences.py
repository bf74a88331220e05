"""How the ids that a model is asked differ from those that it was trained after, and why."""

import re
from enum import StrEnum
from os.path import commonprefix

from dataprep_assets.checks.parity.asker import Asker, Refused
from dataprep_assets.checks.parity.tokenizer_folder import TokenizerFolder
from dataprep_assets.quoting import excerpt
from dataprep_assets.screening.sensitive_values import mask_pieces
from dataprep_assets.tokenization.serving.trained_prompts import TrainedPrompt

WHITESPACE = "whitespace that the template or the tokenizer adds or drops"
_SHOWN = 8
_THINKING = re.compile(r"[<\[][^\s>\]]*>?(?:think|thought|reason)", re.IGNORECASE)
_MONTHS = "January February March April May June July August September October November December"
_MONTH = "|".join(f"{name}|{name[:3]}" for name in _MONTHS.split())
_DATE = re.compile(
    r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?(?:20\d\d[-/.年]\d\d?[-/.月]\d\d?"
    r"|\d\d?[-/.]\d\d?[-/.]20\d\d|\d\d/\d\d/\d\d"
    rf"|(?:\d\d? )?(?:{_MONTH}),? (?:\d\d?,? )?\d{{4}})(?:[ T]\d\d:\d\d(?::\d\d)?)?"
)


class Gap(StrEnum):
    """Why a build's own tokenizer asks otherwise than the build trains."""

    TEMPLATE = "the template asks for an answer with other text than it writes before one"
    PIECES = "the layout's pieces were encoded one by one, and a server encodes them as one text"
    THINKING = "the prompt has thinking markup that the answer was trained without"
    EARLIER = "the template writes the text before an answer otherwise once the chat goes on"
    HISTORY = "the template drops text from earlier turns once the answer is there"
    BOUNDARY = "the prompt's last token changes with the answer that follows it"


def gap(prompt: TrainedPrompt, asked: list[int], own: TokenizerFolder) -> Gap:
    before, whole, text = map(own.text, (prompt.ids, prompt.ids + prompt.answer, asked))
    in_pieces = own.encode(whole)[: len(prompt.ids)] != prompt.ids
    if whole.startswith(text) and text.startswith(before.rstrip("\ufffd")):
        return Gap.PIECES if in_pieces else Gap.BOUNDARY
    at = len(commonprefix([prompt.ids, asked]))
    # A generation prompt can change the last trained token or two, but nothing before them.
    inside = at < len(prompt.ids) - 2
    if inside and _agrees_once_answered(prompt, own) > at:
        return Gap.HISTORY
    if (inside or in_pieces) and _squeezed(text) == _squeezed(before):
        return Gap.PIECES
    if prompt.earlier:
        return Gap.EARLIER
    start = max(len(commonprefix([before, text])) - 1, 0)  # Both may open some tag.
    return Gap.THINKING if _THINKING.search(text, start, start + 24) else Gap.TEMPLATE


def _agrees_once_answered(prompt: TrainedPrompt, own: TokenizerFolder) -> int:
    """For how many tokens the template writes what was trained, if some answer follows."""
    answer = {"role": "assistant", "content": prompt.messages[0]["content"]}
    answered = prompt.model_copy(update={"messages": [*prompt.messages, answer]})
    try:
        return len(commonprefix([prompt.ids, own.ask(answered)]))
    except Refused:
        return 0


def first_difference(
    prompt: TrainedPrompt, asked: list[int], own: TokenizerFolder, other: Asker
) -> str:
    at = len(commonprefix([prompt.ids, asked]))

    def shown(ids: list[int], asker: Asker) -> str:
        """A secret or an address is hidden only if it is whole, so all the text is screened."""
        if at == len(ids):
            return "nothing more"
        before, through = asker.text(ids[:at]), asker.text(ids[: at + _SHOWN])
        start, text = len(commonprefix([before, through])), asker.text(ids)
        pieces = [text[:start][-500:], text[start : len(through)], text[len(through) :][:500]]
        return f"{excerpt(mask_pieces(pieces)[1])} (id {ids[at]})"

    trained, served = shown(prompt.ids, own), shown(asked, other)
    return f"at token {at} the build has {trained}, and the model gets {served}"


def differs_only_in_dates(trained: list[int], asked: list[int], own: TokenizerFolder) -> bool:
    ours, theirs = own.text(trained), own.text(asked)
    same = ours != theirs and _DATE.sub("\0", ours) == _DATE.sub("\0", theirs)
    return same and own.encode(theirs) == asked


def likely_cause(
    prompt: TrainedPrompt, asked: list[int], own: TokenizerFolder, other: Asker
) -> str:
    trained, at = prompt.ids, len(commonprefix([prompt.ids, asked]))
    if at == 1 and asked[1:3] == trained[:2]:
        return "a doubled start token"
    if at == 0 and asked[1:5] == trained[:4] and other.text(asked[:1]).strip():
        return "a start token that the build does not train"
    if at == 0 and trained[1:5] == asked[:4] and trained[0] in own.added:
        return "a missing start token"
    token = own.added.get(trained[at]) if at < len(trained) else None
    near = asked[max(at - 1, 0) : at + len((token or "").encode())]
    if token and trained[at] not in near and token in other.text(near):
        return f"a missing added token: {excerpt(token)} is not the token {trained[at]}"
    ours, theirs = own.text(trained), other.text(asked)
    if ours.strip() == theirs.strip() and own.text(asked) != theirs:
        return "another vocabulary"
    if ours == theirs:
        return "the same text is cut into other tokens"
    if _squeezed(ours) == _squeezed(theirs):
        return WHITESPACE
    first = prompt.messages[0]
    content = first.get("content") or ""
    question = (content if isinstance(content, str) else content[0].get("text", "")).strip()
    if first["role"] == "user" and question and _same_from(question, ours, theirs):
        return "another default system text" + ", or another way to list tools" * bool(prompt.tools)
    return "another template" + ", or another way to write tools and calls" * bool(prompt.tools)


def _same_from(question: str, ours: str, theirs: str) -> bool:
    """Whether two prompts end alike, from before their first question on."""
    shared = commonprefix([ours[::-1], theirs[::-1]])[::-1]
    return question in shared and shared.count(question) >= min(
        ours.count(question), theirs.count(question)
    )


def _squeezed(text: str) -> str:
    return "".join(text.split())
