"""The reasons to reject a logged exchange, in the same words for every API."""

from typing import Any

from dataprep_assets.conversations.apis.fields import Fields, peek
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected

_FINISHED = """stop end_turn stop_sequence eos eos_token complete completed succeeded
    tool_call tool_calls tool_use function_call"""
_CUT_OFF = """length max_tokens max_output_tokens max_messages model_length continuation
    model_context_window_exceeded pause_turn server_timeout reasoning_deadline_exceeded steered
    compaction incomplete in_progress queued"""
_FILTERED = """content_filter content_filtered guardrail_intervened refusal safety recitation
    blocklist prohibited_content spii model_armor language image_safety image_prohibited_content
    image_recitation"""
_OUTCOMES: dict[str, tuple[Reason, str] | None] = {
    **dict.fromkeys(_FINISHED.split()),
    **dict.fromkeys(_CUT_OFF.split(), (Reason.ANSWER_CUT_OFF, "was cut off")),
    **dict.fromkeys(_FILTERED.split(), (Reason.ANSWER_FILTERED, "was filtered")),
}


def check_finish(value: Any, key: str) -> None:
    """Reject unless the model ended its answer itself. An unknown ending is not trusted."""
    unknown = Reason.ANSWER_FAILED, "did not end normally"
    if value and (outcome := _OUTCOMES.get(str(value).lower(), unknown)):
        raise Rejected(outcome[0], f"the answer {outcome[1]}: `{key}` is {excerpt(value)}")


def only_answer(answers: list[Fields]) -> Fields:
    """The answer of a response whose choices have each been given a record of their own."""
    if len(answers) != 1:
        raise Rejected(Reason.ANSWER_FAILED, f"the response has {len(answers)} answers")
    return answers[0]


def check_error(error: Any) -> None:
    if error:
        said = peek(error, "message") or peek(error, "error", "message") or error
        raise Rejected(Reason.ANSWER_FAILED, f"the request failed: {excerpt(said, 120)}")


def check_refusal(refusal: Any) -> None:
    if refusal:
        raise Rejected(Reason.ANSWER_FILTERED, f"the model refused: {excerpt(refusal)}")


def on_server(key: str) -> Rejected:
    detail = f"`{key}` stands for a part of the prompt that only the server has"
    return Rejected(Reason.HISTORY_ON_SERVER, detail)


def server_tool(key: str) -> Rejected:
    detail = f"`{key}` shows that a tool of the provider was used, which a chat cannot replay"
    return Rejected(Reason.SERVER_TOOL, detail)


def unsupported(kind: str) -> Rejected:
    detail = f"a part of type `{kind}` is not supported, only text and function calls"
    return Rejected(Reason.UNSUPPORTED_CONTENT, detail)
