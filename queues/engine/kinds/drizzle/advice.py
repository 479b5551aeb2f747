"""The commands that mend a Drizzle folder. None of them is an edit to the journal or a snapshot."""

import shlex
from dataclasses import dataclass

from queues.engine.hints import IF_LANDED, restore_command
from queues.engine.kinds.drizzle.project import Project

REPAIR = "Run `factoryops repair`, and commit the snapshot that it writes."
REWRITTEN_AT_LANDING = (
    "The queue rewrites it as the branch lands. To do so now, run `factoryops repair`."
)


@dataclass(frozen=True)
class Advice:
    project: Project
    # What the branch would land on, where that is known.
    target_name: str | None = None

    def generate(self, *options: str) -> str:
        return self.command("generate", *options)

    def command(self, verb: str, *options: str) -> str:
        project = self.project
        config = project.from_workdir(project.config) if project.config else "drizzle.config.ts"
        if config not in ("drizzle.config.ts", "drizzle.config.js", "drizzle.config.json"):
            options = (f"--config={config}", *options)
        command = shlex.join(["npx", "drizzle-kit", verb, *options])
        return (
            command if project.workdir == "." else f"cd {shlex.quote(project.workdir)} && {command}"
        )

    def restore(self, *paths: str) -> str:
        return restore_command(self.target_name, *paths)

    @property
    def restack(self) -> str:
        onto = shlex.quote(self.target_name) if self.target_name else "<target>"
        return (
            f"On a branch, submit it as it is or run `factoryops restack --onto {onto}`: "
            "drizzle-kit then writes this metadata afresh."
        ) + IF_LANDED * (self.target_name is None)

    @property
    def start_over(self) -> str:
        return (
            f"Run `{self.restore(self.project.path('meta'))}` and `{self.generate()}`, then move "
            "any SQL that you wrote yourself into the new migration and delete your old one."
        )

    @property
    def revert_forward(self) -> str:
        return (
            f"Revert it going forward: run `{self.restore(self.project.folder)}`, keep your change "
            f"to the schema, and run `{self.generate()}` for a new migration that undoes it."
        )

    @property
    def add_migration(self) -> str:
        return (
            f"Run `{self.generate()}`. If it finds no change, run `{self.generate('--custom')}` "
            "and write the missing SQL into the file that it makes."
        )

    def list_sql(self, path: str) -> str:
        return (
            f"Run `{self.generate('--custom')}`, move this SQL into the file that it makes, and "
            f"run `git rm {shlex.quote(path)}` and `factoryops repair`."
        )

    def supply_sql(self, path: str) -> str:
        return f"If you have the file, run `git add {shlex.quote(path)}`. If not: {self.start_over}"
