"""A piecewise layout as a Jinja chat template."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from dataprep_assets.recipe.layouts import COLUMN_PREFIX, Piece, PiecewiseSettings, columns_of
from dataprep_assets.tokenization.encoding import Encoder
from dataprep_assets.tokenization.piecewise_layout import column_text
from dataprep_assets.tokenization.serving.jinja_source import literal, statement, when

COLUMNS = "columns"
"""The variable in which a caller sends the columns that a layout writes."""

_LAST_QUESTION = """\
{%- set question = namespace(last=0) %}
{%- for message in messages %}
{%- if message['role'] == 'user' %}{% set question.last = loop.index0 %}{% endif %}
{%- endfor %}
{%- set given = columns if columns is defined else {} %}
"""
_OWN_ROW = "set row = given if loop.index0 >= question.last or message['role'] == 'system' else {}"
_SPACED = """\
{%- if text %}
{{- text if text.startswith(' ') or not chunk.opens else ' ' ~ text }}
{%- set chunk.opens = false %}
{%- endif %}
"""


def generation_prompt(layout: PiecewiseSettings) -> tuple[Piece, ...]:
    """The untrained pieces with which an answer opens."""

    def opens(piece: Piece) -> bool:
        return piece.train is False and all(name != "content" for _, name in piece.placeholders())

    return tuple(takewhile(opens, layout.assistant))


def prompt_pieces(layout: PiecewiseSettings) -> tuple[Piece, ...]:
    return (*layout.system, *layout.user, *generation_prompt(layout))


def prompt_columns(layout: PiecewiseSettings, fields: dict[str, Any]) -> dict[str, str]:
    """What a caller has to send of a row's columns. It is nothing if the messages will do.

    Of a column that only chooses a piece, no more is told than that it is filled.
    """
    values = {name: column_text(value) for name, value in fields.items()}
    used = [piece for piece in prompt_pieces(layout) if piece.applies(values) or piece.applies({})]
    written = columns_of([Piece(text=piece.text) for piece in used if piece.applies(values)])
    sent = {k: v if k in written else "yes" * bool(v.strip()) for k, v in values.items()}
    return {name: sent[name] for name in sorted(columns_of(used)) if sent.get(name)}


def layout_template(layout: PiecewiseSettings, encoder: Encoder) -> str:
    """It writes what the trained ids spell.

    SentencePiece puts a space before each piece that it encodes alone. A server encodes the whole
    prompt at once, so for such a tokenizer the template has to write those spaces.
    """
    vocabulary, spaced = encoder.vocabulary, encoder.ids("a") == encoder.ids(" a")

    def value(name: str, strip: bool) -> str:
        if name in ("bos", "eos"):
            return literal(vocabulary.token(f"{name}_token"))
        found = "(message['content'] or '')" if name == "content" else _column(name)
        return f"({found} | trim)" if strip else found

    def written(piece: Piece) -> str:
        spelled = vocabulary.spell(piece.ids).decode(errors="replace") if piece.ids else ""
        parts = [literal(spelled)] * bool(spelled)
        for text, name in piece.placeholders():
            parts += [literal(text)] * bool(text) + ([value(name, piece.strip)] if name else [])
        expression = " ~ ".join(parts) or "''"
        if not spaced:
            return f"{{{{- {expression} }}}}\n"
        opens = statement("set chunk.opens = true")
        if piece.ids:
            return f"{{{{- {expression} }}}}\n{opens}"
        if piece.text.startswith(("{bos}", "{eos}", *vocabulary.info.added)):
            return f"{{{{- {expression} }}}}\n{statement('set chunk.opens = false')}"
        return opens * (not piece.joined) + statement(f"set text = {expression}") + _SPACED

    def lines(pieces: Iterable[Piece]) -> str:
        return "".join(_conditional(piece, written(piece)) for piece in pieces)

    start = vocabulary.info.start_ids if layout.bos else []
    columns = bool(layout.columns())
    refusal = "{{- raise_exception('The model was trained without system messages.') }}\n"
    return "".join(
        [
            _LAST_QUESTION * columns,
            statement("set chunk = namespace(opens=true)") * spaced,
            written(Piece(ids=tuple(start))) if start else "",
            statement("for message in messages"),
            statement(_OWN_ROW) * columns,
            when("message['role'] in ['system', 'developer']", lines(layout.system) or refusal),
            when("message['role'] == 'user'", lines(layout.user)),
            when("message['role'] == 'assistant'", lines(layout.assistant)),
            statement("endfor"),
            statement("set row = given") * columns,
            when("add_generation_prompt", lines(generation_prompt(layout))),
        ]
    )


def _column(name: str) -> str:
    return f"(row.get({literal(name.removeprefix(COLUMN_PREFIX))}, '') | string)"


def _conditional(piece: Piece, lines: str) -> str:
    if piece.when:
        lines = when(f"{_column(piece.when)} | trim", lines)
    return when(f"not ({_column(piece.unless)} | trim)", lines) if piece.unless else lines
