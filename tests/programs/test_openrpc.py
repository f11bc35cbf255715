"""`rpc.discover` against OpenRPC's own meta-schema."""

import json

import pytest
from jsonschema import Draft7Validator
from referencing import Registry
from referencing.jsonschema import DRAFT7

from moot.actors.api.methods import TABLE
from moot.gateway.protocol.websocket import CANCEL

from .tools import output_of

_PRINT_BOTH = """console.log(JSON.stringify([
    require("@open-rpc/meta-schema").openrpcDocument,
    require("@json-schema-tools/meta-schema").jsonSchema,
]))"""


@pytest.fixture(scope="module")
def validator(node_modules):
    """OpenRPC's schema refers to one of JSON Schema by its URL, which is never fetched."""
    openrpc, json_schema = json.loads(output_of("node", "-e", _PRINT_BOTH, cwd=node_modules.parent))
    url, resource = json_schema["$id"].rstrip("/"), DRAFT7.create_resource(json_schema)
    registry = Registry().with_resources([(url, resource), (f"{url}/", resource)])
    return Draft7Validator(openrpc, registry=registry)


async def test_the_document_is_valid_and_a_flaw_would_be_found(runtime, validator):
    document = await runtime.call("rpc.discover")
    validator.validate(document)
    document["components"]["schemas"]["Message"]["properties"]["seq"]["type"] = "whole number"
    assert not validator.is_valid(document)


async def test_it_keeps_the_rules_that_the_meta_schema_cannot_state(runtime):
    document = await runtime.call("rpc.discover")
    assert sorted(method["name"] for method in document["methods"]) == sorted([*TABLE, CANCEL])
    for method in document["methods"]:
        required = [param["required"] for param in method["params"]]
        assert method["description"]
        assert required == sorted(required, reverse=True)

    def resolve(node):
        if "$ref" in node:
            _, _, section, name = node["$ref"].split("/")
            assert name in document["components"][section]
        return node

    json.loads(json.dumps(document), object_hook=resolve)
