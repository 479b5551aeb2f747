from registry.remotes.git import Git
from registry.remotes.tree import Tree


def tree_of(folder, files):
    """A git tree of these files, by path, with no checkout."""
    git = Git(folder, isolated=True)
    git.run("init", "--bare")
    empty = Tree(git, git.text("mktree"))
    contents = {text: empty.store(text.encode()) for text in set(files.values())}
    return empty.edit({path: contents[text] for path, text in files.items()})
