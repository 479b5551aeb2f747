"""What git, the database and the verify command have each recorded of a run."""

import hashlib
import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from tests.support.soak.remote import OUTSIDE

# The last line of a traceback that a fault explains: of the database, the broker or the disk.
_OUTAGE = re.compile(
    r"(\w+\.)*(OperationalError|InterfaceError|ConnectionError|SchedulingError)\b"
    r"|OSError: \[Errno 28\]"
)
_QUERIES = {
    "entries": """
        SELECT e.id, state, reason, branch, head_sha, reverts_id, findings, fence, expires_at,
               landed_sha, allocations, rewound_at, o.xmin::text AS ended_in
        FROM queues_entry e JOIN queues_entryclaim c ON c.entry_id = e.id
        LEFT JOIN queues_entryoutcome o ON o.entry_id = e.id ORDER BY e.id""",
    "events": "SELECT at, subject, action, data, xmin::text FROM accounts_event ORDER BY id",
    "candidates": "SELECT entry_id, ref, sha, base_sha FROM queues_candidate ORDER BY id",
    "verifications": "SELECT * FROM queues_verification ORDER BY id",
    "numbers": "SELECT value, entry_id, state FROM queues_reservation ORDER BY number",
}


@dataclass(frozen=True)
class Commit:
    sha: str
    parents: list[str]
    # From its trailers.
    entry: int | None
    allocations: list[str]


class Records:
    def __init__(self, service, remote, authors):
        self.remote, self.works, self.refusals = remote, authors.works, authors.refusals
        self.rows = {name: service.query(sql) for name, sql in _QUERIES.items()}
        self.entries = {entry.id: entry for entry in self.rows["entries"]}
        self.stories = defaultdict(list)
        for event in self.rows["events"]:
            if event.subject.startswith("entry:"):
                self.stories[int(event.subject.removeprefix("entry:"))].append(event)
        self.journal = [line.split(" ", 2) for line in remote.journal.read_text().splitlines()]
        reflog = (remote.path / "logs/refs/heads/main").read_text().splitlines()
        # The old tip and the new one, each time that FactoryOps moved the target.
        self.pushes = [line.split()[:2] for line in reflog if not line.endswith(f"\t{OUTSIDE}")]
        self.mainline = list(self._read_mainline())
        self.history = set(remote.git("rev-list", "main").split())
        self.files = cache(self._read_files)

    def digest(self, commit):
        """What the verify command would call that commit's files."""
        files = self.files(commit).items()
        lines = sorted(f"{path}:{line}\n" for path, text in files for line in text.split("\n"))
        return hashlib.sha1("".join(lines).encode()).hexdigest()

    def _read_mainline(self):
        trailers = (
            f"%(trailers:key=FactoryOps-{key},valueonly,separator=%x2C)"
            for key in ("Entry", "Allocation")
        )
        form = "|".join(["%H", "%P", *trailers])
        log = self.remote.git("log", "--first-parent", "--reverse", f"--format={form}", "main")
        for sha, parents, entry, allocations in (line.split("|") for line in log.splitlines()):
            allocations = list(filter(None, allocations.split(",")))
            yield Commit(sha, parents.split(), int(entry) if entry else None, allocations)

    def _read_files(self, commit):
        lines = defaultdict(list)
        for found in self.remote.git("grep", "", commit).splitlines():
            _commit, path, line = found.split(":", 2)
            lines[path].append(line)
        return {path: "\n".join(each) for path, each in lines.items()}


def keep_rows(service, folder):
    """To look into a run that has failed, since its database goes with it."""
    for name, sql in _QUERIES.items():
        lines = (f"{json.dumps(row._asdict(), default=str)}\n" for row in service.query(sql))
        (folder / f"{name}.jsonl").write_text("".join(lines))


def unexplained_errors(folder):
    """A task that fails is repeated, so its bug shows only in the logs."""
    errors = set()
    for log in folder.glob("*/logs/*.*"):
        for line in log.read_text(errors="replace").splitlines():
            # Some lines are plain text, and a full disk has cut others short.
            with suppress(ValueError, KeyError, TypeError):
                last = json.loads(line)["exception"].rpartition("Traceback (most recent")[2]
                error = re.search(r"^\S.*", last.partition("\n")[2], re.MULTILINE)[0]
                errors |= set() if _OUTAGE.match(error) else {f"{log.name}: {error}"}
    return errors
