"""JSON Schemas (draft 7) of the types that methods take and return."""

import inspect
from collections.abc import Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import attrs

from ..base.codec import converter

Json = dict[str, Any]

_SCALARS: dict[object, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
}


class Schemas:
    """A record is described once, in `records`, and is referred to by its name."""

    def __init__(self) -> None:
        self.kinds: dict[str, type] = {}
        self.records: dict[str, Json] = {}

    def of(self, kind: Any) -> Json:
        origin, arguments = get_origin(kind), get_args(kind)
        if origin is Annotated:
            return self.of(arguments[0])
        if origin is Literal:
            return {"type": "string", "enum": list(arguments)}
        if origin in (Union, UnionType):
            return {"anyOf": [self.of(one) for one in arguments]}
        if origin in (tuple, Sequence):
            return {"type": "array", "items": self.of(arguments[0])}
        if origin is dict:
            return {"type": "object", "additionalProperties": self.of(arguments[1])}
        if attrs.has(kind):
            return self._reference_to(kind)
        return {} if kind is Any else {"type": _SCALARS[kind]}

    def of_field(self, field: "attrs.Attribute[Any]") -> Json:
        """With the value that it has if it is left out."""
        schema = self.of(field.type)
        default: Any = field.default
        if is_required(field) or "$ref" in schema:  # a reference can have nothing beside it
            return schema
        value = default.factory() if hasattr(default, "factory") else default
        return schema | {"default": converter.unstructure(value)}

    def _reference_to(self, kind: type) -> Json:
        name = kind.__name__
        if name not in self.kinds:
            self.kinds[name] = kind
            fields = fields_of(kind)
            self.records[name] = {
                "title": name,
                **({"description": description_of(kind)} if kind.__doc__ else {}),
                "type": "object",
                "properties": {field.name: self.of_field(field) for field in fields},
                "required": [field.name for field in fields if is_required(field)],
            }
        assert self.kinds[name] is kind, f"Two records are named {name}."
        return {"$ref": f"#/components/schemas/{name}"}


def fields_of(kind: type[Any]) -> "tuple[attrs.Attribute[Any], ...]":
    return attrs.fields(attrs.resolve_types(kind))


def is_required(field: "attrs.Attribute[Any]") -> bool:
    return field.default is attrs.NOTHING


def description_of(kind: type) -> str:
    return inspect.cleandoc(kind.__doc__ or "")
