"""The pipeline as Dagster assets, checks, schedules and sensors. No data logic lives here."""
