"""The typed client says of the API only what its OpenAPI document says."""

import inspect
import json
import re
import typing

import httpx
import pytest
from drf_spectacular.generators import SchemaGenerator
from typer.testing import CliRunner
from typing_extensions import is_typeddict

import factoryops
from factoryops import agent
from factoryops.cli.app import app
from factoryops.sdk import Api
from factoryops.sdk.base import Resource

# What stands for each argument that cannot be the number 1.
ARGUMENTS = {"forge": {"kind": "gitea", "secret": "x"}, "seconds": 0}


@pytest.fixture
def requests(monkeypatch):
    """Every request is recorded, and answered without a network."""
    recorded = []

    def answer(_transport, request):
        recorded.append(request)
        ended = {"ended_at": 1, "state": "landed"}
        return httpx.Response(200, json={"results": [], "next": None, "checks": [], **ended})

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", answer)
    return recorded


def methods_of(api):
    for resource in vars(api).values():
        if isinstance(resource, Resource):
            methods = inspect.getmembers(resource, inspect.ismethod)
            yield from (method for name, method in methods if not name.startswith("_"))


def call(method):
    parameters = inspect.signature(method).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD]
    method(**{name: ARGUMENTS.get(name, "1") for name in names})


@pytest.fixture(scope="module")
def document():
    return SchemaGenerator().get_schema(public=True)


def resolved(document, schema):
    schema = schema.get("allOf", [schema])[0]
    name = schema.get("$ref", "").rpartition("/")[2]
    return document["components"]["schemas"][name] if name else schema


def body_of(document, message):
    content = message.get("content", {}).get("application/json", {})
    return resolved(document, content.get("schema", {}))


def unknown_fields(document, hint, schema):
    """The fields that a type names and the schema lacks. An undescribed object may have any."""
    schema = resolved(document, schema)
    if typing.get_origin(hint) is list and "results" in schema.get("properties", ()):
        schema = schema["properties"]["results"]
    if typing.get_origin(hint) is list:
        schema = schema.get("items", {})
    if is_typeddict(typing.get_origin(hint)):
        schema = schema["properties"]["results"]["items"]
    for argument in typing.get_args(hint):
        yield from unknown_fields(document, argument, schema)
    if is_typeddict(hint) and (properties := schema.get("properties")):
        for name, inner in typing.get_type_hints(hint).items():
            if name in properties:
                yield from unknown_fields(document, inner, properties[name])
            else:
                yield f"{hint.__name__}.{name}"


def test_every_method_uses_a_route_and_fields_that_exist(document, requests):
    paths = {re.sub(r"{\w+}", "1", path): verbs for path, verbs in document["paths"].items()}
    unknown, checked = [], 0
    with Api("http://localhost", "token") as api:
        for method in methods_of(api):
            call(method)
            last = requests.pop()
            route, sent = last.url.path, {*last.url.params, *json.loads(last.content or "{}")}
            operation = paths[route][last.method.lower()]
            request = body_of(document, operation.get("requestBody", {}))
            query = {parameter["name"] for parameter in operation.get("parameters", ())}
            unknown += [
                f"{route}?{name}" for name in sent - query - {*request.get("properties", ())}
            ]
            unknown += [f"{route} needs {name}" for name in {*request.get("required", ())} - sent]
            answer = body_of(document, operation["responses"][min(operation["responses"])])
            unknown += unknown_fields(document, typing.get_type_hints(method)["return"], answer)
            checked += 1

    assert unknown == []
    assert checked > 60


def test_the_agent_module_keeps_its_names():
    types = {"Reason", "Allocation", "Entry", "Claim", "Renewal", "Receipt", "Standing"}

    assert all(is_typeddict(getattr(agent, name)) for name in {*types, "Reservation", "Log"})
    assert issubclass(agent.Agent, Api)


def test_the_version_needs_no_server():
    done = CliRunner().invoke(app, ["--version"])

    assert (done.exit_code, done.stdout) == (0, f"factoryops {factoryops.__version__}\n")
