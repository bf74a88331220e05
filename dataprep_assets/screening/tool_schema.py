"""The `tool_schema` screen: calls to tools that a row does not declare, or with wrong arguments."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np
import orjson

from dataprep_assets.screening.model import TextPlace, compiled
from dataprep_assets.screening.sensitive_values import PLACEHOLDER
from dataprep_assets.screening.texts import Hit, Texts

_TYPES = {
    **{
        name: name for name in ("string", "integer", "number", "boolean", "array", "object", "null")
    },
    **{"str": "string", "int": "integer", "float": "number", "bool": "boolean"},
    **{"list": "array", "tuple": "array", "dict": "object"},
}
_HOLD_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
_NAME_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")


def scan(texts: Texts) -> Iterator[Hit]:
    calls = np.flatnonzero(texts.places == TextPlace.CALLS)
    if not len(calls):
        return
    declared = np.flatnonzero(texts.places == TextPlace.TOOLS)
    tools = dict(zip(texts.rows[declared].tolist(), texts.read(declared), strict=True))
    instructions = defaultdict(list)
    for index in np.flatnonzero(
        np.isin(texts.places, (TextPlace.SYSTEM, TextPlace.PROMPT))
    ).tolist():
        instructions[int(texts.rows[index])].append(index)
    rows = texts.rows[calls].tolist()
    for index, row, text in zip(calls.tolist(), rows, texts.read(calls), strict=True):
        schemas = _schemas(tools.get(row, "[]"))
        for call in _parsed(text):
            if call["name"] in schemas:
                kind = _violation(schemas[call["name"]], call["arguments"])
            else:
                # Without definitions, a row may describe its tools in its prompt.
                described = [] if schemas else texts.read(np.array(instructions[row], np.int64))
                kind = None if any(call["name"] in d for d in described) else "undeclared_tool"
            if kind:
                yield Hit(index, kind)


def _parsed(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:  # It knows no NaN, and Python writes one.
        return json.loads(text)


@lru_cache(maxsize=64)
def _schemas(tools: str) -> dict[str, Any]:
    functions = (tool.get("function", tool) for tool in _parsed(tools))
    return {f.get("name"): f.get("parameters", f.get("input_schema")) for f in functions}


def _violation(schema: Any, arguments: Any) -> str | None:
    validator = _validator(orjson.dumps(schema))
    if validator is None:
        return "invalid_schema"
    if validator.is_valid(arguments):
        return None
    for error in validator.iter_errors(arguments):
        if error.schema_path[-1:] == ["required"]:
            return "missing_argument"
        # A placeholder has neither the type nor the pattern of the value that it replaced.
        if not (isinstance(error.instance, str) and compiled(PLACEHOLDER).search(error.instance)):
            return "invalid_argument"
    return None


@lru_cache(maxsize=4096)
def _validator(text: bytes) -> Any:
    import jsonschema_rs

    schema = orjson.loads(text) or {}
    if isinstance(schema, dict) and all(isinstance(value, dict) for value in schema.values()):
        # xLAM lists the parameters with no object around them.
        schema = schema if "properties" in schema else {"properties": schema}
    try:
        return jsonschema_rs.validator_for(
            _standard(schema), validate_formats=False, retriever=_never_fetch
        )
    except (ValueError, jsonschema_rs.ReferencingError):
        return None


def _never_fetch(address: str) -> NoReturn:
    raise ValueError("a schema in the data may not refer to a file or a server")


def _standard(schema: Any) -> Any:
    """JSON Schema for the dialects of tool sets: `STRING`, `List[int]`, `nullable`."""
    if isinstance(schema, list):
        return [_standard(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: _standard(v) if key in _HOLD_SCHEMAS else v for key, v in schema.items()}
    for key in _NAME_SCHEMAS:
        if isinstance(schema.get(key), dict):
            result[key] = {name: _standard(each) for name, each in schema[key].items()}
    if isinstance(name := result.get("type"), str):
        del result["type"]
        if known := _TYPES.get(compiled(r"[\[, ]").split(name.lower())[0]):
            result["type"] = (
                [known, "null"] if schema.get("nullable") and known != "null" else known
            )
    if not isinstance(result.get("required"), list):
        result.pop("required", None)
    return {key: value for key, value in result.items() if value is not None or key == "const"}
