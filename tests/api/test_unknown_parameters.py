import re

import pytest

from factoryops.client import Client
from factoryops.errors import ServerWarning
from tests.support.world import Caller


def test_an_unknown_query_parameter_is_named_and_no_documented_one_is(world, filled, live_server):
    misspelt = world.agent.get("entries/", stat="landed", limit=5, **{'a"\r\né': "1"})

    assert len(misspelt.json()["results"]) == 1
    assert misspelt["Warning"] == (
        "299 - \"The unknown query parameter 'stat' was ignored. Did you mean 'state'?\", "
        "299 - \"The unknown query parameter 'a%22%0D%0A%C3%A9' was ignored.\""
    )
    with (
        Client(live_server.url, world.agent.secret) as client,
        pytest.warns(ServerWarning, match="'repo' was ignored"),
    ):
        client.get("queues/", repo="plain")

    answered = 0
    for path, methods in world.admin.get("schema/").json()["paths"].items():
        parameters = methods.get("get", {}).get("parameters", [])
        if names := [one["name"] for one in parameters if one["in"] == "query"]:
            values = {"path": "a", "successor": "agent", "state": [], "kind": [], "severity": []}
            given = {name: values.get(name, "") for name in names}
            answer = world.admin.get(filled(path.removeprefix("/api/v1/")), **given)
            answered += answer.status_code == 200
            assert "Warning" not in answer, path
    assert answered > 15


def test_a_token_for_an_unknown_repository_is_made_with_a_warning(world, plain):
    def create(*names, by=world.admin):
        answer = by.post("tokens/?stray", name="early", role="viewer", repositories=names)
        assert (answer.status_code, answer.json()["repositories"]) == (201, sorted(names))
        *own, of_the_query = re.findall(r'299 - "([^"]*)"', answer["Warning"])
        assert "'stray'" in of_the_query
        return own

    world.register(plain)

    assert create("plian", by=Caller("limited", "admin", ["plian"])) == []
    assert create("plain") == []
    assert create("plain", "plian") == [
        "There is no repository 'plian'. Did you mean 'plain'? "
        "The token reaches it only once one of that name is registered."
    ]
    assert create('a"\nb\u20ac')[0].startswith("There is no repository 'a%22%5Cnb%E2%82%AC'.")
