"""The table of methods, as an OpenRPC document."""

import inspect
from collections.abc import Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import attrs
from attrs import frozen

from ....storage.errors import REFUSED, STANDARD_NUMBERS
from ....storage.store import Store
from ...base.codec import converter
from ...base.version import VERSION
from ..caller import Caller
from .base import TABLE, Call, Done, Keyed, Query, method

Json = dict[str, Any]

_SCALARS: dict[object, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
}


class Schemas:
    """A builder of JSON schemas. Each record is described once, in `records`, under its name."""

    def __init__(self) -> None:
        self.kinds: dict[str, type] = {}
        self.records: dict[str, Json] = {}

    def of(self, kind: Any) -> Json:
        """Return the JSON Schema of a Python type."""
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
        """Return a field's schema, with its default."""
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


_SUMMARY = """\
Durable messaging for fleets of AI agents. Connect by WebSocket or POST to `/v1`, with
`Authorization: Bearer TOKEN`. An error's `data.code` is a slug that names its cause. A key that
has its default is left out of a result, and a result may gain keys."""

_ERRORS = {
    "invalid": (STANDARD_NUMBERS["invalid"], "A parameter is missing, unknown or wrong."),
    "refused": (REFUSED, "The call was refused, or could not be stored. `data.code` says why."),
    "internal": (STANDARD_NUMBERS["internal"], "moot hit a bug of its own."),
}

_COMMON_PARAMETERS = {
    "key": "A repeat with the same key gets the first result, and changes nothing.",
    "timeout": "In seconds.",
}


@frozen
class OpenRpc:
    """An OpenRPC document. A method's `x-roles` are those that may call it."""

    openrpc: str
    info: dict[str, str]
    methods: tuple[dict[str, Any], ...]
    components: dict[str, Any]


@method("rpc.discover", also=["viewer", "enrol", "host"], slow=True)
class Discover(Query[OpenRpc]):
    """Describes every method, with its parameters, result and errors, for tools to read."""

    def read(self, store: Store, caller: Caller) -> OpenRpc:
        return describe()


@cache
def describe() -> OpenRpc:
    schemas = Schemas()
    methods = [_describe_method(TABLE[name], schemas) for name in sorted(TABLE)]
    methods.append(_describe_cancel(schemas))
    errors = {name: {"code": code, "message": text} for name, (code, text) in _ERRORS.items()}
    info = {"title": "moot", "version": VERSION, "description": _SUMMARY}
    components = {"schemas": dict(sorted(schemas.records.items())), "errors": errors}
    return OpenRpc("1.3.2", info, tuple(methods), components)


def _describe_method(kind: type[Call[Any]], schemas: Schemas) -> Json:
    params: list[Json] = []
    # OpenRPC wants the required ones first.
    for field in sorted(fields_of(kind), key=lambda field: (not is_required(field), field.kw_only)):
        schema = schemas.of_field(field)
        params.append({"name": field.name, "required": is_required(field), "schema": schema})
        if note := _COMMON_PARAMETERS.get(field.name):
            params[-1]["description"] = note
    return _method_object(kind.method, description_of(kind), params, schemas.of(kind.result)) | {
        "x-roles": sorted(kind.roles),
        "x-writes": issubclass(kind, Keyed),
        "x-waits": kind.may_block,
    }


def _describe_cancel(schemas: Schemas) -> Json:
    """Describe `call.cancel`, which belongs to a connection and so is not in the table."""
    id = {"name": "id", "required": True, "schema": schemas.of(int | str)}
    description = "Ends a waiting call of this connection, and frees any mail in its answer."
    return _method_object("call.cancel", description, [id], schemas.of(Done))


def _method_object(name: str, description: str, params: list[Json], result: Json) -> Json:
    return {
        "name": name,
        "description": description,
        "paramStructure": "by-name",
        "params": params,
        "result": {"name": "result", "schema": result},
        "errors": [{"$ref": f"#/components/errors/{error}"} for error in _ERRORS],
    }
