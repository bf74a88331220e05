"""`dataprep schema`."""


def command() -> None:
    """Print the recipe's JSON Schema, for completion and checks in an editor."""
    import json

    from dataprep_assets.recipe.schema import recipe_schema

    print(json.dumps(recipe_schema(), indent=2))
