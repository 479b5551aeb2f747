"""Run drizzle-kit 1.0 on a scratch copy of a folder's snapshots.

`--fix-conflicts` is never passed, because it can delete migrations that have landed.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from queues.engine.findings import CommandFailed, Finding, listing
from queues.engine.kinds.drizzle.advice import Advice
from queues.engine.kinds.drizzle.kit import Clock, Launcher
from queues.engine.kinds.drizzle.metadata import Json, Unreadable
from queues.engine.kinds.drizzle.project import BUNDLE, SNAPSHOT
from queues.engine.kinds.drizzle.v1 import renames, snapshots
from queues.engine.kinds.folder_series import SQL_FILE
from queues.engine.sandbox import process

# The snapshots by tag. None for a migration that has none.
Snapshots = Mapping[str, bytes | None]

_WRITTEN = re.compile(rf"([^/\s\"][^/\n\"]*)/{re.escape(SQL_FILE)}")
# A round settles one level: schemas, then tables, then what they hold.
_MOST_ROUNDS = 12


@dataclass(frozen=True)
class Generated:
    tag: str
    snapshot: bytes
    sql: str
    bundle: bytes | None


class Kit(Launcher):
    # The betas have neither `--output` nor `--hints`.
    _takes_hints = True

    def generate(
        self, name: str, earlier: Snapshots, clock: Clock, *, sql: str = "", custom: bool = False
    ) -> Generated | None:
        """Add a migration behind `earlier`. None: no change. `sql` says what was renamed."""
        return self._persisting(lambda: self._generate(name, earlier, clock, sql, custom))

    def _generate(
        self, name: str, earlier: Snapshots, clock: Clock, sql: str, custom: bool
    ) -> Generated | None:
        self._runs += 1
        out, options = str(self._runs), [*(["--custom"] if custom else []), f"--name={name}"]
        self._lay_out(out, earlier)
        result = self._answering(out, options, clock, sql) if self._takes_hints else None
        if result is None or "Unrecognized options" in result.output:
            self._takes_hints = False
            result = self._generate_into(out, options, clock)
            if "require a TTY" in result.output:
                self._lay_out(
                    out, {t: s and snapshots.without_schema(s) for t, s in earlier.items()}
                )
                result = self._generate_into(out, options, clock)
        is_unchanged = _reply(result).get("status") == "no_changes"
        if result.ok and not custom and (is_unchanged or "No schema changes" in result.output):
            return None
        if not (result.ok and (written := _WRITTEN.findall(result.output))):
            raise self._refusal(out, result)
        try:
            return self._collect(out, written[-1])
        except Unreadable as error:
            raise self._failure(replace(result, output=f"What it wrote {error}.")) from None

    def _write_config(self, name: str, out: str) -> str:
        """1.0 picks a loader by the config's ending, and path aliases by its folder."""
        real = PurePosixPath(str(self._site.config))
        if real.suffix == ".json":
            return super()._write_config(name, out)
        ending = ".ts" if real.suffix.endswith("ts") else ".mjs"
        path = str(real.with_name(f".factoryops-{name}.config{ending}"))
        source = (
            f"import * as real from {json.dumps(f'./{real.name}')};\n"
            f'export default {{ ...(real.default ?? real), out: "{out}" }};\n'
        )
        self._workspace.write(path, source.encode())
        return path

    def _lay_out(self, out: str, earlier: Snapshots) -> None:
        for tag, snapshot in earlier.items():
            self._write(f"{out}/{tag}/{SQL_FILE}", b"")
            if snapshot is not None:
                self._write(f"{out}/{tag}/{SNAPSHOT}", snapshot)

    def _answering(
        self, out: str, options: Sequence[str], clock: Clock, sql: str
    ) -> process.Result:
        hints: list[Json] = []
        for _ in range(_MOST_ROUNDS):
            given = [f"--hints-file={self._hints_file(out, hints)}"] if hints else []
            result = self._generate_into(out, [*options, "--output=json", *given], clock)
            reply = _reply(result)
            if reply.get("status") == "missing_hints":
                hints += [renames.answer(question, sql) for question in reply["unresolved"]]
            elif wrong := [hint for hint in hints if _is_refused(hint, reply)]:
                # What the SQL renames was made by the same SQL, so to the snapshots it is new.
                hints = [hint for hint in hints if hint not in wrong]
                hints += [renames.created(hint | {"entity": hint["to"]}) for hint in wrong]
            else:
                break
        return result

    def _hints_file(self, out: str, hints: list[Json]) -> str:
        self._write(f"{out}.hints.json", json.dumps(hints).encode())
        return self._site.from_workdir(self._at(f"{out}.hints.json"))

    def _collect(self, out: str, tag: str) -> Generated:
        if tag == "..":
            raise Unreadable("is outside its folder")
        snapshot = self._read(f"{out}/{tag}/{SNAPSHOT}")
        if problem := snapshots.node_of(snapshot).problem:
            raise Unreadable(problem)
        sql = self._read(f"{out}/{tag}/{SQL_FILE}").decode(errors="replace")
        return Generated(tag, snapshot, sql, self._workspace.read(self._at(out, BUNDLE)))

    def _refusal(self, out: str, result: process.Result) -> CommandFailed:
        project, error = self._site, _error(_reply(result))
        if error.get("kind") != "conflicts":
            scratch = project.from_workdir(self._at(out))
            return self._failure(
                replace(result, output=result.output.replace(scratch, project.folder))
            )
        leaves = re.findall(r'"leafPath": "[^"]*?([^"/]+)"', json.dumps(error))
        message = (
            f"{listing(sorted(set(leaves)))} come from branches that change the same thing, so "
            "drizzle-kit refuses to generate or migrate."
        )
        return CommandFailed(
            Finding("snapshot_fork", message, Advice(project).restack, project.folder)
        )


open_kit = Kit.open


def _reply(result: process.Result) -> Json:
    """The tool's one line of JSON, among whatever the config and the schema print."""
    for line in reversed(result.output.splitlines()):
        if (start := line.find('{"status":')) >= 0:
            with suppress(ValueError):
                return dict(json.loads(line[start:]))
    return {}


def _error(reply: Json) -> Json:
    return error if isinstance(error := reply.get("error"), dict) else {}


def _is_refused(hint: Json, reply: Json) -> bool:
    error = _error(reply)
    return error.get("code") == "invalid_hints" and hint.get("from", False) == error.get("from")
