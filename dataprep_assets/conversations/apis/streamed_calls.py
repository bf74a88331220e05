"""Gemini's calls whose arguments are streamed in pieces, each with its own JSON path."""

import re
from typing import Any

from dataprep_assets.conversations.apis.fields import Fields, Json, keys
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected

_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})\]|\[['"](.*?)['"]\]""")


def whole_calls(parts: list[Any]) -> list[Any]:
    """The parts, with one for each call. A call goes on while its pieces say `willContinue`."""
    whole: list[Any] = []
    arguments: Json | None = None
    for raw in parts:
        if not (part := Fields(raw, "a part")).has("function_call"):
            whole.append(raw)
            continue
        call = part.child("function_call")
        pieces, goes_on = call.children("partial_args"), call.take("will_continue")
        if arguments is None:
            arguments = call.take("args") or {}
            whole.append(part.rest() | {"functionCall": call.rest() | {"args": arguments}})
        elif call.rest(keys("id name")):
            raise _broken(raw)
        for piece in pieces:
            _put(arguments, piece)
        arguments = arguments if goes_on else None
    if arguments is not None:
        raise Rejected(Reason.ANSWER_CUT_OFF, "the stream stops inside a call")
    return whole


def _put(holder: Any, piece: Fields) -> None:
    path, value = piece.text("json_path"), piece.take("string_value", "number_value", "bool_value")
    steps = [int(index) if index else name or quoted for name, index, quoted in _STEP.findall(path)]
    try:
        for step, inner in zip(steps, [*steps[1:], None], strict=True):
            if step == len(holder):
                holder.append(None)
            before = holder[step] if isinstance(step, int) else holder.get(step)
            if inner is None:
                holder[step] = before + (value or "") if isinstance(before, str) else value
            else:
                holder[step] = before or ([] if isinstance(inner, int) else {})
            holder = holder[step]
    except (AttributeError, LookupError, TypeError, ValueError):
        raise _broken(path) from None


def _broken(piece: Any) -> Rejected:
    return Rejected(Reason.INVALID_TOOL_CALL, f"a streamed call cannot take {excerpt(piece)}")
