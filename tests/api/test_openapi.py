"""The API does what its OpenAPI document says."""

from django.core.management import call_command

from factoryops.examples import REQUESTS
from tests.api.test_access import filled  # noqa: F401


def test_the_document_is_valid(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", file=tmp_path / "schema.yml")
    assert "/api/v1/entries/{id}/retry/" in (tmp_path / "schema.yml").read_text()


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
