"""Redacting a shard of conversations."""

import json
import random
from collections import Counter

import pytest

from dataprep_assets.conversations.model import Conversation, Message, from_table
from dataprep_assets.conversations.shard_redaction import redact, redact_shard
from dataprep_assets.reasons import Reason, Rejected
from dataprep_assets.recipe.source import Source
from dataprep_assets.screening.sensitive_values import SENSITIVE
from dataprep_tests.screening.samples import (
    PLACES,
    SENTENCES,
    api_key,
    call,
    card,
    chat,
    private_key,
    shard,
)


def redacted(*conversations, screens=SENSITIVE, repairs=None, **settings):
    repairs = Counter() if repairs is None else repairs
    source = Source(path="rows.jsonl", screen=dict.fromkeys(screens, "redact"), **settings)
    table = redact_shard(shard(list(conversations)), source, repairs)
    return [conversation for _, conversation in from_table(table)]


def stored(*conversations):
    return [conversation for _, conversation in from_table(shard(list(conversations)))]


@pytest.mark.parametrize("place", PLACES)
def test_only_the_value_changes(place):
    values = {api_key(): "[API_KEY_1]", private_key(): "[PRIVATE_KEY_1]", "a@b.org": "[EMAIL_1]"}
    values["nothing"] = "nothing"
    before, after = (
        [PLACES[place](s.format(value)) for s in SENTENCES.values() for value in some]
        for some in (values, values.values())
    )
    assert redacted(*before) == stored(*after)


def test_two_spellings_of_a_value_stay_two_keys():
    def conversation(*keys):
        return Conversation(
            [Message("user", "Pay."), call("pay", to=dict(zip(keys, (1, 2), strict=True)))]
        )

    expected = stored(conversation("[EMAIL_1]", "[EMAIL_2]"))
    assert redacted(conversation("ann@acme.org", "Ann@acme.org")) == expected


def test_a_value_keeps_its_placeholder_throughout_a_conversation_and_is_counted():
    def conversation(ann, bob, phone, same_phone, loud_ann):
        messages = [
            Message("user", f"I am {ann}. Copy {bob}, and call me on {phone}."),
            call("send", to=[bob, loud_ann]),
            Message("tool", f"Noted {phone} for order 9450 0840."),
            Message("assistant", f"Phone: {same_phone}"),
        ]
        return Conversation(messages)

    repairs = Counter()
    row = conversation("ann@acme.org", "bob@acme.org", "450 0840", "450-0840", "Ann@acme.org")
    expected = conversation("[EMAIL_1]", "[EMAIL_2]", "[PHONE_1]", "[PHONE_1]", "[EMAIL_1]")
    assert redacted(row, repairs=repairs) == stored(expected)
    assert repairs == {"personal_data_redacted": 7}


def test_a_password_that_is_a_word_breaks_no_call():
    for word in ("true", "name", "arguments"):
        before, after = (
            Conversation([call("f", url=f"redis://app:{password}@db", safe=True)])
            for password in (word, "[URL_CREDENTIAL_1]")
        )
        assert redacted(before) == stored(after)


def test_a_placeholder_that_the_row_already_has_is_not_given_out():
    assert redacted(chat("[EMAIL_1] or a@b.org")) == stored(chat("[EMAIL_1] or [EMAIL_2]"))


def test_only_the_chosen_screen_is_redacted():
    row = chat(f"a@b.org has {api_key()}")
    assert redacted(row, screens=["secrets"]) == stored(chat("a@b.org has [API_KEY_1]"))


def test_masks_stay_on_their_words_and_cover_a_value_that_they_cut():
    text = "Hi annabel.lee@acme.org, SKIP this, bob@acme.org too"
    spans = [[text.index("SKIP"), text.index(" this")], [text.index("b@"), len(text)]]
    ((message,),) = (
        c.messages for c in redacted(Conversation([Message("assistant", text, untrained=spans)]))
    )
    assert [message.content[a:b] for a, b in message.untrained] == ["SKIP", "[EMAIL_2] too"]


def test_json_stays_valid_and_keeps_its_shape():
    rng, number, key = random.Random(5), card(), private_key()
    leaves = [
        (int(number), "[CARD_1]"),
        (f": {number}, ", ": [CARD_1], "),
        ('"é\\ \nann@acme.org"\t😀', '"é\\ \n[EMAIL_1]"\t😀'),
        (f"{key}\n", "[PRIVATE_KEY_1]\n"),
        (json.dumps({"pan": int(number)}), json.dumps({"pan": "[CARD_1]"})),
        ("😀ann@acme.org\bann@acme.org", "😀[EMAIL_1]\b[EMAIL_1]"),
        (1.5, 1.5),
        ("\\", "\\"),
    ]

    def document(depth):
        if depth == 0 or (depth < 3 and rng.random() < 0.4):
            return rng.choice(leaves)
        sides = list(zip(*(document(depth - 1) for _ in range(rng.randint(1, 3))), strict=True))
        as_list = rng.random() < 0.5
        return [list(side) if as_list else dict(zip("abc", side, strict=False)) for side in sides]

    pairs = [document(3) for _ in range(300)]
    rows = []
    for before, _ in pairs:
        text = json.dumps(before, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))
        rows.append(Conversation([call("f", value=before), Message("tool", text)]))
    for row, (_, after) in zip(redacted(*rows), pairs, strict=True):
        assert row.messages[0].tool_calls[0]["arguments"] == {"value": after}
        assert json.loads(row.messages[1].content) == after


def test_a_column_that_groups_rows_still_tells_them_apart():
    owners = ["ann@acme.org", "bob@acme.org", "ann@acme.org"]
    rows = redacted(*[chat(fields={"owner": o, "to": o}) for o in owners], split_by="owner")
    ann, bob, again = (row.fields["owner"] for row in rows)
    assert ann == again != bob
    assert "acme" not in ann
    assert {row.fields["to"] for row in rows} == {"[EMAIL_1]"}


def test_a_rejects_detail_is_redacted():
    source = Source(path="rows.jsonl", screen={"personal_data": "redact"})
    rejected = Rejected(Reason.FILTERED, "exclude: `phone` is '450 0840'")
    assert redact(rejected, source).detail == "exclude: `phone` is '[PHONE]'"
