# `dagster dev -w workspace.yaml` loads the recipe that DATAPREP_RECIPE names, or the example.
load_from:
  - python_module:
      module_name: dataprep_assets.definitions
      location_name: dataprep
