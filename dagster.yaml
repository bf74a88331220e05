# The settings of the temporary instance that `dagster dev` makes here when DAGSTER_HOME is unset.
telemetry:
  enabled: false
nux:
  enabled: false
