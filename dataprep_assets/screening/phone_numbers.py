"""The detector of phone numbers, which tells them from sums, dates, prices and ids.

Nearly any seven digits are a phone number somewhere, so digits alone prove nothing. A number counts
if it has a country code, if it is grouped as its country writes it, or if a word beside it says so.
"""

from collections.abc import Iterator

from dataprep_assets.screening.model import Span, compiled

_NUMBER = (
    r"(?<![\w+])(?<!\d[.-])"
    r"(?P<number>(?:\(?\+)?(?:\(\d{1,5}\)|\d++\)?(?=[ .(-])|\d++)"
    r"(?:[ .-]?\(\d{1,5}\)|(?:[ .-]|(?<=\)))\d++){0,7}(?<=\d))"
    r"(?: ?(?:x|ext\.? ?)\d{1,5})?(?!\w)"
)
_NORTH_AMERICAN = r"(?:(?:00)?1[ .-]?)?(?:\([2-9]\d\d\) ?\d{3}[ .-]|[2-9]\d\d([ .-])\d{3}\1)\d{4}"
_EASTERN_MOBILE = r"(?:1[3-9]\d|0[789]0)([ -]?)\d{4}\1\d{4}"
"""In China and Japan. They are often written without any separator."""
_NOT_A_NUMBER = (
    r"(?:19|20)\d\d[ .-]\d\d?[ .-]\d\d?(?: .*)?|\d\d?[.-]\d\d?[.-](?:19|20)\d\d(?: .*)?"
    r"|(?:1\d|20)\d\d-(?:1\d|20)\d\d|\d+\.\d+|\d{1,3}(?:[ .]000)+|[1-9]\d?0{5,}|\d(?: \d)+"
    r"|(?:\d{1,3}\.){3}\d{1,3}"
)
_WORDS = (
    r"phone|tel\b|mobile|cell\b|fax|desk:|whatsapp|hotline|sms\b|dial\b|call\b|tel[eé]fono?"
    r"|(?:text|ring|reach|contact) (?:me|us|him|her|them)\b|(?:my|contact|callback).number"
    r"|电话|電話|手机|手機|致电|拨打|热线|传真|联系方式|携帯|連絡先"
)
_WORD_BEFORE = (
    rf"(?i)(?:phone|(?<![a-z])(?:{_WORDS}))"
    r"(?:[ _-]?(?:number|no\b|num\b)s?|\b(?:is|at|on|to|me|us|him|her)\b"
    r"|[\s\"'`:=#.,\[(-]|[^\x00-\x7f。]){0,12}\Z"
)
_WORD_AFTER = r"(?i)[ -]\(?(?:office|fax|mobile|cell)\b(?! [a-z])"
PHONE_HINT = "|".join(
    [
        r"\+\d(?:[ ().-]{0,3}\d){7}",
        r"\d{3}(?:\) ?\d{3}[ .-]|[ .-]\d{3}[ .-])\d{4}",
        r"(?:1[3-9]\d|0[789]0)[ -]?\d{4}[ -]?\d{4}",
        r"(?:^|\D)0\d+[ ().-]+\d(?:[ ().-]{0,2}\d){5}",
        rf"(?i:{_WORDS})\D*\d(?:[ ().-]{{0,3}}\d){{6}}",
        r"\d[ -]\(?(?i:office|fax|mobile|cell)",
    ]
)
_REGIONS = ("JP", "CN", "GB", "FR", "DE", "KR", "AU", "IN", "NL", "CH", "TW", "ZA")
"""Countries whose numbers are recognized without a country code, by their leading zero."""


def phone_numbers(text: str) -> Iterator[Span]:
    at = 0
    while run := compiled(r"[+(\d][\d ().+-]{5}[ ().+-]{0,3}\d").search(text, at):
        if table := compiled(r"(?:\d++ ){8,}").match(text, run.start()):
            at = table.end()
            continue
        if not (match := compiled(_NUMBER).match(text, run.start())):
            at = run.start() + 1
            continue
        start, at = match.span()
        number = match["number"]
        if _is_phone_number(number, text, start, at):
            yield start, at
        elif " " in number:
            # Another number may stand beside it: `415-555-2671 24 hours a day`.
            shorter = number
            while shorter := shorter.rpartition(" ")[0]:
                if _is_phone_number(shorter, text, start, start + len(shorter), whole=False):
                    yield start, start + len(shorter)
                    break
            at = start + (len(shorter) or number.index(" "))


def _is_phone_number(number: str, text: str, start: int, end: int, whole: bool = True) -> bool:
    digits = compiled(r"\D").sub("", number)
    if not 7 <= len(digits) <= 15 or compiled(r" ?[=*%] ?[\d$<-]|\.\d|:\d\d\b").match(text, end):
        return False
    before, after = text[max(start - 40, 0) : start], text[end : end + 12]
    if compiled(r"(?:[$€£¥^]|\d ?[*+])\Z").search(before):
        return False
    if "+" in number and _has_country_code(number):
        return True
    if compiled(_NORTH_AMERICAN).fullmatch(number):
        spaced = number.replace(" ", "") == digits
        in_table = spaced and (not whole or compiled(r"\d \Z").search(before))
        return not (in_table or compiled(r"\w-\Z").search(before))
    if compiled(_NOT_A_NUMBER).fullmatch(number):
        return False
    if mobile := compiled(_EASTERN_MOBILE).fullmatch(number):
        eastern = compiled(r"[ぁ-ヿ一-鿿]").search(before[-6:] + after[:6])
        if mobile[1] or (eastern and not compiled(r"[元人个年次米]").match(after)):
            return True
    if compiled(r"\(?0[1-9]\d*(?:[ ().-]+\d{2,}){1,4}").fullmatch(number) and _is_national(number):
        return True
    runs_on = len(digits) > 11 and compiled(r"\d[.-]\d{4} \d").search(number)
    if runs_on or not whole:
        return False
    return bool(compiled(_WORD_BEFORE).search(before) or compiled(_WORD_AFTER).match(after))


def _has_country_code(number: str) -> bool:
    import phonenumbers

    try:
        parsed = phonenumbers.parse(number)
    except phonenumbers.NumberParseException:
        return False
    if compiled(r"\+\d+(?:\.\d+)?").fullmatch(number):  # It could be a signed amount.
        return phonenumbers.is_valid_number(parsed) and not compiled(r"\.\d{1,7}\Z").search(number)
    length = phonenumbers.is_possible_number_with_reason(parsed)
    return length == phonenumbers.ValidationResult.IS_POSSIBLE


def _is_national(number: str) -> bool:
    """Whether some country has this number, and groups it this way."""
    import phonenumbers

    groups = compiled(r"\d+").findall
    for region in _REGIONS:
        try:
            parsed = phonenumbers.parse(number, region)
        except phonenumbers.NumberParseException:
            continue
        usual = phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.NATIONAL)
        ours, theirs = groups(number), groups(usual)
        alike = ours == theirs or (len(ours) == 2 and ours == [theirs[0], "".join(theirs[1:])])
        if alike and len("".join(ours)) >= 9 and phonenumbers.is_valid_number(parsed):
            return True
    return False
