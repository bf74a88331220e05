"""The stable codes that say why a row was left out, or what was changed to keep it."""

from enum import StrEnum

from dataprep_assets.causes import Cause
from dataprep_assets.screening.model import Screen
from dataprep_assets.screening.sensitive_values import mask


class Reason(StrEnum):
    """Why a row, or one example from it, is not in the training set."""

    INVALID_ENCODING = "invalid_encoding"
    INVALID_JSON = "invalid_json"
    INVALID_ROW = "invalid_row"
    ROW_TOO_LARGE = "row_too_large"
    TOO_DEEP = "too_deep"
    MISSING_FIELD = "missing_field"
    WRONG_TYPE = "wrong_type"
    EMPTY_PROMPT = "empty_prompt"
    UNKNOWN_ROLE = "unknown_role"
    ROLE_ORDER = "role_order"
    UNSUPPORTED_CONTENT = "unsupported_content"
    INVALID_IMAGE = "invalid_image"
    INVALID_TOOL_CALL = "invalid_tool_call"
    INVALID_PAIR = "invalid_pair"
    BROKEN_CHAIN = "broken_chain"
    UNMATCHED_BATCH_LINE = "unmatched_batch_line"
    FUNCTION_ERROR = "function_error"
    TEMPLATE_ERROR = "template_error"
    CONTENT_DROPPED = "content_dropped"
    SPANS_UNKNOWN = "spans_unknown"
    SPECIAL_TOKEN = "special_token"
    ALREADY_TEMPLATED = "already_templated"
    UNENCODABLE = "unencodable"

    ANSWER_CUT_OFF = "answer_cut_off"
    ANSWER_FILTERED = "answer_filtered"
    ANSWER_FAILED = "answer_failed"
    HISTORY_ON_SERVER = "history_on_server"
    SERVER_TOOL = "server_tool"

    EMPTY_LABELS = "empty_labels"
    OVERLENGTH = "overlength"
    NOT_EXPORTABLE = "not_exportable"

    FILTERED = "filtered"
    UNANSWERED = "unanswered"
    MERGED_INTO_CHAIN = "merged_into_chain"
    MERGED_INTO_REQUEST = "merged_into_request"
    NO_MODEL_CALL = "no_model_call"
    OUTRANKED = "outranked"
    PREFIX = "prefix"
    DUPLICATE = "duplicate"
    NEAR_DUPLICATE = "near_duplicate"
    CONFLICTING = "conflicting"
    CONTAMINATED = "contaminated"
    IN_VALIDATION = "in_validation"
    NOT_COMMON = "not_common"
    CAPPED = "capped"

    SECRETS = "secrets"
    PERSONAL_DATA = "personal_data"
    GARBLED_TEXT = "garbled_text"
    REPETITION = "repetition"
    BOILERPLATE = "boilerplate"
    TOOL_SCHEMA = "tool_schema"


ON_PURPOSE = frozenset(
    {
        Reason.FILTERED,
        Reason.UNANSWERED,
        Reason.MERGED_INTO_CHAIN,
        Reason.MERGED_INTO_REQUEST,
        Reason.NO_MODEL_CALL,
        Reason.OUTRANKED,
        Reason.PREFIX,
        Reason.DUPLICATE,
        Reason.NEAR_DUPLICATE,
        Reason.CONFLICTING,
        Reason.CONTAMINATED,
        Reason.IN_VALIDATION,
        Reason.NOT_COMMON,
        Reason.CAPPED,
        *map(Reason, Screen),
    }
)
"""Removals that the recipe or its format asks for."""
FAULTS = frozenset(Reason) - ON_PURPOSE

UNUSABLE = frozenset(
    {
        Reason.ANSWER_CUT_OFF,
        Reason.ANSWER_FILTERED,
        Reason.ANSWER_FAILED,
        Reason.HISTORY_ON_SERVER,
        Reason.SERVER_TOOL,
    }
)
"""Exchanges that were logged correctly, and cannot be trained on."""

MALFORMED = FAULTS - UNUSABLE - {Reason.EMPTY_LABELS, Reason.OVERLENGTH, Reason.NOT_EXPORTABLE}
"""What the `rejected_rows` check counts."""


class Repair(StrEnum):
    """A change or judgement made to keep a row. Each is counted per source."""

    VALUE_AS_TEXT = "value_as_text"
    NULL_KEYS_DROPPED = "null_keys_dropped"
    ROLES_MERGED = "roles_merged"
    GREETING_MASKED = "greeting_masked"
    RESULT_MASKED = "result_masked"
    RESULTS_REORDERED = "results_reordered"
    MESSAGES_FROM_TEXT = "messages_from_text"
    CALLS_FROM_TEXT = "calls_from_text"
    REASONING_UNOPENED = "reasoning_unopened"
    SYSTEM_COLUMN_UNUSED = "system_column_unused"
    FILTER_COLUMN_MISSING = "filter_column_missing"
    OTHER_SHEETS_UNREAD = "other_sheets_unread"
    UNKNOWN_PARENT = "unknown_parent"
    IMAGE_PLACED_FIRST = "image_placed_first"
    IMAGE_ROTATED = "image_rotated"
    IMAGE_FLATTENED = "image_flattened"
    IMAGE_CONVERTED = "image_converted"
    REASONING_ENCRYPTED = "reasoning_encrypted"
    SERVER_TOOL_UNUSED = "server_tool_unused"
    RESPONSE_FORMAT_DROPPED = "response_format_dropped"
    TOOL_CHOICE_DROPPED = "tool_choice_dropped"
    ERROR_FLAG_DROPPED = "error_flag_dropped"
    HISTORY_MASKED = "history_masked"
    DEVELOPER_AS_SYSTEM = "developer_as_system"
    TOOLS_IN_SYSTEM_TEXT = "tools_in_system_text"
    RESULT_TAGS_REMOVED = "result_tags_removed"
    TEMPLATE_ARGUMENT_UNUSED = "template_argument_unused"
    DOUBLED_TOKEN_REMOVED = "doubled_token_removed"
    REASONING_INLINED = "reasoning_inlined"
    THINKING_TURNED_ON = "thinking_turned_on"
    THINKING_TURNED_OFF = "thinking_turned_off"
    SPLIT_BY_THINKING = "split_by_thinking"
    SPLIT_PER_TURN = "split_per_turn"
    HISTORY_STRIPPED = "history_stripped"
    BLANK_TURN_MASKED = "blank_turn_masked"
    PROMPT_MISMATCH = "prompt_mismatch"
    BOUNDARY_TOKEN = "boundary_token"
    SPECIAL_TOKEN_AS_TEXT = "special_token_as_text"
    SPECIAL_TOKEN_KEPT = "special_token_kept"
    LAST_TURN_CLOSED = "last_turn_closed"
    LAST_ANSWER_REMOVED = "last_answer_removed"
    SECRET_REDACTED = "secret_redacted"
    PERSONAL_DATA_REDACTED = "personal_data_redacted"


class Rejected(Exception):
    """Raised while working on one row. It costs that row and nothing else."""

    columns: dict[str, object] | None = None
    """What a reader could make of the row all the same, so that filters can still exclude it."""

    def __init__(self, reason: Reason, cause: Cause | str) -> None:
        self.reason, self.cause = reason, Cause(note=cause) if isinstance(cause, str) else cause
        # A detail may quote undecodable input, and has to be storable as UTF-8.
        self.detail = mask(self.cause.detail.encode(errors="backslashreplace").decode())
        super().__init__(self.detail)
