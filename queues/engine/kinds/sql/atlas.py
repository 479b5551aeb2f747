"""atlas.sum, which follows from the folder's files alone."""

import base64
import hashlib
import posixpath
import re

from registry import globs
from registry.remotes.tree import Tree

SUM_FILE = "atlas.sum"
_IGNORED = re.compile(rb"[ -~]*atlas:sum +ignore(\n|$)")


def sum_of(tree: Tree, folder: str) -> bytes:
    paths = sorted(
        path for path in tree.files if path.endswith(".sql") and globs.parent(path) == folder
    )
    running, total, lines = hashlib.sha256(), hashlib.sha256(), []
    for path, content in tree.read_followed(paths).items():
        name = posixpath.basename(path).encode(errors="surrogateescape")
        running.update(name)
        if not _IGNORED.match(content):
            running.update(content)
            digest = base64.b64encode(running.digest())
            total.update(name + digest)
            lines.append(b"%s h1:%s\n" % (name, digest))
    return b"h1:%s\n%s" % (base64.b64encode(total.digest()), b"".join(lines))


def is_current(tree: Tree, folder: str) -> bool:
    written = tree.read(globs.join(folder, SUM_FILE))
    return written.splitlines() == sum_of(tree, folder).splitlines()
