"""Writes the JSON Schemas that editors apply to stack and suites files."""

import json

from pydantic.json_schema import GenerateJsonSchema

from testbed.ci.suites import Suites
from testbed.config.settings import Settings
from testbed.core.home import PROJECT


def _own_defaults(schema):
    """A duration is kept in seconds, but written with a unit."""
    for field in schema["properties"].values():
        if field.get("type") == "string" and isinstance(field.get("default"), int):
            seconds = field["default"]
            field["default"] = f"{seconds // 3600}h" if seconds % 3600 == 0 else f"{seconds // 60}m"
    return schema


def schemas():
    settings = _own_defaults(Settings.model_json_schema())
    config = {
        "type": "object",
        "properties": {f"testbed:{name}": field for name, field in settings["properties"].items()},
        "patternProperties": {"^pulumi:": {}},
        "additionalProperties": False,
    }
    head = {"$schema": GenerateJsonSchema.schema_dialect}
    stack = {"title": "A testbed stack", "type": "object", "properties": {"config": config}, "$defs": settings["$defs"]}
    return {"stack": head | stack, "suites": head | Suites.model_json_schema()}


if __name__ == "__main__":
    for name, schema in schemas().items():
        (PROJECT / "schemas" / f"{name}.json").write_text(json.dumps(schema, indent=2) + "\n")
