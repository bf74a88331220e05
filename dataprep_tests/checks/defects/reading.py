"""Defects of the readers and converters."""

from itertools import islice

from dataprep_assets.conversations import formats
from dataprep_assets.conversations.messages import loss_flags
from dataprep_assets.sources import fingerprint, readers
from dataprep_assets.sources.readers import delimited
from dataprep_tests.checks.defects.planting import DEFECTS, ORACLE, Defect, planted, result_of

# Readers

for _type in ("jsonl", "json", "csv", "parquet", "arrow", "xlsx", "txt"):
    _setup = "chats" if _type == "jsonl" else _type
    for _name, _bounds in {"every_second": (0, None, 2), "first": (1, None), "last": (11,)}.items():
        DEFECTS[f"{_type}_reader_drops_{_name}_record"] = Defect(
            readers.READERS,
            _type,
            lambda real, reader, bounds=_bounds: islice(real(reader), *bounds),
            "row_accounting",
            _setup,
        )


@result_of(readers.READERS, "jsonl", "row_accounting")
def reader_repeats_the_last_record_as_a_new_row(records):
    *before, (row, last) = records
    yield from (*before, (row, last), (row + 1, last))


@result_of(readers.READERS, "jsonl", ORACLE)
def reader_gives_rows_each_others_numbers(records):
    rows, contents = zip(*records, strict=True)
    yield from zip(rows, reversed(contents), strict=True)


@result_of(readers.READERS, "csv", ORACLE, "csv")
def reader_keeps_the_first_line_of_a_cell(records):
    return ((row, {k: v.partition("\n")[0] for k, v in cells.items()}) for row, cells in records)


@result_of(fingerprint, "line_chunks", "row_accounting")
def last_chunk_is_lost(chunks):
    (chunk,) = chunks
    return [chunk.model_copy(update={"lines": chunk.lines - 1})]


@result_of(delimited, "split_rows", ORACLE, "csv")
def lines_of_a_cell_are_run_together(rows):
    return ((number, [cell.replace("\n", "") for cell in cells]) for number, cells in rows)


# Converters


def _converter(setup="chats"):
    def register(change):
        def spoil(conversation):
            change(conversation)
            return conversation

        spoil.__name__ = change.__name__
        result_of(formats.Converter, "__call__", ORACLE, setup)(spoil)

    return register


@_converter()
def converter_drops_the_system_message(chat):
    chat.messages = [message for message in chat.messages if message.role != "system"]


@_converter()
def converter_keeps_the_last_exchange(chat):
    del chat.messages[1:3]


@_converter()
def converter_loses_characters_beyond_ascii(chat):
    chat.messages[-1].content = chat.messages[-1].content.encode("ascii", "replace").decode()


@_converter()
def converter_ignores_weights(chat):
    for message in chat.messages:
        message.train = None


@_converter("tools")
def converter_drops_arguments(chat):
    for call in chat.messages[1].tool_calls:
        call["arguments"] = {}


@_converter("csv")
def converter_swaps_prompt_and_answer(chat):
    question, answer = chat.messages
    question.content, answer.content = answer.content, question.content


@_converter("pairs")
def converter_swaps_chosen_and_rejected(chat):
    chat.messages[-1:], chat.rejected = chat.rejected, chat.messages[-1:]


@planted(loss_flags, "_boolean", ORACLE)
def a_weight_of_zero_counts_as_unset(real, value):
    return real(value) if value else None


@_converter("tools")
def converter_drops_false_arguments(chat):
    for call in chat.messages[1].tool_calls:
        call["arguments"] = {name: value for name, value in call["arguments"].items() if value}
