"""However a reassignment is changed or called off, the patch names only who was meant."""

import pytest

from tests.support.owners import FILE, person
from tests.support.work import code_of


@pytest.fixture
def act(registry):
    for name in ("old", "first", "second"):
        person(name)
    registry.push({"db/a": ""})
    registry.import_("/db/ @old\n")

    def act(owner, verb, **body):
        return registry.chief.post(
            f"owner-rows/{registry.row(owner, '/db/')['id']}/{verb}/", **body
        )

    assert act("old", "reassign", successor="first").status_code < 300
    return act


def written(registry):
    return [line[1:] for line in registry.patch()["diff"].splitlines() if line.startswith("+/")]


def test_a_reassignment_is_changed_and_called_off(registry, plain, act):
    act("old", "reassign", successor="second")
    assert written(registry) == ["/db/ @second"]
    act("old", "confirm")
    assert (written(registry), registry.owning("proposed")) == ([], [])

    act("old", "reassign", successor="first")
    act("first", "reassign", successor="second")
    assert registry.row("old", "/db/")["successor"] == "second"
    act("second", "reassign", successor="old")
    assert (written(registry), registry.owning("proposed")) == ([], [])

    registry.post(
        "owner-rows/", area=registry.row("old", "/db/")["area"], maintainer="first", role="reviewer"
    )
    act("old", "reassign", successor="first")
    act("old", "reassign", successor="second")
    kept = registry.row("first", "/db/")
    assert (kept["role"], kept["state"]) == ("reviewer", "active")

    registry.post("repositories/plain/owners-patch/")
    assert code_of(act("old", "reassign", successor="first")) == (409, "not_ended")
    registry.world.settle()
    assert plain.show(FILE).strip() == b"/db/ @second"


def test_a_retired_owners_row_gets_one_successor(registry, act):
    act("old", "confirm")
    registry.post("maintainers/old/retire/", reason="Left", force=True)
    act("old", "reassign", successor="first")
    act("old", "reassign", successor="second")
    assert written(registry) == ["/db/ @second"]

    registry.land_patch()
    assert code_of(act("old", "reassign", successor="first")) == (409, "already_ended")


def test_what_confirming_would_not_mend_is_refused(registry):
    person("old")
    registry.push({"db/a": ""})
    registry.import_("/db/ @ghost\n/dead/ @old\n")
    registry.sweep()

    answers = [registry.chief.post(f"owner-rows/{row['id']}/confirm/") for row in registry.rows()]

    assert [code_of(answer) for answer in answers] == [(409, "wrong_state")] * 2
    assert "@ghost is no maintainer" in answers[0].json()["detail"]
    assert "/dead/" in answers[1].json()["detail"]
