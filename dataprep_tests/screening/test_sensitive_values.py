"""Secrets and personal data: `«…»` marks exactly what has to be found."""

import json
import string
from collections import Counter

import pytest

from dataprep_assets.screening.sensitive_values import SENSITIVE, mask, mask_all, mask_pieces
from dataprep_tests.screening.samples import (
    PLACES,
    SENTENCES,
    api_key,
    card,
    kinds_in,
    noise,
    private_key,
    web_token,
    wrong,
)
from dataprep_tests.support import public_data

AMEX = card("37", 15)
HEX, CAPITALS = "0123456789abcdef", string.ascii_uppercase + "234567"


def grouped(digits, separator=" "):
    return separator.join(digits[at : at + 4] for at in range(0, len(digits), 4))


FOUND = {
    "api_key": [
        f"«{prefix}{rest}»"
        for prefix, rest in [
            ("sk-", noise(48)),
            ("sk-ant-", f"api03-{noise(40)}_{noise(50)}-AA"),
            ("sk-", noise(32, HEX)),
            ("AKIA", noise(16, CAPITALS)),
            ("AIza", noise(35)),
            ("ghp_", noise(36)),
            ("github_pat_", f"{noise(22)}_{noise(59)}"),
            ("glpat-", noise(20)),
            ("hf_", noise(34, string.ascii_letters)),
            ("gsk_", noise(52)),
            ("xoxb-", f"{noise(12, string.digits)}-{noise(12, string.digits)}-{noise(24)}"),
            ("sk_live_", noise(24)),
            ("SG.", f"{noise(22)}.{noise(43)}"),
            ("dapi", noise(32, HEX)),
        ]
    ]
    + [f"OPENAI_API_KEY=«{api_key()}»", f"key%3D«{api_key()}»", f"Bearer «{api_key()}»"],
    "private_key": [
        f"«{private_key()}»",
        f"«{private_key('')}»",
        f"«{private_key('OPENSSH ')[:150]}»",
    ],
    "web_token": [f"«{web_token()}»"],
    "url_credential": [
        f"postgres://app:«{noise(12)}»@db.acme.org:5432/shop",
        "redis://:«p@ss-w0rd»@cache",
        f"https://hooks.slack.com/services/«T{noise(8, CAPITALS)}/B{noise(8)}/{noise(24)}»",
        f"https://b.s3.amazonaws.com/a?X-Amz-Signature=«{noise(64, HEX)}»",
    ],
    "access_token": [
        f"aws_secret_access_key = «{noise(20)}/{noise(19)}»",
        f'"apiKey": "«{noise(32, HEX)}»"',
        f"Authorization: Bearer «{noise(40)}»",
    ],
    "email": [
        "«ann.lee+shop@mail.acme.co.uk»",
        "<«JOSÉ@ACME.ORG»>",
        "mailto:«o'neil@acme.org»",
        "«ann@notexample.com»",
        "«ann@example.com.au»",
        "'«ann@acme.org»'",
        "http://acme.org:80?to=«ann@acme.org»",
        "http://acme.org或«ann@acme.org»",
        "«ａｎｎ＠ａｃｍｅ．ｊｐ»",
        "https://acme.org/?to=«ann@acme.org»",
    ],
    "card": [
        f"«{card()}»",
        f"«{grouped(card('55'))}» 123",
        f"«{grouped(card('35'), '-')}»",
        f"«{AMEX[:4]} {AMEX[4:10]} {AMEX[10:]}»",
        f"my card is «{card('67', 12)}»",
    ],
    "iban": [
        "«DE89 3704 0044 0532 0130 00»",
        "«BE68 5390 0754 7034» then",
        "«FR1420041010050500013M02606»",
    ],
    "ssn": ["«536-22-8726»", "SSN: «536228726»"],
    "ip_address": ["«86.121.97.248»:8080", "«2a02:8108:4c0::91f3»"],
    "phone": [
        "«+1 415 555 2671»",
        "«+442079461958»",
        "«+81 90-1234-5678»",
        "«(415) 555-2671 ext. 12»",
        "Ann,«415.555.2671»,34",
        "«1-800-555-0299» 24 hours",
        "«415 555 2671»",
        "先は«09012345678»",
        "«020 7946 1958»",
        "«090-1234-5678»",
        "«０３－１２３４－５６７８»",
        "«010-6552 9988»",
        "«138 0013 8000»",
        "手机«13800138000»",
        "電話番号は«09012345678»",
        'phone_number": "«4155552671»',
        "call me on «450 0840»",
    ],
}
INNOCENT = [
    "pip install sk-learn-pipelines-for-beginners",
    "the task-" + noise(30),
    "sk-" + "x" * 40,
    "sk-your-api-key-goes-here-123456",
    "AKIA" + "IOSFODNN7EXAMPLE",
    "It starts with -----BEGIN RSA PRIVATE" + " KEY----- and a line break.",
    "postgres://user:password@localhost/db or mysql://root:${DB_PASSWORD}@db.acme.org",
    "api_key = os.environ.get_the_value_of_the_variable",
    "next_page_token: " + noise(40),
    "commit " + noise(40, HEX),
    "git@github.com:acme/shop.git, logo@2x.png, react@18.2.0, x@self.weight, @app.route",
    "1000-250-125=625 and 900-300-1000 = -400",
    "He has 12000000-4500000=<<12000000-4500000=7500000>>7500000 left",
    "# an index\n@pytest.fixture",
    "postgresql://postgres:postgres@db.acme.org",
    "12 415 555 2671, and 415 555 2671 88",
    "5+14155552671",
    "Call on 2024-01-15 10:30, or call 15.01.2024",
    "The phone costs $1299999, and the phone: 1299.9999",
    "1990-2005, 1 000 000, 3.14159265358979, 0.4111111111111111",
    "ISBN 978-3-16-148410-0",
    "550e8400-e29b-41d4-a716-446655440000",
    '{"id": 4111111111111111, "created": 1700000000123}',
    "4111 1111 1111 1112",
    "DE89 3704 0044 0532 0130 01",
    "000-12-3456 and 536228726",
    "127.0.0.1, 192.168.1.20, 10.0.0.1, 255.255.255.0, 999.12.1.1, 34.64.0.0/10",
    "version 4.12.0.88, Chrome/120.0.0.0, section 3.2.1.4, at 2024:10:30",
    "人口为13800138000人",
    # Reserved for documentation.
    "Jane@Example.COM, a@mail.example.org, a@acme.example, a@b.test, a@b.invalid, a@example.co.jp",
    "192.0.2.1, 198.51.100.20, 203.0.113.7, 2001:db8::1, 3fff:1::2",
    "Call 1-800-555-0199, (202) 555-0100 ext. 3, or phone 555-0142",
    "Call 020 7946 0958, +44 7700 900123, +61 2 5550 1234, 01 99 00 12 34 or +49 30 23125 123",
    "Call about card 4111 1111 1111 1111, 4242424242424242, 5555-5555-5555-4444, 3782 822463 10005",
    "sk_test_" + "4eC39HqLyjWDarjtT1zdp7dc",
    "Authorization: Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==",
]
CASES = [(kind, marked) for kind, some in FOUND.items() for marked in some]


