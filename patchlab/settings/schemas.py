"""JSON Schemas of the settings files, made from the models that read them."""

from typing import Any

import msgspec

from patchlab.settings.values import Parsed


def schema_of(model: type) -> dict[str, Any]:
    def by_parser(kind: type) -> dict[str, Any]:
        assert issubclass(kind, Parsed)
        return {"type": ["string", "number"]}

    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **msgspec.json.schema(model, schema_hook=by_parser),
    }
