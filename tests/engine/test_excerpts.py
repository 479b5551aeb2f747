"""The files in logs/ are the output of the real tools, with only the paths changed."""

from pathlib import Path

import pytest

from queues.engine.sandbox.excerpts import excerpt

LOGS = Path(__file__).with_name("logs")
NO_EXPORT = "error TS2305: Module '\"./cart\"' has no exported member 'sum'."
# For each log: what must be quoted, and what must not.
EXPECTED = {
    "biome": (["drizzle/meta/0002_snapshot.json format", "Formatter would have"], "Checked 3"),
    "cargo-build": (["cannot find function `sum`", "src/lib.rs:2:33"], "unused variable"),
    "cargo-test": (["'adds_tax'", "left: 119", "right: 120"], "core::"),
    "go-build": (["cart/cart.go:2:32: undefined: Sum"], "no test files"),
    "go-panic": (["TestAddsTax", "assignment to entry in nil map"], "tRunner"),
    "go-test": (["TestAddsTax", "Total(100) = 119, want 120"], "no test files"),
    "node-crash": (["cart.test.mjs:1", "export named 'sum'"], "ModuleJob"),
    "node-import": (["export named 'sum'"], "# cancelled"),
    "node-spec": (["adds tax to the total", "119 !== 120"], "reports an error"),
    "node-tap": (["adds tax to the total", "cart.test.mjs:3:1", "119 !== 120"], "# cancelled"),
    "npm-ci": (["Missing: ms@2.1.3 from lock file"], "--install-links"),
    "npm-no-script": (['Missing script: "lint"'], "A complete log"),
    "npm-peer": (["Found: react@17.0.2", 'peer react@"^18.2.0"'], "A complete log"),
    "npm-workspace": ([NO_EXPORT, "TS2322"], "> tsc"),
    "pnpm-frozen": (["ERR_PNPM_OUTDATED_LOCKFILE", "ms@2.1.3"], "\n\n"),
    "pnpm-recursive": ([NO_EXPORT, "TS2322"], "> tsc"),
    "pnpm12-frozen": (["ERR_PNPM_OUTDATED_LOCKFILE", "ms@2.1.3"], "\n\n"),
    "prettier": (["drizzle/meta/_journal.json", "Code style issues"], "\n\n"),
    "pytest": (["test_adds_tax_to_the_total", "E       assert 119 == 120"], "DeprecationWarning"),
    "pytest-import": (["test_cart.py", "cannot import name 'sum_of'"], "_bootstrap"),
    "python-crash": (["line 1", "cannot import name 'sum_of'"], "\n\n"),
    "tsc": ([NO_EXPORT, "TS2322"], "> tsc"),
    "tsc-pretty": ([NO_EXPORT, "TS2322"], "\n\n"),
    "vitest": (["> adds tax to the total", '+   "total": 119'], "the cart is empty"),
}


@pytest.mark.parametrize("log", sorted(LOGS.iterdir()), ids=lambda log: log.stem)
def test_the_cause_is_quoted_and_the_noise_is_not(log):
    causes, noise = EXPECTED[log.stem]

    quoted = excerpt(log.read_text())

    assert [cause for cause in causes if cause not in quoted] == []
    assert noise not in quoted


def test_of_many_faults_the_first_are_quoted_and_so_is_the_end():
    errors = [f"src/a.ts({line},1): error TS2304: Cannot find name 'a'." for line in range(500)]

    quoted = excerpt("\n".join([*errors, "Found 500 errors."])).splitlines()

    assert quoted == [*errors[:20], "[…]", errors[-1], "Found 500 errors."]


def test_output_of_an_unknown_tool_is_quoted_from_its_end():
    lines = [f"step {number}" for number in range(30)]

    assert excerpt("\n".join(lines)).splitlines() == lines[-12:]
    assert excerpt("") == ""


def test_a_rejection_quotes_the_cause(world, plain):
    plain.configure(queue={"verify": ["! cat failure.txt"]})
    plain.pull()
    plain.file_branch("work", "failure.txt", (LOGS / "node-tap.txt").read_text())

    (entry,) = world.land(plain, "work")

    assert world.outcome(entry) == "rejected: verify_failed"
    assert "119 !== 120" in entry["reason"]["message"]
