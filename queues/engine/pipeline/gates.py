"""Judge a change as it was authored, before anything is merged or run."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from queues.engine.change import Change
from queues.engine.config import BASELINE_FILE, CONFIG_FILE, ConfigError
from queues.engine.findings import Finding, Severity, listing
from queues.engine.pipeline import removed_tests
from queues.engine.pipeline.layout import Layout
from queues.engine.sandbox.installing import SetupPlan
from registry.globs import Patterns
from registry.remotes.tree import Tree

WAIVABLE_CODES = (
    "data_loss",
    "fails_on_rows",
    "history_edited",
    "migration_failed",
    "missing_migration",
    "proof_required",
    "schema_mismatch",
    "snapshot_mismatch",
    "stale_output",
)

# Files that decide what is checked, or who must agree.
_PROTECTED = Patterns(
    [
        CONFIG_FILE,
        BASELINE_FILE,
        # The worker fetches from the URLs in these.
        "{.gitmodules,.lfsconfig}",
        "CODEOWNERS",
        "{.github,.gitlab,.gitea,.forgejo,docs}/CODEOWNERS",
        "{.github,.gitea,.forgejo}/{workflows,actions}",
        "{.gitlab-ci.yml,.gitlab/ci,.circleci,.buildkite,.woodpecker,.woodpecker.yml,.drone.yml}",
        "{.travis.yml,Jenkinsfile,azure-pipelines.yml,bitbucket-pipelines.yml}",
    ]
)
# They say where a package manager sends its tokens, or give it code to run.
_NEAR_SECRETS = Patterns(
    [
        "**/{.npmrc,.yarnrc,.yarnrc.yml,.yarn,.pnpmfile.cjs,pnpm-workspace.yaml,bunfig.toml}",
        "**/{.cargo,rust-toolchain,rust-toolchain.toml}",
    ]
)


def protected_paths(paths: Iterable[str]) -> list[str]:
    """The paths whose change needs an administrator's approval."""
    return sorted(_PROTECTED.select(paths))


def near_secrets(paths: Sequence[str], layout: Layout) -> list[str]:
    """Those that decide what `setup` does with a repository's secrets."""
    queue = layout.config.queue
    own = SetupPlan(queue.setup, [], queue.setup_inputs).own_inputs
    # Moving a submodule's pin can change any file in it, and shows as one path.
    pins = [path for path in paths if path in layout.submodule_paths] if queue.setup else []
    return [*_NEAR_SECRETS.select(paths), *own.select(paths), *pins]


def gate(change: Change, layout: Layout) -> list[Finding]:
    return [*namespace_gate(change, layout), *removed_tests.findings(change, layout.config.queue)]


def namespace_gate(change: Change, layout: Layout) -> list[Finding]:
    """The part of the gate that can reject."""
    findings = []
    for namespace in layout.touched(change.paths):
        for finding in namespace.inspect_change(change):
            if finding.is_error and namespace.is_cured_by_settling(finding):
                finding = replace(finding.as_warning(), hint="Nothing to do: landing settles it.")
            findings.append(finding)
    return findings


def summarize_old(findings: Sequence[Finding], change: Change) -> list[Finding]:
    """Old damage is the same on every entry and no fault of any, so it gets one line."""
    old = [finding for finding in findings if finding.is_old]
    if len(old) < 2:
        return list(findings)
    codes = listing(sorted({finding.code for finding in old}))
    message = f"{change.target_name} had {len(old)} faults before this change: {codes}."
    hint = "They do not count against it. `factoryops check` on the target lists them."
    summary = Finding("old_damage", message, hint, severity=Severity.INFO)
    return [*(finding for finding in findings if not finding.is_old), summary]


def config_findings(tree: Tree) -> list[Finding]:
    try:
        Layout.read(tree)
    except ConfigError as error:
        return [error.finding]
    return []


def waive(findings: Sequence[Finding], codes: Collection[str]) -> list[Finding]:
    return [
        replace(finding.as_warning(), message=f"Waived: {finding.message}", hint="")
        if finding.is_error and finding.code in codes
        else finding
        for finding in findings
    ]
