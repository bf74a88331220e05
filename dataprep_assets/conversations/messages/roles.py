"""The names by which data sets call the speakers."""

_RESULTS = ("function_response", "function_result", "tool_response", "tool_result")

SPEAKER_KEYS = ("role", "from", "speaker", "author", "sender", "who")
ROLES = {
    "system": "system",
    "developer": "developer",
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model", "bot", "chatgpt", "ai"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function", "ipython", *_RESULTS), "tool"),
    **dict.fromkeys(("function_call", "tool_call"), "function_call"),
}
