"""Values that are no findings: those reserved for documentation, and those a recipe allows."""

from functools import lru_cache

from dataprep_assets.screening.model import compiled

_FICTIONAL_PHONES = (
    r"(?:(?:00)?1)?(?:[2-9]\d\d)?55501\d\d",  # North America
    r"(?:(?:00)?440?|0)(?:(?:207946|1(?:1[3-8]|[2-6]1)496|191498|289018|292018|909879)0"
    r"|2896496|7700900|1632960|8081570|3069990)\d{3}",  # Ofcom's numbers for drama
    r"(?:61|0)[2378](?:5550|7010)\d{4}",  # Australia
    r"(?:33|0)(?:19900|26191|35301|46571|53649|63998)\d{4}",  # France
    r"(?:49|0)(?:3023125|6990009|4066969|2214710|8999998)\d{3}",  # Germany
)
_TEST_CARDS = (
    r"41{15}|(?:42){8}|42{12}|4012888888881881|4000056655665556|40{11}\d{4}|4444333322221111",
    r"5{12}4444|(?:54){8}|5105105105105100|5200828282828210|2223003122003222",
    r"378282246310005|371449635398431|378734493671000|60111{11}7|6011000990139424",
    r"30569309025904|38520000023237|3056930009020004|36227206271667",
    r"3530111333300000|3566002020360505|6200000000000005",
)
_RESERVED = {
    "email": (
        r".*[@.](?:example\.(?:com|net|org|edu|(?:co\.|ne\.)?jp)|example|test|invalid|localhost)"
    ),
    "ip_address": r"(?:192\.0\.2|198\.51\.100|203\.0\.113)\.\d+|(?:2001:0?db8|3fff:0?\w{0,3}):.*",
    "phone": rf"(?:{'|'.join(_FICTIONAL_PHONES)})(?:(?:x|ext)\d+)?",
    "card": "|".join(_TEST_CARDS),
    # Stripe's sample, the signatures of jwt.io's, those of RFC 6749 and 7617, and Azurite's.
    "api_key": r"sk_test_(?:4eC39HqLyjWDarjtT1zdp7dc)",
    "web_token": r".*\.(?:SflKxwRJSMeKKF2QT4fwpMeJf36POk6y|KMUFsIDTnFmyG3nMiGM6H9FNFUROf3wh)[\w-]*",
    "access_token": (
        r"2YotnFZFEjr1zCsicMWpAA|tGzv3JOkF0XG5Qx2TlKWIA|czZCaGRSa3F0MzpnWDFmQmF0M2JW"
        r"|QWxhZGRpbjpvcGVuIHNlc2FtZQ==|Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50u[\w/+=]*"
    ),
}
"""For each kind, a pattern that the whole `identity` of a reserved value matches."""


def identity(value: str, kind: str) -> str:
    """`(415) 555-2671` and `415.555.2671` are one value, as are `Ann@x.org` and `ann@x.org`."""
    if kind in ("phone", "card", "iban", "ssn"):
        return compiled(r"\W").sub("", value.lower())
    return value.lower() if kind in ("email", "ip_address") else value


def is_exempt(value: str, kind: str, allowed: frozenset[str]) -> bool:
    own = identity(value, kind)
    reserved = kind in _RESERVED and compiled(_RESERVED[kind]).fullmatch(own)
    return bool(reserved) or own in _identities(allowed, kind)


@lru_cache(maxsize=256)
def _identities(allowed: frozenset[str], kind: str) -> set[str]:
    return {identity(value, kind) for value in allowed}
