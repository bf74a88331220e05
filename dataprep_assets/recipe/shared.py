"""Settings that a recipe gives for all its sources, and that a source may give for itself."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    JsonValue,
    NonNegativeInt,
    SecretStr,
    field_serializer,
    model_validator,
)

from dataprep_assets.recipe.base import Column, OneOrMore, Pattern, Rate, Settings
from dataprep_assets.recipe.layouts import LayoutChoice
from dataprep_assets.recipe.ranges import Range
from dataprep_assets.screening.model import Screen
from dataprep_assets.screening.sensitive_values import SENSITIVE, mask, sensitive_spans
from dataprep_assets.screening.unescaping import PlainText


class Train(Settings):
    """Which text the loss falls on."""

    turns: Literal["each", "last", "everything"] = "each"
    """Each turn of the chosen roles, only the last one, or all text with its headers."""
    roles: OneOrMore[Literal["system", "developer", "user", "assistant", "tool"]] = ("assistant",)
    """The roles whose turns are trained."""
    terminators: Literal["turn", "all", "last", "none"] = "turn"
    """Train the terminator of each trained turn, of all turns, of the last trained, or none."""
    close_last_turn: bool = True
    """Append the terminator where the template writes it only before another turn (GLM)."""


class Thresholds(Settings):
    """A rate above a threshold trips it. A threshold left out keeps its default."""

    warn: Rate | None = None
    """Warn above this rate."""
    fail: Rate | None = None
    """Block the build above this rate."""


class Checks(Settings):
    """Thresholds of the checks that measure a rate."""

    truncation_rate: Thresholds = Thresholds(warn=0.01, fail=0.1)
    """Rows longer than `max_length`."""
    empty_labels: Thresholds = Thresholds(warn=0, fail=0.05)
    """Rows with nothing to train on."""
    rejected_rows: Thresholds = Thresholds(warn=0, fail=0.05)
    """Malformed rows, and rows that the template or tokenizer cannot express."""
    unusable_exchanges: Thresholds = Thresholds(warn=0, fail=1)
    """Logged exchanges that were cut off, filtered or failed, or that a chat cannot hold."""
    contamination_rate: Thresholds = Thresholds(warn=0, fail=0.25)
    """Rows that overlap an evaluation file."""
    length_bias: Thresholds = Thresholds(warn=0.9, fail=1)
    """Preference pairs whose chosen answer is the longer one."""
    exportable_rows: Thresholds = Thresholds(warn=0, fail=0.05)
    """Rows that the `openai` or `gemini` export cannot express."""
    drift: Thresholds = Thresholds(warn=0.2)
    """A source's [change](checks.md#drift) since the last build. Losing most of its rows fails."""
    secrets: Thresholds = Thresholds(warn=0)
    """Rows with a key, a token or a password that are kept, or dropped by `auto`."""
    personal_data: Thresholds = Thresholds(warn=0)
    """Rows with personal data that are kept, or dropped by `auto`."""
    garbled_text: Thresholds = Thresholds(warn=0)
    """Rows that are kept with garbled text."""
    repetition: Thresholds = Thresholds(warn=0)
    """Rows that are kept with a loop or an echo."""
    boilerplate: Thresholds = Thresholds(warn=0)
    """Rows that are kept with a model's stock phrase."""
    tool_schema: Thresholds = Thresholds(warn=0)
    """Rows that are kept with a call that does not fit their tools."""


class Screens(Settings):
    """What happens to a row in which a screen finds something."""

    secrets: Literal["auto", "skip", "flag", "drop", "redact"] = "auto"
    """Keys, tokens and credentials in URLs. `auto` drops, but stops the run past 5% of rows."""
    personal_data: Literal["auto", "skip", "flag", "drop", "redact"] = "auto"
    """E-mail and IP addresses, and phone, card, IBAN and US social security numbers."""
    garbled_text: Literal["skip", "flag", "drop"] = "flag"
    """Mojibake, control characters, a message that is `None`, and unbalanced think tags."""
    repetition: Literal["skip", "flag", "drop"] = "flag"
    """An answer that loops, or that is its prompt."""
    boilerplate: Literal["skip", "flag", "drop"] = "flag"
    """Stock refusals and disclaimers, another model's name, and knowledge cut-offs."""
    tool_schema: Literal["skip", "flag", "drop"] = "flag"
    """A call to an undeclared tool, or arguments that break its JSON Schema."""
    allow: OneOrMore[SecretStr] = ()
    """Values that are meant to be trained. A source's add to the recipe's."""

    @field_serializer("allow", when_used="json")
    def _without_secrets(self, allow: tuple[SecretStr, ...]) -> list[str]:
        shown = self.shown
        return [text if (text := each.get_secret_value()) in shown else str(each) for each in allow]

    @property
    def actions(self) -> dict[str, str]:
        """What each screen does to a row, with `auto` as `drop`."""
        stated = {screen.value: getattr(self, screen) for screen in Screen}
        return {screen: "drop" if action == "auto" else action for screen, action in stated.items()}

    @property
    def dropping(self) -> list[str]:
        return [screen for screen, action in self.actions.items() if action == "drop"]

    @property
    def redacted(self) -> list[str]:
        return [screen for screen, action in self.actions.items() if action == "redact"]

    @property
    def masked(self) -> list[str]:
        """The screens whose values are hidden wherever a row's text is shown."""
        trained = self.personal_data in ("skip", "flag")
        return ["secrets"] if trained else ["personal_data", "secrets"]

    @property
    def allowed(self) -> frozenset[str]:
        """Each entry of `allow`, and each value inside one, such as a URL's password."""
        texts = [PlainText(each.get_secret_value()).text for each in self.allow]
        inner = (text[start:end] for text in texts for start, end, _ in sensitive_spans(text))
        return frozenset((*texts, *inner))

    @property
    def shown(self) -> frozenset[str]:
        """The allowed values that are personal data and nothing else. Others may be secrets."""
        kinds = [f"[{detector.kind.upper()}]" for detector in SENSITIVE[Screen.PERSONAL_DATA]]
        return frozenset(text for text in self.allowed if mask(text) in kinds)


