"""Probing whether a template reads a variable, by setting it."""

import re
from dataclasses import replace
from functools import partial

from dataprep_assets.tokenization.engines import Render
from dataprep_assets.tokenization.template.chat_template import ChatTemplate
from dataprep_assets.tokenization.template.message_dialect import (
    CALL,
    CALL_RESULT,
    QUESTION,
    REPLY,
    THOUGHT,
    VALUE,
    try_render,
)

_DOCUMENTS = [{"title": VALUE, "text": VALUE}]
_RESPONSE_FORMAT = {"type": "json_schema", "json_schema": {"schema": {"type": "object"}}}
_VALUES = (True, False, 0, 512, "low", "high", [VALUE], _DOCUMENTS, _RESPONSE_FORMAT)
_REASONED = replace(REPLY, reasoning=THOUGHT)
_CHATS = (
    [QUESTION],
    [QUESTION, _REASONED, QUESTION, _REASONED],
    [QUESTION, replace(CALL, reasoning=THOUGHT), CALL_RESULT, _REASONED, QUESTION],
)


def reads_variable(template: ChatTemplate, source: str, name: str) -> bool:
    """Whether some value for it changes what is written.

    The template's text cannot tell, since it also names keys and variables of its own. Nor does
    an error, which any value causes in the place of one of Jinja's functions, such as `namespace`.
    """

    def texts(render: Render) -> list[str]:
        return [try_render(render, template.dialect, c, prompt=c[-1] is QUESTION) for c in _CHATS]

    # A variable that takes only certain words is compared with them.
    compared = "".join(re.findall(rf"\b{name} *(?:[=!]=|in |not in ).*", source))
    words = set(re.findall(r"""["'](\w+)["']""", compared))
    unset = texts(template.reference)
    return any(
        text not in ("", usual)
        for value in (*_VALUES, *words)
        for text, usual in zip(
            texts(partial(template.reference, **{name: value})), unset, strict=True
        )
    )
