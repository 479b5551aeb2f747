"""Parts of a monorepo that cannot break each other."""

import pytest

from queues.landing import claims
from queues.states import Step
from tests.support.suites import RecordedSuite


@pytest.fixture
def suite(plain, tmp_path, monkeypatch):
    suite = RecordedSuite(plain, tmp_path, monkeypatch, "true")
    scopes = {
        name: {
            "paths": [f"./{name}/**"],
            "verify": [suite.recorded(f"! grep -rqsx bad {name}", name)],
        }
        for name in ("web", "api")
    }
    suite.configure(scopes)
    return suite


def ran(suite):
    return [name for _tree, _result, name in suite.runs]


def test_a_change_runs_its_own_scopes_and_a_path_in_none_runs_all(world, plain, suite):
    (web,) = world.land(plain, plain.file_branch("web", "web/page"))
    assert (web["scopes"], ran(suite)) == (["web"], ["web"])

    (shared,) = world.land(plain, plain.file_branch("shared", "tools/build"))

    assert (shared["scopes"], ran(suite)[1:]) == (["api", "web"], ["web", "api"])


def test_a_scope_neither_waits_for_another_nor_is_verified_again_after_it(world, plain, suite):
    (web,) = world.line_up(plain, plain.file_branch("web", "web/page"))
    world.step(web, "verify")
    landing = claims.claim(web, Step.LAND)
    (api,) = world.line_up(plain, plain.file_branch("api", "api/route"))
    world.step(api, "verify")
    assert landing.renew()

    world.pass_time()

    assert (world.outcomes([web, api]), ran(suite)) == (["landed"] * 2, ["web", "api"])
    message = plain.git("log", "-1", "--format=%B", "main", cwd=plain.remote)
    assert message.endswith(f"FactoryOps-Tested: {world.entry(api)['tested_sha']}")


def test_a_slow_scope_holds_up_no_other_but_what_is_in_both(world, plain, suite):
    (web,) = world.line_up(plain, plain.file_branch("web", "web/page"))
    assert claims.claim(web, Step.VERIFY)

    api, both = world.land(plain, plain.file_branch("api", "api/route"), plain.file_branch("both"))

    assert world.outcomes([web, api, both]) == ["verifying", "landed", "verifying"]


@pytest.mark.parametrize(("pushed", "runs"), [("api/route", 1), ("web/other", 2), ("shared", 2)])
def test_a_change_is_carried_only_over_other_scopes(world, plain, suite, pushed, runs):
    (web,) = world.line_up(plain, plain.file_branch("web", "web/page"))
    world.step(web, "verify")
    with plain.on_main():
        plain.write(pushed, "")

    world.settle()

    assert (world.outcome(web), ran(suite)) == ("landed", ["web"] * runs)


def test_a_scope_that_is_broken_on_the_target_stops_no_other(world, plain, suite):
    with plain.on_main():
        plain.write("api/route", "bad\n")
    branches = [plain.file_branch(name, f"{name}/new") for name in ("api", "web")]

    assert world.outcomes(world.land(plain, *branches)) == ["waiting: target_broken", "landed"]


def test_a_scope_with_no_commands_outdates_nothing(world, plain, suite):
    web = {"paths": ["web/**"], "verify": [suite.recorded("true", "web")]}
    suite.configure({"web": web, "docs": {"paths": ["docs/**"]}})
    with plain.branch("both"):
        plain.write("web/page", "")
        plain.write("docs/page", "")
    (both,) = world.line_up(plain, "both")
    world.step(both, "verify")
    with plain.on_main():
        plain.write("docs/other", "")

    world.settle()

    assert (world.outcome(both), ran(suite)) == ("landed", ["web"])
