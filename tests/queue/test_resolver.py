"""The repository's own command, for the conflicts that no rung merges."""

import json

import pytest

from queues.engine.change import Change
from queues.engine.pipeline.layout import Layout
from queues.engine.pipeline.merging import merge_change
from queues.engine.pipeline.resolving import Resolver
from queues.engine.sandbox import confinement
from queues.engine.sandbox.workspace import Runner
from queues.models import Entry
from queues.pulls.comments import about_entry
from registry.remotes.git import Git
from tests.support.projects import codes
from tests.support.registries import Registry
from tests.support.work import Desk

LINES = "one\n{}\nthree\nfour\nfive\nsix\nseven\n"
# Keeps the branch's side of each conflict.
THEIRS = "sed -i -e '/^<<<<<<</,/^=======/d' -e '/^>>>>>>>/d'"
KEY = "the-agents-key"


def colliding(project, command, path="notes.txt", text=LINES, verify=("true",), **merge):
    """The branches `first` and `second`, which give one line two values."""
    with project.on_main():
        project.write(path, text.replace("{}", "0"))
    merge["resolver"] = command
    project.configure(queue={"verify": list(verify)}, merge=merge, namespaces={})
    for name, value in (("first", "1"), ("second", "2")):
        project.file_branch(name, path, text.replace("{}", value))


def runs(entry):
    logs = Entry.objects.get(pk=entry).logs.filter(title__startswith="resolve")
    return list(logs.values_list("output", flat=True))


def merged(project, **lent):
    """The message of the first finding, with no server."""
    head, onto = (project.tip(branch) for branch in ("second", "first"))
    change = Change.between(Git(project.path), head=head, onto=onto, target_name="main")
    resolver = Resolver(Runner(confinement.from_environment([])), **lent)
    layout = Layout.read(change.onto)
    return merge_change(change, layout, is_judged=True, resolver=resolver)[1][0].message


def test_it_is_told_of_the_conflict_and_only_that_file_is_read_back(world, plain):
    colliding(plain, f'cat "$FACTORYOPS_CONFLICTS"; {THEIRS} notes.txt; touch stray; rm kept.txt')
    with plain.on_main():
        plain.write("kept.txt", "kept\n")
    desk = Desk(world, plain)
    world.land(plain, "first")

    entry = desk.land(desk.ready(intent="Count to two"), "second")

    assert plain.show("notes.txt").decode() == LINES.format(2)
    assert plain.files() == [".factoryops.toml", "kept.txt", "notes.txt"]
    (note,) = entry["findings"]
    assert (note["code"], note["rung"], "-1\n" in note["diff"]) == (
        "conflict_resolved",
        "resolver",
        True,
    )
    told = json.loads(runs(entry["id"])[0])
    hunk = {"line": 2, "base": "0\n", "target": "1\n", "branch": "2\n"}
    assert [(file["path"], file["hunks"]) for file in told["files"]] == [("notes.txt", [hunk])]
    messages = [told[side]["messages"] for side in ("target", "branch")]
    assert (messages, told["intent"]) == ([["Work on first"], ["Work on second"]], "Count to two")
    comment = about_entry(Entry.objects.get(pk=entry["id"]), None, "land")
    assert ("- `notes.txt`: resolver" in comment, "-<<<<<<< target" in comment) == (True, True)


def test_a_restage_uses_the_answer_again_although_the_file_has_changed(world, plain):
    colliding(plain, f"{THEIRS} notes.txt")
    world.land(plain, "first")
    entry = world.submit(plain, "second")
    world.step(entry, "stage")
    with plain.on_main():
        plain.replace("notes.txt", "seven", "7")

    world.settle()

    assert plain.show("notes.txt").decode() == LINES.format(2).replace("seven", "7")
    assert (world.story(entry).count("staging"), len(runs(entry))) == (2, 1)


def test_a_failure_of_verify_names_the_resolved_file_and_a_retry_asks_afresh(world, plain):
    colliding(plain, "echo wrong > notes.txt", verify=["! grep wrong notes.txt"])

    entry = world.land(plain, "first", "second")[1]
    retry = world.admin.post(f"entries/{entry['id']}/retry/").json()["id"]
    world.settle()

    assert world.outcome(entry) == "rejected: verify_failed"
    assert entry["reason"]["message"].endswith("merged beyond git: notes.txt (resolver).")
    assert len(runs(retry)) == 1


def test_with_nothing_to_judge_its_work_it_is_not_run(world, plain):
    colliding(plain, f"{THEIRS} notes.txt", verify=())

    entry = world.land(plain, "first", "second")[1]

    assert (world.outcome(entry), runs(entry["id"])) == ("rejected: conflict", [])
    assert "no `verify` or `checks`" in entry["reason"]["message"]
    assert "=======\n2\n>>>>>>> branch" in about_entry(Entry.objects.get(pk=entry["id"]), None, "")


