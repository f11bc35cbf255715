"""The table of methods, as an OpenRPC document."""

from functools import cache
from typing import Any

from attrs import frozen

from ....storage.store import Store
from ...base.error_numbers import REFUSED, STANDARD_NUMBERS
from ...base.version import VERSION
from ..caller import Caller
from ..schemas import Json, Schemas, description_of, fields_of, is_required
from .call import TABLE, Call, Done, Keyed, Query, method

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


@method("rpc.discover", also=["viewer", "enrol", "host"])
class Discover(Query[OpenRpc]):
    """Describes every method, with its parameters, result and errors, for tools to read."""

    def may_be_slow(self) -> bool:
        return True

    def read(self, store: Store, caller: Caller) -> OpenRpc:
        return describe()


@cache
def describe() -> OpenRpc:
    schemas = Schemas()
    methods = [_method(TABLE[name], schemas) for name in sorted(TABLE)]
    methods.append(_cancel(schemas))
    errors = {name: {"code": code, "message": text} for name, (code, text) in _ERRORS.items()}
    return OpenRpc(
        "1.3.2",
        {"title": "moot", "version": VERSION, "description": _SUMMARY},
        tuple(methods),
        {"schemas": dict(sorted(schemas.records.items())), "errors": errors},
    )


def _method(kind: type[Call[Any]], schemas: Schemas) -> Json:
    params: list[Json] = []
    # OpenRPC wants the required ones first.
    for field in sorted(fields_of(kind), key=lambda field: (not is_required(field), field.kw_only)):
        param = {"name": field.name, "required": is_required(field)}
        note = _COMMON_PARAMETERS.get(field.name)
        params.append(
            param | {"schema": schemas.of_field(field)} | ({"description": note} if note else {})
        )
    return _entry(kind.method, description_of(kind), params, schemas.of(kind.result)) | {
        "x-roles": sorted(kind.roles),
        "x-writes": issubclass(kind, Keyed),
        "x-waits": kind.lingers,
    }


def _cancel(schemas: Schemas) -> Json:
    """It belongs to a connection, so it is not in the table."""
    id = {"name": "id", "required": True, "schema": schemas.of(int | str)}
    description = "Ends a waiting call of this connection, and frees any mail in its answer."
    return _entry("call.cancel", description, [id], schemas.of(Done))


def _entry(name: str, description: str, params: list[Json], result: Json) -> Json:
    return {
        "name": name,
        "description": description,
        "paramStructure": "by-name",
        "params": params,
        "result": {"name": "result", "schema": result},
        "errors": [{"$ref": f"#/components/errors/{error}"} for error in _ERRORS],
    }
