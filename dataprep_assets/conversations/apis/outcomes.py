"""Whether a logged reply is whole and self-contained, by one set of rules for every API.

Wrappers such as LangChain and LiteLLM pass a provider's keys on, in another place. So a key is
judged by its name, in whichever object of the request or the response it stands.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from dataprep_assets.conversations.apis.fields import Fields, Json, keys, peek
from dataprep_assets.conversations.values import as_list
from dataprep_assets.quoting import excerpt
from dataprep_assets.reasons import Reason, Rejected

_FINISHED = """stop end_turn stop_sequence eos eos_token complete completed succeeded
    tool_call tool_calls tool_use function_call"""
_CUT_OFF = """length max_tokens max_output_tokens max_messages model_length continuation
    model_context_window_exceeded pause_turn server_timeout reasoning_deadline_exceeded steered
    compaction incomplete in_progress queued"""
_FILTERED = """content_filter content_filtered guardrail_intervened refusal safety recitation
    blocklist prohibited_content spii model_armor language image_safety image_prohibited_content
    image_recitation intervened"""
_STATUSES = ("completed", "incomplete", "in_progress", "queued", "failed", "cancelled")
_OUTCOMES: dict[str, tuple[Reason, str] | None] = {
    **dict.fromkeys(_FINISHED.split()),
    **dict.fromkeys(_CUT_OFF.split(), (Reason.ANSWER_CUT_OFF, "was cut off")),
    **dict.fromkeys(_FILTERED.split(), (Reason.ANSWER_FILTERED, "was filtered")),
}

ENDINGS = keys("finish_reason native_finish_reason stop_reason done_reason")
REPORTS = ENDINGS | keys(
    """incomplete_details prompt_feedback context_management provider_specific_fields annotations
    grounding_metadata vertex_ai_grounding_metadata url_context_metadata"""
)
REPORTS |= {"amazon-bedrock-guardrailAction", "amazon-bedrock-guardrailaction"}
"""The keys of a response that say nothing more, once they have been judged."""
_IN_REQUESTS = keys("extra_body config thread invocation_params model_kwargs")
_IN_RESPONSES = keys(
    """choices candidates generations output message content data kwargs generation_info llm_output
    response_metadata additional_kwargs provider_specific_fields prompt_feedback"""
)

_Sign = Callable[[Any, Json], Any]
"""Whether a key's value, in the object that holds it, means what its table says."""
_ON_SERVER: dict[str, _Sign] = {
    "previousresponseid": lambda value, holder: value,
    "previousmessageid": lambda value, holder: value,
    "cachedcontent": lambda value, holder: value,
    "promptvariables": lambda value, holder: value,
    "contextmanagement": lambda value, holder: peek(value, "applied_edits"),
    "model": lambda value, holder: "@preset/" in str(value),
    "modelid": lambda value, holder: ":prompt/" in str(value),
    # A team's own log may have columns of these names.
    "agentid": lambda value, holder: str(value).startswith(("ag_", "ag:")),
    "preset": lambda value, holder: "/" in str(holder.get("model")),
    "prompt": lambda value, holder: peek(value, "id"),
    "conversation": lambda value, holder: (
        "input" in holder or str(peek(value, "id") or value).startswith("conv_")
    ),
}
_SERVER_TOOL: dict[str, _Sign] = {
    "groundingmetadata": lambda value, holder: _searched(value),
    "vertexaigroundingmetadata": lambda value, holder: any(map(_searched, as_list(value))),
    "urlcontextmetadata": lambda value, holder: peek(value, "url_metadata"),
    "searchresults": lambda value, holder: value,
    "citations": lambda value, holder: any(isinstance(url, str) for url in as_list(value)),
    "annotations": lambda value, holder: any(
        peek(note, "url_citation") or peek(note, "url") for note in as_list(value)
    ),
}


def _searched(grounding: Any) -> Any:
    return peek(grounding, "grounding_chunks") or peek(grounding, "web_search_queries")


