"""The settings of refreshes and alerts. They change no build."""

from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, NonNegativeFloat, PositiveInt, SecretStr, field_validator

from dataprep_assets.recipe.base import OneOrMore, Settings


class Refresh(Settings):
    """When `dataprep ui` rebuilds by itself."""

    cron: str | None = None
    """A cron schedule."""
    timezone: str = "UTC"
    """The schedule's time zone."""
    watch: bool = False
    """Rebuild when a file or a setting changes."""
    interval_seconds: PositiveInt = 30
    """How often to look for changes, and to retry alerts."""
    settle_seconds: NonNegativeFloat = 10
    """How long a file must rest before it counts as written."""
    max_age_hours: Annotated[float, Field(ge=0.02, le=1e6)] | None = None
    """Alert, and fail Dagster's freshness policy, when the set was last made longer ago."""

    @property
    def is_on(self) -> bool:
        return bool(self.cron or self.watch)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("unknown time zone; write one like Europe/Oslo") from None
        return name


class Alerts(Settings):
    """Where failed checks and failed runs are reported."""

    urls: OneOrMore[SecretStr] = ()
    """Apprise URLs. They are never recorded."""
    level: Literal["warn", "fail"] = "fail"
    """The least severe result that is sent."""
    ui_url: str = "http://127.0.0.1:3000"
    """Where links point. Unless it is set, they lead to a `dataprep ui` that is running."""
