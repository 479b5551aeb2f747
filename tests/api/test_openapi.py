"""The API does what its OpenAPI document says."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from django.core.management import call_command

from accounts import long_polls
from accounts.models import Event, Token
from factoryops.api_examples import REQUESTS
from registry.models import Repository
from registry.remotes import credentials
from tests.support.routes import POSTS, routes
from tests.support.world import Caller

HOOKS = Path(__file__).parents[1] / "support" / "fuzzing.py"


def test_the_document_is_valid(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", file=tmp_path / "schema.yml")
    assert "/api/v1/entries/{id}/retry/" in (tmp_path / "schema.yml").read_text()


def test_every_route_answers_options(world, filled):
    answers = {route: world.admin.http.options(f"/api/v1/{filled(route)}") for route in POSTS}

    assert [route for route, answer in answers.items() if answer.status_code != 200] == []


def test_each_example_is_a_request_that_works(world, plain):
    with plain.on_main():
        plain.write("migrations/001_start.sql", "")
    plain.file_branch("add-coupons")
    world.projects["shop"], ids = plain, {}

    for route, body in REQUESTS.items():
        kind = route.partition("/")[0]
        local = {"url": str(plain.remote), "work_item": ids.get("work-items")}
        own = {name: local[name] for name in body if name in local and kind != "subscriptions"}
        address = route.format(id=ids.get(kind), name="shop", handle="agent-7")
        answer = world.admin.post(address, route, **body | own)
        assert answer.status_code in (200, 201), (route, answer.json())
        ids.setdefault(kind, answer.json().get("id"))


@pytest.mark.parametrize(
    "effort",
    [
        ["--phases=examples,fuzzing", "--max-examples=4"],
        pytest.param(
            ["--phases=examples,coverage,fuzzing", "--max-examples=40"], marks=pytest.mark.long
        ),
    ],
    ids=["brief", "thorough"],
)
def test_schemathesis_finds_no_5xx_and_no_departure_from_the_document(
    world, plain, filled, live_server, monkeypatch, tmp_path, settings, effort
):
    def no_forge(_transport, _request):
        raise httpx.ConnectError("The test lets nothing out.")

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", no_forge)
    monkeypatch.setattr(credentials, "_SCHEMES", ("file",))
    monkeypatch.setattr(long_polls, "LONGEST_SECONDS", 0)
    settings.FACTORYOPS_REQUESTS_PER_MINUTE = 0
    kinds = {route.partition("/")[0] for route in routes("post") + routes("get") if "{id}" in route}
    known = {
        "ids": {kind: filled(f"{kind}/{{id}}").rpartition("/")[2] for kind in kinds},
        "fields": {"url": str(plain.remote), "repository": "plain", "branch": "docs", "fence": 1},
    }
    known["fields"] |= {"target": "main", "namespace": "migrations", "maintainer": "lead"}
    # An id that it cannot hit by chance, or it would revoke its own token.
    fuzzer = Caller("fuzzer", "admin")
    Token.objects.filter(pk=fuzzer.token.pk).update(id=867_530_912_345)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,"
    checks += "response_headers_conformance,response_schema_conformance"
    argv = [Path(sys.executable).with_name("st"), "run", f"{live_server.url}/api/v1/schema/"]
    argv += [f"--header=Authorization: Bearer {fuzzer.secret}", f"--checks={checks}", *effort]
    argv += ["--seed=1", "--generation-database=none", "--suppress-health-check=all"]
    variables = {"SCHEMATHESIS_HOOKS": str(HOOKS), "KNOWN": json.dumps(known), "no_proxy": "*"}

    # What takes rows away goes last.
    for which in ("exclude", "include"):
        done = subprocess.run(
            [*argv, f"--{which}-path-regex=/(remove|retire|end|cancel)/$"],
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-20_000:] + done.stderr
        print(done.stdout[-1500:])
    assert Event.objects.filter(actor="fuzzer").values("action").distinct().count() >= 15
    world.projects |= dict.fromkeys(Repository.objects.values_list("name", flat=True), plain)
    world.settle()