def judge(requests: list[Any], responses: list[Any]) -> None:
    """Reject an exchange unless its reply finished, was not blocked, and needs only the log.

    That the reply says something is for `Chat.require_answer`, once it has been read.
    """
    reports = list(_entries(responses, _IN_RESPONSES))
    for name, key, value, _ in reports:
        if name == "error":
            check_error(value)
        elif name == "refusal" and value:
            raise Rejected(Reason.ANSWER_FILTERED, f"the model refused: {excerpt(value)}")
        elif name == "blockreason" and value:
            detail = f"the prompt was blocked: `{key}` is {excerpt(value)}"
            raise Rejected(Reason.ANSWER_FILTERED, detail)
        elif name.endswith("guardrailaction") and str(value).lower() != "none":
            _check_ending(value, key)
        elif name == "incompletedetails":
            _check_ending(peek(value, "reason"), key)
    _check_endings(reports)
    # A response may repeat its request's settings, also those that a log left out.
    for signs, entries, fault in (
        (_ON_SERVER, [*_entries(requests, _IN_REQUESTS), *reports], on_server),
        (_SERVER_TOOL, reports, server_tool),
    ):
        for name, key, value, holder in entries:
            if value and name in signs and signs[name](value, holder):
                raise fault(key)


def _entries(objects: list[Any], holders: frozenset[str]) -> Iterator[tuple[str, str, Any, Json]]:
    """The keys of some objects, and of those under `holders`: name, spelling, value and object."""
    for holder in (objects := list(objects)):  # It grows as it is read.
        if isinstance(holder, list):
            objects += holder
        for key, value in holder.items() if isinstance(holder, dict) else ():
            yield _plain(key), key, value, holder
            if key in holders:
                objects.append(value)


@lru_cache(maxsize=4096)
def _plain(key: str) -> str:
    return "".join(filter(str.isalnum, str(key).lower()))


def _check_endings(reports: list[tuple[str, str, Any, Json]]) -> None:
    """A null ending is that of an unfinished stream. A missing one may have been left out."""
    endings = [
        (key, value)
        for name, key, value, holder in reports
        # Beside a finish reason, vLLM gives the stop text that was met.
        if (key in ENDINGS and not (name == "stopreason" and "finish_reason" in holder))
        or (name == "status" and str(value) in _STATUSES)
    ]
    for key, value in endings:
        _check_ending(value, key)
    if endings and all(value is None for _, value in endings):
        detail = f"the answer had not ended: `{endings[0][0]}` is null"
        raise Rejected(Reason.ANSWER_CUT_OFF, detail)


def _check_ending(value: Any, key: str) -> None:
    """An unknown ending is not trusted."""
    unknown = Reason.ANSWER_FAILED, "did not end normally"
    if value and (outcome := _OUTCOMES.get(str(value).lower(), unknown)):
        raise Rejected(outcome[0], f"the answer {outcome[1]}: `{key}` is {excerpt(value)}")


def check_guardrail(holders: list[Any]) -> None:
    """For what a response is unwrapped from: Bedrock's mark may stand in any of those."""
    marks = (entry for entry in _entries(holders, frozenset()) if "guardrailaction" in entry[0])
    judge([], [{key: value} for _, key, value, _ in marks])


def only_answer(answers: list[Fields]) -> Fields:
    """The answer of a response whose choices have each been given a record of their own."""
    if len(answers) != 1:
        raise Rejected(Reason.ANSWER_FAILED, f"the response has {len(answers)} answers")
    return answers[0]


def check_error(error: Any) -> None:
    if error:
        said = peek(error, "message") or peek(error, "error", "message") or error
        raise Rejected(Reason.ANSWER_FAILED, f"the request failed: {excerpt(said, 120)}")


def on_server(key: str) -> Rejected:
    detail = f"`{key}` stands for a part of the prompt that only the server has"
    return Rejected(Reason.HISTORY_ON_SERVER, detail)


def server_tool(key: str) -> Rejected:
    detail = f"`{key}` shows that a tool of the provider was used, which a chat cannot replay"
    return Rejected(Reason.SERVER_TOOL, detail)


def unsupported(kind: str) -> Rejected:
    detail = f"a part of type `{kind}` is not supported, only text, images and function calls"
    return Rejected(Reason.UNSUPPORTED_CONTENT, detail)