def _for_every_screen(value: object) -> object:
    if value == "redact":
        raise ValueError("only `secrets` and `personal_data` can be redacted, so name them")
    return dict.fromkeys(map(str, Screen), value) if value in ("skip", "flag", "drop") else value


class Bounds(Settings):
    """An inclusive range."""

    min: NonNegativeInt = 0
    """The least that is kept."""
    max: NonNegativeInt | None = None
    """The most that is kept."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max is not None and self.max < self.min:
            raise ValueError("`max` is below `min`")
        return self


def _not_a_mapping(value: JsonValue) -> JsonValue:
    if isinstance(value, dict):
        raise ValueError("a mapping matches no row. List the values, or name one by a dotted path")
    return value


FilterValue = Annotated[JsonValue, AfterValidator(_not_a_mapping)]


class Filters(Settings):
    """Rows to leave out on purpose."""

    tokens: Bounds | None = None
    """Bounds on an example's tokens, after cutting."""
    trained_tokens: Bounds | None = None
    """Bounds on an example's trained tokens."""
    turns: Bounds | None = None
    """Bounds on a row's assistant turns."""
    images: Bounds | None = None
    """Bounds on a row's images. `{max: 0}` leaves out every row that has one."""
    include: dict[Column, OneOrMore[FilterValue]] = {}
    """Keep only rows whose column holds one of these values. `null` keeps those that lack it."""
    exclude: dict[Column, OneOrMore[FilterValue]] = {}
    """Drop a row whose column holds one of these values."""
    where: dict[Column, Range] = {}
    """Keep only rows whose column holds a number or a date in this range."""
    exclude_from: dict[Column, str] = {}
    """Drop a row whose column holds a line of this text file, and have `gc` erase its traces."""
    keep_matching: OneOrMore[Pattern] = ()
    """Keep only rows in which a message matches one of these regular expressions."""
    drop_matching: OneOrMore[Pattern] = ()
    """Drop rows in which a message matches one of these regular expressions."""
    function: str | None = None
    """Your `module:function`. Given a row, it says whether to keep it."""

    def columns(self) -> set[str]:
        """The columns that they look at."""
        return {*self.include, *self.exclude, *self.where, *self.exclude_from}


class Labelling(Settings):
    """How conversations become trained tokens."""

    chat_template: str | None = None
    """A Jinja file, `chatml` or `llama3`. By default, the tokenizer's own template."""
    template_arguments: dict[str, JsonValue] = {}
    """Variables for the template, such as `enable_thinking`."""
    template_date: date = date(2026, 1, 1)
    """The date that a template sees as today."""
    layout: LayoutChoice = None
    """`chat_template` (the default), `plain`, `alpaca`, `vicuna`, or a mapping of pieces."""
    system_prompt: str | None = None
    """The system message of rows that have none."""
    train: Train = Train()
    """Which text the loss falls on."""
    rewritten_history: Literal["split", "last", "reject"] = "split"
    """Where the template strips earlier reasoning: an example per turn, the last only, or none."""
    special_tokens_in_text: Literal["text", "keep", "reject"] = "text"
    """What a special token spelled inside a message becomes."""
    overlength: Literal["drop", "truncate", "fail"] = "drop"
    """What happens to a row longer than `max_length`."""
    truncate: Literal["keep_start", "keep_end", "drop_turns", "share_fields"] = "keep_start"
    """How `overlength: truncate` cuts."""
    window_overlap: NonNegativeInt = 0
    """Tokens that consecutive windows of raw text share."""


class Shared(Labelling):
    """Everything that can stand both at the top of a recipe and in a source."""

    filters: Filters = Filters()
    """Rows to leave out on purpose."""
    screen: Annotated[Screens, BeforeValidator(_for_every_screen)] = Screens()
    """What to do about secrets, personal data and garbage. One action alone is for all screens."""
    split_by: Column | None = None
    """The column whose value keeps rows in one split. By default, the first user message."""
    checks: Checks = Checks()
    """Thresholds of the checks."""
