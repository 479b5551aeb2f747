"""A repository on a forge, as its people and its CI use it."""

from tests.support.projects import Project

# `author` and `lead` may write, and `reader` may not. `bot` is FactoryOps.
ACCOUNTS = ("author", "lead", "reader", "bot")
CHECK = "ci/tests"
# A stand-in names in PUSHABLE the commits that its rules let FactoryOps push to main.
PUSH_HOOK = """#!/bin/sh
while read old new ref; do
    case "$ref ${PUSHABLE-any}" in
    *" any" | *"$new"*) ;;
    "refs/heads/main "*) echo Protected branch update failed; exit 1 ;;
    esac
done
"""


class Site(Project):
    """Each forge's subclass gives the acts that go through that forge."""

    def begin(self):
        self._judged = set()
        self.write("migrations/0012_start.sql", "")
        self.push()

    def before_receiving(self, script):
        (hook := self.remote / "hooks/pre-receive").write_text(script)
        hook.chmod(0o755)

    def migration_pull(self, name, content=None, **options):
        self.file_branch(name, f"migrations/0013_{name}.sql", content or f"-- {name}\n")
        return self.open_pull(name, **options)

    def branches(self, prefix=""):
        listing = self.git(
            *("for-each-ref", "--format=%(refname:short) %(objectname)", f"refs/heads/{prefix}"),
            cwd=self.remote,
        )
        return dict(line.split() for line in listing.splitlines())

    def staged(self):
        return self.branches("factoryops/staging")

    def run_ci(self):
        for branch, commit in self.branches().items():
            if branch != "main" and commit not in self._judged:
                self._judged.add(commit)
                self.set_status(commit, CHECK, self.verdict(branch, commit))

    def verdict(self, branch, commit):
        """A file that says `bad` fails any commit. One that says `clash` fails only a merge."""
        texts = {self.show(path, commit).strip() for path in self.files(commit)}
        fails = b"bad" in texts or (b"clash" in texts and branch in self.staged())
        return "failure" if fails else "success"

    def migrations(self):
        return [path[11:-4] for path in self.files() if path.startswith("migrations/")]

    def told(self, number):
        """FactoryOps's one comment."""
        (own,) = [text for text in self.comments(number) if text.startswith("<!-- factoryops")]
        return own


def job_url(commit):
    return f"https://ci.invalid/jobs/{commit[:8]}"
