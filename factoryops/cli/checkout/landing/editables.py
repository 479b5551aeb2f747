"""Have the copy's Python packages imported, and not the checkout's.

An active environment with the project installed as editable would test the checkout's code, and so
pass any branch.
"""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import unquote, urlsplit

from queues.engine.sandbox.installing import Installer, SetupPlan
from queues.engine.sandbox.workspace import Workspace
from registry.remotes.tree import Tree


@dataclass(frozen=True)
class WithOwnPackages:
    installer: Installer
    # Of all worktrees, since one environment often serves them all.
    roots: Sequence[Path]

    def install(self, tree: Tree, plan: SetupPlan, into: Workspace, *, writable: bool) -> None:
        self.installer.install(tree, plan, into, writable=writable)
        projects = [into.tree / folder for folder in self._editable_folders()]
        if folders := [one / "src" if (one / "src").is_dir() else one for one in projects]:
            into.variables["PYTHONPATH"] = os.pathsep.join(map(str, folders))

    def _editable_folders(self) -> Iterator[Path]:
        active = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
        sites = [str(site) for one in active for site in Path(one).glob("lib/*/site-packages")]
        for package in distributions(path=sites):
            origin = json.loads(package.read_text("direct_url.json") or "{}")
            if origin.get("dir_info", {}).get("editable"):
                folder = Path(unquote(urlsplit(origin["url"]).path)).resolve()
                # A worktree may lie inside another.
                if root := max(filter(folder.is_relative_to, self.roots), default=None):
                    yield folder.relative_to(root)
