"""The `personal_data` screen: values that have a fixed shape. Names need a model."""

import ipaddress
from collections.abc import Iterator
from contextlib import suppress

from dataprep_assets.screening.model import Detector, Span, compiled
from dataprep_assets.screening.phone_numbers import PHONE_HINT, phone_numbers

_LETTER = r"A-Za-z0-9À-ÖØ-öø-ɏ"
_FILE_SUFFIXES = r"(?i)png|jpe?g|gif|svg|webp|ico|js|ts|css|json|html|txt|service|local"

# Not a part of a longer number, of a decimal fraction or of an identifier.
_ALONE = r"(?<![\w+])(?<!\d[.-])(?<!\w-)(?:{})(?!\w|[.-]\d)"
_CARD = _ALONE.format(r"\d{12,19}|\d{4}([ -])(?:\d{6}\1\d{4,5}|\d{4}\1\d{4}\1\d{1,4}(?:\1\d{3})?)")
_ISSUED = r"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[0689]\d{12}|(?:4\d|62)\d{17}"
_CARD_WORD = r"(?i)card|\bcc\b|visa|amex|maestro|卡|カ-ド|クレジット"
_OTHER_NUMBER = (
    r"(?i:(?:\b|_)(?:ids?|order|tracking|isbn|imei|seed|timestamp))\W*\Z|Id\W*\Z|[-/*^]\Z"
)
_SSN_WORD = r"ssn|social.security|社会保障|社会安全|社保"
_NOT_AN_ADDRESS = (
    r"(?i)(?:version|\bver|\bv|section|release|build|firmware|版本|バ-ジョン)\W{0,4}\Z|==\Z"
)


def _before(text: str, at: int, characters: int = 40) -> str:
    return text[max(at - characters, 0) : at]


def _emails(text: str) -> Iterator[Span]:
    domain = rf"@(?:[{_LETTER}-]{{1,63}}\.){{1,8}}([a-z]{{2,24}}|[A-Z]{{2,24}}|Com)(?![A-Za-z0-9])"
    for match in compiled(domain).finditer(text):
        before = _before(text, match.start(), 100)
        name = compiled(rf"[{_LETTER}](?:[{_LETTER}_.%+-]|(?<=\b[OoDd])')*\Z").search(before)
        if not name or name[0] == "git" or match[0].startswith("@self."):
            continue
        login = compiled(r"://[\w.:%+~!$@-]*\Z").search(before)
        if not login and not compiled(_FILE_SUFFIXES).fullmatch(match[1]):
            yield match.start() - len(name[0]), match.end()


def _cards(text: str) -> Iterator[Span]:
    from stdnum import luhn

    for match in compiled(_CARD).finditer(text):
        before = _before(text, match.start())
        named = compiled(_CARD_WORD).search(before)
        in_table = compiled(r"\d{4} \Z").search(before) or compiled(r" \d{4}").match(
            text, match.end()
        )
        if not named and ((in_table and match[1] == " ") or compiled(_OTHER_NUMBER).search(before)):
            continue
        # A last group of three may be the security code.
        for number in (match[0], match[0][:19]):
            digits = number.replace(" ", "").replace("-", "")
            possible = len(set(digits)) > 1 if named else compiled(_ISSUED).fullmatch(digits)
            if possible and luhn.is_valid(digits):
                yield match.start(), match.start() + len(number)
                break


def _ibans(text: str) -> Iterator[Span]:
    from stdnum import iban

    start = r"\b(?=([A-Za-z]{2}\d\d(?: ?[A-Za-z0-9]{4}){2,7}(?: ?[A-Za-z0-9]{1,3})?)\b)"
    for match in compiled(start).finditer(text):
        # Short words after it look like more groups.
        number = match[1] if compiled(r"(?:\D*\d){6}").match(match[1]) else ""
        while len(number) >= 15 and not iban.is_valid(number, check_country=False):
            number = number.rpartition(" ")[0]
        if len(number) >= 15:
            yield match.start(), match.start() + len(number)


def _social_security_numbers(text: str) -> Iterator[Span]:
    issued = r"(?!000|666|9)\d{3}([ -]?)(?!00)\d\d\1(?!0000)\d{4}"
    for match in compiled(_ALONE.format(issued)).finditer(text):
        arithmetic = compiled(r" ?=").match(text, match.end())
        named = compiled(f"(?i){_SSN_WORD}").search(_before(text, match.start()))
        if named or (match[1] == "-" and not arithmetic):
            yield match.span()


def _ip_addresses(text: str) -> Iterator[Span]:
    """Public addresses. `127.0.0.1` and `192.168.0.1` are everybody's."""
    four = r"(?<!\w)(?<!\d\.)(?!\d\.\d\.\d\.\d\b)(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)"
    six = r"(?<!\w)[23][0-9a-fA-F]{3}:[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{0,4}){1,6}(?<![^:]:)(?!\w)"
    for match in compiled(f"{four}|{six}").finditer(text):
        before = _before(text, match.start())
        if compiled(_NOT_AN_ADDRESS + r"|(?<![/\w])[A-Z][A-Za-z]+/\Z").search(before):
            continue
        if match[0].endswith(".0") and compiled(r"/\d").match(text, match.end()):  # A network.
            continue
        with suppress(ValueError):
            address = ipaddress.ip_address(match[0])
            if address.is_global and not address.is_multicast:
                yield match.span()


DETECTORS = (
    Detector("email", r"@[^\s@.]+\.[^\s.]", _emails),
    Detector("iban", r"[A-Za-z]{2}\d\d(?: ?[A-Za-z0-9]{4}){2} ?[A-Za-z0-9]{3}", _ibans),
    Detector("card", r"\d{12}|\d{4}[ -]\d{4}(?:\d\d)?[ -]\d{4}", _cards),
    Detector(
        "ssn",
        rf"\d{{3}}-\d\d-\d{{4}}|(?i:{_SSN_WORD})\D{{0,40}}\d{{3}} ?\d\d ?\d{{4}}",
        _social_security_numbers,
    ),
    Detector("ip_address", r"\d\.\d+\.\d+\.\d|[23][0-9a-fA-F]{3}:[0-9a-fA-F]+:", _ip_addresses),
    Detector("phone", PHONE_HINT, phone_numbers),
)
"""Where two of them find the same text, the earlier one names it."""
