"""Defects of the layouts, the encoder and truncation."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from dataprep_assets.tokenization import labeller, overlength, piecewise_layout, preference
from dataprep_assets.tokenization.encoding import Encoder
from dataprep_assets.tokenization.examples import BODY, STOP
from dataprep_assets.tokenization.plain_chats import PlainChats
from dataprep_assets.tokenization.template.layout import TemplateLayout
from dataprep_assets.tokenization.token_batch import Tokens
from dataprep_assets.tokenization.truncation import TRUNCATIONS
from dataprep_tests.checks.defects.planting import planted, result_of, reversed_rows

# Layouts


def _spans(check, setup="chats", layout=TemplateLayout):
    """For a function from an example's spans, as triples, and its text to other spans."""

    def register(change):
        def spoil(examples):
            for example in examples:
                triples = np.reshape(example.spans, (-1, 3)).tolist()
                example.spans = np.ravel(change(triples, example.text)).tolist()
            return examples

        spoil.__name__ = change.__name__
        result_of(layout, "examples", check, setup)(spoil)

    return register


@_spans("stop_token")
def terminators_are_not_trained(spans, text):
    return [span for span in spans if span[2] != STOP]


@_spans("stop_token")
def only_the_last_terminator_is_trained(spans, text):
    return [span for span in spans if span[2] != STOP or span is spans[-1]]


@_spans("stop_token", "alpaca", piecewise_layout.PiecewiseLayout)
def pieces_leave_the_terminator_untrained(spans, text):
    return [span for span in spans if span[2] != STOP]


@_spans("second_opinion", "alpaca", piecewise_layout.PiecewiseLayout)
def pieces_train_the_prompt(spans, text):
    return [(0 if kind == BODY else start, end, kind) for start, end, kind in spans]


@_spans("second_opinion")
def span_starts_one_token_early(spans, text):
    return [(start - (kind == BODY), end, kind) for start, end, kind in spans]


@_spans("second_opinion")
def span_starts_one_word_late(spans, text):
    return [(text.index(" ", a) if kind == BODY else a, b, kind) for a, b, kind in spans]


@_spans("second_opinion")
def newline_after_the_terminator_is_trained(spans, text):
    return [(start, end + (kind == STOP), kind) for start, end, kind in spans]


@_spans("second_opinion")
def prompts_are_trained(spans, text):
    return [(0, spans[-1][0], BODY), spans[-1]]


@_spans("second_opinion")
def only_the_last_answer_is_trained(spans, text):
    return spans[-2:]


@_spans("second_opinion", "tools")
def calls_are_not_trained(spans, text):
    return spans[2:]


@result_of(TemplateLayout, "examples", "second_opinion")
def start_token_is_doubled(examples):
    for example in examples:
        example.text = "<|im_start|>" + example.text
        example.spans = [n if at % 3 == 2 else n + 12 for at, n in enumerate(example.spans)]
    return examples


@result_of(TemplateLayout, "examples", "second_opinion", "spelled")
def special_token_in_text_becomes_that_token(examples):
    return [replace(example, literal=()) for example in examples]


@planted(labeller, "with_system", "second_opinion", "system_prompt")
def system_prompt_is_not_added(real, conversation, prompt):
    return conversation


@planted(TemplateLayout, "examples", "second_opinion", "tools")
def tool_definitions_are_not_rendered(real, layout, conversation, repairs):
    return real(layout, replace(conversation, tools=None), repairs)


@planted(preference, "trainer_columns", "second_opinion", "pairs")
def sides_of_a_pair_are_swapped(real, chat, layout):
    other = replace(chat, messages=chat.messages[:-1] + chat.rejected, rejected=chat.messages[-1:])
    return real(other, layout)


@planted(PlainChats, "table", "row_accounting")
def labeller_loses_a_row(real, self, chats, repairs):
    return real(self, chats.slice(1), repairs)


@planted(TemplateLayout, "with_arguments", "second_opinion", "row_arguments")
def arguments_of_a_row_are_ignored(real, layout, arguments):
    return layout


# The encoder


@result_of(Encoder, "encode", "text_integrity")
def ids_are_reversed_after_encoding(encoded):
    return replace(encoded, ids=reversed_rows(encoded.ids, encoded.offsets))


@result_of(labeller, "encode_examples", "text_integrity")
def two_ids_change_places(batch):
    ids = batch.ids.copy()
    ids[[3, 4]] = ids[[4, 3]]
    return replace(batch, ids=ids)


@planted(Encoder, "encode", "second_opinion")
def text_is_changed_before_encoding(real, encoder, texts, *more):
    return real(encoder, pc.replace_substring(texts, "follows", "FOLLOWS"), *more)


@result_of(Encoder, "encode", "second_opinion")
def offsets_are_one_byte_late(encoded):
    return replace(encoded, ends=encoded.ends + 1)


@planted(Encoder, "encode", "second_opinion", "spelled")
def encoder_reads_spelled_tokens_as_tokens(real, encoder, texts, examples, literal, fixed):
    return real(encoder, texts, examples, {}, fixed)


# Truncation


@planted(TRUNCATIONS, "keep_start", "text_integrity", "cut_japanese")
def cut_splits_a_character(real, tokens, limit, vocabulary):
    return [(0, limit)]


@planted(TRUNCATIONS, "keep_start", "build_content", "cut")
def cut_keeps_too_much(real, tokens, limit, vocabulary):
    return real(tokens, limit + 1, vocabulary)


@planted(TRUNCATIONS, "keep_start", "second_opinion", "cut")
def cut_keeps_too_little(real, tokens, limit, vocabulary):
    return real(tokens, limit - 1, vocabulary)


@planted(TRUNCATIONS, "keep_start", "second_opinion", "cut")
def cut_takes_the_wrong_end(real, *arguments):
    return TRUNCATIONS["keep_end"](*arguments)


@result_of(Tokens, "keep", "text_integrity", "cut")
def cut_appends_a_terminator(tokens):
    return replace(tokens, ids=np.append(tokens.ids[:-1], np.int32(2)))


@result_of(Tokens, "keep", "second_opinion", "cut")
def cut_shifts_the_spans(tokens):
    return replace(tokens, spans=tokens.spans - [2, 0, 0])


@result_of(overlength, "windows", "text_integrity", "windows")
def a_window_is_lost(ranges):
    return ranges[:1] + ranges[2:]


@planted(overlength.OverlengthPolicy, "_without_old_turns", "second_opinion", "drop_turns")
def system_message_goes_with_the_old_turns(real, policy, chat, length):
    return real(policy, replace(chat, messages=chat.messages[1:]), length)
