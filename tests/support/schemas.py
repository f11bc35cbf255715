"""Holds real calls to what `rpc.discover` says of them."""

from functools import cache

from jsonschema import Draft7Validator

from moot.actors.api.methods.openrpc import describe

_checked = set()


def check_against_the_description(method, params, result):
    """Only a call's first result is checked, since the validator is slow over long ones."""
    if (call := (method, repr(params))) not in _checked:
        _checked.add(call)
        _validator_of(method).validate({"params": params, "result": result})


@cache
def _validator_of(method):
    """Unlike the document, it lets no key through that is not described."""
    [entry] = [entry for entry in describe().methods if entry["name"] == method]
    closed = {"additionalProperties": False}
    params = {
        "properties": {param["name"]: param["schema"] for param in entry["params"]},
        "required": [param["name"] for param in entry["params"] if param["required"]],
    }
    records = {name: record | closed for name, record in describe().components["schemas"].items()}
    return Draft7Validator(
        {
            "properties": {"params": params | closed, "result": entry["result"]["schema"]},
            "components": {"schemas": records},
        }
    )
