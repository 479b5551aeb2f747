"""Stage one change with no server or checkout, for kinds that run nothing as they settle."""

from queues.engine.change import Change
from queues.engine.pipeline import staging
from queues.engine.pipeline.layout import Layout
from tests.support.trees import tree_of


def staged(folder, base, target, branch):
    """Each side is its files by path. Returns those that would land, and the findings' codes."""
    trees = [tree_of(folder, files) for files in (base, target, branch)]
    git = trees[0].git
    start = git.commit(trees[0].id, parents=[], message="Base")
    onto, head = (git.commit(tree.id, parents=[start], message=tree.id) for tree in trees[1:])
    change = Change.between(git, head=head, onto=onto, target_name="main")
    result = staging.stage(change, Layout.read(change.onto), bench=None)
    contents = result.tree.read_many(list(result.tree.files))
    files = {path: content.decode() for path, content in contents.items()}
    return files, [finding.code for finding in result.findings]
