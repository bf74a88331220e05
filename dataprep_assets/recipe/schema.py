"""The recipe's JSON Schema, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from dataprep_assets.recipe.model import Recipe


class _WithShorthands(GenerateJsonSchema):
    """A list may be written as its one item, and some mappings as one string."""

    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        full = super().function_before_schema(schema)
        if "properties" in full:  # A model's own validator, which accepts no other form.
            return full
        return {
            "anyOf": [full, full["items"] if full.get("type") == "array" else {"type": "string"}]
        }

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def recipe_schema() -> dict[str, Any]:
    schema = Recipe.model_json_schema(schema_generator=_WithShorthands)
    return {"$schema": _WithShorthands.schema_dialect, **schema}
