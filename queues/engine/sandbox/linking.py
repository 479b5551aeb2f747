"""Lend installed files by symbolic links, where there is no sandbox to mount them."""

from pathlib import Path

MODULES = "node_modules"


def link(source: Path, destination: Path, *, origin: Path, copy: Path) -> None:
    """`source` lies in the tree `origin`, or above it, and `destination` in the tree `copy`."""
    is_scope = source.name.startswith("@") and source.parent.name == MODULES
    if (source.name == MODULES or is_scope) and source.is_dir():
        destination.mkdir()
        for package in source.iterdir():
            link(package, destination / package.name, origin=origin, copy=copy)
        return
    # A workspace package is a link into the origin. The copy's own version is the one meant.
    real, root = source.resolve(), origin.resolve()
    if source.is_symlink() and real.is_relative_to(root) and MODULES not in real.parts:
        source = copy / real.relative_to(root)
    destination.symlink_to(source)
