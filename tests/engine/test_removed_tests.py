"""Deleted and skipped tests: what counts, and what the queue and `check` make of it."""

import pytest

from queues.engine.change import Change
from queues.engine.pipeline.removed_tests import RemovedTests
from queues.engine.pipeline.removed_tests.reading import SourceFile
from registry.remotes.git import Git
from tests.support.projects import codes

ADD = "def test_add():\n    assert add(1, 2) == 3\n"
SUB = "def test_sub():\n    assert sub(3, 2) == 1\n"
SKIP = "@pytest.mark.skip\n"

# A file with one test, and what goes in place of `$` to skip it.
RUNNERS = [
    ("tests/test_a.py", "$def test_a():\n    pass\n", '@pytest.mark.skipif(SLOW, reason="x")\n'),
    ("pkg/a_test.py", "def test_a():\n    $pass\n", 'pytest.skip("later"); '),
    ("shop/tests.py", "class A(TestCase):\n    $def test_a(self): ...\n", "@skip('x')\n    "),
    ("src/a.test.ts", '\ufeffit$("adds", () => {});\r\n', ".skip"),
    ("src/b.spec.jsx", "describe$('b', () => { test('adds', f) });\n", ".only"),
    ("test/c.mjs", 'test("adds", $() => {});\n', '{ skip: "later" }, '),
    ("src/__tests__/d.js", '$it("adds", () => {});\n', "x"),
    ("a_test.go", "func TestA(t *testing.T) {\n\t$\n}\n", 'if slow { t.Skip("x") }'),
    ("src/lib.rs", "#[test]\n$fn adds<'a>() {}\n", "#[ignore]\n"),
    ("spec/a_spec.rb", '$it "adds" do\nend\n', "x"),
    ("src/test/java/ATest.java", "@Test $void adds() {}\n", "@Disabled "),
    ("Shop/CartTests.cs", "[Fact$]\npublic void Adds() {}\n", '(Skip = "x")'),
    ("tests/CartTest.php", "function testAdds() { $ }\n", "self::markTestSkipped();"),
    ("test/a_test.exs", '$test "adds" do\nend\n', "@tag :skip\n"),
    ("a_test.cc", "TEST(Cart, $Adds) {}\n", "DISABLED_"),
]


def removed(project, before, after):
    commits = []
    for files in (before, after):
        for path, text in files.items():
            project.remove(path) if text is None else project.write(path, text)
        commits.append(project.commit())
    change = Change.between(Git(project.path), head=commits[1], onto=commits[0], target_name="main")
    found = RemovedTests.by(change)
    return list(found.deleted), [f"{path}:{skip.line}" for path, skip in found.skipped]


def test_each_runners_files_and_skips_are_known(plain):
    running = {path: text.replace("$", "") for path, text, _skip in RUNNERS}
    skipping = {path: text.replace("$", skip) for path, text, skip in RUNNERS}

    deleted, skipped = removed(plain, running, skipping)
    assert (deleted, [place.partition(":")[0] for place in skipped]) == ([], sorted(running))
    assert removed(plain, skipping, running) == ([], [])
    assert removed(plain, running, dict.fromkeys(running)) == (sorted(running), [])


@pytest.mark.parametrize(
    ("after", "deleted"),
    [
        ({"test_a.py": None, "unit/test_sums.py": ADD + SUB}, False),
        ({"test_a.py": None, "test_b.py": (ADD + SUB).replace("test_add", "test_plus")}, False),
        (
            {"test_a.py": None, "test_b.py": ADD + "# b\n" * 99, "test_c.py": "#\n" * 99 + SUB},
            False,
        ),
        ({"test_a.py": ADD}, False),
        ({"test_a.py": None, "a_disabled.py": ADD + SUB}, True),
        ({"test_a.py": None, "test_a.py.bak": ADD + SUB}, True),
        ({"test_a.py": None, "test_b.py": "def test_nothing():\n    pass\n"}, True),
        ({"test_a.py": "import os\n"}, True),
        ({"test_a.py": "".join(f"# {line}\n" for line in (ADD + SUB).splitlines())}, True),
    ],
    ids=str.split("moved renamed split shortened uncollected backup replaced emptied commented"),
)
def test_a_moved_test_is_not_deleted(plain, after, deleted):
    assert removed(plain, {"test_a.py": ADD + SUB}, after) == (["test_a.py"] * deleted, [])


def test_helpers_and_other_peoples_tests_do_not_count(plain):
    files = dict.fromkeys(("tests/helpers.py", "vendor/x/a_test.go", "tests/conftest.py"), ADD)
    files |= {"test/setup.js": "export const a = /x/.test('x');\n", "src/main.rs": "fn main() {}\n"}

    assert removed(plain, files, dict.fromkeys(files)) == ([], [])


@pytest.mark.parametrize(
    ("after", "skipped"),
    [
        ({"test_a.py": SUB, "test_b.py": SKIP + ADD}, []),
        ({"test_a.py": SUB + SKIP + ADD.replace("test_add", "test_plus")}, []),
        ({"test_a.py": f'{SKIP}{ADD}# {SKIP}{SUB}TEXT = """\n{SKIP}"""\n'}, []),
        ({"test_a.py": ADD + SKIP + SUB}, ["test_a.py:3"]),
        ({"conftest.py": 'collect_ignore = ["test_a.py"]\n'}, ["conftest.py:1"]),
    ],
    ids=["moved", "renamed", "quoted", "swapped", "conftest"],
)
def test_only_a_new_skip_counts(plain, after, skipped):
    assert removed(plain, {"test_a.py": SKIP + ADD + SUB}, after) == ([], skipped)


def test_a_querys_skip_is_no_skipped_test():
    text = 'it("pages", () => find({ skip: 10 }).skip(5));\nmodel.fit(data);\n'

    assert list(SourceFile("a.test.js", text).skips()) == []


@pytest.mark.parametrize("policy", [None, "approve", "off"])
def test_the_queue_and_check_warn_and_the_config_can_require_approval(world, plain, policy):
    with plain.on_main():
        plain.write("test_add.py", ADD)
        plain.write("test_sub.py", SUB)
    if policy:
        plain.configure(queue={"removed_tests": policy})
    with plain.branch("tidy"):
        plain.write("test_mul.py", "def test_mul():\n    pass\n")
    with plain.branch("cheat"):
        plain.remove("test_add.py")
        plain.write("test_sub.py", SKIP + SUB)
    warnings = [] if policy == "off" else ["tests_deleted", "tests_skipped"]

    status, checked = plain.cli_json("check", "--static", "--base", "main")
    cheat, tidy = world.land(plain, "cheat", "tidy")

    assert (status, codes(checked["findings"], "warning")) == (0, warnings)
    assert (world.outcome(tidy), tidy["findings"]) == ("landed", [])
    if policy == "approve":
        assert world.outcome(cheat) == "waiting: needs_approval"
        assert "deletes or skips tests in test_add.py, test_sub.py" in cheat["reason"]["message"]
        assert world.agent.post(f"entries/{cheat['id']}/approve/").status_code == 403
        world.admin.post(f"entries/{cheat['id']}/approve/")
        world.settle()
        cheat = world.entry(cheat["id"])
    assert (world.outcome(cheat), codes(cheat["findings"], "warning")) == ("landed", warnings)