def test_its_secrets_and_those_of_setup_are_kept_apart(world, plain):
    show = 'echo "${AGENT_KEY:+agent} ${NPM_TOKEN:+npm} $AGENT_KEY"'
    colliding(plain, f"{show}; {THEIRS} notes.txt")
    with plain.on_main():
        commands = f"setup = {json.dumps(show)}\nverify = [{json.dumps(show)}]"
        plain.replace(".factoryops.toml", 'verify = [\n    "true",\n]', commands)
    world.register(plain)
    route = "repositories/plain/secrets/"
    world.admin.post(route, name="NPM_TOKEN", value="the-registrys-token")
    answer = world.admin.post(route, name="AGENT_KEY", value=KEY, resolver=True).json()

    entry = world.land(plain, "first", "second")[1]

    assert answer["resolver_secrets"] == ["AGENT_KEY"]
    logs = Entry.objects.filter(pk__lte=entry["id"]).values_list("logs__title", "logs__output")
    seen = {(title.split(":")[0], output.strip()) for title, output in logs if title}
    assert seen == {("resolve", "agent  ***"), ("setup", "npm"), ("verify", "")}
    assert world.admin.post(route, name="AGENT_KEY", value=KEY).json()["code"] == "secret_in_use"


def test_a_result_that_breaks_the_contract_is_not_taken(world, plain):
    greedy = '{"description": "2", "dependencies": {"ms": "2"}}'
    colliding(plain, f"echo '{greedy}' > package.json", "package.json", '{"description": "{}"}\n')
    desk = Desk(world, plain)
    with plain.on_main():
        plain.git("merge", "first")

    item = desk.ready(allowed_architecture_delta={"new_third_party_dependencies": 0})
    entry = desk.land(item, "second")

    assert world.outcome(entry) == "rejected: conflict"
    assert "broke the work item's contract" in entry["reason"]["message"]


@pytest.mark.parametrize(
    ("command", "path", "why"),
    [
        ("echo no luck; exit 3", "notes.txt", "exited with status 3.\nno luck"),
        ("sleep 30", "notes.txt", "was stopped at its time limit"),
        ("true", "notes.txt", "left conflict markers in notes.txt"),
        ("ln -sf /etc/passwd notes.txt", "notes.txt", "left no regular file"),
        ('echo "$AGENT_KEY" > notes.txt', "notes.txt", "wrote one of its secrets"),
        ("echo 'it.skip(\"a\", f)' | tee *.js", "a.test.js", "skipped tests in a.test.js"),
        ("true", "migrations/001_start.sql", "001_start.sql is a migration"),
        ("true", ".github/workflows/ci.yml", "ci.yml is left to people"),
        ("sh tools/resolve.sh", "tools/resolve.sh", "resolve.sh is left to people"),
    ],
)
def test_what_goes_wrong_leaves_an_ordinary_conflict(plain, command, path, why):
    colliding(plain, command, path, resolver_timeout=1 if "sleep" in command else 60)

    message = merged(plain, secrets={"AGENT_KEY": KEY})

    assert message.startswith("The branch conflicts with main in")
    assert why in message


@pytest.mark.parametrize(
    ("result", "why"), [('{"a": 1,,}', "would not parse"), ('{"a": 1, "a": 2}', "the key a")]
)
def test_a_result_must_parse_and_hold_no_key_twice(plain, result, why):
    colliding(plain, f"echo '{result}' > en.json", "en.json", '{"a": {}}\n')

    assert why in merged(plain).partition("left en.json unsound")[2]


def test_a_script_that_the_command_names_is_the_targets(plain):
    with plain.on_main():
        plain.write("resolve.sh", f"{THEIRS} notes.txt\n")
    colliding(plain, "sh resolve.sh")
    plain.write("resolve.sh", "exit 1\n")
    plain.push()

    assert "resolver rung" in merged(plain)


@pytest.mark.parametrize("network", [True, False])
def test_it_has_the_network_unless_the_config_takes_that_away(plain, needs_sandbox, network):
    with Registry().served() as url:
        fetch = f"node -e 'fetch(\"{url}\")'"
        colliding(plain, f"{fetch} && {THEIRS} *.txt", resolver_network=network)

        assert ("resolver rung" in merged(plain)) == network


def test_restack_runs_it_unless_told_not_to(plain):
    colliding(plain, f"{THEIRS} *.txt")

    refused = plain.cli_json("restack", "--onto", "first", "--no-resolver")[1]["findings"]
    plain.cli("restack", "--abort")
    status, answer = plain.cli_json("restack", "--onto", "first")

    assert [len(finding["hunks"]) for finding in refused] == [1]
    assert (status, codes(answer["findings"], "info")) == (0, ["conflict_resolved"])
    assert plain.read("notes.txt") == LINES.format(2)