def unmarked(marked):
    return marked.replace("«", "").replace("»", "")


@pytest.mark.parametrize("language", SENTENCES)
def test_each_value_is_found_whole(language):
    for kind, marked in CASES:
        marked = SENTENCES[language].format(marked)
        expected = f"{marked[: marked.index('«')]}[{kind.upper()}]{marked[marked.index('»') + 1 :]}"
        assert mask(unmarked(marked), SENSITIVE) == expected


@pytest.mark.parametrize("place", PLACES)
def test_each_value_is_found_in_each_place_and_language(place):
    sentences = [*SENTENCES.values(), "line one\n{}\nline three"]
    assert (
        wrong([(s.format(unmarked(m)), kind) for kind, m in CASES for s in sentences], place) == []
    )


def test_values_are_found_through_the_escapes_of_nested_json():
    def escaped(text):
        return json.dumps({"note": text}).replace("@", "\\u0040").replace("/", "\\/")

    once = [(escaped(f"は\n{unmarked(marked)}\nです"), kind) for kind, marked in CASES]
    assert wrong(once + [(json.dumps([text]), kind) for text, kind in once], "result") == []


def test_what_only_looks_alike_is_not_found():
    assert wrong([(text, None) for text in INNOCENT]) == []


def test_of_columns_that_never_reach_the_model_only_secrets_count():
    rows = [PLACES["prompt"]("Hi"), PLACES["prompt"]("Hi")]
    rows[0].fields, rows[1].fields = {"owner": "ann@acme.org"}, {"auth": api_key()}
    assert kinds_in(rows) == [set(), {"api_key"}]


def test_a_reserved_value_hides_no_secret_within_it():
    assert mask(f"{api_key()}@example.com") == "[API_KEY]@example.com"


def test_masking_pieces_keeps_their_number():
    key = api_key()
    pieces = ["use", f" {key[:2]}", key[2:9], f"{key[9:]} or {key}", "."]
    assert mask_pieces(pieces) == ["use", " [API_KEY]", "", " or [API_KEY]", "."]


def test_masking_a_record_reads_its_keys():
    record = {"n": 3, "phone": 4155552671, "turns": [{"api_key": noise(32, HEX), "ok": True}]}
    masked = {"n": 3, "phone": "[PHONE]", "turns": [{"api_key": "[ACCESS_TOKEN]", "ok": True}]}
    assert mask_all(record, SENSITIVE) == masked


def test_recall_on_labelled_text_is_at_least_presidios():
    least = {
        "EMAIL_ADDRESS": ("email", 1),
        "PHONE_NUMBER": ("phone", 54 / 92),
        "CREDIT_CARD": ("card", 106 / 136),
        "IBAN_CODE": ("iban", 20 / 21),
        "US_SSN": ("ssn", 1),
        "IP_ADDRESS": ("ip_address", 1),
    }
    rows = [json.loads(line) for line in public_data("pii_labelled.jsonl").read_text().splitlines()]
    labelled, hidden = Counter(), Counter()
    found = kinds_in([PLACES["document"](row["text"]) for row in rows], ["personal_data"])
    for row, kinds in zip(rows, found, strict=True):
        spans = [span for span in row["spans"] if span["type"] in least]
        assert kinds <= {least[span["type"]][0] for span in spans}
        masked = mask_pieces(list(row["text"]), SENSITIVE)
        for span in spans:
            kind = least[span["type"]][0]
            whole = "".join(masked[span["start"] : span["end"]]) == f"[{kind.upper()}]"
            labelled[kind] += 1
            hidden[kind] += whole and kind in kinds
    assert [kind for kind, share in least.values() if hidden[kind] < share * labelled[kind]] == []


@pytest.mark.parametrize("before", ["Order ", "tracking: ", "7 * 3 = 1/"])
def test_a_number_of_another_kind_is_no_card_though_it_could_be(before):
    number = card()
    assert (mask(f"Pay with {number}."), mask(before + number)) == (
        "Pay with [CARD].",
        before + number,
    )
