"""Where `land` finds Git LFS files and submodules: in the checkout first, then on the remotes."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from factoryops.cli.checkout.landing.turns import common_folder
from queues.engine.sandbox.outside_content import Origin
from registry.globs import stays_inside
from registry.remotes import large_files
from registry.remotes.credentials import Remote
from registry.remotes.git import Git
from registry.remotes.mirror import Mirror
from registry.remotes.submodules import Submodule


@dataclass(frozen=True)
class CheckoutOrigin:
    git: Git

    @cached_property
    def large_file_store(self) -> Path:
        return common_folder(self.git) / (self._setting("lfs.storage") or "lfs")

    def fetch_large_files(self, commit: str, server: str) -> None:
        """git-lfs goes by the checkout's own settings here, as for any command of its user's."""
        if self._remote:
            Git(self.git.directory).run("lfs", *large_files.FETCH, self._remote, commit)

    def submodule(self, wanted: Submodule) -> Origin | None:
        # Each worktree has clones of its own, and the commit may not have been pushed yet.
        common = common_folder(self.git)
        for top in (common, *common.glob("worktrees/*")) if stays_inside(wanted.name) else ():
            clone = Git(top / "modules" / wanted.name, isolated=True)
            if (clone.directory / "HEAD").exists() and clone.present([wanted.commit]):
                return CheckoutOrigin(clone)
        # As git does, it takes the checkout itself for a remote that it lacks.
        url = self._setting(f"remote.{self._remote}.url") or "."
        is_relative = "://" not in url and ":" not in url.partition("/")[0]
        remote = Remote.parse(str((self.git.directory / url).resolve()) if is_relative else url)
        object_format = self.git.text("rev-parse", "--show-object-format")
        parent = Mirror(common / "factoryops/mirror.git", remote, object_format=object_format)
        return parent.submodule(wanted)

    @cached_property
    def _remote(self) -> str:
        names = self.git.text("remote").split()
        return "origin" if "origin" in names else next(iter(names), "")

    def _setting(self, key: str) -> str:
        return Git(self.git.directory).text("config", "--default=", "--get", key)
