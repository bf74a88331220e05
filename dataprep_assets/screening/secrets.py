"""The `secrets` screen: provider keys and tokens, private keys, and credentials in URLs."""

from collections.abc import Iterator

from dataprep_assets.screening.model import Detector, Span, TextPlace, compiled

_PROVIDER_KEYS = (
    # What a key starts with, and the rest of it.
    (r"sk-", r"[\w-]{20,}"),  # OpenAI, Anthropic, DeepSeek, OpenRouter and others
    (r"(?:AKIA|ASIA)", r"[A-Z0-9]{16}\b"),  # AWS
    (r"AIza", r"[\w-]{35,}"),  # Google
    (r"(?:ya29\.|GOCSPX-)", r"[\w.-]{24,}[\w-]"),
    (r"gh[pousr]_", r"[A-Za-z0-9]{30,}"),  # GitHub
    (r"github_pat_", r"\w{40,}"),
    (r"gl(?:pat|rt|dt|ptt)-", r"[\w-]{20,}(?:\.\w\w\.\w{9})?"),  # GitLab
    (r"(?:hf|gsk|r8|npm)_", r"[A-Za-z0-9]{30,}"),  # Hugging Face, Groq, Replicate, npm
    (r"(?:xai|pplx|nvapi|tvly)-", r"[\w-]{30,}"),  # xAI, Perplexity, NVIDIA, Tavily
    (r"(?:lsv2_pt|lsv2_sk|pcsk|sntry[su]|lin_api|ntn)_", r"[\w+/=]{30,}"),
    (r"(?:xox[abeprs]|xapp)-", r"\d[\w-]{18,}"),  # Slack
    (r"(?:[sr]k_live|[sr]k_test|whsec)_", r"[A-Za-z0-9]{16,}"),  # Stripe
    (r"SG\.", r"[\w-]{20,24}\.[\w-]{39,}"),  # SendGrid
    (r"pypi-AgE", r"[\w-]{50,}"),
    (r"(?:shp(?:at|ca|pa|ss)_|do[opr]_v1_|dapi)", r"[0-9a-f]{32,}"),
    (r"(?:dckr_pat_|hvs\.|ATATT3|AGE-SECRET-KEY-1)", r"[\w=-]{24,}"),
    (r"LTAI", r"[A-Za-z0-9]{12,20}\b"),  # Alibaba Cloud
    (r"AKID", r"[A-Za-z0-9]{32}\b"),  # Tencent Cloud
)
_KEY = "|".join(prefix + rest for prefix, rest in _PROVIDER_KEYS)
_STARTS = r"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-F]{2}))"

_STAND_IN = r"(?i)x{6}|\*{3}|\.{3}|example|placeholder|redacted|your[_-]|[_-]here$"
_USUAL_PASSWORD = (
    r"(?i)(?:my|your|db|the|some)?[_-]?(?:pass(?:word|wd)?|pwd?|secret|token|key|x+)"
    r"|[$%<{\[].*|(?-i:[A-Z]+(?:_[A-Z]+)+)|密码|パスワード"
)

_NAMES = (
    r"(?i:api[ _-]?key|access[ _-]?(?:key|token)|(?:auth|api|refresh|session)[_-]?token"
    r"|(?:client|api|app)[_-]?secret|secret[_-]?key|accountkey)"
)
_ASSIGNED = r"""[\\"']*[ ]?[:=][ ]?[\\"']*"""
_SCHEME = r"(?:[Bb]earer|Basic) "
_PEM = r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"


def _provider_keys(text: str) -> Iterator[Span]:
    for match in compiled(rf"{_STARTS}(?:{_KEY})").finditer(text):
        # `sk-learn-pipelines-for-beginners` is made of words. A key has a long or a mixed part.
        random = compiled(r"[A-Za-z0-9]{16}|[a-z][A-Z]|[A-Z]\d|\d[A-Za-z]").search(match[0])
        if random and not compiled(_STAND_IN).search(match[0]):
            yield match.span()


def _web_tokens(text: str) -> Iterator[Span]:
    for match in compiled(rf"{_STARTS}eyJ[\w-]{{8,}}+\.eyJ[\w-]{{4,}}+\.[\w-]{{16,}}").finditer(
        text
    ):
        yield match.span()


def _named_tokens(text: str) -> Iterator[Span]:
    """A value without a known prefix counts if it is called a key, and also looks random."""
    pattern = rf"(?:{_NAMES}{_ASSIGNED}|{_SCHEME})([\w+/~-]{{20,}}(?:\.[\w+/~-]{{6,}})*=*)"
    for match in compiled(pattern).finditer(text):
        changes = len(compiled(r"[A-Za-z]\d|\d[A-Za-z]|[a-z][A-Z]{2}").findall(match[1]))
        if changes >= 3 and not compiled(_STAND_IN + "|123456|abcdef").search(match[1]):
            yield match.span(1)


def _private_keys(text: str) -> Iterator[Span]:
    """A header with key material after it: up to the footer, or as far as the material goes."""
    headers = r"(?:\s+(?:Proc-Type|DEK-Info|Version|Comment): [^\n\"]*)*"
    whole = r"""[\w\s+/=,"'>#*]{40,20000}+-----END [A-Z0-9 ]*-----"""
    cut_off = r"(?:\s*[A-Za-z0-9+/=]{16,})+"
    for match in compiled(rf"{_PEM}{headers}({whole}|{cut_off})").finditer(text):
        if compiled(r"[A-Za-z0-9+/]{16}").search(match[1]):
            yield match.span()


def _url_credentials(text: str) -> Iterator[Span]:
    # Neither `postgres:postgres@` nor a port, as in `host:80?to=ann@acme.org`, is a password.
    password = r"""://([^\s/:@"'<>]*):(?!\1@|\d+[?#,;])(?P<value>[^\s/"\\]{1,200})@(?=[\w\[])"""
    webhook = (
        r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<value>[\w/-]{30,})"
    )
    signature = r"[?&](?:X-Amz-Signature|X-Goog-Signature|sig)=(?P<value>[\w%+/=-]{30,})"
    for pattern in (password, webhook, signature):
        for match in compiled(pattern).finditer(text):
            value = match["value"]
            if not (
                compiled(_USUAL_PASSWORD).fullmatch(value) or compiled(_STAND_IN).search(value)
            ):
                yield match.span("value")


_EVERYWHERE = frozenset(TextPlace)
DETECTORS = (
    Detector("private_key", r"PRIVATE KEY", _private_keys, _EVERYWHERE),
    Detector("api_key", _KEY, _provider_keys, _EVERYWHERE),
    Detector("web_token", r"\.eyJ", _web_tokens, _EVERYWHERE),
    Detector(
        "url_credential",
        r"://[^\s/:@]*:[^\s/]+@|slack\.com/services|/api/webhooks/|(?:Signature|sig)=",
        _url_credentials,
        _EVERYWHERE,
    ),
    Detector(
        "access_token",
        rf"(?:(?i:key|token|secret){_ASSIGNED}|{_SCHEME})[\w+/~-]{{12}}",
        _named_tokens,
        _EVERYWHERE,
    ),
)
"""Where two of them find the same text, the earlier one names it."""
